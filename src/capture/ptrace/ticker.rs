//! The signals of the tracer's thread. `waitpid` has no time limit, so a timer interrupts it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

use crate::process::signals;

pub const TICK: Duration = Duration::from_millis(20);
/// One of the few signals that rtrace never passes on to its command.
const SIGNAL: Signal = Signal::SIGXCPU;

static HAS_TICKED: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gives a handler that has SA_SIGINFO a valid pointer.
    if unsafe { (*info).si_code } == libc::SI_TIMER {
        HAS_TICKED.store(true, Ordering::Relaxed);
    } else {
        signals::take_default_action(SIGNAL);
    }
}

fn set_action(signal: Signal, handler: SigHandler, flags: SaFlags) -> nix::Result<()> {
    // SAFETY: the only handler stores to an atomic or ends the process, and the old one is not used.
    unsafe { sigaction(signal, &SigAction::new(handler, flags, SigSet::empty())) }.map(drop)
}

pub struct Ticker(Timer);

impl Ticker {
    /// Starts ticking for the calling thread.
    pub fn start() -> Result<Ticker> {
        // Otherwise every stop of every tracee would wake the thread that takes rtrace's signals.
        set_action(Signal::SIGCHLD, SigHandler::SigDfl, SaFlags::SA_NOCLDSTOP)?;
        set_action(SIGNAL, SigHandler::SigAction(note), SaFlags::SA_SIGINFO)?;
        SigSet::from(SIGNAL).thread_unblock()?;
        let event = SigEvent::new(SigevNotify::SigevThreadId {
            signal: SIGNAL,
            thread_id: nix::unistd::gettid().as_raw(),
            si_value: 0,
        });
        let timer = Timer::new(ClockId::CLOCK_MONOTONIC, event).context("cannot make a timer")?;
        let mut ticker = Ticker(timer);
        ticker.tick_in(TICK)?;
        Ok(ticker)
    }

    /// Moves the next tick. Those after it come at the usual pace.
    pub fn tick_in(&mut self, delay: Duration) -> nix::Result<()> {
        let first = delay.max(Duration::from_nanos(1)).into();
        self.0.set(
            Expiration::IntervalDelayed(first, TICK.into()),
            TimerSetTimeFlags::empty(),
        )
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
