//! Which calls strace's `-P` and `-e trace-fds=` select.

use rtrace_beauty::abi::Call;
use rtrace_beauty::{Layouts, Operand, Value, When, operands, syscall, visit_arguments};

use super::Descriptors;
use super::paths::file;

/// strace looks at only the first argument of these.
const BY_FIRST_ARGUMENT: [&str; 4] = ["rename", "fcntl", "fcntl64", "ioctl"];
/// strace looks at each descriptor in the arrays and sets of these.
#[rustfmt::skip]
const POLLS: [&str; 7] = ["poll", "ppoll", "ppoll_time64", "select", "_newselect", "pselect6", "pselect6_time64"];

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
        let name = syscall(call.abi, call.nr).map_or("", |syscall| syscall.name());
        let (mut found, mut counts) = (false, true);
        if POLLS.contains(&name) {
            let mut visit = |_: Option<&str>, value: Value| {
                found |= matches!(value, Value::Fd { number, .. } if has_fd(number));
            };
            visit_arguments(call, u32::MAX, &Layouts::default(), &mut visit);
        }
        operands(call, &mut |operand| {
            found |= counts
                && match operand {
                    Operand::Fd(fd) => has_fd(fd),
                    Operand::Path { dirfd, path } => has_path(path) || has_fd(dirfd),
                };
            counts = !BY_FIRST_ARGUMENT.contains(&name);
        });
        found
    }
}
