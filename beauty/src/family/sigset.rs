//! Sets of signals.

use crate::generated::signal::SIGNALS;
use crate::prelude::*;

/// The kernel's `sigset_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Sigset(pub u64);

impl Struct for Sigset {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        write_sigset(self.0, out);
    }
}

/// A set that is two thirds full is given by what it lacks. Returns whether it is, and those signals.
pub fn listed_signals(set: u64) -> (bool, impl Iterator<Item = (u64, &'static str)>) {
    let is_complement = set.count_ones() >= 42;
    let listed = if is_complement { !set } else { set };
    let members = SIGNALS
        .entries
        .iter()
        .filter(move |(number, _)| listed >> (number - 1) & 1 != 0);
    (is_complement, members.copied())
}

pub fn write_sigset(set: u64, out: &mut dyn Sink) {
    let (is_complement, names) = listed_signals(set);
    let group = if is_complement {
        Group::Complement
    } else {
        Group::Set
    };
    out.group(group, |out| {
        for (number, name) in names {
            if out.shows(Part::Strace) {
                out.symbol_for(name.trim_start_matches(SIGNALS.prefix), Leaf::Uint(number));
            } else {
                out.leaf(Leaf::Constant(name, SIGNALS.prefix));
            }
        }
    });
}

/// The set at `address`, if `size` is the only one that the kernel takes.
pub fn write_sigset_at(cx: &Context, when: When, address: u64, size: u64, out: &mut dyn Sink) {
    if size == size_of::<Sigset>() as u64 {
        write_struct::<Sigset>(cx, when, address, out);
    } else {
        out.address(address);
    }
}

/// A set that the call reads, whose size is in the argument of this index.
pub struct SigsetIn(pub u8);

impl Kind for SigsetIn {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        input::<Sigset>().capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        write_sigset_at(cx, When::Entry, value, cx.arg(self.0), out);
    }
}
