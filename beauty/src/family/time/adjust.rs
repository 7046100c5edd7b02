//! `struct timex`.

use crate::family::timespec::Timeval;
use crate::generated::time::{ADJUST_MODES, CLOCK_STATUS};
use crate::prelude::*;

/// Each `int` is given with its padding, so that the 32-bit layout is the same in halves.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Timex {
    modes: u64,
    offset: i64,
    freq: i64,
    maxerror: i64,
    esterror: i64,
    status: u64,
    constant: i64,
    precision: i64,
    tolerance: i64,
    time: Timeval,
    tick: i64,
    ppsfreq: i64,
    jitter: i64,
    shift: i64,
    stabil: i64,
    jitcnt: i64,
    calcnt: i64,
    errcnt: i64,
    stbcnt: i64,
    tai: i64,
}

impl Struct for Timex {
    layouts!(Longs);

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("modes").flags(&ADJUST_MODES, self.modes as u32);
            members!(out.int, self: offset freq maxerror esterror);
            out.field("status").flags(&CLOCK_STATUS, self.status as u32);
            members!(out.int, self: constant precision tolerance);
            self.time.decode(cx, when, out.field("time"));
            members!(out.int, self: tick ppsfreq jitter);
            out.field("shift").int(self.shift as i32);
            members!(out.int, self: stabil jitcnt calcnt errcnt stbcnt);
            out.field("tai").int(self.tai as i32);
        });
    }
}
