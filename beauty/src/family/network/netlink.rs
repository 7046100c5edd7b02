//! Netlink messages. This file finds them in a buffer, and decodes those of every protocol.

mod attribute;
mod body;
mod bridge;
mod data;
mod diag;
mod generic;
mod header;
mod inet_diag;
mod link;
mod neighbour;
mod number;
mod route;
mod span;
mod traffic;
mod virtual_function;

use self::attribute::{Attributes, attributes, write_attributes};
use self::body::{Body, write_unknown_body};
use self::data::{Data, Scope, U8, U32};
use self::header::{GENERIC, Header, NLMSG_MIN_TYPE, ROUTE, SOCK_DIAG};
use self::span::{Framing, Span};
use crate::descriptor::Descriptor;
use crate::errno::errno_name;
use crate::generated::net::FAMILIES;
use crate::generated::netlink::*;
use crate::prelude::*;

const HEADER: usize = size_of::<Header>();
const FRAMING: Framing = Framing {
    header: HEADER,
    length_size: 4,
};
const ERROR: u16 = value!(CONTROL_TYPES: NLMSG_ERROR) as u16;
const DONE: u16 = value!(CONTROL_TYPES: NLMSG_DONE) as u16;
/// An error quotes a message, which may be an error again. Deeper ones are shown as bytes.
const MAX_QUOTED: u8 = 4;

static EXTENDED_ACK: Attributes = attributes!(ACKNOWLEDGEMENT {
    Data::Text => NLMSGERR_ATTR_MSG;
    U32 => NLMSGERR_ATTR_OFFS;
    Data::Array(&U8) => NLMSGERR_ATTR_COOKIE;
});

#[rustfmt::skip]
static ROUTE_BODIES: &[(&[u64], &Body)] = &[
    (values!(ROUTE_TYPES: RTM_NEWLINK RTM_DELLINK RTM_GETLINK RTM_SETLINK), &link::LINK_BODY),
    (values!(ROUTE_TYPES: RTM_NEWADDR RTM_DELADDR RTM_GETADDR RTM_NEWMULTICAST RTM_DELMULTICAST
        RTM_GETMULTICAST RTM_NEWANYCAST RTM_DELANYCAST RTM_GETANYCAST), &route::ADDRESS_BODY),
    (values!(ROUTE_TYPES: RTM_NEWADDRLABEL RTM_DELADDRLABEL RTM_GETADDRLABEL), &route::LABEL_BODY),
    (values!(ROUTE_TYPES: RTM_NEWROUTE RTM_DELROUTE RTM_GETROUTE), &route::ROUTE_BODY),
    (values!(ROUTE_TYPES: RTM_NEWRULE RTM_DELRULE RTM_GETRULE), &route::RULE_BODY),
    (values!(ROUTE_TYPES: RTM_NEWNEXTHOP RTM_DELNEXTHOP RTM_GETNEXTHOP), &route::NEXT_HOP_BODY),
    (values!(ROUTE_TYPES: RTM_NEWNETCONF RTM_DELNETCONF RTM_GETNETCONF), &route::NETCONF_BODY),
    (values!(ROUTE_TYPES: RTM_NEWNSID RTM_DELNSID RTM_GETNSID), &route::NAMESPACE_BODY),
    (values!(ROUTE_TYPES: RTM_NEWNEIGH RTM_DELNEIGH RTM_GETNEIGH), &neighbour::NEIGHBOUR_BODY),
    (values!(ROUTE_TYPES: RTM_NEWNEIGHTBL RTM_GETNEIGHTBL RTM_SETNEIGHTBL), &neighbour::TABLE_BODY),
    (values!(ROUTE_TYPES: RTM_NEWQDISC RTM_DELQDISC RTM_GETQDISC RTM_NEWTCLASS RTM_DELTCLASS RTM_GETTCLASS
        RTM_NEWTFILTER RTM_DELTFILTER RTM_GETTFILTER RTM_NEWCHAIN RTM_DELCHAIN RTM_GETCHAIN), &traffic::TRAFFIC_BODY),
];

pub fn is_netlink(cx: &Context, fd: i32) -> bool {
    any_protocol_of(cx, fd).is_some()
}

/// The protocol of `fd`, if it is a netlink socket that carries messages. Those of udev carry text.
pub fn protocol_of(cx: &Context, fd: i32) -> Option<u64> {
    any_protocol_of(cx, fd)
        .filter(|&protocol| protocol != value!(PROTOCOLS: NETLINK_KOBJECT_UEVENT))
}

fn any_protocol_of(cx: &Context, fd: i32) -> Option<u64> {
    match cx.call.snapshot.descriptor(When::Entry, fd)? {
        Descriptor::Socket(socket) if u64::from(socket.family) == value!(FAMILIES: AF_NETLINK) => {
            Some(socket.protocol.into())
        }
        _ => None,
    }
}

