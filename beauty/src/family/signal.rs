//! Signals.

mod action;
mod info;

use super::sigset::{Sigset, SigsetIn, write_sigset, write_sigset_at};
use super::timespec::{Timespec, Timespec64};
use crate::generated::signal::{MASK_CHANGES, PIDFD_SIGNAL_FLAGS, SIGNALFD_FLAGS, SIGNALS};
use crate::prelude::*;
use action::{Action, HANDLER, OldAction, Stack};
pub use info::{Siginfo, write_errno, write_siginfo};

pub const SIGNAL_NUMBER: Arg = &Always(&Scalar(|_, number, out| {
    write_signal_number(number as i32, out);
}));
const HOW: Arg = &Always(&one_of(&MASK_CHANGES));
const INFO_IN: Arg = &Padded(&input::<Siginfo>(), 128);
const INFO_OUT: Arg = &output::<Siginfo>();
const OLD_MASK: Arg = &Scalar(|_, mask, out| write_sigset(mask, out));

const TAKEN_SIGNAL: Arg = &Scalar(|_, number, out| {
    out.uint(number);
    if let Some(name) = SIGNALS.name(number) {
        out.group(Group::Aside, |out| out.symbol(name));
    }
});

const PREVIOUS_MASK: Arg = &Custom {
    capture: |asm, address| output::<Sigset>().capture(asm, address),
    decode: |cx, address, out| write_sigset_at(cx, When::Exit, address, cx.arg(3), out),
};

/// `rt_sigpending` alone takes a set that is shorter than the kernel's.
const PENDING: Arg = &Custom {
    capture: |asm, address| asm.on_success(|asm| asm.array(address, Reg::arg(1), 1, 8)),
    decode: |cx, address, out| match cx.bytes(When::Exit, address, cx.arg(1)) {
        Some(set) if (1..=8).contains(&cx.arg(1)) => write_sigset(unsigned(set), out),
        _ => out.address(address),
    },
};

/// The first 32-bit calls know 32 signals.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct OldSigset(u32);

impl Struct for OldSigset {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        write_sigset(self.0.into(), out);
    }
}

/// The mask that a return from a handler restores. The tracer gives the stack pointer as the
/// call's argument; these are the offsets from it of the mask's two halves.
struct SavedMask {
    low_half_at: u32,
    high_half_at: u32,
}

const fn saved_mask_at(offset: u32) -> SavedMask {
    SavedMask {
        low_half_at: offset,
        high_half_at: offset + 4,
    }
}

impl Kind for SavedMask {
    fn capture(&self, asm: &mut Asm, stack: Reg) {
        asm.at_entry(|asm| {
            asm.with_temp(|asm, half| {
                for offset in [self.low_half_at, self.high_half_at] {
                    asm.set(half, stack, 1, offset.into());
                    asm.fixed(half, 4);
                }
            });
        });
    }

