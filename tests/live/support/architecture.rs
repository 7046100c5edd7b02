//! What differs on arm64, which lacks the older syscalls, and may lack a 32-bit mode.

use super::cannot_run;

pub const fn on_x86_or_arm<T: Copy>(x86: T, arm: T) -> T {
    if cfg!(target_arch = "aarch64") {
        arm
    } else {
        x86
    }
}

/// The patterns of the calls that libc makes for `pause` and `vfork`.
pub const PAUSE: &str = on_x86_or_arm("pause()", "ppoll(`*`)");
pub const VFORK: &str = on_x86_or_arm("vfork()", "clone(`*`VFORK`*`)");

/// The pattern of the call that `plain_fork` makes in a fixture.
pub const PLAIN_FORK: &str = on_x86_or_arm("fork()", "clone(`*`SIGCHLD`*`)");

/// The calls that libc makes for `access` and `mkdir`.
pub const ACCESS: &str = on_x86_or_arm("access", "faccessat");
pub const MKDIR: &str = on_x86_or_arm("mkdir", "mkdirat");

/// If not, it says that the test cannot run. Apple's processors and Arm's newer ones have no 32-bit mode.
pub fn runs_32_bit_programs() -> bool {
    const PER_LINUX32: libc::c_long = 8;
    // SAFETY: the call touches no memory, and changes only the thread that is started for it.
    let ask = || unsafe { libc::syscall(libc::SYS_personality, PER_LINUX32) };
    let has_mode = std::thread::spawn(ask).join().unwrap() >= 0;
    if !has_mode {
        cannot_run("this processor runs no 32-bit programs");
    }
    has_mode
}
