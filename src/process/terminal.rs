//! Which process group has the controlling terminal, and so gets Ctrl-C.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use super::signals;

/// False in the background, and in a script's `&`, which shares the group but ignores SIGINT.
pub fn ctrl_c_reaches_rtrace() -> bool {
    foreground() == Some(getpgrp()) && !signals::is_ignored(libc::SIGINT)
}

/// `None` without a terminal, and for a group outside rtrace's PID namespace.
pub(super) fn foreground() -> Option<Pid> {
    tcgetpgrp(open()?).ok().filter(|group| group.as_raw() != 0)
}

/// Gives the terminal to the group `to`, if `from` has it. SIGTTOU must be blocked.
pub(super) fn hand_over(from: Pid, to: Pid) -> bool {
    foreground() == Some(from) && open().is_some_and(|terminal| tcsetpgrp(terminal, to).is_ok())
}

fn open() -> Option<File> {
    // A serial line without a carrier would block.
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/dev/tty")
        .ok()
}