/// One message, or a list of them.
pub fn write_messages(
    cx: &Context,
    when: When,
    protocol: u64,
    address: u64,
    length: u64,
    out: &mut dyn Sink,
) {
    if cx.strsize == 0 && address != 0 && length >= HEADER as u64 && out.shows(Part::Strace) {
        return out.more();
    }
    let Some(bytes) = cx.bytes(when, address, length) else {
        return out.address(address);
    };
    let (length, quoted) = (length as usize, 0);
    let whole = Span {
        bytes,
        length,
        address,
    };
    let reader = Reader {
        cx,
        protocol,
        quoted,
    };
    if FRAMING.rest(whole).is_none() {
        return reader.write_message(whole, out);
    }
    out.list(|out| {
        FRAMING.each(cx, whole, out, |rest, out| {
            // Earlier versions recorded the start of each message by itself.
            let own = cx.bytes(when, rest.address, rest.length as u64);
            if let Some(own) = own.filter(|own| own.len() > rest.bytes.len()) {
                rest.bytes = own;
            }
            match rest.bytes {
                [] => out.more(),
                _ => reader.write_message(*rest, out),
            }
        });
    });
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    cx: &'a Context<'a>,
    protocol: u64,
    /// How many errors enclose the message.
    quoted: u8,
}

impl Reader<'_> {
    /// A header alone, or a list of it and the parts of its payload.
    fn write_message(self, message: Span, out: &mut dyn Sink) {
        let Some(header) = pod::<Header>(message.bytes) else {
            return message.write_bytes(self.cx, out);
        };
        let payload = FRAMING.payload(message);
        if payload.length == 0 {
            return header.write(self.protocol, out);
        }
        out.list(|out| {
            header.write(self.protocol, out);
            if self.write_payload(header, payload, out).is_none() {
                payload.write_bytes(self.cx, out);
            }
        });
    }

    fn write_payload(self, header: Header, payload: Span, out: &mut dyn Sink) -> Option<()> {
        let (cx, family) = (self.cx, *payload.bytes.first()?);
        let body = match (header.kind, self.protocol) {
            (DONE, _) => return self.write_done(header, payload, out),
            (ERROR, _) => return self.write_error(header, payload, out),
            (..NLMSG_MIN_TYPE, _) => return None,
            (_, ROUTE) if neighbour::is_shaped_as_link(header, family, payload.length, out) => {
                Some(&link::LINK_BODY)
            }
            (kind, ROUTE) => {
                let mut bodies = ROUTE_BODIES.iter();
                let found = bodies.find(|(kinds, _)| kinds.contains(&kind.into()));
                found.map(|&(_, body)| body)
            }
            (_, SOCK_DIAG) => diag::body(header, family).filter(|_| payload.length > 1),
            (kind, GENERIC) => Some(generic::body(kind))
                .filter(|_| payload.length >= 4)?
                .into(),
            _ => return None,
        };
        match body {
            Some(body) => body.write(cx, payload, out),
            None => write_unknown_body(cx, payload, out),
        }
        Some(())
    }

    /// The end of a dump has its outcome, and perhaps the reason. strace gives the two as bytes.
    fn write_done(self, header: Header, payload: Span, out: &mut dyn Sink) -> Option<()> {
        let (code, reasons) = (pod::<i32>(payload.bytes)?, payload.skip(4));
        let shows_reasons =
            header.has(value!(ACK_FLAGS: NLM_F_ACK_TLVS)) && out.shows(Part::Native);
        (reasons.length == 0 || shows_reasons).then(|| {
            out.int(code);
            self.write_reasons(reasons, out);
        })
    }

    fn write_error(self, header: Header, payload: Span, out: &mut dyn Sink) -> Option<()> {
        let (code, rest) = (pod::<i32>(payload.bytes)?, payload.skip(4));
        let claimed = pod::<Header>(rest.bytes)?.length as usize;
        let length = match header.has(value!(ACK_FLAGS: NLM_F_CAPPED)) {
            true => HEADER,
            false => claimed.max(HEADER),
        };
        let quoted = Some(self.quoted + 1).filter(|&quoted| quoted <= MAX_QUOTED)?;
        let reasons = rest.skip(length.next_multiple_of(4));
        let write_parts = |out: &mut dyn Sink| {
            out.record(|out| {
                write_error_code(code, out.field("error"));
                Reader { quoted, ..self }.write_message(rest.up_to(length), out.field("msg"));
            });
            self.write_reasons(reasons, out);
        };
        if reasons.length > 0 && out.shows(Part::Strace) {
            out.list(|out| write_parts(out));
        } else {
            write_parts(out);
        }
        Some(())
    }

    fn write_reasons(self, reasons: Span, out: &mut dyn Sink) {
        if reasons.length > 0 {
            write_attributes(&EXTENDED_ACK, &Scope::new(self.cx, 0), reasons, out);
        }
    }
}

fn write_error_code(code: i32, out: &mut dyn Sink) {
    let number = code
        .checked_neg()
        .and_then(|number| u16::try_from(number).ok());
    match number.and_then(errno_name) {
        Some(name) => {
            out.stands_for(Leaf::Int(code.into()));
            out.word(format_args!("-{name}"));
        }
        None => out.int(code),
    }
}
