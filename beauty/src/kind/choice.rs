//! Kinds that depend on another argument, and kinds that adjust another kind.

use super::{Arg, Kind, Len, Operand, Presence, UNUSED};
use crate::abi::Abi;
use crate::call::When;
use crate::context::Context;
use crate::lookup::AbiValues;
use crate::plan::asm::Asm;
use crate::plan::{Op, Reg};
use crate::sink::{Part, Sink};

/// A constant that selects a case.
pub trait CaseKey: Sync + 'static {
    /// `None` if the ABI lacks it.
    fn on(&self, abi: Abi) -> Option<u64>;
}

impl CaseKey for u64 {
    #[inline]
    fn on(&self, _: Abi) -> Option<u64> {
        Some(*self)
    }
}

impl CaseKey for AbiValues {
    #[inline]
    fn on(&self, abi: Abi) -> Option<u64> {
        self[abi as usize]
    }
}

/// Each key that the ABI has, with its case.
pub(super) fn keyed_cases<K: CaseKey, T: Copy>(
    cases: &'static [(&'static [K], T)],
    abi: Abi,
) -> impl Iterator<Item = (u64, T)> {
    let keyed = move |&(keys, case): &(&'static [K], T)| {
        keys.iter()
            .filter_map(move |key| Some((key.on(abi)?, case)))
    };
    cases.iter().flat_map(keyed)
}

#[inline]
pub(super) fn find_case<K: CaseKey, T: Copy>(cases: &[(&[K], T)], abi: Abi, key: u64) -> Option<T> {
    let has_key = |keys: &[K]| keys.iter().any(|known| known.on(abi) == Some(key));
    Some(cases.iter().find(|(keys, _)| has_key(keys))?.1)
}

/// A union: `&switch(1, &[(values!(COMMANDS: F_SETFD F_SETFL), INT)], HEX_LONG)`.
pub struct Switch<K: CaseKey = u64> {
    on: u8,
    mask: u64,
    cases: &'static [(&'static [K], Arg)],
    default: Arg,
}

/// The kind that the `int` argument of index `on` chooses.
pub const fn switch(on: u8, cases: &'static [(&'static [u64], Arg)], default: Arg) -> Switch {
    switch_by_abi(on, cases, default)
}

/// The same, for the keys of `values_by_abi!`.
pub const fn switch_by_abi<K: CaseKey>(
    on: u8,
    cases: &'static [(&'static [K], Arg)],
    default: Arg,
) -> Switch<K> {
    Switch {
        on,
        mask: u32::MAX as u64,
        cases,
        default,
    }
}

impl<K: CaseKey> Switch<K> {
    /// Only these bits of the argument choose.
    pub const fn mask(mut self, mask: u64) -> Self {
        self.mask = mask;
        self
    }

    fn chosen(&self, cx: &Context) -> Arg {
        let key = cx.arg(self.on) & self.mask;
        find_case(self.cases, cx.abi(), key).unwrap_or(self.default)
    }
}

impl<K: CaseKey> Kind for Switch<K> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let cases = keyed_cases(self.cases, asm.abi);
        asm.masked(Reg::arg(self.on), 0, self.mask, |asm, key| {
            asm.switch(key, cases, self.default, |asm, kind| {
                kind.capture(asm, value)
            });
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        self.chosen(cx).decode(cx, value, out);
    }

    fn presence(&self, cx: &Context) -> Presence {
        self.chosen(cx).presence(cx)
    }

    fn operand<'a>(&self, cx: &Context<'a>, value: u64) -> Option<Operand<'a>> {
        self.chosen(cx).operand(cx, value)
    }
}

/// The kind, if the argument of this index has any of these bits; else unused.
pub struct IfAny(pub u8, pub u64, pub Arg);

impl IfAny {
    fn chosen(&self, cx: &Context) -> Arg {
        if cx.arg(self.0) & self.1 == 0 {
            UNUSED
        } else {
            self.2
        }
    }
}

impl Kind for IfAny {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.masked(Reg::arg(self.0), 0, self.1, |asm, bits| {
            asm.unless(Op::JumpEq, bits, 0, |asm| self.2.capture(asm, value));
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        self.chosen(cx).decode(cx, value, out);
    }

    fn presence(&self, cx: &Context) -> Presence {
        self.chosen(cx).presence(cx)
    }
}

/// The kind, shown by perf even when it is zero.
pub struct Always(pub Arg);

impl Kind for Always {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        self.0.capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        self.0.decode(cx, value, out);
    }

    fn presence(&self, _: &Context) -> Presence {
        Presence::Always
    }
}

/// The usual kind, but the strace format has another.
pub struct OrInStrace {
    pub usual: Arg,
    pub in_strace: Arg,
}

impl Kind for OrInStrace {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        self.usual.capture(asm, value);
        self.in_strace.capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        match out.shows(Part::Strace) {
            true => self.in_strace.decode(cx, value, out),
            false => self.usual.decode(cx, value, out),
        }
    }

    fn presence(&self, cx: &Context) -> Presence {
        self.usual.presence(cx)
    }
}

/// A kind of two functions, for one that is used once.
pub struct Custom {
    pub capture: fn(&mut Asm, Reg),
    pub decode: fn(&Context, u64, &mut dyn Sink),
}

impl Kind for Custom {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        (self.capture)(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        (self.decode)(cx, value, out);
    }
}

/// An input that is overwritten only if the output in the argument of this index is the same memory.
pub struct Beside(pub Arg, pub u8);

impl Kind for Beside {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at_entry(|asm| {
            let (same, end) = (asm.label(), asm.label());
            asm.jump_if(Op::JumpEq, value, Reg::arg(self.1), 0, same);
            self.0.capture(asm, value);
            asm.jump(end);
            asm.place(same);
            asm.before_overwrite(|asm| self.0.capture(asm, value));
            asm.place(end);
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        self.0.decode(cx, value, out);
    }
}

/// The kind, but for a length that the kernel refuses as too large, strace gives only the address.
pub struct UpTo(pub Len, pub u64, pub Arg);

impl Kind for UpTo {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        self.2.capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        if self.0.get(cx) > Some(self.1) && out.shows(Part::Strace) {
            return out.address(value);
        }
        self.2.decode(cx, value, out);
    }
}

/// An input of this many bytes on a 64-bit ABI, of which the kind needs only the start. strace gives
/// the address unless it can read them all.
pub struct Padded(pub Arg, pub u32);

impl Kind for Padded {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        self.0.capture(asm, value);
        if asm.abi.is_native() {
            asm.at_entry(|asm| asm.fixed(value, self.1));
        }
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        if out.shows(Part::Strace) && cx.before_fault(When::Entry, value).is_some() {
            return out.address(value);
        }
        self.0.decode(cx, value, out);
    }
}
