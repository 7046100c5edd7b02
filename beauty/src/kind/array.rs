//! Pointers to arrays of structs.

use std::marker::PhantomData;

use super::{Kind, Len, Struct};
use crate::call::When;
use crate::context::Context;
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::Sink;

/// An array, cut to `strsize` elements.
pub struct Array<T> {
    when: When,
    length: Len,
    element: PhantomData<T>,
}

pub const fn array_in<T: Struct>(length: Len) -> Array<T> {
    Array {
        when: When::Entry,
        length,
        element: PhantomData,
    }
}

pub const fn array_out<T: Struct>(length: Len) -> Array<T> {
    Array {
        when: When::Exit,
        ..array_in(length)
    }
}

/// The most elements whose members are captured, which keeps a run within its number of steps.
pub const MAX_FOLLOWED: u32 = 1024;

pub fn capture_array<T: Struct>(asm: &mut Asm, address: Reg, count: Reg) {
    if let Some(size) = T::size(asm.abi) {
        let most = asm.options.strsize;
        asm.array(address, count, size, most);
        asm.each(
            address,
            count,
            size,
            most.min(MAX_FOLLOWED),
            T::capture_members,
        );
    }
}

/// The first `strsize` of the `count` elements at `address`, as far as they were captured.
pub fn elements<'a, T: Struct>(
    cx: &Context<'a>,
    when: When,
    address: u64,
    count: u64,
) -> Option<impl Iterator<Item = T> + use<'a, T>> {
    let (abi, size) = (cx.abi(), T::size(cx.abi())?);
    let bytes = cx.bytes(
        when,
        address,
        count.min(cx.strsize as u64) * u64::from(size),
    )?;
    let chunks = bytes.chunks_exact(size as usize);
    Some(chunks.filter_map(move |chunk| T::parse(abi, chunk)))
}

/// What [`capture_array`] captured, or else the address.
pub fn write_array<T: Struct>(
    cx: &Context,
    when: When,
    address: u64,
    count: u64,
    out: &mut dyn Sink,
) {
    match elements::<T>(cx, when, address, count) {
        Some(items) => out.list_of(items, count, |out, item| item.decode(cx, when, out)),
        None => out.address(address),
    }
}

impl<T: Struct> Kind for Array<T> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at(self.when, |asm| {
            self.length
                .with_reg(asm, |asm, count| capture_array::<T>(asm, value, count));
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        match self.length.get(cx).filter(|_| cx.has(self.when)) {
            Some(count) => write_array::<T>(cx, self.when, value, count, out),
            None => out.address(value),
        }
    }
}
