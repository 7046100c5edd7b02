//! The options of `BPF_LINK_CREATE`, which the type of attachment chooses.

use super::members::RELATIVE;
use crate::generated::bpf::*;
use crate::prelude::*;

scalar!(Cookie(u64), Same, |value, out| out.hex(value));
scalar!(IteratedMap(u32), Same, |fd, out| out.record(|out| {
    out.field("map")
        .record(|out| out.field("map_fd").int(fd as i32))
}));

/// A 64-bit pointer to the name of a function.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Symbol(u64);

impl Struct for Symbol {
    layouts!(Same);

    fn capture_members(asm: &mut Asm, address: Reg) {
        asm.member(address, 0, 8, |asm, name| STRING.capture(asm, name));
    }

    fn decode(&self, cx: &Context, _: When, out: &mut dyn Sink) {
        STRING.decode(cx, self.0, out);
    }
}

const WORDS: &Elements = &elements_of::<Cookie>(When::Entry);
const ORDER: &[Field] = &[
    union(&RELATIVE),
    gap(4),
    field("expected_revision", 8, HEX_LONG),
];
const CGROUP: &[Field] = &[inner("cgroup", ORDER)];

/// The first type of attachment is also that of a program that replaces a function.
#[rustfmt::skip]
const CGROUP_OR_REPLACEMENT: Choice = Choice {
    offset: 12,
    mask: u32::MAX,
    cases: &[(&[0], &[field("target_btf_id", 4, UINT).if_set()])],
    default: CGROUP,
};

#[rustfmt::skip]
pub static OPTIONS: Choice = Choice {
    offset: 8,
    mask: u32::MAX,
    default: &[],
    cases: &[
        (values!(ATTACH_TYPES: BPF_CGROUP_INET_INGRESS), &[union(&CGROUP_OR_REPLACEMENT)]),
        (values!(ATTACH_TYPES: BPF_CGROUP_INET_EGRESS BPF_CGROUP_INET_SOCK_CREATE BPF_CGROUP_SOCK_OPS
            BPF_CGROUP_DEVICE BPF_CGROUP_INET4_BIND BPF_CGROUP_INET6_BIND BPF_CGROUP_INET4_CONNECT
            BPF_CGROUP_INET6_CONNECT BPF_CGROUP_INET4_POST_BIND BPF_CGROUP_INET6_POST_BIND
            BPF_CGROUP_UDP4_SENDMSG BPF_CGROUP_UDP6_SENDMSG BPF_CGROUP_SYSCTL BPF_CGROUP_UDP4_RECVMSG
            BPF_CGROUP_UDP6_RECVMSG BPF_CGROUP_GETSOCKOPT BPF_CGROUP_SETSOCKOPT BPF_CGROUP_INET4_GETPEERNAME
            BPF_CGROUP_INET6_GETPEERNAME BPF_CGROUP_INET4_GETSOCKNAME BPF_CGROUP_INET6_GETSOCKNAME
            BPF_CGROUP_INET_SOCK_RELEASE BPF_CGROUP_UNIX_CONNECT BPF_CGROUP_UNIX_SENDMSG
            BPF_CGROUP_UNIX_RECVMSG BPF_CGROUP_UNIX_GETPEERNAME BPF_CGROUP_UNIX_GETSOCKNAME), CGROUP),
        (values!(ATTACH_TYPES: BPF_TCX_INGRESS BPF_TCX_EGRESS), &[inner("tcx", ORDER)]),
        (values!(ATTACH_TYPES: BPF_NETKIT_PRIMARY BPF_NETKIT_PEER), &[inner("netkit", ORDER)]),
        (values!(ATTACH_TYPES: BPF_TRACE_FENTRY BPF_TRACE_FEXIT BPF_MODIFY_RETURN BPF_LSM_MAC BPF_TRACE_FSESSION), &[
            inner("tracing", &[field("target_btf_id", 4, UINT), gap(4), field("cookie", 8, HEX_LONG)]),
        ]),
        (values!(ATTACH_TYPES: BPF_TRACE_FENTRY_MULTI BPF_TRACE_FEXIT_MULTI BPF_TRACE_FSESSION_MULTI), &[
            inner("tracing_multi", &[
                counted("ids", 32, &elements_of::<Uint>(When::Entry)), counted("cookies", 32, WORDS),
                field("cnt", 4, UINT),
            ]),
        ]),
        (values!(ATTACH_TYPES: BPF_TRACE_ITER), &[
            counted("iter_info", 24, &elements_of::<IteratedMap>(When::Entry)), field("iter_info_len", 4, UINT),
        ]),
        (values!(ATTACH_TYPES: BPF_PERF_EVENT), &[inner("perf_event", &[field("bpf_cookie", 8, HEX_LONG)])]),
        (values!(ATTACH_TYPES: BPF_TRACE_KPROBE_MULTI), &[inner("kprobe_multi", &[
            field("flags", 4, &flags(&KPROBE_FLAGS)), field("cnt", 4, UINT),
            counted("syms", 20, &elements_of::<Symbol>(When::Entry)), counted("addrs", 20, WORDS),
            counted("cookies", 20, WORDS),
        ])]),
        (values!(ATTACH_TYPES: BPF_TRACE_UPROBE_MULTI), &[inner("uprobe_multi", &[
            field("path", 8, WHOLE_STRING), counted("offsets", 48, WORDS), counted("ref_ctr_offsets", 48, WORDS),
            counted("cookies", 48, WORDS), field("cnt", 4, UINT), field("flags", 4, &flags(&UPROBE_FLAGS)),
            field("pid", 4, PID), field("path_fd", 4, OPTIONAL_FD),
        ])]),
        (values!(ATTACH_TYPES: BPF_NETFILTER), &[inner("netfilter", &[
            field("pf", 4, UINT), field("hooknum", 4, UINT), field("priority", 4, INT),
            field("flags", 4, &flags(&NETFILTER_FLAGS)),
        ])]),
    ],
};
