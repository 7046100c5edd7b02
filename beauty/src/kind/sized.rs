//! Pointers to data whose size the caller chooses.

use bytemuck::Pod;

use super::{Int, Kind, Len, Struct};
use crate::call::When;
use crate::context::{Context, padded, pod};
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::{Form, Group, Part, Sink};

/// The kernel refuses a struct that is larger than a page.
pub const MAX_EXTENSIBLE: u32 = 4096;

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
    /// The `u32` that the struct starts with.
    Leading,
}

impl<T: Pod> Extensible<T> {
    fn size(&self, cx: &Context, bytes: &[u8]) -> Option<u64> {
        match self.size {
            SizeOf::Given(length) => length.get(cx),
            SizeOf::Leading => pod::<u32>(bytes).map(u64::from),
            SizeOf::Member(offset) => match pod::<u32>(bytes.get(offset..)?)? {
                0 => Some(self.least.into()),
                size => Some(size.into()),
            },
        }
    }
}

impl<T: Pod> Kind for Extensible<T> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let build = |asm: &mut Asm, size| asm.array(value, size, 1, MAX_EXTENSIBLE);
        let own_size_at = |asm: &mut Asm, offset| {
            asm.fixed(value, self.least);
            asm.member(value, offset, 4, build);
        };
        asm.at(self.when, |asm| match self.size {
            SizeOf::Given(length) => length.with_reg(asm, build),
            SizeOf::Member(offset) => own_size_at(asm, offset),
            SizeOf::Leading => own_size_at(asm, 0),
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let bytes = cx
            .readable(self.when, value, u64::MAX)
            .filter(|_| cx.has(self.when));
        let Some((bytes, size)) = bytes.and_then(|bytes| Some((bytes, self.size(cx, bytes)?)))
        else {
            return out.address(value);
        };
        let is_too_small = size < self.least.into();
        match (
            bytes.get(..size.min(size_of::<T>() as u64) as usize),
            self.size,
        ) {
            (Some(known), _) if !is_too_small => (self.decode)(&padded(known), size, cx, out),
            (_, SizeOf::Leading | SizeOf::Member(0)) if is_too_small => write_size_alone(size, out),
            (_, SizeOf::Leading) => out.record(|out| {
                out.field("size").uint(size);
                write_unreadable_rest(out);
            }),
            _ => out.address(value),
        }
    }
}

/// A struct that is too small to have any other member.
pub fn write_size_alone(size: u64, out: &mut dyn Sink) {
    out.record(|out| out.field("size").uint(size));
}

/// Inside a record: the remaining members could not be read.
pub fn write_unreadable_rest(out: &mut dyn Sink) {
    if out.shows(Part::Text) {
        out.word(format_args!("???"));
    } else {
        out.more();
    }
}

/// Inside a record: what follows the `known` bytes of the struct of `size` at `address`, unless it is all zeros.
pub fn write_unknown_tail(
    cx: &Context,
    when: When,
    address: u64,
    (known, size): (usize, u64),
    out: &mut dyn Sink,
) {
    let size = size.min(MAX_EXTENSIBLE.into());
    if size <= known as u64 {
        return;
    }
    let Some(tail) = cx
        .bytes(when, address, size)
        .and_then(|bytes| bytes.get(known..size as usize))
    else {
        return write_unreadable_rest(out);
    };
    if tail.iter().all(|&byte| byte == 0) {
        return;
    }
    let shown = &tail[..tail.len().min(cx.text_size)];
    let write = |out: &mut dyn Sink| out.text(Form::Binary, shown, shown.len() < tail.len());
    if !out.shows(Part::Strace) {
        return write(out.field("unknown_tail"));
    }
    out.group(Group::Phrase, |out| {
        out.word(format_args!("/* bytes {known}..{} */", size - 1));
        write(out);
    });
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
