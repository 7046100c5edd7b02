//! Clocks, timers and sleeping.

mod adjust;

use super::sigevent::Sigevent;
use super::timespec::{Timespec, Timespec64, Timeval, comment_date, write_date};
use crate::generated::time::{CLOCK_STATES, CLOCKS, INTERVAL_TIMERS, TIMER_FLAGS, TIMERFD_FLAGS};
use crate::prelude::*;
use adjust::Timex;

pub const CLOCK: Arg = &one_of(&CLOCKS);
/// A process's first timer is 0.
const TIMER: Arg = &Always(INT);
const WHICH: Arg = &Always(&one_of(&INTERVAL_TIMERS));
const ABSOLUTE: Arg = &flags(&TIMER_FLAGS);
const TIMERFD: Arg = &flags(&TIMERFD_FLAGS);

const CLOCK_STATE: Arg = &Scalar(|_, state, out| {
    out.uint(state);
    out.name_aside(&CLOCK_STATES, state);
});

const NOW: Arg = &Scalar(|cx, seconds, out| {
    out.int(cx.long(seconds));
    write_date(Group::Aside, cx.long(seconds), 0, 0, out);
});

scalar!(Seconds(i64), Longs, |seconds, out| {
    out.int(seconds);
    comment_date(seconds, 0, 0, out);
});

const ZONE: &[Field] = &[field("tz_minuteswest", 4, INT), field("tz_dsttime", 4, INT)];

/// `struct itimerspec` or `struct itimerval`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Timer<T>([T; 2]);

impl<T: Struct> Struct for Timer<T> {
    layouts!(made of T);

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            self.0[0].decode(cx, when, out.field("it_interval"));
            self.0[1].decode(cx, when, out.field("it_value"));
        });
    }
}

const ERESTART_RESTARTBLOCK: u16 = 516;

/// The time that is left is written only when a signal ends a relative sleep, which has this code.
const fn remaining<T: Struct>() -> Pointer<T> {
    output().written_if(|cx| cx.call.errno() == Some(ERESTART_RESTARTBLOCK))
}

const SETTING: Arg = &Beside(&input::<Timer<Timespec>>(), 3);
const SETTING64: Arg = &Beside(&input::<Timer<Timespec64>>(), 3);
const LEFT: Arg = &output::<Timer<Timespec>>();
const LEFT64: Arg = &output::<Timer<Timespec64>>();

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("nanosleep", NO_CLASS, &[&Beside(&input::<Timespec>(), 1), &remaining::<Timespec>()]),
    row("clock_nanosleep", NO_CLASS, &[CLOCK, ABSOLUTE, &Beside(&input::<Timespec>(), 3), &remaining::<Timespec>()]),
    row("clock_gettime clock_getres", NO_CLASS, &[CLOCK, &output::<Timespec>()]),
    row("clock_settime", NO_CLASS, &[CLOCK, &input::<Timespec>()]),
    row("clock_adjtime", NO_CLASS, &[CLOCK, &output::<Timex>()]).returns(CLOCK_STATE),
    row("adjtimex", NO_CLASS, &[&output::<Timex>()]).returns(CLOCK_STATE),
    row("gettimeofday", NO_CLASS, &[&output::<Timeval>(), &fields_out(ZONE)]),
    row("settimeofday", NO_CLASS, &[&input::<Timeval>(), &fields_in(ZONE)]),
    row("time", NO_CLASS, &[&output::<Seconds>()]).returns(NOW),
    row("alarm", NO_CLASS, &[]),
    row("timer_getoverrun timer_delete", NO_CLASS, &[TIMER]),
    row("getitimer", NO_CLASS, &[WHICH, &output::<Timer<Timeval>>()]),
    row("setitimer", NO_CLASS, &[WHICH, &Beside(&input::<Timer<Timeval>>(), 2), &output::<Timer<Timeval>>()]),
    row("timer_create", NO_CLASS, &[CLOCK, &input::<Sigevent>(), &output::<Int>()]),
    row("timer_settime", NO_CLASS, &[TIMER, ABSOLUTE, SETTING, LEFT]),
    row("timer_gettime", NO_CLASS, &[TIMER, LEFT]),
    row("timerfd_create", DESC, &[CLOCK, TIMERFD]).opens(ClosesIf(1, O_CLOEXEC)),
    row("timerfd_settime", DESC, &[FD, TIMERFD, SETTING, LEFT]),
    row("timerfd_gettime", DESC, &[FD, LEFT]),

    row("stime", NO_CLASS, &[&input::<Seconds>()]).partial("strace gives only the address"),
    row("clock_nanosleep_time64", NO_CLASS, &[CLOCK, ABSOLUTE, &Beside(&input::<Timespec64>(), 3), &remaining::<Timespec64>()]),
    row("clock_gettime64 clock_getres_time64", NO_CLASS, &[CLOCK, &output::<Timespec64>()]),
    row("clock_settime64", NO_CLASS, &[CLOCK, &input::<Timespec64>()]),
    row("clock_adjtime64", NO_CLASS, &[CLOCK, &output::<Wide<Timex>>()]).returns(CLOCK_STATE),
    row("timer_settime64", NO_CLASS, &[TIMER, ABSOLUTE, SETTING64, LEFT64]),
    row("timer_gettime64", NO_CLASS, &[TIMER, LEFT64]),
    row("timerfd_settime64", DESC, &[FD, TIMERFD, SETTING64, LEFT64]),
    row("timerfd_gettime64", DESC, &[FD, LEFT64]),
];
