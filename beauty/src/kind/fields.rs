//! Structs that are the same under every ABI, described as a list of members with kinds.

use super::{Arg, Kind, Len};
use crate::call::When;
use crate::context::{Context, unsigned};
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::Sink;

/// A member, which starts where the one before it ends.
#[derive(Clone, Copy)]
pub struct Field {
    name: &'static str,
    size: usize,
    content: Content,
    if_set: bool,
    added: bool,
}

#[derive(Clone, Copy)]
enum Content {
    Value(Arg),
    Chars,
    Padding,
}

const fn sized(name: &'static str, size: usize, content: Content) -> Field {
    Field {
        name,
        size,
        content,
        if_set: false,
        added: false,
    }
}

/// An integer of `size` bytes, or a pointer.
pub const fn field(name: &'static str, size: usize, kind: Arg) -> Field {
    sized(name, size, Content::Value(kind))
}

pub const fn chars_field(name: &'static str, size: usize) -> Field {
    sized(name, size, Content::Chars)
}

/// Bytes that are not shown.
pub const fn gap(size: usize) -> Field {
    sized("", size, Content::Padding)
}

impl Field {
    /// Left out when it is zero.
    pub const fn if_set(mut self) -> Self {
        self.if_set = true;
        self
    }

    /// A later version starts here: a struct that ends before this member lacks all the rest.
    pub const fn added(mut self) -> Self {
        self.added = true;
        self
    }
}

fn with_offsets(fields: &[Field]) -> impl Iterator<Item = (usize, &Field)> {
    fields.iter().scan(0, |next, field| {
        *next += field.size;
        Some((*next - field.size, field))
    })
}

pub fn size_of_fields(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.size).sum()
}

/// Captures what the members of the struct at `address` refer to.
pub fn capture_fields(fields: &[Field], asm: &mut Asm, address: Reg) {
    for (offset, field) in with_offsets(fields) {
        if let Content::Value(kind) = field.content {
            asm.member(address, offset, field.size as u32, |asm, value| {
                kind.capture(asm, value);
            });
        }
    }
}

/// Inside a record: the members of a struct that is as long as `bytes`, and how they differ in
/// `after`, which may be empty.
pub fn write_fields(
    fields: &[Field],
    bytes: &[u8],
    after: &[u8],
    cx: &Context,
    out: &mut dyn Sink,
) {
    for (offset, field) in with_offsets(fields) {
        let rest = bytes.get(offset..).unwrap_or_default();
        if field.added && rest.is_empty() {
            break;
        }
        let own = &rest[..field.size.min(rest.len())];
        match field.content {
            Content::Padding => {}
            Content::Chars if own.is_empty() => out.field(field.name).string(own, false),
            Content::Chars => out.field(field.name).chars(own),
            Content::Value(_) if field.if_set && unsigned(own) == 0 => {}
            Content::Value(kind) => {
                let after = after.get(offset..offset + field.size).map(unsigned);
                out.field(field.name)
                    .changed(unsigned(own), after, |out, value| {
                        kind.decode(cx, value, out)
                    });
            }
        }
    }
}

/// A pointer to such a struct.
pub struct Fields {
    when: When,
    fields: &'static [Field],
    /// Where the caller gives the size, and the least that the kernel takes.
    size: Option<(Len, u64)>,
    abridged: bool,
}

pub const fn fields_in(fields: &'static [Field]) -> Fields {
    Fields {
        when: When::Entry,
        fields,
        size: None,
        abridged: false,
    }
}

pub const fn fields_out(fields: &'static [Field]) -> Fields {
    Fields {
        when: When::Exit,
        ..fields_in(fields)
    }
}

impl Fields {
    pub const fn sized(mut self, size: Len, least: u64) -> Self {
        self.size = Some((size, least));
        self
    }

    /// The struct has more members than these.
    pub const fn abridged(mut self) -> Self {
        self.abridged = true;
        self
    }

    fn size(&self) -> (Len, u64) {
        let whole = Len::Fixed(size_of_fields(self.fields) as u32);
        self.size.unwrap_or((whole, 0))
    }
}

impl Kind for Fields {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let known = size_of_fields(self.fields) as u32;
        asm.at(self.when, |asm| {
            let (size, _) = self.size();
            size.with_reg(asm, |asm, size| asm.array(value, size, 1, known));
            capture_fields(self.fields, asm, value);
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let (size, least) = self.size();
        let known = size_of_fields(self.fields) as u64;
        if let Some(size) = size.get(cx).filter(|&size| size >= least)
            && cx.has(self.when)
            && let Some(bytes) = cx.bytes(self.when, value, size.min(known))
            && bytes.len() as u64 == size.min(known)
        {
            out.record(|out| {
                write_fields(self.fields, bytes, &[], cx, out);
                if self.abridged || size > known {
                    out.more();
                }
            });
        } else {
            out.address(value);
        }
    }
}
