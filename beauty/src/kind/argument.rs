//! What every kind has.

use crate::context::Context;
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::Sink;

pub type Arg = &'static dyn Kind;

/// The value is an argument, a result, or a member of a struct.
pub trait Kind: Sync {
    /// Called once for each of a plan's two runs; see [`Asm::at`] and its kin.
    fn capture(&self, _asm: &mut Asm, _value: Reg) {}

    /// Gives `out` exactly one value.
    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink);

    fn presence(&self, _cx: &Context) -> Presence {
        Presence::UnlessZero
    }

    /// It stands for the default kind. Its address would not tell, since equal constants may share one.
    fn is_auto(&self) -> bool {
        false
    }

    /// It is `LONG`, the kind of most results, which every dialect writes alike.
    fn is_long(&self) -> bool {
        false
    }

    /// The value is the low half of one that it shows whole.
    fn is_split(&self) -> bool {
        false
    }

    /// The name of a member that it may add after its own.
    fn extra_member(&self) -> Option<&'static str> {
        None
    }

    /// The file that the value stands for.
    fn operand<'a>(&self, _cx: &Context<'a>, _value: u64) -> Option<Operand<'a>> {
        None
    }
}

/// When an argument is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// perf leaves it out if it is zero.
    UnlessZero,
    Always,
    /// The kernel ignores it in this call, so only JSON has it.
    Unused,
    /// Another argument shows it.
    Merged,
}

/// A file that a call names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand<'a> {
    /// `dirfd` is `AT_FDCWD` for a call that takes no directory.
    Path {
        dirfd: i32,
        path: &'a [u8],
    },
    Fd(i32),
}
