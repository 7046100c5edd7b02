//! Descriptions of what a message or an attribute holds. They are the same under every ABI.

use std::cell::Cell;

use super::attribute::{Attributes, write_attributes};
pub use super::number::Spell::{self, *};
use super::span::Span;
use crate::family::network::address::{ipv6_field, write_hardware_address, write_ipv4, write_ipv6};
use crate::generated::net::FAMILIES;
use crate::prelude::*;

pub const AF_INET: u8 = value!(FAMILIES: AF_INET) as u8;
pub const AF_INET6: u8 = value!(FAMILIES: AF_INET6) as u8;
/// The longest hardware address.
pub const MAX_ADDR_LEN: usize = 32;

/// What the meaning of a value depends on, besides its type.
pub struct Scope<'a> {
    pub cx: &'a Context<'a>,
    /// The first byte of the message's payload.
    pub family: u8,
    /// In a message about a link, its type of hardware.
    pub hardware: u16,
    /// How many lists of attributes are open.
    pub depth: Cell<u8>,
    /// The attributes that the link's kind has, and those that its master's kind gives it.
    /// For a generic family, the first is those of its operations.
    pub of_kinds: [Cell<Option<&'static Attributes>>; 2],
}

impl<'a> Scope<'a> {
    pub fn new(cx: &'a Context<'a>, family: u8) -> Self {
        Scope {
            cx,
            family,
            hardware: 0,
            depth: Cell::new(0),
            of_kinds: Default::default(),
        }
    }
}

/// It gives `None`, and writes nothing, if the bytes do not fit it.
pub type Decoder = fn(&Scope, Span, &mut dyn Sink) -> Option<()>;
pub type Members = &'static [(&'static str, Data)];

