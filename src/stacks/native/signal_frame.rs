//! The frame that the kernel puts on a stack to run a signal's handler.
//!
//! The handler returns to a trampoline, which calls `rt_sigreturn`. Those of musl, Go and arm64's vDSO
//! have no unwind table, so they are known by their code.

use super::recipe::{Formula, Recipe};
use super::registers::{Abi, HOST, Machine};
use crate::stacks::files::value_at;

const MAX_SIGNAL_FRAME: u64 = 16 << 10;
const MAX_ALTERNATE_SIZE: u64 = 1 << 30;

/// Each sets the number of `rt_sigreturn`, and makes the call.
fn trampolines(abi: &Abi) -> &'static [&'static [u8]] {
    match abi.machine {
        Machine::X86_64 => &[b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"],
        Machine::Arm64 => &[b"\x68\x11\x80\xd2\x01\0\0\xd4"],
        Machine::I386 | Machine::Arm32 => &[],
    }
}

/// Whether a trampoline begins or ends between `before` and `after`.
pub(super) fn is_at_trampoline(abi: &Abi, before: &[u8], after: &[u8]) -> bool {
    let is_here = |code: &&[u8]| after.starts_with(code) || before.ends_with(code);
    trampolines(abi).iter().any(is_here)
}

/// Where the kernel's `struct ucontext` keeps an interrupted register.
fn place_in_context(abi: &Abi, register: u8) -> i32 {
    const X86_64_ORDER: [i32; 17] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
    match abi.machine {
        Machine::Arm64 => 184 + 8 * i32::from(register),
        _ => 40 + 8 * X86_64_ORDER[usize::from(register)],
    }
}

/// How to get from a trampoline to the code that the signal interrupted.
pub(in crate::stacks) fn recipe(abi: &Abi) -> Recipe {
    // On arm64 a `siginfo_t` lies before the context.
    let context = if abi.machine == Machine::Arm64 {
        128
    } else {
        0
    };
    let saved = |register| Formula::word_at(abi.sp, context + place_in_context(abi, register));
    Recipe((0..=abi.ip).map(|number| (number, saved(number))).collect())
}

/// A signal that moved a thread onto its alternate stack.
pub(in crate::stacks) struct StackSwitch {
    pub alternate_end: u64,
    pub interrupted_sp: u64,
}

impl StackSwitch {
    /// Looks in `bytes`, which were copied from the stack pointer at `start`. A context describes
    /// the alternate stack, and the one that the switch left is the highest.
    pub(in crate::stacks) fn find(start: u64, bytes: &[u8]) -> Option<Self> {
        const LINK: usize = 8;
        const STACK_BASE: usize = 16;
        const STACK_SIZE: usize = 32;
        let first = (start.wrapping_neg() % 16) as usize;
        (first..bytes.len()).step_by(16).rev().find_map(|context| {
            let field = |offset| value_at::<u64>(bytes, context + offset);
            let base = field(STACK_BASE).filter(|&base| base <= start)?;
            let alternate = base..base
                .checked_add(field(STACK_SIZE).filter(|&size| size <= MAX_ALTERNATE_SIZE)?)?;
            (field(LINK)? == 0).then_some(())?;
            let interrupted_sp = field(place_in_context(HOST, HOST.sp) as usize)?;
            // The kernel's frame has a bounded size, and lies at the very end.
            let left = alternate
                .end
                .checked_sub(start.checked_add(context as u64)?)?;
            (left <= MAX_SIGNAL_FRAME
                && interrupted_sp != 0
                && !alternate.contains(&interrupted_sp))
            .then_some(Self {
                alternate_end: alternate.end,
                interrupted_sp,
            })
        })
    }
}