    fn decode(&self, cx: &Context, stack: u64, out: &mut dyn Sink) {
        let half = |offset: u32| cx.pod::<u32>(When::Entry, stack.wrapping_add(offset.into()));
        match [self.low_half_at, self.high_half_at].map(half) {
            [Some(low), Some(high)] => out.record(|out| {
                write_sigset(u64::from(high) << 32 | u64::from(low), out.field("mask"));
            }),
            _ => out.address(stack),
        }
    }
}

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("rt_sigaction", SIGNAL, &[SIGNAL_NUMBER, &Beside(&input::<Action>(), 2), &output::<Action>()]),
    row("rt_sigprocmask", SIGNAL, &[HOW, &Beside(&SigsetIn(3), 2), PREVIOUS_MASK]),
    row("rt_sigreturn", SIGNAL, &[&saved_mask_at(296)]).params(&["frame"]).only_on(Abi::X86_64),
    row("rt_sigreturn", SIGNAL, &[&saved_mask_at(168)]).params(&["frame"]).only_on(Abi::Aarch64),
    row("rt_sigpending", SIGNAL, &[PENDING]),
    row("rt_sigsuspend", SIGNAL, &[&SigsetIn(1)]),
    row("rt_sigtimedwait", SIGNAL, &[&SigsetIn(3), INFO_OUT, &input::<Timespec>()]).returns(TAKEN_SIGNAL),
    row("sigaltstack", SIGNAL, &[&Beside(&input::<Stack>(), 1), &output::<Stack>()]),
    row("pause", SIGNAL, &[]),
    row("kill tkill", PROCESS | SIGNAL, &[PID, SIGNAL_NUMBER]),
    row("tgkill", PROCESS | SIGNAL, &[PID, PID, SIGNAL_NUMBER]),
    row("rt_sigqueueinfo", PROCESS | SIGNAL, &[PID, SIGNAL_NUMBER, INFO_IN]),
    row("rt_tgsigqueueinfo", PROCESS | SIGNAL, &[PID, PID, SIGNAL_NUMBER, INFO_IN]),
    row("pidfd_send_signal", DESC | PROCESS | SIGNAL, &[FD, SIGNAL_NUMBER, INFO_IN, &flags(&PIDFD_SIGNAL_FLAGS)]),
    row("signalfd", DESC | SIGNAL, &[FD, &SigsetIn(2), ULONG]).returns(NEW_FD).changes_fds(fd_rules::signalfd::<false>),
    row("signalfd4", DESC | SIGNAL, &[FD, &SigsetIn(2), ULONG, &flags(&SIGNALFD_FLAGS)]).returns(NEW_FD)
        .changes_fds(fd_rules::signalfd::<true>),
    row("restart_syscall", NO_CLASS, &[]).partial("the call that it resumes is not named"),

    row("rt_sigreturn", SIGNAL, &[&saved_mask_at(248)]).params(&["frame"]).only_on(Abi::I386),
    row("sigreturn", SIGNAL, &[&SavedMask { low_half_at: 80, high_half_at: 712 }]).params(&["frame"]).only_on(Abi::I386),
    row("rt_sigreturn", SIGNAL, &[&saved_mask_at(232)]).params(&["frame"]).only_on(Abi::Arm),
    row("sigreturn", SIGNAL, &[&saved_mask_at(104)]).params(&["frame"]).only_on(Abi::Arm),
    row("rt_sigtimedwait_time64", SIGNAL, &[&SigsetIn(3), INFO_OUT, &input::<Timespec64>()]).returns(TAKEN_SIGNAL),
    row("sigaction", SIGNAL, &[SIGNAL_NUMBER, &Beside(&input::<OldAction>(), 2), &output::<OldAction>()]),
    row("signal", SIGNAL, &[SIGNAL_NUMBER, HANDLER]).returns(HEX_LONG).partial("the result is not named"),
    row("sigprocmask", SIGNAL, &[HOW, &Beside(&input::<OldSigset>(), 2), &output::<OldSigset>()]),
    row("sigpending", SIGNAL, &[&output::<OldSigset>()]),
    row("sigsuspend", SIGNAL, &[UNUSED, UNUSED, OLD_MASK]),
    row("sgetmask", SIGNAL, &[]).returns(HEX_LONG).partial("the result is a number"),
    row("ssetmask", SIGNAL, &[OLD_MASK]).returns(HEX_LONG).partial("the result is a number"),
];

pub fn signal_name(number: i32) -> Option<&'static str> {
    SIGNALS.name(u64::try_from(number).ok()?)
}

/// With its `SIG` in every dialect.
pub fn write_signal_number(number: i32, out: &mut dyn Sink) {
    match signal_name(number) {
        Some(name) => out.symbol_for(name, Leaf::Int(number.into())),
        None => out.int(number),
    }
}

/// For a signal in an `unsigned long`.
pub fn write_long_signal(number: u64, out: &mut dyn Sink) {
    match SIGNALS.name(number) {
        Some(name) => out.symbol_for(name, Leaf::Uint(number)),
        None => out.uint(number),
    }
}
