//! For how long a thread has not run.
//!
//! The scheduler notes when each thread last ran, by a clock of that CPU which leaves out the time of
//! interrupts and of other guests. So the clocks drift apart, and the only way to read one is to run there.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gettid};
use rustc_hash::FxHashMap;

use super::procfs::Task;

/// Each CPU's clock in milliseconds, if rtrace may run there.
#[derive(Default)]
pub struct CpuClocks(FxHashMap<usize, Option<u64>>);

impl CpuClocks {
    /// A lower bound, since the clock is slow and may have been read earlier.
    pub fn seconds_since(&mut self, cpu: usize, last_ran: u64) -> Option<u64> {
        let now = (*self.0.entry(cpu).or_insert_with(|| read_clock(cpu)))?;
        Some(now.saturating_sub(last_ran) / 1000)
    }
}

fn read_clock(cpu: usize) -> Option<u64> {
    let own = Pid::from_raw(0);
    let allowed = sched_getaffinity(own).ok()?;
    // A CPU that rtrace was kept away from may be reserved for something urgent.
    allowed.is_set(cpu).ok()?.then_some(())?;
    let mut only = CpuSet::new();
    only.set(cpu).ok()?;
    sched_setaffinity(own, &only).ok()?;
    let task = Task {
        pid: std::process::id(),
        tid: gettid().as_raw().cast_unsigned(),
    };
    let now = task.schedule().last_ran;
    sched_setaffinity(own, &allowed).ok()?;
    now
}
