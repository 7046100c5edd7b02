//! The registers of a stopped thread, where ptrace has no request that is the same on every machine.

#[cfg(target_arch = "x86_64")]
mod native {
    use std::mem::offset_of;

    use nix::errno::Errno;

    const RESULT: usize = offset_of!(libc::user_regs_struct, rax);
    const NUMBER: usize = offset_of!(libc::user_regs_struct, orig_rax);

    /// What the call that the thread is leaving returns.
    pub fn result(tid: u32) -> Option<i64> {
        Errno::clear();
        // SAFETY: the request takes an offset, and returns the register.
        let value = unsafe { libc::ptrace(libc::PTRACE_PEEKUSER, tid, RESULT, 0usize) };
        (Errno::last_raw() == 0).then_some(value)
    }

    pub fn set_result(tid: u32, value: i64) -> nix::Result<()> {
        set(tid, RESULT, value)
    }

    /// Makes the thread enter another call than it asked for, or none for -1.
    pub fn set_number(tid: u32, nr: i32) -> nix::Result<()> {
        set(tid, NUMBER, nr.into())
    }

    fn set(tid: u32, register: usize, value: i64) -> nix::Result<()> {
        // SAFETY: the request takes an offset and a number.
        Errno::result(unsafe { libc::ptrace(libc::PTRACE_POKEUSER, tid, register, value) })
            .map(drop)
    }
}

/// On arm64 the kernel has already prepared the restart of a call by the time that the thread stops.
#[cfg(not(target_arch = "x86_64"))]
mod native {
    pub fn result(_tid: u32) -> Option<i64> {
        None
    }

    pub fn set_number(_tid: u32, _nr: i32) -> nix::Result<()> {
        Err(nix::errno::Errno::EOPNOTSUPP)
    }

    pub fn set_result(_tid: u32, _value: i64) -> nix::Result<()> {
        Err(nix::errno::Errno::EOPNOTSUPP)
    }
}

pub use native::*;
