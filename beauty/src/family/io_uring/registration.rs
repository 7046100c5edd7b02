//! What `io_uring_register` is given. Its structs are the same under every ABI.

use super::BY_INDEX;
use crate::family::network::address::INTERFACE;
use crate::family::process::sched::CpuSet;
use crate::generated::io_uring::*;
use crate::generated::time::CLOCKS;
use crate::prelude::*;

const COUNT: Len = Len::Int(3);
const OPERATION: Arg = &one_of(&OPERATIONS);
const RESERVED: Field = field("resv", 4, HEX).if_set();

scalar!(Tag(u64), Same, |value, out| out.hex(value));

/// A descriptor to register. In an update, one number stands for a file that is to stay.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct File<const IS_UPDATE: bool>(i32);

impl<const IS_UPDATE: bool> Struct for File<IS_UPDATE> {
    layouts!(Same);

    fn capture_members(asm: &mut Asm, address: Reg) {
        asm.member(address, 0, 4, Asm::listed_fd);
    }

    fn decode(&self, _: &Context, when: When, out: &mut dyn Sink) {
        match SKIPPED_FILE.name((self.0 as u32).into()) {
            Some(_) if IS_UPDATE => out.named_or_int(&SKIPPED_FILE, self.0),
            _ => out.listed_fd(when, self.0),
        }
    }
}

const TAGS: &Elements = &elements_of::<Tag>(When::Entry);
const BUFFERS: &Elements = &elements_of::<Iovec>(When::Entry);

const fn resources(data: &'static Elements) -> [Field; 5] {
    const FLAGS: Arg = &flags(&RESOURCE_FLAGS);
    [
        field("nr", 4, UINT),
        field("flags", 4, FLAGS),
        field("resv2", 8, HEX_LONG).if_set(),
        counted("data", 0, data),
        counted("tags", 0, TAGS),
    ]
}

const fn update(data: &'static Elements) -> [Field; 6] {
    [
        field("offset", 4, UINT),
        RESERVED,
        counted("data", 24, data),
        counted("tags", 24, TAGS),
        field("nr", 4, UINT),
        field("resv2", 4, HEX).if_set(),
    ]
}

/// A struct whose size is the call's last argument.
struct OfSize(&'static [Field]);

impl Kind for OfSize {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        asm.at_entry(|asm| {
            COUNT.with_reg(asm, |asm, size| asm.array(address, size, 1, MAX_EXTENSIBLE));
            capture_fields(self.0, asm, address);
        });
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let (known, size) = (size_of_fields(self.0), COUNT.get(cx).unwrap_or(0));
        match cx.readable(When::Entry, address, size) {
            Some(bytes) if bytes.len() >= known => out.record(|out| {
                write_fields(self.0, bytes, &[], cx, out);
                write_unknown_tail(cx, When::Entry, address, (known, size), out);
            }),
            _ => out.address(address),
        }
    }
}

/// A struct that strace decodes only if the call's last argument is this number.
struct Single(u32, Arg);

impl Kind for Single {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        self.1.capture(asm, address);
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        match cx.arg(3) as u32 == self.0 || out.shows(Part::Native) {
            true => self.1.decode(cx, address, out),
            false => out.address(address),
        }
    }
}

/// As many structs as the call's last argument says.
struct Several(&'static [Field]);

impl Several {
    fn size(&self) -> u32 {
        size_of_fields(self.0) as u32
    }

    fn write(
        &self,
        cx: &Context,
        bytes: &[u8],
        count: u64,
        fault: Option<u64>,
        out: &mut dyn Sink,
    ) {
        let each = bytes.chunks_exact(self.size() as usize).take(cx.strsize);
        out.list_up_to(each, count, fault, |out, bytes| {
            out.record(|out| write_fields(self.0, bytes, &[], cx, out));
        });
    }
}

impl Kind for Several {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        let most = asm.options.strsize.min(MAX_FOLLOWED);
        asm.before_overwrite(|asm| {
            COUNT.with_reg(asm, |asm, count| {
                asm.array(address, count, self.size(), most);
                asm.each(address, count, self.size(), most, |asm, one| {
                    capture_fields(self.0, asm, one)
                });
            });
        });
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let count = COUNT.get(cx).unwrap_or(0);
        let size = u64::from(self.size());
        let fault = first_unreadable(cx, When::Entry, address, size);
        match cx.readable(When::Entry, address, count * size) {
            Some(bytes) if count == 0 || fault != Some(address) => {
                self.write(cx, bytes, count, fault, out)
            }
            _ => out.address(address),
        }
    }
}

