//! The calls that set up and drive an io_uring. What goes through its rings is no syscall.

mod registration;

use super::sigset::{Sigset, SigsetIn};
use super::timespec::Timespec64;
use crate::generated::io_uring::*;
use crate::prelude::*;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    sq_entries: u32,
    cq_entries: u32,
    flags: u32,
    sq_thread_cpu: u32,
    sq_thread_idle: u32,
    features: u32,
    wq_fd: i32,
    resv: [u32; 3],
    sq_off: Offsets,
    cq_off: Offsets,
}

/// Where the parts of a ring lie in its mapping.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offsets {
    head: u32,
    tail: u32,
    ring_mask: u32,
    ring_entries: u32,
    /// These differ between the two rings.
    others: [u32; 3],
    resv1: u32,
    user_addr: u64,
}

impl Offsets {
    fn write(&self, others: [&str; 3], out: &mut dyn Sink) {
        out.record(|out| {
            members!(out.uint, self: head tail ring_mask ring_entries);
            for (name, offset) in others.into_iter().zip(self.others) {
                out.field(name).uint(offset);
            }
            if self.resv1 != 0 {
                out.field("resv1").hex(self.resv1);
            }
            out.field("user_addr").hex(self.user_addr);
        });
    }
}

impl Params {
    fn write_request(&self, out: &mut dyn Sink) {
        out.field("flags").flags(&SETUP_FLAGS, self.flags);
        out.field("sq_thread_cpu").hex(self.sq_thread_cpu);
        out.field("sq_thread_idle").uint(self.sq_thread_idle);
        if u64::from(self.flags) & value!(SETUP_FLAGS: IORING_SETUP_ATTACH_WQ) != 0 {
            out.field("wq_fd").listed_fd(When::Entry, self.wq_fd);
        }
        if self.resv != [0; 3] {
            out.field("resv")
                .list_of(self.resv, 0, |out, word| out.hex(word));
        }
    }

    fn write_answer(&self, out: &mut dyn Sink) {
        members!(out.uint, self: sq_entries cq_entries);
        out.field("features").flags(&FEATURES, self.features);
        self.sq_off
            .write(["flags", "dropped", "array"], out.field("sq_off"));
        self.cq_off
            .write(["overflow", "cqes", "flags"], out.field("cq_off"));
    }
}

const PARAMS: Arg = &Custom {
    capture: |asm, address| {
        asm.fixed(address, size_of::<Params>() as u32);
        asm.member(
            address,
            std::mem::offset_of!(Params, wq_fd),
            4,
            |asm, fd| OPTIONAL_FD.capture(asm, fd),
        );
    },
    decode: |cx, address, out| {
        let Some(request) = cx.pod::<Params>(When::Entry, address) else {
            return out.address(address);
        };
        out.record(|out| {
            request.write_request(out);
            if let Some(answer) = cx.result().and(cx.pod::<Params>(When::Exit, address)) {
                answer.write_answer(out);
            }
        });
    },
};

const WAIT: &[Field] = &[
    field("sigmask", 8, &input::<Sigset>()),
    field("sigmask_sz", 4, UINT),
    field("min_wait_usec", 4, UINT),
    field("ts", 8, &input::<Timespec64>()),
];

const EXTENDED: u64 = value!(ENTER_FLAGS: IORING_ENTER_EXT_ARG);
/// With this as well, the argument is an offset into memory that was registered.
const REGISTERED: u64 = value!(ENTER_FLAGS: IORING_ENTER_EXT_ARG_REG);

#[rustfmt::skip]
const WAIT_ARGUMENT: Arg = &switch(3, &[
    (&[EXTENDED], &fields_in(WAIT)),
    (&[EXTENDED | REGISTERED], &OrInStrace { usual: OPAQUE, in_strace: &SigsetIn(5) }),
    (&[REGISTERED], &OrInStrace { usual: &SigsetIn(5), in_strace: ULONG }),
], &SigsetIn(5)).mask(EXTENDED | REGISTERED);

/// Under a flag, the first argument is an index among the registered rings.
const fn ring(flags: u8, indexed: u64) -> Switch {
    switch(flags, &[(&[0], FD)], &Always(INT)).mask(indexed)
}

const BY_INDEX: u64 = value!(REGISTRATION_FLAGS: IORING_REGISTER_USE_REGISTERED_RING);

const REGISTRATION: Arg = &Always(&Scalar(|_, value, out| {
    out.group(Group::Flags, |out| {
        out.named_or(&REGISTRATIONS, value & (BY_INDEX - 1), "IORING_REGISTER_");
        out.end_number();
        out.all_bits(&REGISTRATION_FLAGS, value & BY_INDEX);
    });
}));

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("io_uring_setup", DESC, &[UINT, PARAMS]).returns(NEW_FD).changes_fds(fd_rules::io_uring_setup),
    row("io_uring_enter", DESC | SIGNAL, &[&ring(3, value!(ENTER_FLAGS: IORING_ENTER_REGISTERED_RING)), UINT, UINT, &flags(&ENTER_FLAGS), WAIT_ARGUMENT]),
    row("io_uring_register", DESC | MEMORY, &[&ring(1, BY_INDEX), REGISTRATION, registration::DATA])
        .partial("the arguments of SEND_MSG_RING, QUERY, ZCRX_CTRL and BPF_FILTER are addresses"),
];
