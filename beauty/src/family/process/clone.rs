//! New tasks and namespaces.

use std::mem::offset_of;

use super::arch::Segment;
use crate::family::signal::write_long_signal;
use crate::generated::process::{
    CLONE_FLAGS, CLONE3_FLAGS, LISTED_NAMESPACES, NAMESPACES, UNSHARE_FLAGS,
};
use crate::prelude::*;

const PIDFD: u64 = value!(CLONE_FLAGS: CLONE_PIDFD);
const PARENT_SETTID: u64 = value!(CLONE_FLAGS: CLONE_PARENT_SETTID);
const SETTLS: u64 = value!(CLONE_FLAGS: CLONE_SETTLS);
const CHILD_TID: u64 =
    value!(CLONE_FLAGS: CLONE_CHILD_SETTID) | value!(CLONE_FLAGS: CLONE_CHILD_CLEARTID);
const INTO_CGROUP: u64 = value!(CLONE3_FLAGS: CLONE_INTO_CGROUP);
/// `MAX_PID_NS_LEVEL`.
const MAX_CHOSEN_IDS: u32 = 32;

/// The lowest byte is the signal that the parent gets when the child ends.
const FLAGS: Arg = &Scalar(|_, flags, out| {
    out.group(Group::Flags, |out| {
        out.hinted_bits(&CLONE_FLAGS, flags & !0xff, CLONE_FLAGS.prefix);
        if flags & 0xff != 0 {
            write_long_signal(flags & 0xff, out);
        }
    });
});

const PARENT_TID: Arg = &IfAny(
    0,
    PIDFD | PARENT_SETTID,
    &switch(0, &[(&[PIDFD], &output::<NewFd>())], &output::<Int>()).mask(PIDFD),
);
const CHILD_TID_ADDRESS: Arg = &IfAny(0, CHILD_TID, ADDRESS);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CloneArgs {
    flags: u64,
    pidfd: u64,
    child_tid: u64,
    parent_tid: u64,
    exit_signal: u64,
    stack: u64,
    stack_size: u64,
    tls: u64,
    set_tid: u64,
    set_tid_size: u64,
    cgroup: u64,
}

impl CloneArgs {
    fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    fn write(&self, size: u64, cx: &Context, out: &mut dyn Sink) {
        if cx.result().is_none() || !self.has(PIDFD | PARENT_SETTID) {
            return out.record(|out| self.write_request(size, cx, out));
        }
        out.group(Group::Change, |out| {
            out.record(|out| self.write_request(size, cx, out));
            out.record(|out| {
                if self.has(PIDFD) {
                    write_struct::<NewFd>(cx, When::Exit, self.pidfd, out.field("pidfd"));
                }
                if self.has(PARENT_SETTID) {
                    write_struct::<Int>(cx, When::Exit, self.parent_tid, out.field("parent_tid"));
                }
            });
        });
    }

    fn write_request(&self, size: u64, cx: &Context, out: &mut dyn Sink) {
        out.field("flags").flags(&CLONE3_FLAGS, self.flags);
        for (flags, name, address) in [
            (PIDFD, "pidfd", self.pidfd),
            (CHILD_TID, "child_tid", self.child_tid),
            (PARENT_SETTID, "parent_tid", self.parent_tid),
        ] {
            if self.has(flags) {
                out.field(name).address(address);
            }
        }
        write_long_signal(self.exit_signal, out.field("exit_signal"));
        out.field("stack").address(self.stack);
        out.field("stack_size").hex(self.stack_size);
        if self.has(SETTLS) {
            match cx.abi() {
                Abi::I386 => write_struct::<Segment>(cx, When::Entry, self.tls, out.field("tls")),
                _ => out.field("tls").address(self.tls),
            }
        }
        if self.set_tid != 0 || self.set_tid_size != 0 {
            out.field("set_tid");
            if (1..=MAX_CHOSEN_IDS.into()).contains(&self.set_tid_size) {
                write_array::<Int>(cx, When::Entry, self.set_tid, self.set_tid_size, out);
            } else {
                out.address(self.set_tid);
            }
            out.field("set_tid_size").uint(self.set_tid_size);
        }
        if size > offset_of!(Self, cgroup) as u64 && (self.cgroup != 0 || self.has(INTO_CGROUP)) {
            out.field("cgroup").uint(self.cgroup);
        }
        write_unknown_tail(cx, When::Entry, cx.arg(0), (size_of::<Self>(), size), out);
    }