/// The sinks that show `part` have the struct of this name as the kernel's BTF describes it, since
/// programs rely on that shape. JSON has the decoded value too, in a member of its own.
struct Released(Part, Btf, Arg);

const fn released(name: &'static str, decoded: Arg) -> Released {
    Released(Part::Detail, Btf(When::Entry, name), decoded)
}

impl Kind for Released {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        self.1.capture(asm, address);
        self.2.capture(asm, address);
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        if out.shows(self.0) {
            self.1.decode(cx, address, out);
            out.only(Part::Detail, |out| {
                self.2.decode(cx, address, out.field("decoded"))
            });
        } else {
            self.2.decode(cx, address, out);
        }
    }
}

const PROBED_OPERATION: Arg = &Scalar(|_, operation, out| match OPERATIONS.name(operation) {
    Some(_) => out.named(&OPERATIONS, operation),
    None => out.numbered(&OPERATIONS, operation, Leaf::Uint(operation)),
});

#[rustfmt::skip]
const PROBE_HEAD: &[Field] = &[
    field("last_op", 1, PROBED_OPERATION), field("ops_len", 1, UINT), field("resv", 2, HEX).if_set(),
    reserved("resv2", 4, 3),
];
#[rustfmt::skip]
static PROBED: Several = Several(&[
    field("op", 1, PROBED_OPERATION), field("resv", 1, HEX).if_set(), field("flags", 2, &flags(&OPERATION_FLAGS)),
    field("resv2", 4, HEX).if_set(),
]);
const MAX_PROBED: u64 = 256;

/// The kernel fills a struct that must be all zeros, so one of a failed call shows what was wrong.
const PROBE: Arg = &Custom {
    capture: |asm, address| {
        let (scale, extra) = (PROBED.size(), size_of_fields(PROBE_HEAD) as i64);
        asm.at_exit(|asm| {
            COUNT.with_reg(asm, |asm, count| {
                asm.sized(
                    address,
                    Size {
                        count,
                        scale,
                        extra,
                    },
                    extra as u32 + MAX_PROBED as u32 * scale,
                );
            });
        });
    },
    decode: |cx, address, out| {
        let room = COUNT
            .get(cx)
            .filter(|&room| room <= MAX_PROBED || cx.result().is_some());
        let bytes = cx.bytes(When::Exit, address, u64::MAX);
        let bytes =
            bytes.filter(|bytes| cx.result().is_some() || bytes.iter().any(|&byte| byte != 0));
        let parts = bytes.and_then(|bytes| bytes.split_at_checked(size_of_fields(PROBE_HEAD)));
        let Some((room, (head, operations))) = room.zip(parts) else {
            return out.address(address);
        };
        let count = cx.result().map_or(room, |_| room.min(head[1].into()));
        let size = operations
            .len()
            .min(count as usize * PROBED.size() as usize);
        out.record(|out| {
            write_fields(PROBE_HEAD, head, &[], cx, out);
            PROBED.write(cx, &operations[..size], count, None, out.field("ops"));
        });
    },
};

/// The limits of each kind of worker, and what they were before.
const WORKER_LIMITS: Arg = &Custom {
    capture: |asm, address| in_out::<[Uint; 2]>().capture(asm, address),
    decode: |cx, address, out| {
        let limits = |when| cx.pod::<[u32; 2]>(when, address).filter(|_| cx.has(when));
        if out.shows(Part::Native) || limits(When::Entry).is_none() {
            return in_out::<[Uint; 2]>().decode(cx, address, out);
        }
        let count = COUNT.get(cx).unwrap_or(0);
        let write = |when, out: &mut dyn Sink| match limits(when) {
            Some(limits) => {
                let named = WORKERS.entries.iter().zip(limits).take(count as usize);
                out.list_of(named, count, |out, ((_, name), limit)| {
                    out.field(&*format!("[{name}]")).uint(limit);
                });
            }
            None => out.address(address),
        };
        match count {
            0 => write(When::Entry, out),
            _ => out.group(Group::Change, |out| {
                write(When::Entry, out);
                write(When::Exit, out);
            }),
        }
    },
};

