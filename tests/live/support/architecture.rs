//! What a trace shows differently on arm64, which lacks the older syscalls.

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
