//! Scheduling and priorities.

use crate::family::timespec::{Timespec, Timespec64};
use crate::generated::process::{
    IO_PRIORITY_CLASSES, IO_PRIORITY_OWNERS, POLICIES, POLICY_FLAGS, PRIORITY_OWNERS, SCHED_FLAGS,
    SCHED_GETATTR_FLAGS,
};
use crate::prelude::*;

/// Room for 8192 CPUs, the most that a kernel can be built for.
const MAX_CPU_SET: u32 = 1024;

pub struct CpuSet(pub When, pub Len);

impl Kind for CpuSet {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        asm.at(self.0, |asm| {
            self.1
                .with_reg(asm, |asm, size| asm.array(address, size, 1, MAX_CPU_SET));
        });
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let size = self.1.get(cx);
        let Some(set) = size.and_then(|size| cx.bytes(self.0, address, size)) else {
            return out.address(address);
        };
        out.group(Group::Set, |out| {
            for (index, &byte) in set.iter().enumerate().filter(|(_, byte)| **byte != 0) {
                let bits = (0..8).filter(|bit| byte >> bit & 1 != 0);
                bits.for_each(|bit| out.uint(8 * index as u64 + bit));
            }
            if size > Some(set.len() as u64) {
                out.more();
            }
        });
    }
}

fn write_policy(_: &Context, policy: u64, out: &mut dyn Sink) {
    let (policy, reset) = (policy as u32, value!(POLICY_FLAGS: SCHED_RESET_ON_FORK));
    let plain = u64::from(policy) & !reset;
    if POLICIES.name(plain).is_none() {
        return out.named(&POLICIES, policy);
    }
    out.group(Group::Flags, |out| {
        out.all_bits(&POLICY_FLAGS, u64::from(policy) & reset);
        out.named(&POLICIES, plain);
    });
}

const CURRENT_POLICY: Arg = &Scalar(|cx, policy, out| {
    out.hex(policy);
    out.group(Group::Aside, |out| write_policy(cx, policy, out));
});

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Attr {
    size: u32,
    sched_policy: u32,
    sched_flags: u64,
    sched_nice: i32,
    sched_priority: u32,
    sched_runtime: u64,
    sched_deadline: u64,
    sched_period: u64,
    sched_util_min: u32,
    sched_util_max: u32,
}

const FIRST_ATTR_SIZE: u32 = 48;
const KEEP_POLICY: u64 = value!(SCHED_FLAGS: SCHED_FLAG_KEEP_POLICY);
const KEEP_PARAMS: u64 = value!(SCHED_FLAGS: SCHED_FLAG_KEEP_PARAMS);

impl Attr {
    /// `kept` are the flags by which the kernel ignores members.
    fn write(&self, size: u64, kept: u64, out: &mut dyn Sink) {
        out.field("size").uint(self.size);
        // A negative policy is refused even where it would be ignored.
        if kept & (KEEP_POLICY | KEEP_PARAMS) == 0 || (self.sched_policy as i32) < 0 {
            out.field("sched_policy")
                .named(&POLICIES, self.sched_policy);
        }
        out.field("sched_flags")
            .flags(&SCHED_FLAGS, self.sched_flags);
        if kept & KEEP_PARAMS == 0 {
            out.field("sched_nice").int(self.sched_nice);
            members!(out.uint, self: sched_priority sched_runtime sched_deadline sched_period);
        }
        if size >= size_of::<Attr>() as u64 {
            members!(out.uint, self: sched_util_min sched_util_max);
        }
    }
}

const E2BIG: u16 = 7;

/// The kernel answers E2BIG with the size that it knows, in place of the caller's.
const NEW_ATTR: Arg = &Custom {
    capture: |asm, address| {
        GIVEN_ATTR.capture(asm, address);
        asm.at_exit(|asm| asm.fixed(address, 4));
    },
    decode: |cx, address, out| match cx.pod::<u32>(When::Exit, address) {
        Some(size) if cx.call.errno() == Some(E2BIG) && out.shows(Part::Text) => {
            out.group(Group::Change, |out| {
                GIVEN_ATTR.decode(cx, address, out);
                write_size_alone(size.into(), out);
            })
        }
        _ => GIVEN_ATTR.decode(cx, address, out),
    },
};

const GIVEN_ATTR: Arg = &Extensible::<Attr> {
    when: When::Entry,
    size: SizeOf::Member(0),
    least: FIRST_ATTR_SIZE,
    decode: |attr, size, _, out| {
        out.record(|out| {
            attr.write(size, attr.sched_flags, out);
            if size > size_of::<Attr>() as u64 {
                out.more();
            }
        });
    },
};

const CURRENT_ATTR: Arg = &Extensible::<Attr> {
    when: When::Exit,
    size: SizeOf::Member(0),
    least: FIRST_ATTR_SIZE,
    decode: |attr, size, _, out| out.record(|out| attr.write(size, 0, out)),
};

pub fn write_io_priority(_: &Context, priority: u64, out: &mut dyn Sink) {
    out.group(Group::Macro("IOPRIO_PRIO_VALUE"), |out| {
        match u64::from(priority as u32 >> 13) {
            // strace has no name for the class that stands for none.
            class @ 7 if out.shows(Part::Strace) => {
                out.leaf(Leaf::Unknown(class, IO_PRIORITY_CLASSES.prefix))
            }
            class => out.named(&IO_PRIORITY_CLASSES, class),
        }
        out.uint(priority & 0x1fff);
    });
}

const CURRENT_IO_PRIORITY: Arg = &Scalar(|cx, priority, out| {
    out.uint(priority);
    out.group(Group::Aside, |out| write_io_priority(cx, priority, out));
});

const PARAM: &[Field] = &[field("sched_priority", 4, INT)];
const OWNER: Arg = &Always(&one_of(&PRIORITY_OWNERS));
const IO_OWNER: Arg = &one_of(&IO_PRIORITY_OWNERS);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("sched_yield nice", NO_CLASS, &[]),
    row("sched_getaffinity", NO_CLASS, &[PID, UINT, &CpuSet(When::Exit, Len::Ret)]),
    row("sched_setaffinity", NO_CLASS, &[PID, UINT, &CpuSet(When::Entry, Len::Int(1))]),
    row("sched_getparam", NO_CLASS, &[PID, &fields_out(PARAM)]),
    row("sched_setparam", NO_CLASS, &[PID, &fields_in(PARAM)]),
    row("sched_getscheduler", NO_CLASS, &[PID]).returns(CURRENT_POLICY),
    row("sched_setscheduler", NO_CLASS, &[PID, &Always(&Scalar(write_policy)), &fields_in(PARAM)]),
    row("sched_get_priority_max sched_get_priority_min", NO_CLASS, &[&Always(&one_of(&POLICIES))]),
    row("sched_rr_get_interval", NO_CLASS, &[PID, &output::<Timespec>()]),
    row("sched_rr_get_interval_time64", NO_CLASS, &[PID, &output::<Timespec64>()]),
    row("sched_getattr", NO_CLASS, &[PID, CURRENT_ATTR, UINT, &flags(&SCHED_GETATTR_FLAGS)]),
    row("sched_setattr", NO_CLASS, &[PID, NEW_ATTR, HEX]),
    row("getcpu", NO_CLASS, &[&output::<Uint>(), &output::<Uint>()]),
    row("getpriority setpriority", NO_CLASS, &[OWNER]),
    row("ioprio_get", NO_CLASS, &[IO_OWNER]).returns(CURRENT_IO_PRIORITY),
    row("ioprio_set", NO_CLASS, &[IO_OWNER, INT, &Scalar(write_io_priority)]),
];
