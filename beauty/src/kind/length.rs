//! Where the length of a buffer or an array comes from.

use crate::context::Context;
use crate::plan::Reg;
use crate::plan::asm::Asm;

/// A number of elements.
#[derive(Clone, Copy)]
pub enum Len {
    /// The `size_t` argument of this index.
    Arg(u8),
    /// The `int` or `unsigned int` argument of this index.
    Int(u8),
    Ret,
    /// The result, which may exceed the room that the argument of this index gives.
    RetUpTo(u8),
    Fixed(u32),
}

impl Len {
    /// Gives `build` a register that holds the length.
    pub fn with_reg(self, asm: &mut Asm, build: impl FnOnce(&mut Asm, Reg)) {
        match self {
            Len::Arg(index) => build(asm, Reg::arg(index)),
            Len::Int(index) => asm.masked(Reg::arg(index), 0, u32::MAX.into(), build),
            Len::Ret => build(asm, Reg::RET),
            Len::RetUpTo(index) => asm.masked(Reg::RET, 0, u64::MAX, |asm, length| {
                asm.min(length, Reg::arg(index), 0);
                build(asm, length);
            }),
            Len::Fixed(count) => asm.with_temp(|asm, length| {
                asm.set(length, Reg::ZERO, 0, count.into());
                build(asm, length);
            }),
        }
    }

    /// Whether it is zero whatever the call returns.
    pub fn is_always_zero(self, cx: &Context) -> bool {
        match self {
            Len::RetUpTo(index) => cx.arg(index) == 0,
            Len::Ret => false,
            _ => self.get(cx) == Some(0),
        }
    }

    /// `None` if it depends on a result that the call did not give.
    #[inline]
    pub fn get(self, cx: &Context) -> Option<u64> {
        match self {
            Len::Arg(index) => Some(cx.arg(index)),
            Len::Int(index) => Some((cx.arg(index) as u32).into()),
            Len::Ret => cx.result(),
            Len::RetUpTo(index) => Some(cx.result()?.min(cx.arg(index))),
            Len::Fixed(count) => Some(count.into()),
        }
    }
}
