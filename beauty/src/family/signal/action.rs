//! Handlers, and the stacks that they run on.

use crate::family::sigset::write_sigset;
use crate::generated::signal::{ACTION_FLAGS, STACK_FLAGS};
use crate::prelude::*;

pub const HANDLER: Arg = &Always(&Scalar(|cx, handler, out| match cx.long(handler) {
    -1 => out.leaf(Leaf::Named("SIG_ERR", "", handler)),
    0 => out.leaf(Leaf::Named("SIG_DFL", "", handler)),
    1 => out.leaf(Leaf::Named("SIG_IGN", "", handler)),
    _ => out.address(handler),
}));

/// The kernel's `struct sigaction`, which is not the C library's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Action {
    handler: u64,
    flags: u64,
    restorer: u64,
    mask: u64,
}

impl From<[u32; 5]> for Action {
    fn from([handler, flags, restorer, low, high]: [u32; 5]) -> Self {
        Action {
            handler: handler.into(),
            flags: flags.into(),
            restorer: restorer.into(),
            mask: u64::from(high) << 32 | u64::from(low),
        }
    }
}

impl Struct for Action {
    layouts!(of::<[u32; 5]>());

    fn decode(&self, cx: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            HANDLER.decode(cx, self.handler, out.field("sa_handler"));
            write_sigset(self.mask, out.field("sa_mask"));
            out.field("sa_flags").flags(&ACTION_FLAGS, self.flags);
            if self.flags & value!(ACTION_FLAGS: SA_RESTORER) != 0 {
                out.field("sa_restorer").address(self.restorer);
            }
        });
    }
}

/// That of the 32-bit `sigaction`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct OldAction([u32; 4]);

impl Struct for OldAction {
    layouts!(Same);

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        let [handler, mask, flags, restorer] = self.0;
        Action::from([handler, flags, restorer, mask, 0]).decode(cx, when, out);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Stack {
    base: u64,
    /// An `int` and its padding.
    flags: u64,
    size: u64,
}

impl Struct for Stack {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("ss_sp").address(self.base);
            out.field("ss_flags").flags(&STACK_FLAGS, self.flags as u32);
            out.field("ss_size").uint(self.size);
        });
    }
}
