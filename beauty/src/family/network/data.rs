//! What a socket carries: plain bytes, or netlink messages.

use super::netlink;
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