    fn capture_members(asm: &mut Asm, args: Reg) {
        asm.at_entry(|asm| {
            asm.member(args, offset_of!(Self, set_tid), 8, |asm, ids| {
                asm.member(args, offset_of!(Self, set_tid_size), 8, |asm, count| {
                    asm.array(ids, count, 4, MAX_CHOSEN_IDS);
                });
            });
        });
        if asm.abi == Abi::I386 {
            asm.member(args, offset_of!(Self, tls), 8, |asm, tls| {
                input::<Segment>().capture(asm, tls);
            });
        }
        asm.member(args, offset_of!(Self, pidfd), 8, |asm, pidfd| {
            output::<NewFd>().capture(asm, pidfd);
        });
        asm.member(args, offset_of!(Self, parent_tid), 8, |asm, tid| {
            output::<Int>().capture(asm, tid);
        });
    }
}

const REQUEST: Extensible<CloneArgs> = Extensible {
    when: When::Entry,
    size: SizeOf::Given(Len::Arg(1)),
    least: 64,
    decode: CloneArgs::write,
};

const CLONE_ARGS: Arg = &Custom {
    capture: |asm, args| {
        REQUEST.capture(asm, args);
        CloneArgs::capture_members(asm, args);
    },
    decode: |cx, args, out| REQUEST.decode(cx, args, out),
};

const OWNER: Arg = &Scalar(|_, id, out| match id {
    u64::MAX => out.symbol("LISTNS_CURRENT_USER"),
    _ => out.hex(id),
});

const NAMESPACE_QUERY: &[Field] = &[
    field("size", 4, UINT),
    field("spare", 4, HEX).if_set(),
    field("ns_id", 8, HEX_LONG),
    field(
        "ns_type",
        4,
        const { &flags(&LISTED_NAMESPACES).hint("???_NS") },
    ),
    field("spare2", 4, HEX).if_set(),
    field("user_ns_id", 8, OWNER),
];

const QUERY: Arg = &Extensible::<[u8; 32]> {
    when: When::Entry,
    size: SizeOf::Leading,
    least: 32,
    decode: |bytes, size, cx, out| {
        out.record(|out| {
            write_fields(NAMESPACE_QUERY, bytes, &[], cx, out);
            write_unknown_tail(cx, When::Entry, cx.arg(0), (bytes.len(), size), out);
        });
    },
};

scalar!(NamespaceId(u64), Same, |id, out| out.hex(id));

/// Every ABI but x86-64 passes `tls` before `child_tidptr`.
#[rustfmt::skip]
const TLS_FOURTH: &[(u8, &str)] = &[(1, "child_stack"), (0, "flags"), (2, "parent_tid"), (3, "tls"), (4, "child_tidptr")];

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("fork vfork", PROCESS, &[]).returns(RETURNED_PID).changes_fds(fd_rules::fork),
    row("clone", PROCESS, &[FLAGS, ADDRESS, PARENT_TID, CHILD_TID_ADDRESS, &IfAny(0, SETTLS, ADDRESS)])
        .strace_order(&[(1, "child_stack"), (0, "flags"), (2, "parent_tid"), (4, "tls"), (3, "child_tidptr")])
        .returns(RETURNED_PID).changes_fds(fd_rules::clone),
    row("clone", PROCESS, &[FLAGS, ADDRESS, PARENT_TID, &IfAny(0, SETTLS, &input::<Segment>()), CHILD_TID_ADDRESS])
        .strace_order(TLS_FOURTH).returns(RETURNED_PID).only_on(Abi::I386).changes_fds(fd_rules::clone),
    row("clone", PROCESS, &[FLAGS, ADDRESS, PARENT_TID, &IfAny(0, SETTLS, ADDRESS), CHILD_TID_ADDRESS])
        .strace_order(TLS_FOURTH).returns(RETURNED_PID).only_on(Abi::Aarch64).and_on(Abi::Arm).changes_fds(fd_rules::clone),
    row("clone3", PROCESS, &[CLONE_ARGS]).returns(RETURNED_PID).changes_fds(fd_rules::clone3),
    row("unshare", NO_CLASS, &[&flags(&UNSHARE_FLAGS).long()]).changes_fds(fd_rules::unshare),
    row("setns", DESC, &[FD, &flags(&NAMESPACES).hint("CLONE_NEW???")]),
    row("listns", NO_CLASS, &[QUERY, &array_out::<NamespaceId>(Len::RetUpTo(2)), ULONG, HEX]),
];
