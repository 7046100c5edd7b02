//! Leaving the exit tracepoint, once the calls that were in progress at the start have returned.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::capture::bpf::control::Counter;
use crate::capture::bpf::program::{Link, TaskWalk};
use crate::capture::bpf::shared_memory::Counters;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Each look visits every task, and a call can block for days.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A thread of its own, since the kernel is slow to detach. Dropping this ends it, and detaches.
pub struct Handover {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Handover {
    /// Tracing must have begun, so that every later call passes the probes.
    pub fn start(links: Vec<Link>, count: TaskWalk, counters: Arc<Counters>) -> Result<Handover> {
        let (stop, stopped) = mpsc::channel();
        let is_needed = move || {
            counters.set(Counter::UnprobedCalls, 0);
            count.run().is_err() || counters.get(Counter::UnprobedCalls) != 0
        };
        let watch = move || {
            let mut pause = FIRST_PAUSE;
            while is_needed() && stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            drop(links);
        };
        let thread = thread::Builder::new().name("rtrace-handover".into());
        Ok(Handover {
            stop,
            thread: Some(thread.spawn(watch).context("cannot start a thread")?),
        })
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        // The thread may have ended by itself.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
