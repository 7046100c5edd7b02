//! The ways in which a number in a message is spelled.

use crate::family::network::address::write_interface;
use crate::generated::net::ETHERNET_PROTOCOLS;
use crate::prelude::*;

#[derive(Clone, Copy)]
pub enum Spell {
    Unsigned,
    Signed,
    Hex,
    /// A user or a group.
    Id,
    Interface,
    /// Hundredths of a second.
    Ticks,
    NetworkOrder,
    /// In network order, with the hint for a protocol that has no name.
    Ethernet(&'static str),
    Named(&'static Table),
    /// The same, with this hint for a value that has no name.
    NamedOr(&'static Table, &'static str),
    Flags(&'static Table),
    /// Flags whose table has the numbers of the bits, counted from the second member.
    Bits(&'static Table, u64),
    Other(fn(u64, &mut dyn Sink)),
}

impl Spell {
    /// `bytes` are one to eight.
    pub fn write(self, cx: &Context, bytes: &[u8], out: &mut dyn Sink) {
        let (value, spare) = (unsigned(bytes), 64 - 8 * bytes.len() as u32);
        let swapped = value.swap_bytes() >> spare;
        match self {
            Spell::Unsigned => out.uint(value),
            Spell::Signed => out.int((value << spare) as i64 >> spare),
            Spell::Hex => out.hex(value),
            Spell::Id => out.id(value as u32),
            Spell::Interface => write_interface(cx, value as u32, out),
            Spell::Ticks => out.ticks(value),
            Spell::NetworkOrder => {
                let conversion = match bytes.len() {
                    2 => "htons",
                    4 => "htonl",
                    _ => "htobe64",
                };
                out.stands_for_bytes(bytes);
                out.group(Group::Converted(conversion), |out| out.uint(swapped));
            }
            Spell::Ethernet(hint) => out.group(Group::Converted("htons"), |out| {
                out.named_or(
                    &ETHERNET_PROTOCOLS,
                    (value as u16).swap_bytes().into(),
                    hint,
                );
            }),
            Spell::Named(table) => out.named(table, value),
            Spell::NamedOr(table, hint) => out.named_or(table, value, hint),
            Spell::Flags(table) => out.flags(table, value),
            Spell::Bits(table, first) => write_bits(table, first, value, out),
            Spell::Other(write) => write(value, out),
        }
    }
}

/// strace spells out the shift, as in `1<<TCP_LISTEN` and `1<<(INET_DIAG_INFO-1)`.
fn write_bits(table: &Table, first: u64, value: u64, out: &mut dyn Sink) {
    if value != 0 {
        out.stands_for(Leaf::Hex(value));
    }
    out.group(Group::Flags, |out| {
        let mut rest = value;
        for bit in (0..64).filter(|bit| value >> bit & 1 != 0) {
            let Some(name) = table.name(bit + first) else {
                continue;
            };
            rest &= !(1 << bit);
            match first {
                _ if out.shows(Part::Native) => out.named(table, bit + first),
                0 => out.word(format_args!("1<<{name}")),
                _ => out.word(format_args!("1<<({name}-{first})")),
            }
        }
        if rest != 0 {
            out.hex(rest);
        }
        if rest != 0 && rest == value && out.shows(Part::Strace) {
            let prefix = table.prefix;
            match first {
                0 => out.comment(format_args!("1<<{prefix}???")),
                _ => out.comment(format_args!("1<<({prefix}???-{first})")),
            }
        }
    });
}
