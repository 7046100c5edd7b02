//! Values that need no memory.

use super::{Arg, Kind, Presence};
use crate::context::Context;
use crate::sink::{Part, Sink};

/// A kind that is only a decoder: `&Scalar(|cx, value, out| …)`.
pub struct Scalar(pub fn(&Context, u64, &mut dyn Sink));

impl Kind for Scalar {
    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        self.0(cx, value, out);
    }
}

pub const INT: Arg = &Scalar(|_, value, out| out.int(value as i32));
pub const UINT: Arg = &Scalar(|_, value, out| out.uint(value as u32));
pub const LONG: Arg = &Long;
pub const ULONG: Arg = &Scalar(|_, value, out| out.uint(value));
/// An `int` in hex.
pub const HEX: Arg = &Scalar(|_, value, out| out.hex(value as u32));
pub const HEX_LONG: Arg = &Scalar(|_, value, out| out.hex(value));
pub const ADDRESS: Arg = &Scalar(|_, value, out| out.address(value));
/// What may be an address: one in JSON, and a number in hex in text.
pub const OPAQUE: Arg = &Scalar(|_, value, out| {
    if out.shows(Part::Detail) {
        out.address(value);
    } else {
        out.hex(value);
    }
});
/// Permission bits.
pub const MODE: Arg = &Scalar(|_, value, out| out.octal(value as u16));
/// A user or group id.
pub const ID: Arg = &Scalar(|_, value, out| out.id(value as u32));
/// The 16-bit id of the oldest 32-bit calls.
pub const OLD_ID: Arg = &Scalar(|_, value, out| match value as u16 {
    u16::MAX => out.id(u32::MAX),
    id => out.id(id.into()),
});
pub const DEVICE: Arg = &Scalar(|_, value, out| out.device((value as u32).into()));

struct Long;

impl Kind for Long {
    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        out.int(cx.long(value));
    }

    fn is_long(&self) -> bool {
        true
    }
}

struct Hidden(Presence);

impl Kind for Hidden {
    fn decode(&self, _: &Context, value: u64, out: &mut dyn Sink) {
        out.hex(value);
    }

    fn presence(&self, _: &Context) -> Presence {
        self.0
    }
}

/// An argument that the kernel ignores.
pub const UNUSED: Arg = &Hidden(Presence::Unused);
/// The second register of a [`Split`] argument.
pub const HIGH_HALF: Arg = &Hidden(Presence::Merged);
/// The register that 32-bit Arm skips, so that a [`Split`] argument starts in an even one.
pub const SKIPPED: Arg = HIGH_HALF;

/// A signed 64-bit value of which a 32-bit ABI has the high half in the argument of this index.
pub struct Split(pub u8);

impl Split {
    pub fn join(&self, cx: &Context, low: u64) -> u64 {
        match cx.abi().word() {
            4 => cx.arg(self.0) << 32 | low,
            _ => low,
        }
    }
}

impl Kind for Split {
    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        out.int(self.join(cx, value) as i64);
    }

    fn presence(&self, cx: &Context) -> Presence {
        match self.join(cx, 0) {
            0 => Presence::UnlessZero,
            _ => Presence::Always,
        }
    }

    fn is_split(&self) -> bool {
        true
    }
}
