//! On arm64 the first argument and the result share a register. By the time that a thread stops for
//! an attach, the kernel has forgotten its call, and has stepped back to the instruction if the call
//! is to be restarted.

use nix::errno::Errno;
use rtrace_beauty::abi::Abi;

use super::{BrokenCall, Registers};
use crate::capture::ptrace::procfs::{self, CurrentCall, Status};

const NT_ARM_SYSTEM_CALL: i32 = 0x404;
const INTERRUPTED: i64 = -libc::EINTR as i64;
const THUMB_STATE: u64 = 1 << 5;

/// The kernel's `user_pt_regs`, or the 18 words of a 32-bit thread.
struct General {
    words: [u64; 34],
    size: usize,
}

impl General {
    fn of(tid: u32) -> nix::Result<General> {
        let mut words = [0; 34];
        let bytes = bytemuck::cast_slice_mut(&mut words);
        let size = transfer(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS, bytes)?;
        Ok(General { words, size })
    }

    fn store(mut self, tid: u32) -> nix::Result<()> {
        let bytes = &mut bytemuck::cast_slice_mut(&mut self.words)[..self.size];
        transfer(libc::PTRACE_SETREGSET, tid, libc::NT_PRSTATUS, bytes).map(drop)
    }

    fn is_32_bit(&self) -> bool {
        self.size < size_of_val(&self.words)
    }

    fn get(&self, index: usize) -> u64 {
        if self.is_32_bit() {
            bytemuck::cast_slice::<u64, u32>(&self.words)[index].into()
        } else {
            self.words[index]
        }
    }

    fn set(&mut self, index: usize, value: u64) {
        if self.is_32_bit() {
            bytemuck::cast_slice_mut(&mut self.words)[index] = value as u32;
        } else {
            self.words[index] = value;
        }
    }

    fn pc_index(&self) -> usize {
        if self.is_32_bit() { 15 } else { 32 }
    }

    fn pc(&self) -> u64 {
        self.get(self.pc_index())
    }

    fn stack_pointer(&self) -> u64 {
        self.get(if self.is_32_bit() { 13 } else { 31 })
    }

    fn holds(&self, index: usize, value: u64) -> bool {
        let unused_bits = if self.is_32_bit() { 32 } else { 0 };
        (self.get(index) ^ value) << unused_bits == 0
    }

    fn is_thumb(&self) -> bool {
        self.is_32_bit() && self.get(16) & THUMB_STATE != 0
    }

    /// Where the instruction is that made `call`.
    fn start_of(&self, call: &CurrentCall) -> u64 {
        call.pc.wrapping_sub(if self.is_thumb() { 2 } else { 4 })
    }

    /// Whether all that a call keeps unchanged is as in `call`.
    fn belong_to(&self, call: &CurrentCall) -> bool {
        self.stack_pointer() == call.stack_pointer
            && (1..call.args.len()).all(|index| self.holds(index, call.args[index]))
    }

    fn go_on_at(mut self, tid: u32, pc: u64, first_register: u64) -> nix::Result<()> {
        self.set(self.pc_index(), pc);
        self.set(0, first_register);
        self.store(tid)
    }
}

/// Reads or writes a set of registers, and returns its size.
fn transfer(request: libc::c_uint, tid: u32, set: i32, bytes: &mut [u8]) -> nix::Result<usize> {
    let mut vector = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: bytes.len(),
    };
    // SAFETY: both requests touch only the vector and the bytes that it describes.
    Errno::result(unsafe { libc::ptrace(request, tid, set as usize, &raw mut vector) })?;
    Ok(vector.iov_len)
}

pub fn set_result(tid: u32, value: i64) -> nix::Result<()> {
    let mut general = General::of(tid)?;
    general.set(0, value as u64);
    general.store(tid)
}

/// Makes the thread enter another call than it asked for, or none for -1.
pub fn set_number(tid: u32, nr: i32) -> nix::Result<()> {
    let bytes = &mut nr.to_ne_bytes();
    transfer(libc::PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, bytes).map(drop)
}

/// What the result register is left holding when seccomp answers a call with SIGSYS.
pub fn result_of_trapped(call: &Registers) -> i64 {
    call.args[0] as i64
}

/// How often the thread has gone to sleep.
fn sleeps(tid: u32) -> Option<u32> {
    Some(Status::of(tid)?.number("voluntary_ctxt_switches"))
}

/// The stop that an attach causes.
#[derive(Default)]
pub struct Interruption {
    /// What the thread was blocked in just before.
    blocked_in: Option<CurrentCall>,
    sleeps: Option<u32>,
    is_restarted_by_us: bool,
}

impl Interruption {
    pub fn prepare(tid: u32) -> Interruption {
        Interruption {
            sleeps: sleeps(tid),
            blocked_in: procfs::current_call(tid),
            is_restarted_by_us: false,
        }
    }

    pub fn broken_call(&self, tid: u32, abi: Abi) -> Option<BrokenCall> {
        let (call, now) = (self.blocked_in.as_ref()?, General::of(tid).ok()?);
        let will_restart = now.pc() == now.start_of(call) && now.holds(0, call.args[0]);
        // A result has replaced the first argument. If the thread has slept anywhere but in this stop,
        // it has made another call, which may have had another.
        let has_failed = || {
            now.pc() == call.pc
                && now.holds(0, INTERRUPTED as u64)
                && (self.sleeps.zip(sleeps(tid)))
                    .is_some_and(|(then, now)| now.wrapping_sub(then) <= 1)
        };
        (now.belong_to(call) && (will_restart || has_failed())).then(|| BrokenCall {
            registers: call.registers(abi),
            result: (!will_restart).then_some(INTERRUPTED),
        })
    }

    /// Has the thread enter the broken call again, unless a signal's handler runs first.
    pub fn restart(&mut self, tid: u32) -> nix::Result<()> {
        let call = self.blocked_in.as_ref().ok_or(Errno::EINVAL)?;
        let now = General::of(tid)?;
        let start = now.start_of(call);
        now.go_on_at(tid, start, call.args[0])?;
        self.is_restarted_by_us = true;
        Ok(())
    }

    /// Before a signal is delivered: a handler has to end the call that was restarted.
    pub fn give_way_to(&mut self, tid: u32, signal: i32) {
        let Some(call) = self.blocked_in.as_ref().filter(|_| self.is_restarted_by_us) else {
            return;
        };
        let Ok(now) = General::of(tid) else { return };
        let is_caught = |status: Status| status.signals("SigCgt") >> (signal - 1) & 1 != 0;
        if now.pc() != now.start_of(call) || !now.belong_to(call) {
            self.is_restarted_by_us = false;
        } else if Status::of(tid).is_some_and(is_caught) {
            self.is_restarted_by_us = false;
            let _ = now.go_on_at(tid, call.pc, INTERRUPTED as u64);
        }
    }
}