#[derive(Clone, Copy)]
pub enum Data {
    /// It has this many bytes, and any that follow do not count.
    Number(usize, Spell),
    /// The same, but with more than eight bytes it is no number.
    Short(usize, Spell),
    /// It has at least this many bytes, and up to eight count.
    Widening(usize, Spell),
    /// A member that is left out when it is zero.
    IfSet(usize, Spell),
    /// Bytes between members.
    Padding(usize),
    /// A member of this many bytes, which the data describes.
    Sized(usize, &'static Data),
    Bytes,
    Text,
    Hardware,
    /// An address of the message's family.
    Ip,
    Ipv4,
    Ipv6,
    Record(Members),
    /// Members that are all alike, by their names. Older kernels send only so many of them.
    Alike(&'static Data, usize, &'static str),
    Array(&'static Data),
    /// An array whose indexes have names, counted from the second member.
    Indexed(&'static Table, u64, &'static Data),
    Nested(&'static Attributes),
    Custom(Decoder),
}

pub const U8: Data = Data::Number(1, Unsigned);
pub const U16: Data = Data::Number(2, Unsigned);
pub const U32: Data = Data::Number(4, Unsigned);
pub const U64: Data = Data::Number(8, Unsigned);
pub const S32: Data = Data::Number(4, Signed);
pub const X8: Data = Data::Number(1, Hex);
pub const X16: Data = Data::Number(2, Hex);
pub const X32: Data = Data::Number(4, Hex);
pub const X64: Data = Data::Number(8, Hex);
pub const USER: Data = Data::Number(4, Id);
pub const INTERFACE: Data = Data::Number(4, Interface);
pub const TICKS: Data = Data::Widening(1, Ticks);
pub const FAMILY: Data = Data::Number(1, Named(&FAMILIES));

/// A struct whose members are all alike, and all there.
pub const fn all(member: &'static Data, names: &'static str) -> Data {
    Data::Alike(member, usize::MAX, names)
}

pub fn size_of_members(members: Members) -> usize {
    members.iter().map(|(_, member)| member.size()).sum()
}

impl Data {
    /// The room that it takes in a struct or an array.
    fn size(&self) -> usize {
        match *self {
            Data::Number(size, _) | Data::IfSet(size, _) => size,
            Data::Padding(size) | Data::Sized(size, _) => size,
            Data::Record(members) => size_of_members(members),
            Data::Alike(member, _, names) => member.size() * names.split_whitespace().count(),
            _ => 0,
        }
    }

    /// What does not fit the description is written as bytes.
    pub fn write(&self, scope: &Scope, span: Span, out: &mut dyn Sink) {
        if self.try_write(scope, span, out).is_none() {
            span.write_bytes(scope.cx, out);
        }
    }

    pub fn try_write(&self, scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
        let (cx, bytes) = (scope.cx, span.bytes);
        match *self {
            Data::Number(size, spell) | Data::IfSet(size, spell) => {
                spell.write(cx, bytes.get(..size)?, out);
            }
            Data::Short(size, spell) => {
                spell.write(cx, bytes.get(..size).filter(|_| span.length <= 8)?, out);
            }
            Data::Widening(least, spell) => {
                let bytes = span.whole().filter(|_| (least..=8).contains(&span.length));
                spell.write(cx, bytes?, out);
            }
            Data::Sized(size, data) => data.try_write(scope, span.up_to(size), out)?,
            Data::Bytes | Data::Padding(_) => return None,
            Data::Text => write_text(cx, span, out),
            Data::Hardware => {
                write_hardware_address(span.whole().filter(|_| span.length <= MAX_ADDR_LEN)?, out);
            }
            Data::Ip => write_ip(scope.family, bytes, out)?,
            Data::Ipv4 => write_ip(AF_INET, bytes, out)?,
            Data::Ipv6 => write_ip(AF_INET6, bytes, out)?,
            Data::Record(members) => {
                bytes.get(..self.size())?;
                out.record(|out| write_members(members, scope, span, out));
            }
            Data::Alike(member, least, names) => {
                let size = member.size();
                bytes.get(..self.size().min(size.saturating_mul(least)))?;
                out.record(|out| {
                    for (index, name) in (0..bytes.len() / size).zip(names.split_whitespace()) {
                        member.write(scope, span.skip(index * size), out.field(name));
                    }
                });
            }
            Data::Array(element) => write_array(element, scope, span, out, |_, _| ())?,
            Data::Indexed(names, first, element) => {
                write_indexed(names, first, element, scope, span, out)?;
            }
            Data::Nested(attributes) => write_attributes(attributes, scope, span, out),
            Data::Custom(decode) => decode(scope, span, out)?,
        }
        Some(())
    }
}

/// Inside a record.
pub fn write_members(members: Members, scope: &Scope, mut rest: Span, out: &mut dyn Sink) {
    for &(name, member) in members {
        let own = rest.up_to(member.size());
        rest = rest.skip(member.size());
        match member {
            Data::Padding(_) => {}
            Data::IfSet(..) if unsigned(own.bytes) == 0 => {}
            Data::Sized(_, Data::Ip) => ip_field(name, scope.family, own, scope.cx, out),
            _ => member.write(scope, own, out.field(name)),
        }
    }
}

/// The text counts as cut unless its last byte is NUL.
pub fn write_text(cx: &Context, span: Span, out: &mut dyn Sink) {
    let (text, ends) = match span.whole() {
        Some([text @ .., 0]) => (text, true),
        // The kernel needs no NUL, and only strace remarks on its absence.
        Some(text) => (text, out.shows(Part::Native)),
        None => (span.bytes, false),
    };
    let shown = &text[..text.len().min(cx.text_size)];
    out.string(shown, !ends || shown.len() < text.len());
}

fn write_ip(family: u8, bytes: &[u8], out: &mut dyn Sink) -> Option<()> {
    match family {
        AF_INET => write_ipv4(pod(bytes)?, out),
        AF_INET6 => write_ipv6(pod(bytes)?, out),
        _ => return None,
    }
    Some(())
}

pub fn ip_field(name: &str, family: u8, span: Span, cx: &Context, out: &mut dyn Sink) {
    if let (AF_INET6, Some(address)) = (family, pod(span.bytes)) {
        ipv6_field((name, name), address, out);
    } else if write_ip(family, span.bytes, out.field(name)).is_none() {
        span.write_bytes(cx, out);
    }
}

/// Inside a group: the elements that fit, each after what `label` writes for its index.
fn write_elements(
    element: &Data,
    scope: &Scope,
    span: Span,
    out: &mut dyn Sink,
    label: impl Fn(u64, &mut dyn Sink),
) {
    let size = element.size();
    let shown = (span.bytes.len() / size).min(scope.cx.strsize);
    for index in 0..shown {
        if out.cut_if_full() {
            return;
        }
        label(index as u64, out);
        element.write(scope, span.skip(index * size).up_to(size), out);
    }
    if shown < span.length / size {
        out.more();
    }
}

fn write_array(
    element: &Data,
    scope: &Scope,
    span: Span,
    out: &mut dyn Sink,
    label: impl Fn(u64, &mut dyn Sink),
) -> Option<()> {
    span.bytes.get(..element.size())?;
    out.list(|out| write_elements(element, scope, span, out, label));
    Some(())
}

/// strace gives `[[NAME]=1]`, and the other formats a struct with those names.
fn write_indexed(
    names: &Table,
    first: u64,
    element: &Data,
    scope: &Scope,
    span: Span,
    out: &mut dyn Sink,
) -> Option<()> {
    if out.shows(Part::Strace) {
        return write_array(element, scope, span, out, |index, out| {
            out.field(&*match (names.name(index + first), first) {
                (Some(name), 0) => format!("[{name}]"),
                (Some(name), _) => format!("[{name}-{first}]"),
                (None, _) => format!("[{index} /* {}??? */]", names.prefix),
            });
        });
    }
    span.bytes.get(..element.size())?;
    out.group(Group::Attributes, |out| {
        write_elements(element, scope, span, out, |index, out| {
            name_field(names, index + first, out);
        });
    });
    Some(())
}

/// Names the next value after a constant, or else after its number.
pub fn name_field(names: &Table, number: u64, out: &mut dyn Sink) {
    match names.name(number) {
        Some(name) => out.field(name),
        None => out.field(&*format!("{}{number}", names.prefix)),
    };
}
