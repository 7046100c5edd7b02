//! The instruction set of the plan interpreter in the BPF programs.
//!
//! Vectors, lengths behind pointers and unions are loops and jumps in a plan, so the kernel side
//! knows no struct layout and no syscall.

use bytemuck::{Pod, Zeroable};

/// Steps that all plans together may hold. Step 0 is always [`Op::End`].
pub const MAX_STEPS: usize = 16384;
/// Steps that one run (an entry or an exit) may execute before it is stopped.
pub const MAX_RUN: u32 = 32768;
/// Bytes that one call may capture in all; later reads are left out.
pub const CALL_BUDGET: u32 = 256 * 1024;
/// The most that one step copies.
pub const MAX_READ: u32 = 65536;
/// The longest string, its NUL included: `PATH_MAX`.
pub const MAX_STRING: u32 = 4096;

/// Where a syscall's two runs start, as indexes of steps; 0 means that there is nothing to do.
///
/// If a read faults at entry, or the entry was not seen, the entry run is repeated just before the
/// exit run, without its [`Step::OVERWRITTEN`] steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub entry: u16,
    pub exit: u16,
}

/// One of the interpreter's sixteen 64-bit registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Reg(pub u8);

impl Reg {
    /// The return value; meaningful only in the exit run.
    pub const RET: Reg = Reg(6);
    /// Always 0. Never write to it.
    pub const ZERO: Reg = Reg(7);

    /// Argument 0 to 5, zero-extended under a 32-bit ABI. Never write to it.
    pub const fn arg(index: u8) -> Reg {
        Reg(index)
    }

    /// Temporary 0 to 7. It starts undefined, and keeps its value from entry to exit.
    pub const fn temp(index: u8) -> Reg {
        Reg(8 + index)
    }
}

/// What a step does. `a` and `b` stand for the values of those registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    End,
    /// Capture `b * scale + imm` bytes at address `a`, cut to `limit`. `b` counts as at most
    /// `u32::MAX`. Nothing is captured for NULL or for no bytes. A read that fails keeps the bytes before the fault.
    Bytes,
    /// Capture the string at address `a` with its NUL, cut to `limit` (at most [`MAX_STRING`]).
    String,
    /// Describe descriptor `(a + imm) as i32`; `AT_FDCWD` describes the working directory.
    /// Unless `limit` is 0, a task that is in a chroot has its root directory described too.
    /// With a `scale` of 1, it only notes whether descriptor `b` is closed to writing, and sets `a` to that.
    Fd,
    /// Capture the name of the task whose id is `a as i32` in the caller's PID namespace.
    Pid,
    /// `a` = the unsigned integer of `scale` bytes (1 to 8) at `b + imm`; 0 if it cannot be read or
    /// the step is skipped. Captures nothing.
    Load,
    /// `a = b * scale + imm`, wrapping.
    Set,
    /// `a += b`, wrapping.
    Add,
    /// `a -= b`, wrapping.
    Sub,
    /// `a = min(a, b + imm)`, unsigned.
    Min,
    /// `a = (b >> scale) & imm`.
    Bits,
    /// Go to `target` if `a == b + imm`.
    JumpEq,
    /// Go to `target` if `a != b + imm`.
    JumpNe,
    /// Go to `target` if `a < b + imm`, signed.
    JumpLt,
}

/// One instruction; the layout of `struct step` in the BPF programs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    /// An [`Op`].
    pub op: u8,
    pub flags: u8,
    pub a: Reg,
    pub b: Reg,
    pub scale: u32,
    pub imm: i64,
    pub limit: u32,
    /// The index of a step, among all plans.
    pub target: u32,
}

impl Step {
    /// `None` for a number that is no operation.
    #[inline]
    pub fn op(&self) -> Option<Op> {
        use Op::*;
        const ALL: [Op; 14] = [
            End, Bytes, String, Fd, Pid, Load, Set, Add, Sub, Min, Bits, JumpEq, JumpNe, JumpLt,
        ];
        ALL.get(usize::from(self.op)).copied()
    }

    /// End the run after this step, unless it jumps. Saves running an [`Op::End`].
    pub const LAST: u8 = 1;
    /// The call overwrites what this step reads, so the step is skipped once the call has run.
    pub const OVERWRITTEN: u8 = 2;
    /// Skip this step if the call failed.
    pub const IF_OK: u8 = 4;
    /// Once the call has described a netlink socket, this step's limit is [`MAX_READ`].
    pub const WHOLE_ON_NETLINK: u8 = 8;
    /// This [`Op::Fd`] does nothing for `AT_FDCWD`. A jump would keep the call off the kernel's short way.
    pub const UNLESS_CWD: u8 = 16;
}
