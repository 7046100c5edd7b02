//! Which calls strace's `-P` and `-e trace-fds=` select.

use rtrace_beauty::abi::Call;
use rtrace_beauty::{Operand, When, operands};

use super::Descriptors;
use super::paths::file;

/// A call matches if it names one of the paths or one of the descriptors.
#[derive(Clone, Debug, Default)]
pub struct Touched {
    /// Each is compared whole with a path argument as it is written, and with the file of a descriptor.
    pub paths: Vec<Vec<u8>>,
    pub fds: Descriptors,
}

impl Touched {
    pub fn matches(&self, call: &Call) -> bool {
        let has_path = |path: &[u8]| self.paths.iter().any(|known| known == path);
        let has_fd = |fd: i32| {
            let is_listed_file = || file(call, When::Entry, fd).is_some_and(|path| has_path(&path));
            self.fds.contains(fd) || (fd >= 0 && !self.paths.is_empty() && is_listed_file())
        };
        let mut found = false;
        operands(call, &mut |operand| {
            found |= match operand {
                Operand::Fd(fd) => has_fd(fd),
                Operand::Path { dirfd, path } => has_path(path) || has_fd(dirfd),
            };
        });
        found
    }
}
