//! Calls whose arguments all depend on a command, as those of `prctl` do.

use super::choice::{find_case, keyed_cases};
use super::{Arg, CaseKey, Kind, Operand, Presence, UNUSED};
use crate::context::Context;
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::Sink;

/// For each command, the kinds of the arguments that follow it. Any further ones are unused.
pub struct Commands<K: CaseKey = u64> {
    /// The index of the argument that holds the command, and of the first that depends on it.
    pub on: u8,
    pub first: u8,
    /// The bits that are the command.
    pub mask: u32,
    pub cases: &'static [(&'static [K], &'static [Arg])],
    pub default: &'static [Arg],
}

/// The argument of this index, which comes after the command.
pub struct Following<K: CaseKey = u64>(pub &'static Commands<K>, pub u8);

impl<K: CaseKey> Following<K> {
    fn among(&self, kinds: &[Arg]) -> Arg {
        let place = usize::from(self.1 - self.0.first);
        kinds.get(place).copied().unwrap_or(UNUSED)
    }

    fn chosen(&self, cx: &Context) -> Arg {
        let command = cx.arg(self.0.on) & u64::from(self.0.mask);
        self.among(find_case(self.0.cases, cx.abi(), command).unwrap_or(self.0.default))
    }
}

impl<K: CaseKey> Kind for Following<K> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let commands = self.0;
        let cases = keyed_cases(commands.cases, asm.abi);
        let (on, mask) = (Reg::arg(commands.on), commands.mask.into());
        asm.masked(on, 0, mask, |asm, command| {
            asm.switch(command, cases, commands.default, |asm, kinds| {
                self.among(kinds).capture(asm, value);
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
