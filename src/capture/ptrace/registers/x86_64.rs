//! On x86-64 a stopped thread still has its call's number and result, and the kernel decides about a
//! restart when the thread goes on.

use std::mem::offset_of;

use nix::errno::Errno;
use rtrace_beauty::abi::Abi;

use super::{BrokenCall, Registers};
use crate::capture::ptrace::procfs;

const RESULT: usize = offset_of!(libc::user_regs_struct, rax);
const NUMBER: usize = offset_of!(libc::user_regs_struct, orig_rax);
const ERESTARTNOHAND: i64 = 514;

pub fn set_result(tid: u32, value: i64) -> nix::Result<()> {
    set(tid, RESULT, value)
}

/// Makes the thread enter another call than it asked for, or none for -1.
pub fn set_number(tid: u32, nr: i32) -> nix::Result<()> {
    set(tid, NUMBER, nr.into())
}

fn set(tid: u32, register: usize, value: i64) -> nix::Result<()> {
    // SAFETY: the request takes an offset and a number.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_POKEUSER, tid, register, value) }).map(drop)
}

/// What the result register is left holding when seccomp answers a call with SIGSYS.
pub fn result_of_trapped(call: &Registers) -> i64 {
    call.nr.into()
}

/// The stop that an attach causes.
#[derive(Default)]
pub struct Interruption {}

impl Interruption {
    pub fn prepare(_tid: u32) -> Interruption {
        Interruption {}
    }

    pub fn broken_call(&self, tid: u32, abi: Abi) -> Option<BrokenCall> {
        let registers = procfs::current_call(tid)?.registers(abi);
        Errno::clear();
        // SAFETY: the request takes an offset, and returns the register.
        let result = unsafe { libc::ptrace(libc::PTRACE_PEEKUSER, tid, RESULT, 0usize) };
        (Errno::last_raw() == 0).then_some(BrokenCall {
            registers,
            result: Some(result),
        })
    }

    /// Has the thread enter the broken call again, unless a signal's handler runs first.
    pub fn restart(&mut self, tid: u32) -> nix::Result<()> {
        set_result(tid, -ERESTARTNOHAND)
    }

    /// The kernel itself fails a restarted call if the signal has a handler.
    pub fn give_way_to(&mut self, _tid: u32, _signal: i32) {}
}
