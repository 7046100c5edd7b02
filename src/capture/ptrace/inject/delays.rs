//! The threads that `delay=` holds at the entry of a call, while the tracer serves the others.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::capture::clock;
use crate::capture::ptrace::procfs::Status;

/// How often the held threads are checked for signals, in nanoseconds.
const CHECK_EVERY: u64 = 100_000_000;

const fn bits(signals: [i32; 4]) -> u64 {
    1 << (signals[0] - 1) | 1 << (signals[1] - 1) | 1 << (signals[2] - 1) | 1 << (signals[3] - 1)
}

/// A program that handles these is still being asked to end.
const REQUESTS_TO_END: u64 = bits([libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP]);
const IGNORED_BY_DEFAULT: u64 = bits([libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH]);

/// Times are those of [`clock::now`].
#[derive(Default)]
pub struct Delays {
    ends: FxHashMap<u32, u64>,
    in_order: BTreeSet<(u64, u32)>,
    next_check: u64,
}

impl Delays {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn holds(&self, tid: u32) -> bool {
        !self.is_empty() && self.ends.contains_key(&tid)
    }

    pub fn hold(&mut self, tid: u32, nanos: u64) {
        self.end_at(tid, clock::now().saturating_add(nanos));
    }

    fn end_at(&mut self, tid: u32, time: u64) {
        self.forget(tid);
        self.ends.insert(tid, time);
        self.in_order.insert((time, tid));
    }

    #[inline]
    pub fn forget(&mut self, tid: u32) {
        if !self.is_empty()
            && let Some(end) = self.ends.remove(&tid)
        {
            self.in_order.remove(&(end, tid));
        }
    }

    pub fn next_end(&self) -> Option<u64> {
        self.in_order.first().map(|&(end, _)| end)
    }

    /// A thread that is to go on by `now`. It is then no longer held.
    pub fn take_due(&mut self, now: u64) -> Option<u32> {
        let &(_, tid) = self.in_order.first().filter(|(end, _)| *end <= now)?;
        self.forget(tid);
        Some(tid)
    }

    /// A held thread takes no signal, so the delay ends early for one that would end or stop it.
    pub fn end_for_signals(&mut self, now: u64) {
        if now < self.next_check {
            return;
        }
        self.next_check = now + CHECK_EVERY;
        let held = self.ends.keys().copied();
        for tid in held
            .filter(|&tid| has_urgent_signal(tid))
            .collect::<Vec<_>>()
        {
            self.end_at(tid, now);
        }
    }
}

/// Timers and the like that the program handles wait, as they would for a slow disk.
fn has_urgent_signal(tid: u32) -> bool {
    Status::of(tid).is_some_and(|status| {
        let set = |name| status.signals(name);
        let deliverable = (set("SigPnd") | set("ShdPnd")) & !set("SigBlk") & !set("SigIgn");
        deliverable & (REQUESTS_TO_END | !(set("SigCgt") | IGNORED_BY_DEFAULT)) != 0
    })
}
