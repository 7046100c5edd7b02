//! Lists of attributes, each of which has a length, a type and perhaps a value.

use super::data::{Data, Scope, name_field};
use super::span::{Framing, Span};
use crate::generated::netlink::ATTRIBUTE_FLAGS;
use crate::prelude::*;

const FRAMING: Framing = Framing {
    header: 4,
    length_size: 2,
};
const FLAG_BITS: u16 =
    (value!(ATTRIBUTE_FLAGS: NLA_F_NESTED) | value!(ATTRIBUTE_FLAGS: NLA_F_NET_BYTEORDER)) as u16;
/// Lists that lie deeper are shown as bytes. The kernel's own are at most five deep.
const MAX_DEPTH: u8 = 8;

/// The attributes that one list may have.
pub struct Attributes {
    pub names: &'static Table,
    pub cases: &'static [(&'static [u64], Data)],
    /// What all other types hold.
    pub others: Data,
}

/// `attributes!(NAMES { U32 => IFLA_MTU IFLA_LINK; Text => IFLA_IFNAME })`. Other types are bytes.
macro_rules! attributes {
    ($names:path { $($data:expr => $($name:ident)+);* $(;)? }) => {
        $crate::family::network::netlink::attribute::Attributes {
            names: &$names,
            cases: &[$((values!($names: $($name)+), $data)),*],
            others: $crate::family::network::netlink::data::Data::Bytes,
        }
    };
}
pub(super) use attributes;

/// Attributes whose types are mere numbers, and which all hold the same.
pub const fn numbered(each: Data) -> Attributes {
    Attributes {
        names: &Table {
            prefix: "",
            entries: &[],
        },
        cases: &[],
        others: each,
    }
}

pub fn write_attributes(set: &Attributes, scope: &Scope, span: Span, out: &mut dyn Sink) {
    let depth = scope.depth.get();
    if depth >= MAX_DEPTH || span.bytes.len() < FRAMING.header {
        return span.write_bytes(scope.cx, out);
    }
    let write_all = |out: &mut dyn Sink| {
        FRAMING.each(scope.cx, span, out, |rest, out| {
            write_first(set, scope, *rest, out)
        });
    };
    scope.depth.set(depth + 1);
    if out.shows(Part::Strace) && FRAMING.rest(span).is_none() {
        write_all(out);
    } else if out.shows(Part::Strace) || out.shows(Part::Detail) {
        out.list(|out| write_all(out));
    } else {
        out.group(Group::Attributes, |out| write_all(out));
    }
    scope.depth.set(depth);
}

/// strace gives `[{nla_len=8, nla_type=IFLA_MTU}, 1500]`, perf `IFLA_MTU: 1500`, and JSON an object.
fn write_first(set: &Attributes, scope: &Scope, span: Span, out: &mut dyn Sink) {
    let Some([length, kind]) = pod::<[u16; 2]>(span.bytes) else {
        return span.write_bytes(scope.cx, out);
    };
    let (flags, kind) = (u64::from(kind & FLAG_BITS), u64::from(kind & !FLAG_BITS));
    let payload = FRAMING.payload(span);
    let case = set.cases.iter().find(|(kinds, _)| kinds.contains(&kind));
    let data = case.map_or(&set.others, |(_, data)| data);
    let write_header = |out: &mut dyn Sink| {
        out.record(|out| {
            out.field("nla_len").uint(length);
            out.field("nla_type").group(Group::Flags, |out| {
                out.all_bits(&ATTRIBUTE_FLAGS, flags);
                out.end_number();
                out.named(set.names, kind);
            });
        });
    };
    if out.shows(Part::Detail) {
        out.record(|out| {
            out.field("nla_len").uint(length);
            out.field("nla_type").named(set.names, kind);
            if flags != 0 {
                out.field("nla_flags").flags(&ATTRIBUTE_FLAGS, flags);
            }
            if payload.length > 0 {
                data.write(scope, payload, out.field("nla_data"));
            }
        });
    } else if out.shows(Part::Native) {
        name_field(set.names, kind, out);
        match payload.length {
            0 => payload.write_bytes(scope.cx, out),
            _ => data.write(scope, payload, out),
        }
    } else if payload.length == 0 {
        write_header(out);
    } else {
        out.list(|out| {
            write_header(out);
            data.write(scope, payload, out);
        });
    }
}
