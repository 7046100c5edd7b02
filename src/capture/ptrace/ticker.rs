//! The signals of the tracer's thread. `waitpid` has no time limit, so a timer interrupts it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

use crate::capture::clock;
use crate::process::signals;

pub const TICK: Duration = Duration::from_millis(20);
/// One of the few signals that rtrace never passes on to its command.
const SIGNAL: Signal = Signal::SIGXCPU;
/// The value that tells the alarm's signal from a tick.
const ALARM: libc::intptr_t = 1;
/// The alarm repeats, since it may go off just before `waitpid` begins.
const ALARM_REPEAT: Duration = Duration::from_micros(200);

static HAS_TICKED: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gives a handler that has SA_SIGINFO a valid pointer.
    let (code, value) = unsafe { ((*info).si_code, (*info).si_value()) };
    if code != libc::SI_TIMER {
        signals::take_default_action(SIGNAL);
    } else if value.sival_ptr as libc::intptr_t != ALARM {
        HAS_TICKED.store(true, Ordering::Relaxed);
    }
}

fn set_action(signal: Signal, handler: SigHandler, flags: SaFlags) -> nix::Result<()> {
    // SAFETY: the only handler stores to an atomic or ends the process, and the old one is not used.
    unsafe { sigaction(signal, &SigAction::new(handler, flags, SigSet::empty())) }.map(drop)
}

pub struct Ticker {
    _ticks: Timer,
    alarm: Timer,
    alarm_time: Option<u64>,
}

impl Ticker {
    /// Starts ticking for the calling thread.
    pub fn start() -> Result<Ticker> {
        // Otherwise every stop of every tracee would wake the thread that takes rtrace's signals.
        set_action(Signal::SIGCHLD, SigHandler::SigDfl, SaFlags::SA_NOCLDSTOP)?;
        set_action(SIGNAL, SigHandler::SigAction(note), SaFlags::SA_SIGINFO)?;
        SigSet::from(SIGNAL).thread_unblock()?;
        let timer = |value| {
            let event = SigEvent::new(SigevNotify::SigevThreadId {
                signal: SIGNAL,
                thread_id: nix::unistd::gettid().as_raw(),
                si_value: value,
            });
            Timer::new(ClockId::CLOCK_MONOTONIC, event).context("cannot make a timer")
        };
        let mut ticks = timer(0)?;
        ticks.set(
            Expiration::Interval(TICK.into()),
            TimerSetTimeFlags::empty(),
        )?;
        Ok(Ticker {
            _ticks: ticks,
            alarm: timer(ALARM)?,
            alarm_time: None,
        })
    }

    /// Interrupts `waitpid` from `time` on, as [`clock::now`] gives it, and counts that as no tick.
    #[inline]
    pub fn wake_at(&mut self, time: Option<u64>) -> nix::Result<()> {
        if std::mem::replace(&mut self.alarm_time, time) == time {
            return Ok(());
        }
        // A wait of zero turns the timer off.
        let wait = time.map_or(0, |time| time.saturating_sub(clock::now()).max(1));
        let times =
            Expiration::IntervalDelayed(Duration::from_nanos(wait).into(), ALARM_REPEAT.into());
        self.alarm.set(times, TimerSetTimeFlags::empty())
    }

    /// Whether there has been a tick since this was last asked.
    #[inline]
    pub fn has_ticked(&self) -> bool {
        HAS_TICKED.load(Ordering::Relaxed) && HAS_TICKED.swap(false, Ordering::Relaxed)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // This fails only for a signal that does not exist.
        let _ = set_action(Signal::SIGCHLD, SigHandler::SigDfl, SaFlags::empty());
    }
}
