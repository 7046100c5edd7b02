//! What a socket carries: plain bytes, or netlink messages.

use super::netlink;
use crate::generated::net::FAMILIES;
use crate::plan::Step;
use crate::prelude::*;

/// Captures a buffer, which is cut to `strsize` unless the call is on a netlink socket.
pub fn capture_data(asm: &mut Asm, address: Reg, length: Reg) {
    asm.flagged(Step::WHOLE_ON_NETLINK, |asm| asm.buffer(address, length));
}

/// The `length` bytes that passed through the socket in argument 0.
pub fn write_data(cx: &Context, when: When, address: u64, length: u64, out: &mut dyn Sink) {
    match netlink::protocol_of(cx, cx.arg(0) as i32) {
        Some(protocol) => netlink::write_messages(cx, when, protocol, address, length, out),
        None => write_buffer(cx, when, address, length, Form::Quoted, out),
    }
}

/// The same, in a message that names an address of this family. strace goes by the address.
pub fn write_addressed_data(
    cx: &Context,
    when: When,
    family: Option<u16>,
    (address, length): (u64, u64),
    out: &mut dyn Sink,
) {
    const UNKNOWN_PROTOCOL: u64 = u64::MAX;
    let is_netlink = |family| u64::from(family) == value!(FAMILIES: AF_NETLINK);
    match family.filter(|_| out.shows(Part::Strace)).map(is_netlink) {
        Some(false) => write_buffer(cx, when, address, length, Form::Quoted, out),
        Some(true) if !netlink::is_netlink(cx, cx.arg(0) as i32) => {
            netlink::write_messages(cx, when, UNKNOWN_PROTOCOL, address, length, out);
        }
        _ => write_data(cx, when, address, length, out),
    }
}

/// The data of `read` or `write`, which strace always shows as bytes.
pub struct Plain(pub When, pub Len);

impl Kind for Plain {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        Data(self.0, self.1).capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let Some(length) = self.1.get(cx).filter(|_| cx.has(self.0)) else {
            return out.address(value);
        };
        let protocol = netlink::protocol_of(cx, cx.arg(0) as i32);
        let Some(protocol) = protocol.filter(|_| out.shows(Part::Native)) else {
            return write_buffer(cx, self.0, value, length, Form::Quoted, out);
        };
        // Programs that read JSON expect bytes here, so the messages are a member of their own.
        if out.shows(Part::Detail) {
            write_buffer(cx, self.0, value, length, Form::Quoted, out);
            out.field(MESSAGES);
        }
        netlink::write_messages(cx, self.0, protocol, value, length, out);
    }

    fn extra_member(&self) -> Option<&'static str> {
        Some(MESSAGES)
    }
}

const MESSAGES: &str = "messages";

struct Data(When, Len);

pub const SENT: Arg = &Data(When::Entry, Len::Arg(2));
pub const RECEIVED: Arg = &Data(When::Exit, Len::RetUpTo(2));

impl Kind for Data {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at(self.0, |asm| {
            self.1
                .with_reg(asm, |asm, length| capture_data(asm, value, length));
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        match self.1.get(cx).filter(|_| cx.has(self.0)) {
            Some(length) => write_data(cx, self.0, value, length, out),
            None => out.address(value),
        }
    }
}
