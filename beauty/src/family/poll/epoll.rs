//! The arguments of epoll.

use crate::family::sigset::SigsetIn;
use crate::generated::poll::{EPOLL_EVENTS, EPOLL_OPERATIONS};
use crate::prelude::*;

/// Packed on x86 only.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Event {
    events: u32,
    data: u64,
}

impl From<[u64; 2]> for Event {
    fn from([events, data]: [u64; 2]) -> Self {
        let events = events as u32;
        Event { events, data }
    }
}

impl Struct for Event {
    const I386: Layout<Self> = Layout::Same;
    const AARCH64: Layout<Self> = Layout::of::<[u64; 2]>();
    const ARM: Layout<Self> = Self::AARCH64;

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("events").flags(&EPOLL_EVENTS, self.events);
            out.field("data").hex(self.data);
        });
    }
}

const WITHOUT_EVENT: &[(&[u64], Arg)] = &[(values!(EPOLL_OPERATIONS: EPOLL_CTL_DEL), ADDRESS)];
const GIVEN_EVENT: Arg = &input::<Event>();
pub const EVENT: Arg = &switch(1, WITHOUT_EVENT, GIVEN_EVENT);
pub const EVENTS: Arg = &array_out::<Event>(Len::Ret);

/// An input that strace takes for an output, so that it has only the address after a failure.
pub struct UnlessFailed(pub Arg);

impl Kind for UnlessFailed {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        self.0.capture(asm, address);
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        match cx.result() {
            None if out.shows(Part::Strace) => out.address(address),
            _ => self.0.decode(cx, address, out),
        }
    }
}

pub const EPOLL_MASK: Arg = &UnlessFailed(&SigsetIn(5));