#[rustfmt::skip]
static RESTRICTION: &[Field] = &[
    field("opcode", 2, &one_of(&RESTRICTIONS)),
    union(&Choice { offset: 0, mask: 0xffff, default: &[field("op", 1, HEX)], cases: &[
        (values!(RESTRICTIONS: IORING_RESTRICTION_REGISTER_OP),
            &[field("register_op", 1, &one_of(&REGISTRATIONS).hint("IORING_REGISTER_"))]),
        (values!(RESTRICTIONS: IORING_RESTRICTION_SQE_OP), &[field("sqe_op", 1, OPERATION)]),
        (values!(RESTRICTIONS: IORING_RESTRICTION_SQE_FLAGS_ALLOWED IORING_RESTRICTION_SQE_FLAGS_REQUIRED),
            &[field("sqe_flags", 1, &flags(&ENTRY_FLAGS))]),
    ] }),
    field("resv", 1, HEX).if_set(), reserved("resv2", 4, 3),
];

#[rustfmt::skip]
static NAPI: &[Field] = &[
    field("busy_poll_to", 4, HEX), field("prefer_busy_poll", 1, HEX), field("opcode", 1, &one_of(&NAPI_OPERATIONS)),
    reserved("pad", 1, 2),
    union(&Choice {
        offset: 4, mask: 0xff00,
        cases: &[(&[0], &[field("op_param", 4, &one_of(&NAPI_TRACKING))])],
        default: &[field("op_param", 4, HEX)],
    }),
    RESERVED,
];

/// The call stores the settings that it replaced.
const NAPI_SWAP: Arg = &Custom {
    capture: |asm, address| {
        asm.before_overwrite(|asm| fields_in(NAPI).capture(asm, address));
        fields_out(NAPI).capture(asm, address);
    },
    decode: |cx, address, out| match cx.result().filter(|_| address != 0) {
        Some(_) => out.group(Group::Change, |out| {
            fields_in(NAPI).decode(cx, address, out);
            fields_out(NAPI).decode(cx, address, out);
        }),
        None => fields_in(NAPI).decode(cx, address, out),
    },
};

const SECONDS: Arg = &Scalar(|_, value, out| out.int(value as i64));

#[rustfmt::skip]
static CANCELLATION: &[Field] = &[
    field("addr", 8, ADDRESS), field("fd", 4, OPTIONAL_FD), field("flags", 4, &flags(&CANCEL_FLAGS)),
    inner("timeout", &[field("tv_sec", 8, SECONDS), field("tv_nsec", 8, SECONDS)]), field("opcode", 1, OPERATION),
    reserved("pad", 1, 7), reserved("pad2", 8, 3),
];

#[rustfmt::skip]
const BUFFER_RING: &[Field] = &[
    field("ring_addr", 8, ADDRESS), field("ring_entries", 4, UINT), field("bgid", 2, UINT), field("flags", 2, HEX),
    field("min_left", 4, UINT), reserved("resv", 4, 5),
];

#[rustfmt::skip]
static CLONED_BUFFERS: &[Field] = &[
    field("src_fd", 4, OPTIONAL_FD), field("flags", 4, &flags(&CLONE_FLAGS)), field("src_off", 4, UINT),
    field("dst_off", 4, UINT), field("nr", 4, UINT), reserved("pad", 4, 3),
];

#[rustfmt::skip]
static RECEIVE_QUEUE: &[Field] = &[
    field("if_idx", 4, INTERFACE), field("if_rxq", 4, UINT), field("rq_entries", 4, UINT),
    field("flags", 4, &flags(&RECEIVE_QUEUE_FLAGS)), field("area_ptr", 8, ADDRESS), field("region_ptr", 8, ADDRESS),
    inner("offsets", &[
        field("head", 4, UINT), field("tail", 4, UINT), field("rqes", 4, UINT), field("__resv2", 4, HEX).if_set(),
        reserved("__resv", 8, 2),
    ]),
    field("zcrx_id", 4, UINT), field("rx_buf_len", 4, UINT), field("event_desc", 8, ADDRESS), reserved("__resv", 8, 2),
];

#[rustfmt::skip]
static RESIZING: &[Field] = &[
    field("sq_entries", 4, UINT), field("cq_entries", 4, UINT), field("flags", 4, &flags(&SETUP_FLAGS)), gap(108),
];

#[rustfmt::skip]
static REGION: &[Field] = &[
    field("region_uptr", 8, ADDRESS), field("flags", 8, &flags(&REGION_FLAGS).long()), reserved("__resv", 8, 2),
];

