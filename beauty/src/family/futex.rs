//! Futexes.

use super::time::CLOCK;
use super::timespec::{Timespec, Timespec64};
use crate::generated::futex::*;
use crate::prelude::*;

const PRIVATE: u64 = value!(OPERATIONS: FUTEX_WAIT_PRIVATE);
const REALTIME: u64 = value!(OPERATION_FLAGS: FUTEX_CLOCK_REALTIME);
/// The bits of `op` that decide what the other arguments are.
const COMMAND: u64 = PRIVATE - 1;
const WAITS: &[u64] = values!(OPERATIONS: FUTEX_WAIT FUTEX_WAIT_BITSET FUTEX_WAIT_REQUEUE_PI);

const OPERATION: Arg = &Always(&Scalar(|_, op, out| {
    let op = u64::from(op as u32);
    // strace knows the clock's flag on the waits alone.
    let has_clock = WAITS.contains(&(op & !(PRIVATE | REALTIME))) || !out.shows(Part::Strace);
    if op & REALTIME != 0 && has_clock {
        out.mixed(&OPERATIONS, !REALTIME, &OPERATION_FLAGS, op);
    } else {
        out.named(&OPERATIONS, op);
    }
}));

const BITSET: Arg = &one_of(&BITSETS).hint("");
const LONG_BITSET: Arg = &one_of(&BITSETS).hint("").long();
const SIZE_AND_FLAGS: Arg = &Always(&mixed(&SIZES, 3, &FLAGS));

/// What `FUTEX_WAKE_OP` does to the second word, and how it tests the old value.
const WAKE_OP: Arg = &Always(&Scalar(|_, packed, out| {
    let [shift, op, comparison] = [packed >> 31 & 1, packed >> 28 & 7, packed >> 24 & 15];
    let [operand, compared] = [packed >> 12 & 0xfff, packed & 0xfff];
    if !out.shows(Part::Strace) {
        return out.record(|out| {
            out.field("op").named(&WAKE_OPS, op);
            out.sparse_field("oparg_shift", shift, |out, on| out.uint(on));
            out.field("oparg").uint(operand);
            out.field("cmp").named(&WAKE_COMPARISONS, comparison);
            out.field("cmparg").uint(compared);
        });
    }
    let part = |out: &mut dyn Sink, table: &Table, value: u64, bits: u32| {
        out.shifted(bits, |out| out.named_or(table, value, ""));
        if table.name(value).is_none() {
            out.comment(format_args!("{}???", table.prefix));
        }
    };
    out.group(Group::Flags, |out| {
        if shift != 0 {
            part(out, &WAKE_OPS, shift << 3, 28);
        }
        part(out, &WAKE_OPS, op, 28);
        out.shifted(12, |out| out.hex(operand));
        part(out, &WAKE_COMPARISONS, comparison, 24);
        out.hex(compared);
    });
}));

/// A word's expected value, which says something even when it is zero.
const VALUE: Arg = &Always(UINT);

#[rustfmt::skip]
const fn operands<T: Struct>() -> Commands {
    Commands {
        on: 1,
        first: 2,
        mask: COMMAND as u32,
        cases: const { &[
            (values!(OPERATIONS: FUTEX_WAIT), &[VALUE, &input::<T>()]),
            (values!(OPERATIONS: FUTEX_WAKE FUTEX_FD), &[UINT]),
            (values!(OPERATIONS: FUTEX_WAIT_BITSET), &[VALUE, &input::<T>(), UNUSED, BITSET]),
            (values!(OPERATIONS: FUTEX_WAKE_BITSET), &[UINT, UNUSED, UNUSED, BITSET]),
            (values!(OPERATIONS: FUTEX_REQUEUE), &[UINT, UINT, ADDRESS]),
            (values!(OPERATIONS: FUTEX_CMP_REQUEUE FUTEX_CMP_REQUEUE_PI), &[UINT, UINT, ADDRESS, VALUE]),
            (values!(OPERATIONS: FUTEX_WAKE_OP), &[UINT, UINT, ADDRESS, WAKE_OP]),
            (values!(OPERATIONS: FUTEX_LOCK_PI FUTEX_LOCK_PI2), &[UNUSED, &input::<T>()]),
            (values!(OPERATIONS: FUTEX_UNLOCK_PI FUTEX_TRYLOCK_PI), &[]),
            (values!(OPERATIONS: FUTEX_WAIT_REQUEUE_PI), &[VALUE, &input::<T>(), ADDRESS]),
        ] },
        default: &[UINT, ADDRESS, ADDRESS, HEX],
    }
}

static NATIVE: Commands = operands::<Timespec>();
static TIME64: Commands = operands::<Timespec64>();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Waiter {
    val: u64,
    uaddr: u64,
    flags: u32,
    reserved: u32,
}

impl Struct for Waiter {
    layouts!(Same);

    fn decode(&self, cx: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("val").hex(self.val);
            out.field("uaddr").address(self.uaddr);
            SIZE_AND_FLAGS.decode(cx, self.flags.into(), out.field("flags"));
            if self.reserved != 0 {
                out.field("__reserved").hex(self.reserved);
            }
        });
    }
}

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("futex", NO_CLASS, &[ADDRESS, OPERATION, &Following(&NATIVE, 2), &Following(&NATIVE, 3), &Following(&NATIVE, 4), &Following(&NATIVE, 5)]),
    row("futex_time64", NO_CLASS, &[ADDRESS, OPERATION, &Following(&TIME64, 2), &Following(&TIME64, 3), &Following(&TIME64, 4), &Following(&TIME64, 5)]),
    row("futex_waitv", NO_CLASS, &[&array_in::<Waiter>(Len::Int(1)), UINT, HEX, &input::<Timespec64>(), CLOCK]),
    row("futex_wake", NO_CLASS, &[ADDRESS, LONG_BITSET, INT, SIZE_AND_FLAGS]),
    row("futex_wait", NO_CLASS, &[ADDRESS, &Always(ULONG), LONG_BITSET, SIZE_AND_FLAGS, &input::<Timespec64>(), CLOCK]),
    row("futex_requeue", NO_CLASS, &[&array_in::<Waiter>(Len::Fixed(2)), HEX]),
    row("set_robust_list", NO_CLASS, &[]),
    row("get_robust_list", NO_CLASS, &[PID, &output::<Address>(), &output::<Ulong>()]),
];
