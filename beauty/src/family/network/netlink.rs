//! Netlink messages: their headers, acknowledgements and errors.

use crate::descriptor::Descriptor;
use crate::errno::errno_name;
use crate::generated::net::FAMILIES;
use crate::generated::netlink::*;
use crate::prelude::*;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    length: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port: u32,
}

const HEADER: usize = size_of::<Header>();
/// Lower types mean the same in every protocol.
const NLMSG_MIN_TYPE: u64 = 0x10;
const ERROR: u64 = value!(CONTROL_TYPES: NLMSG_ERROR);
const DONE: u64 = value!(CONTROL_TYPES: NLMSG_DONE);
const ROUTE: u64 = value!(PROTOCOLS: NETLINK_ROUTE);
const SOCK_DIAG: u64 = value!(PROTOCOLS: NETLINK_SOCK_DIAG);
const XFRM: u64 = value!(PROTOCOLS: NETLINK_XFRM);
const GENERIC: u64 = value!(PROTOCOLS: NETLINK_GENERIC);

/// `None` unless `fd` is a netlink socket.
pub fn protocol_of(cx: &Context, fd: i32) -> Option<u64> {
    match cx.call.snapshot.descriptor(When::Entry, fd)? {
        Descriptor::Socket(socket) if u64::from(socket.family) == value!(FAMILIES: AF_NETLINK) => {
            Some(socket.protocol.into())
        }
        _ => None,
    }
}

/// Part of a buffer: what was captured of it, and how long it is.
#[derive(Clone, Copy)]
struct Span<'a> {
    bytes: &'a [u8],
    length: usize,
}

impl Span<'_> {
    fn skip(self, count: usize) -> Self {
        Span {
            bytes: self.bytes.get(count..).unwrap_or_default(),
            length: self.length.saturating_sub(count),
        }
    }

    fn up_to(self, length: usize) -> Self {
        Span {
            bytes: &self.bytes[..self.bytes.len().min(length)],
            length: self.length.min(length),
        }
    }

    fn write_bytes(self, cx: &Context, out: &mut dyn Sink) {
        let shown = self.up_to(cx.strsize).bytes;
        out.text(Form::Binary, shown, shown.len() < self.length);
    }

    /// The length of the message here, with its padding, if another follows it.
    fn next_offset(self) -> Option<usize> {
        let length = pod::<Header>(self.bytes)?.length as usize;
        Some(length.next_multiple_of(4)).filter(|&next| length >= HEADER && next < self.length)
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
    let Some(bytes) = cx.bytes(when, address, length) else {
        return out.address(address);
    };
    let whole = Span {
        bytes,
        length: length as usize,
    };
    if whole.next_offset().is_none() {
        return write_message(cx, protocol, whole, out);
    }
    out.list(|out| {
        let (mut rest, mut address) = (whole, address);
        for _ in 0..cx.strsize {
            if out.cut_if_full() {
                return;
            }
            write_message(cx, protocol, rest, out);
            let Some(offset) = rest.next_offset() else {
                return;
            };
            (rest, address) = (rest.skip(offset), address.wrapping_add(offset as u64));
            let own = cx
                .bytes(when, address, rest.length as u64)
                .unwrap_or_default();
            if own.len() > rest.bytes.len() {
                rest.bytes = own;
            }
            if rest.bytes.is_empty() {
                break;
            }
        }
        out.more();
    });
}

fn write_message(cx: &Context, protocol: u64, message: Span, out: &mut dyn Sink) {
    write_framed(cx, protocol, message, out, |header, payload, out| {
        match (u64::from(header.kind), pod::<i32>(payload.bytes)) {
            (DONE, Some(code)) if payload.length == 4 => out.int(code),
            (ERROR, Some(code)) if payload.length >= 4 + HEADER => out.record(|out| {
                write_error_code(code, out.field("error"));
                let mut request = payload.skip(4);
                if u64::from(header.flags) & value!(ACK_FLAGS: NLM_F_CAPPED) != 0 {
                    request = request.up_to(HEADER);
                }
                write_framed(
                    cx,
                    protocol,
                    request,
                    out.field("msg"),
                    |_, payload, out| {
                        payload.write_bytes(cx, out);
                    },
                );
            }),
            _ => payload.write_bytes(cx, out),
        }
    });
}

/// A header alone, or a list of it and its payload.
fn write_framed(
    cx: &Context,
    protocol: u64,
    message: Span,
    out: &mut dyn Sink,
    write_payload: impl FnOnce(Header, Span, &mut dyn Sink),
) {
    let Some(header) = pod::<Header>(message.bytes) else {
        return message.write_bytes(cx, out);
    };
    let payload = message.up_to(header.length as usize).skip(HEADER);
    if payload.length == 0 {
        return header.write(protocol, out);
    }
    out.list(|out| {
        header.write(protocol, out);
        write_payload(header, payload, out);
    });
}

fn write_error_code(code: i32, out: &mut dyn Sink) {
    let number = code
        .checked_neg()
        .and_then(|number| u16::try_from(number).ok());
    match number.and_then(errno_name) {
        Some(name) => out.word(format_args!("-{name}")),
        None => out.int(code),
    }
}

impl Header {
    fn write(self, protocol: u64, out: &mut dyn Sink) {
        let kind = u64::from(self.kind);
        let (types, hint) = match protocol {
            _ if kind < NLMSG_MIN_TYPE => (&CONTROL_TYPES, "NLMSG_"),
            ROUTE => (&ROUTE_TYPES, "RTM_"),
            SOCK_DIAG => (&SOCK_DIAG_TYPES, "SOCK_DIAG_"),
            XFRM => (&XFRM_TYPES, "XFRM_MSG_"),
            GENERIC => (&GENERIC_TYPES, "GENERIC_FAMILY_"),
            _ => (&CONTROL_TYPES, "NLMSG_"),
        };
        out.record(|out| {
            out.field("nlmsg_len").uint(self.length);
            out.field("nlmsg_type").named_or(types, kind, hint);
            let modifiers = types.name(kind).and_then(modifiers);
            write_flags(self.flags.into(), modifiers, out.field("nlmsg_flags"));
            out.field("nlmsg_seq").uint(self.sequence);
            out.field("nlmsg_pid").int(self.port as i32);
        });
    }
}

/// What the high flags mean depends on the verb of the message's type.
fn modifiers(kind: &str) -> Option<&'static Table> {
    match kind {
        "NLMSG_ERROR" => Some(&ACK_FLAGS),
        "SOCK_DIAG_BY_FAMILY" | "nlctrl" => Some(&GET_FLAGS),
        _ if kind.contains("_GET") => Some(&GET_FLAGS),
        _ if kind.contains("_NEW") => Some(&NEW_FLAGS),
        _ if kind.contains("_DEL") => Some(&DELETE_FLAGS),
        _ => None,
    }
}

fn write_flags(flags: u64, modifiers: Option<&Table>, out: &mut dyn Sink) {
    out.group(Group::Flags, |out| {
        let rest = out.bits(&FLAGS, flags);
        match modifiers.map_or(rest, |table| out.bits(table, rest)) {
            0 => {}
            rest if rest == flags => out.leaf(Leaf::Unknown(rest, FLAGS.prefix)),
            rest => out.hex(rest),
        }
    });
}
