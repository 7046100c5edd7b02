//! Structs that are the same under every ABI, described as a list of members with kinds.

use super::{Arg, Kind, Len, Struct, capture_array, write_array};
use crate::call::When;
use crate::context::{Context, unsigned};
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::{Part, Sink};

/// A member, which starts where the one before it ends.
#[derive(Clone, Copy)]
pub struct Field {
    name: &'static str,
    size: usize,
    content: Content,
    if_set: bool,
    added: bool,
    /// The side of the call that strace shows, if it does not show a change.
    in_strace: Option<When>,
    /// An earlier name, under which JSON still has the member's number.
    formerly: &'static str,
}

#[derive(Clone, Copy)]
enum Content {
    Value(Arg),
    Chars,
    Padding,
    /// An array of integers of this size.
    Words(usize),
    Inner(&'static [Field]),
    /// A pointer to elements, whose number is the `u32` at this offset.
    Counted(usize, &'static Elements),
    Choice(&'static Choice),
}

/// How to capture and show the elements that a member points to, given their address and number.
pub struct Elements {
    pub when: When,
    pub capture: fn(&mut Asm, Reg, Reg),
    pub write: fn(&Context, When, u64, u64, &mut dyn Sink),
}

pub const fn elements_of<T: Struct>(when: When) -> Elements {
    Elements {
        when,
        capture: capture_array::<T>,
        write: write_array::<T>,
    }
}

/// A union, whose members these bits of the `u32` at `offset` choose.
pub struct Choice {
    pub offset: usize,
    pub mask: u32,
    pub cases: &'static [(&'static [u64], &'static [Field])],
    pub default: &'static [Field],
}

impl Choice {
    fn chosen(&self, bytes: &[u8]) -> &'static [Field] {
        let key = integer(bytes, self.offset, 4) & u64::from(self.mask);
        let case = self.cases.iter().find(|(keys, _)| keys.contains(&key));
        case.map_or(self.default, |case| case.1)
    }
}

/// What `bytes` lack of it counts as zero.
fn integer(bytes: &[u8], offset: usize, size: usize) -> u64 {
    let rest = bytes.get(offset..).unwrap_or_default();
    unsigned(&rest[..size.min(rest.len())])
}

const fn sized(name: &'static str, size: usize, content: Content) -> Field {
    Field {
        name,
        size,
        content,
        if_set: false,
        added: false,
        in_strace: None,
        formerly: "",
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

/// `count` integers of `size` bytes that have no use yet. They are left out when they are zero.
pub const fn reserved(name: &'static str, size: usize, count: usize) -> Field {
    sized(name, size * count, Content::Words(size)).if_set()
}

/// A struct within the struct.
pub const fn inner(name: &'static str, fields: &'static [Field]) -> Field {
    sized(name, size_of_fields(fields), Content::Inner(fields))
}

/// A 64-bit pointer to as many elements as the `u32` at `count_offset` says.
pub const fn counted(
    name: &'static str,
    count_offset: usize,
    elements: &'static Elements,
) -> Field {
    sized(name, 8, Content::Counted(count_offset, elements))
}

/// It takes the room of the default's members, unless it is the last.
pub const fn union(choice: &'static Choice) -> Field {
    sized("", size_of_fields(choice.default), Content::Choice(choice))
}

impl Field {
    /// strace shows it as it was on that side of the call, even if the call changed it.
    pub const fn in_strace_at(mut self, when: When) -> Self {
        self.in_strace = Some(when);
        self
    }

    pub const fn formerly(mut self, name: &'static str) -> Self {
        self.formerly = name;
        self
    }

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

fn with_offsets(fields: &[Field], start: usize) -> impl Iterator<Item = (usize, &Field)> {
    fields.iter().scan(start, |next, field| {
        *next += field.size;
        Some((*next - field.size, field))
    })
}

pub const fn size_of_fields(fields: &[Field]) -> usize {
    match fields {
        [] => 0,
        [first, rest @ ..] => first.size + size_of_fields(rest),
    }
}

/// Captures what the members of the struct at `address` refer to.
pub fn capture_fields(fields: &[Field], asm: &mut Asm, address: Reg) {
    capture_from(fields, 0, asm, address);
}

fn capture_from(fields: &[Field], start: usize, asm: &mut Asm, address: Reg) {
    for (offset, field) in with_offsets(fields, start) {
        match field.content {
            Content::Value(kind) => asm.member(address, offset, field.size as u32, |asm, value| {
                kind.capture(asm, value);
            }),
            Content::Inner(fields) => capture_from(fields, offset, asm, address),
            Content::Counted(count_offset, elements) => asm.at(elements.when, |asm| {
                asm.member(address, offset, 8, |asm, pointer| {
                    asm.member(address, count_offset, 4, |asm, count| {
                        (elements.capture)(asm, pointer, count);
                    });
                });
            }),
            Content::Choice(choice) => asm.member(address, choice.offset, 4, |asm, key| {
                let cases = choice.cases.iter();
                let cases =
                    cases.flat_map(|&(keys, case)| keys.iter().map(move |&key| (key, case)));
                asm.bits(key, key, 0, choice.mask.into());
                asm.switch(key, cases, choice.default, |asm, case| {
                    capture_from(case, offset, asm, address);
                });
            }),
            Content::Chars | Content::Padding | Content::Words(_) => {}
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
    Sides { bytes, after, cx }.write(fields, 0, out);
}

/// Where the members end that `bytes` choose.
pub fn end_of_fields(fields: &[Field], bytes: &[u8]) -> usize {
    let [first @ .., last] = fields else {
        return 0;
    };
    size_of_fields(first)
        + match last.content {
            Content::Choice(choice) => end_of_fields(choice.chosen(bytes), bytes),
            _ => last.size,
        }
}

/// A struct before and after the call.
struct Sides<'a> {
    bytes: &'a [u8],
    after: &'a [u8],
    cx: &'a Context<'a>,
}

impl Sides<'_> {
    fn write(&self, fields: &[Field], start: usize, out: &mut dyn Sink) {
        for (offset, field) in with_offsets(fields, start) {
            let rest = self.bytes.get(offset..).unwrap_or_default();
            if field.added && rest.is_empty() {
                break;
            }
            let own = &rest[..field.size.min(rest.len())];
            if !field.formerly.is_empty() && out.shows(Part::Detail) {
                out.field(field.formerly).int(unsigned(own) as i32);
            }
            if !field.if_set || own.iter().any(|&byte| byte != 0) {
                self.write_member(field, offset, own, out);
            }
        }
    }

    fn write_member(&self, field: &Field, offset: usize, own: &[u8], out: &mut dyn Sink) {
        let (cx, name) = (self.cx, field.name);
        match field.content {
            Content::Padding => {}
            Content::Chars if own.is_empty() => out.field(name).string(own, false),
            Content::Chars => out.field(name).chars(own),
            Content::Words(size) => {
                out.field(name)
                    .list_of(own.chunks(size), 0, |out, word| out.hex(unsigned(word)));
            }
            Content::Inner(fields) => out
                .field(name)
                .record(|out| self.write(fields, offset, out)),
            Content::Choice(choice) => self.write(choice.chosen(self.bytes), offset, out),
            Content::Counted(_, elements) if !cx.has(elements.when) => {
                out.field(name).address(unsigned(own));
            }
            Content::Counted(count_offset, elements) => {
                // The call fills no more than the room that it was given.
                let count = match (elements.when, integer(self.bytes, count_offset, 4)) {
                    (When::Exit, room) => room.min(integer(self.after, count_offset, 4)),
                    (When::Entry, count) => count,
                };
                (elements.write)(cx, elements.when, unsigned(own), count, out.field(name));
            }
            Content::Value(kind) => {
                let after = self.after.get(offset..offset + field.size).map(unsigned);
                let (before, after) = match field.in_strace.filter(|_| out.shows(Part::Strace)) {
                    Some(When::Entry) => (unsigned(own), None),
                    Some(When::Exit) => (after.unwrap_or(unsigned(own)), None),
                    None => (unsigned(own), after),
                };
                out.field(name)
                    .changed(before, after, |out, value| kind.decode(cx, value, out));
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
