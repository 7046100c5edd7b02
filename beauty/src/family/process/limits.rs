//! What a process may use, and what it has used.

use crate::family::timespec::Timeval;
use crate::generated::process::{RESOURCES, USAGE_OWNERS};
use crate::prelude::*;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Limits([u64; 2]);

impl Limits {
    fn write(&self, (infinity, name): (u64, &str), out: &mut dyn Sink) {
        out.record(|out| {
            for (key, limit) in ["rlim_cur", "rlim_max"].into_iter().zip(self.0) {
                out.field(key);
                if limit == infinity {
                    out.symbol_for(name, Leaf::Uint(limit));
                } else if limit > 1024 && limit % 1024 == 0 && out.shows(Part::Strace) {
                    out.stands_for(Leaf::Uint(limit));
                    out.word(format_args!("{}*1024", limit / 1024));
                } else {
                    out.uint(limit);
                }
            }
        });
    }
}

impl Struct for Limits {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        self.write((u64::MAX, "RLIM64_INFINITY"), out);
    }
}

/// Those of the 32-bit calls before `prlimit64`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct NarrowLimits([u32; 2]);

impl Struct for NarrowLimits {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        Limits(self.0.map(u64::from)).write((u32::MAX.into(), "RLIM_INFINITY"), out);
    }
}

#[rustfmt::skip]
const COUNTERS: [&str; 14] = [
    "ru_maxrss", "ru_ixrss", "ru_idrss", "ru_isrss", "ru_minflt", "ru_majflt", "ru_nswap",
    "ru_inblock", "ru_oublock", "ru_msgsnd", "ru_msgrcv", "ru_nsignals", "ru_nvcsw", "ru_nivcsw",
];

/// `struct rusage`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Usage {
    user: Timeval,
    system: Timeval,
    counters: [i64; COUNTERS.len()],
}

impl Struct for Usage {
    layouts!(Longs);

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            self.user.decode(cx, when, out.field("ru_utime"));
            self.system.decode(cx, when, out.field("ru_stime"));
            out.abridged(|out| {
                for (name, count) in COUNTERS.into_iter().zip(self.counters) {
                    out.field(name).int(count);
                }
            });
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Times {
    tms_utime: u64,
    tms_stime: u64,
    tms_cutime: u64,
    tms_cstime: u64,
}

impl Struct for Times {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            members!(out.ticks, self: tms_utime tms_stime tms_cutime tms_cstime);
        });
    }
}

const RESOURCE: Arg = &Always(&one_of(&RESOURCES));

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("prlimit64", NO_CLASS, &[PID, RESOURCE, &Beside(&input::<Limits>(), 3), &output::<Limits>()]),
    row("getrlimit", NO_CLASS, &[RESOURCE, &output::<Limits>()]),
    row("setrlimit", NO_CLASS, &[RESOURCE, &input::<Limits>()]),
    row("getrusage", NO_CLASS, &[&Always(&one_of(&USAGE_OWNERS)), &output::<Usage>()]),
    row("times", NO_CLASS, &[&output::<Times>()]).returns(ULONG),

    row("getrlimit ugetrlimit", NO_CLASS, &[RESOURCE, &output::<NarrowLimits>()]).only_on_32_bits(),
    row("setrlimit", NO_CLASS, &[RESOURCE, &input::<NarrowLimits>()]).only_on_32_bits(),
];
