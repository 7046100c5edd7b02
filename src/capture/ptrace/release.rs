//! Getting the tasks ready to be let go.
//!
//! The kernel frees a stopped tracee by waking it as if for a signal. If it is stopped at the entry of
//! a call such as `epoll_wait`, that call fails with EINTR. So each is first taken past its next stop.

use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::procfs::Status;
use super::requests::{self, Resume, Stop};
use super::tracing::Tracing;

/// A thread that computes for longer than this is unlikely to make a call just as the tracer ends.
const PATIENCE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_micros(200);

impl Tracing {
    /// The trace is over, so nothing that happens here is shown.
    pub fn prepare_release(&mut self) {
        let tasks = self.tasks.values();
        let mut may_enter: FxHashSet<u32> = tasks
            .filter(|task| !task.is_stopped && !task.inherited.is_muted)
            .map(|task| task.tid)
            .collect();
        while let Some(tid) = self.calls.delays.take_due(u64::MAX) {
            requests::resume(tid, Resume::ToNextEvent, 0);
            may_enter.remove(&tid);
        }
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Ok(Some((tid, stop))) = requests::wait(false) {
                self.pass(tid, stop);
                may_enter.remove(&tid);
                continue;
            }
            // A thread that sleeps in a call stops next at its exit, where being let go does no harm.
            may_enter.retain(|&tid| {
                Status::of(tid).is_some_and(|status| matches!(status.state(), Some('R' | 't')))
            });
            if may_enter.is_empty() {
                return;
            }
            thread::sleep(PAUSE);
        }
    }

    fn pass(&self, tid: u32, stop: Stop) {
        match stop {
            Stop::Gone(status) => {
                if let Some(command) = self.command.as_ref().filter(|it| it.pid() == tid) {
                    command.note_exit(status);
                }
            }
            Stop::Group(_) => requests::resume(tid, Resume::Listen, 0),
            Stop::Signal(signal) => requests::resume(tid, Resume::ToNextEvent, signal),
            _ => requests::resume(tid, Resume::ToNextEvent, 0),
        }
    }
}
