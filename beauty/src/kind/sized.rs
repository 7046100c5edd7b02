//! Pointers to data whose size the caller chooses.

use bytemuck::Pod;

use super::{Int, Kind, Len, Struct};
use crate::call::When;
use crate::context::{Context, padded, pod};
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::Sink;

/// A struct that grows with the kernel's versions. Members past its size read as zero.
pub struct Extensible<T> {
    pub when: When,
    pub size: SizeOf,
    /// The size of the first version; a smaller struct shows as an address.
    pub least: u32,
    /// Gets the size that the caller gave.
    pub decode: fn(&T, u64, &Context, &mut dyn Sink),
}

#[derive(Clone, Copy)]
pub enum SizeOf {
    Given(Len),
    /// The struct's own `u32` at this offset, in which 0 means the first version.
    Member(usize),
}

impl<T: Pod> Extensible<T> {
    fn read(&self, cx: &Context, address: u64) -> Option<(T, u64)> {
        let bytes = cx.bytes(self.when, address, u64::MAX)?;
        let size = match self.size {
            SizeOf::Given(length) => length.get(cx)?,
            SizeOf::Member(offset) => match pod::<u32>(bytes.get(offset..)?)? {
                0 => self.least.into(),
                size => size.into(),
            },
        };
        let known = bytes.get(..size.min(size_of::<T>() as u64) as usize)?;
        (size >= self.least.into()).then(|| (padded(known), size))
    }
}

impl<T: Pod> Kind for Extensible<T> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let most = size_of::<T>() as u32;
        let build = |asm: &mut Asm, size| asm.array(value, size, 1, most);
        asm.at(self.when, |asm| match self.size {
            SizeOf::Given(length) => length.with_reg(asm, build),
            SizeOf::Member(offset) => {
                asm.fixed(value, self.least);
                asm.member(value, offset, 4, build);
            }
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        match self.read(cx, value).filter(|_| cx.has(self.when)) {
            Some((read, size)) => (self.decode)(&read, size, cx, out),
            None => out.address(value),
        }
    }
}

/// An output whose room, and then whose length, is in the `int` that another argument points to.
/// That argument must be an `updated::<Int>()`.
pub struct Filled {
    /// The index of that argument.
    pub length: u8,
    pub most: u32,
    /// Gets the bytes that the call wrote.
    pub decode: fn(&[u8], &Context, &mut dyn Sink),
}

impl Filled {
    fn read<'a>(&self, cx: &Context<'a>, address: u64) -> Option<&'a [u8]> {
        let length = |when| u64::try_from(Int::read(cx, when, cx.arg(self.length))?.0).ok();
        cx.result()?;
        cx.bytes(
            When::Exit,
            address,
            length(When::Entry)?.min(length(When::Exit)?),
        )
    }
}

impl Kind for Filled {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        if !asm.options.memory {
            return;
        }
        let pointer = Reg::arg(self.length);
        asm.before_overwrite(|asm| asm.load(Asm::KEPT, pointer, 0, 4));
        asm.on_success(|asm| {
            asm.member(pointer, 0, 4, |asm, length| {
                asm.min(length, Asm::KEPT, 0);
                asm.array(value, length, 1, self.most);
            });
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        match self.read(cx, value) {
            Some(bytes) if !bytes.is_empty() => (self.decode)(bytes, cx, out),
            _ => out.address(value),
        }
    }
}
