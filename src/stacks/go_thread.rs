//! The two stacks of a thread of Go's, found by the rules of `src/bpf/stacks/go.h`.
//!
//! `src/runtime/runtime2.go` defines the structs: an `m` is a thread, and a `g` describes a stack.

use std::ops::Range;

use super::memory::Memory;
use super::native::registers::{GOROUTINE_REGISTER, HOST, Machine};
use super::records::{StackHead, stack_flag};

/// Where a `g` has its `m`.
const OWNER: u64 = 48;
/// Where an `m` has its current goroutine: before Go 1.25, and from then on.
const CURRENT: [u64; 2] = [192, 184];
/// How many words of thread-local storage may hold the current `g`.
const SEARCHED_WORDS: i64 = 64;

pub(super) struct GoStack {
    pub stack: Range<u64>,
    /// The stack pointer with which the thread last left this stack.
    pub saved_sp: u64,
}

impl GoStack {
    /// `None` unless `g` belongs to `m`.
    fn read(memory: &Memory, g: u64, m: u64) -> Option<Self> {
        let [low, high, .., owner, saved_sp] = memory.value::<[u64; 8]>(g)?;
        (owner == m && low < high).then_some(Self {
            stack: low..high,
            saved_sp,
        })
    }
}

pub(super) struct GoThread {
    /// The address of its `m`.
    pub address: u64,
    /// The thread's own stack, on which the runtime and C code run.
    pub system: GoStack,
    pub goroutine: Option<GoStack>,
}

impl GoThread {
    pub(super) fn read(memory: &Memory, m: u64) -> Option<Self> {
        let stack = |offset| GoStack::read(memory, pointer(memory, m, offset)?, m);
        Some(Self {
            address: m,
            system: stack(0)?,
            goroutine: CURRENT.into_iter().find_map(stack),
        })
    }

    /// Go code has the current `g` in a register. While C code runs, it is in thread-local storage.
    pub(super) fn find(memory: &Memory, head: &StackHead, thread_pointer: u64) -> Option<Self> {
        (head.flags & stack_flag::IS_32_BIT == 0).then_some(())?;
        let step = if HOST.machine == Machine::Arm64 {
            8
        } else {
            -8
        };
        let slots =
            (1..=SEARCHED_WORDS).map(|index| thread_pointer.wrapping_add_signed(index * step));
        std::iter::once(head.registers[GOROUTINE_REGISTER])
            .chain(slots.filter_map(|slot| pointer(memory, slot, 0)))
            .find_map(|g| Self::read(memory, pointer(memory, g, OWNER)?))
    }
}

/// `None` for a null one.
fn pointer(memory: &Memory, object: u64, offset: u64) -> Option<u64> {
    let value = memory.value(object.checked_add(offset)?)?;
    (value != 0).then_some(value)
}
