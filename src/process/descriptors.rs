//! The descriptors that rtrace was started with, which are really the command's.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};

use nix::unistd::{dup2_stdin, dup2_stdout};

/// Keeps rtrace's own descriptors from being taken for standard streams. These close on exec, so
/// the command finds the streams closed, as they were.
pub fn occupy_closed_streams() {
    while let Ok(null) = open_null()
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _kept_open = null.into_raw_fd();
    }
}

/// Proof that rtrace is the program, and not a library in another. It owns the inherited descriptors.
pub struct WholeProcess {
    /// Those above standard error.
    inherited: Vec<RawFd>,
}

impl WholeProcess {
    /// # Safety
    ///
    /// Nothing in the process may own or borrow a descriptor.
    pub unsafe fn claim() -> WholeProcess {
        let entries = fs::read_dir("/proc/self/fd").into_iter().flatten();
        let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        // This tells them from the one that lists them.
        // SAFETY: F_GETFD only reads the flags, and fails for a descriptor that is not open.
        let survives_exec = |fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0;
        let inherited = numbers.filter(|&fd| fd > libc::STDERR_FILENO && survives_exec(fd));
        WholeProcess {
            inherited: inherited.collect(),
        }
    }

    /// Gives them up, with standard input and output, so that the other end of a pipe notices when
    /// the command closes its end. The output must be open by now, as it may be named `/dev/fd/N`.
    ///
    /// Standard error stays. Its reader would otherwise leave before rtrace could report a loss.
    pub fn leave_descriptors_to_command(&mut self) {
        for fd in self.inherited.drain(..) {
            // SAFETY: it was open at `claim`, so nothing else owns it, and it is closed only once.
            unsafe { libc::close(fd) };
        }
        // Without /dev/null the two streams stay as they are, which is no reason not to trace.
        if let Ok(null) = open_null() {
            let _ = dup2_stdin(&null).and(dup2_stdout(&null));
        }
    }
}

fn open_null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}