#[rustfmt::skip]
pub static DATA: Arg = &switch(1, &[
    (values!(REGISTRATIONS: IORING_REGISTER_BUFFERS), &array_in::<Iovec>(COUNT)),
    (values!(REGISTRATIONS: IORING_REGISTER_FILES IORING_REGISTER_EVENTFD IORING_REGISTER_EVENTFD_ASYNC),
        &array_in::<File<false>>(COUNT)),
    (values!(REGISTRATIONS: IORING_REGISTER_FILES_UPDATE), &released("io_uring_rsrc_update", &fields_in(&[
        field("offset", 4, UINT), RESERVED, field("fds", 8, &array_in::<File<true>>(COUNT)),
    ]))),
    (values!(REGISTRATIONS: IORING_REGISTER_FILES2),
        &released("io_uring_rsrc_register", &OfSize(&resources(&elements_of::<File<false>>(When::Entry))))),
    (values!(REGISTRATIONS: IORING_REGISTER_BUFFERS2), &released("io_uring_rsrc_register", &OfSize(&resources(BUFFERS)))),
    (values!(REGISTRATIONS: IORING_REGISTER_FILES_UPDATE2),
        &released("io_uring_rsrc_update2", &OfSize(&update(&elements_of::<File<true>>(When::Entry))))),
    (values!(REGISTRATIONS: IORING_REGISTER_BUFFERS_UPDATE), &released("io_uring_rsrc_update2", &OfSize(&update(BUFFERS)))),
    (values!(REGISTRATIONS: IORING_REGISTER_PROBE), &Released(Part::Detail, Btf(When::Exit, "io_uring_probe"), PROBE)),
    (values!(REGISTRATIONS: IORING_REGISTER_RESTRICTIONS), &Several(RESTRICTION)),
    (values!(REGISTRATIONS: IORING_REGISTER_IOWQ_AFF), &CpuSet(When::Entry, COUNT)),
    (values!(REGISTRATIONS: IORING_REGISTER_IOWQ_MAX_WORKERS), WORKER_LIMITS),
    (values!(REGISTRATIONS: IORING_REGISTER_RING_FDS), &released("io_uring_rsrc_update", &Several(&[
        field("offset", 4, ID), RESERVED, field("data", 8, OPTIONAL_FD),
    ]))),
    (values!(REGISTRATIONS: IORING_UNREGISTER_RING_FDS), &released("io_uring_rsrc_update", &Several(&[
        field("offset", 4, UINT), RESERVED, field("data", 8, HEX_LONG).if_set(),
    ]))),
    (values!(REGISTRATIONS: IORING_REGISTER_PBUF_RING IORING_UNREGISTER_PBUF_RING),
        &released("io_uring_buf_reg", &Single(1, &fields_in(BUFFER_RING)))),
    (values!(REGISTRATIONS: IORING_REGISTER_SYNC_CANCEL),
        &released("io_uring_sync_cancel_reg", &Single(1, &fields_in(CANCELLATION)))),
    (values!(REGISTRATIONS: IORING_REGISTER_FILE_ALLOC_RANGE),
        &Released(Part::Native, Btf(When::Entry, "io_uring_file_index_range"), &Single(1, &fields_in(&[
            field("off", 4, UINT), field("len", 4, UINT), field("resv", 8, HEX_LONG).if_set(),
        ])))),
    (values!(REGISTRATIONS: IORING_REGISTER_PBUF_STATUS), &Single(1, &fields_out(&[
        field("buf_group", 4, UINT), field("head", 4, UINT), reserved("resv", 4, 8),
    ]))),
    (values!(REGISTRATIONS: IORING_REGISTER_NAPI), &Single(1, NAPI_SWAP)),
    (values!(REGISTRATIONS: IORING_UNREGISTER_NAPI), &Single(1, &fields_out(NAPI))),
    (values!(REGISTRATIONS: IORING_REGISTER_CLOCK),
        &Single(0, &fields_in(&[field("clockid", 4, &one_of(&CLOCKS)), reserved("__resv", 4, 3)]))),
    (values!(REGISTRATIONS: IORING_REGISTER_CLONE_BUFFERS), &Single(1, &fields_in(CLONED_BUFFERS))),
    (values!(REGISTRATIONS: IORING_REGISTER_ZCRX_IFQ), &Single(1, &fields_in(RECEIVE_QUEUE))),
    (values!(REGISTRATIONS: IORING_REGISTER_RESIZE_RINGS), &Single(1, &fields_in(RESIZING))),
    (values!(REGISTRATIONS: IORING_REGISTER_MEM_REGION), &Single(1, &fields_in(REGION))),
], ADDRESS).mask(BY_INDEX - 1);
