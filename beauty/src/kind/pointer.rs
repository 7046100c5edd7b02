//! Pointers to structs. Each shows as its address if it cannot be decoded.

use std::marker::PhantomData;

use super::{Kind, Struct};
use crate::call::When;
use crate::context::Context;
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::{Group, Sink};

fn capture_struct<T: Struct>(asm: &mut Asm, address: Reg) {
    if let Some(size) = T::size(asm.abi) {
        asm.fixed(address, size);
        asm.if_useful(|asm| T::capture_members(asm, address));
    }
}

/// The `T` that was captured at `address`, or else the address.
pub fn write_struct<T: Struct>(cx: &Context, when: When, address: u64, out: &mut dyn Sink) {
    match T::read(cx, when, address) {
        Some(value) if T::SCALAR => out.boxed(|out| value.decode(cx, when, out)),
        Some(value) => value.decode(cx, when, out),
        None => out.address(address),
    }
}

pub struct Pointer<T> {
    when: When,
    overwritten: bool,
    written: Option<fn(&Context) -> bool>,
    target: PhantomData<T>,
}

/// A struct that the call reads.
pub const fn input<T: Struct>() -> Pointer<T> {
    Pointer {
        when: When::Entry,
        overwritten: false,
        written: None,
        target: PhantomData,
    }
}

/// A struct that the call writes if it succeeds.
pub const fn output<T: Struct>() -> Pointer<T> {
    Pointer {
        when: When::Exit,
        ..input()
    }
}

impl<T> Pointer<T> {
    /// For an input that the call then changes: it shows as it was.
    pub const fn overwritten(mut self) -> Self {
        self.overwritten = true;
        self
    }

    /// For an output: when the call has written it, whether it succeeded or not.
    pub const fn written_if(mut self, written: fn(&Context) -> bool) -> Self {
        self.written = Some(written);
        self
    }
}

impl<T: Struct> Kind for Pointer<T> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let build = |asm: &mut Asm| capture_struct::<T>(asm, value);
        if self.overwritten {
            asm.before_overwrite(build);
        } else if self.written.is_some() {
            asm.at_exit(build);
        } else {
            asm.at(self.when, build);
        }
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        if self
            .written
            .map_or(cx.has(self.when), |written| written(cx))
        {
            write_struct::<T>(cx, self.when, value, out);
        } else {
            out.address(value);
        }
    }
}

pub struct InOut<T> {
    inside: bool,
    target: PhantomData<T>,
}

/// A struct that the call reads and, if it succeeds, writes: `[1] => [2]`, changed or not.
pub const fn in_out<T: Struct>() -> InOut<T> {
    InOut {
        inside: false,
        target: PhantomData,
    }
}

/// A lone value that the call may change: `[1 => 2]`, or `[1]` if it did not.
pub const fn updated<T: Struct>() -> InOut<T> {
    InOut {
        inside: true,
        ..in_out()
    }
}

impl<T: Struct> Kind for InOut<T> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.before_overwrite(|asm| capture_struct::<T>(asm, value));
        asm.on_success(|asm| capture_struct::<T>(asm, value));
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let before = T::read(cx, When::Entry, value);
        let after = cx.result().and_then(|_| T::read(cx, When::Exit, value));
        match (before, after) {
            (Some(before), Some(after)) if self.inside => out.boxed(|out| {
                if bytemuck::bytes_of(&before) == bytemuck::bytes_of(&after) {
                    return before.decode(cx, When::Entry, out);
                }
                out.group(Group::Change, |out| {
                    before.decode(cx, When::Entry, out);
                    after.decode(cx, When::Exit, out);
                });
            }),
            (_, Some(_)) => out.group(Group::Change, |out| {
                write_struct::<T>(cx, When::Entry, value, out);
                write_struct::<T>(cx, When::Exit, value, out);
            }),
            (_, None) => write_struct::<T>(cx, When::Entry, value, out),
        }
    }
}
