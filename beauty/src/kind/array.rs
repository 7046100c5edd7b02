//! Pointers to arrays of structs.

use std::marker::PhantomData;

use super::{Kind, Len, Struct};
use crate::call::When;
use crate::context::Context;
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::{Part, Sink};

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
    let bytes = cx.readable(
        when,
        address,
        count.min(cx.strsize as u64) * u64::from(size),
    )?;
    let chunks = bytes.chunks_exact(size as usize);
    if chunks.len() == 0 && !bytes.is_empty() {
        return None;
    }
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
    write_elements(cx, when, (address, count), out, |out, item: T| {
        item.decode(cx, when, out)
    });
}

/// The same, with `write` for each element. Elements that could not be read end the list.
pub fn write_elements<T: Struct>(
    cx: &Context,
    when: When,
    (address, count): (u64, u64),
    out: &mut dyn Sink,
    mut write: impl FnMut(&mut dyn Sink, T),
) {
    let size = u64::from(T::size(cx.abi()).unwrap_or(1));
    let end = count
        .checked_mul(size)
        .and_then(|length| length.checked_add(address));
    // strace does not read an array that is longer than all memory.
    let items = elements::<T>(cx, when, address, count)
        .filter(|_| end.is_some() || !out.shows(Part::Strace));
    let Some(items) = items else {
        return out.address(address);
    };
    let fault = first_unreadable(cx, when, address, size);
    out.list_up_to(items, count, fault, |out, item| write(out, item));
}

/// The address of the first element of `size` bytes that could not be read, if the list gets there.
pub fn first_unreadable(cx: &Context, when: When, address: u64, size: u64) -> Option<u64> {
    let readable = cx.before_fault(when, address)?.len() as u64 / size;
    (readable <= cx.strsize as u64).then(|| address.wrapping_add(readable * size))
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
            None if value != 0 && self.length.is_always_zero(cx) && out.shows(Part::Strace) => {
                out.list(|_| {})
            }
            None => out.address(value),
        }
    }
}
