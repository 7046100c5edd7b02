//! The drain thread. It moves records from the rings to the spool without decoding them, so a slow
//! output costs no calls. Since it never blocks on that output, it also reports loss, looks for blocked
//! calls, and decides when the trace ends.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libbpf_rs::MapHandle;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::control::{Counter, LAST_SWEEP};
use super::operations::list_pending;
use super::probes::Probes;
use super::program::{TaskWalk, skipped_runs};
use super::ring::Rings;
use super::shared_memory::Counters;
use crate::capture::clock;
use crate::capture::spool::{BATCH, Spool};
use crate::process::{Child, signals};
use crate::wire::{Head, Loss, kind, push_record, records};

/// How long a quiet trace waits to be read.
const TICK: Duration = Duration::from_millis(20);
/// How often the slower checks are made.
const ROUND: Duration = Duration::from_millis(100);
const BLOCKED_AFTER: Duration = Duration::from_millis(200);
/// How long the end of a trace waits for exiting tasks to tell their time on a CPU.
const LAST_SLICE: Duration = Duration::from_millis(500);
/// Room kept in a batch for the records that this thread adds.
const OWN_RECORDS: usize = 512;

/// How the reader and the drain thread steer each other.
#[derive(Default)]
pub struct Control {
    /// Attaching is complete, so having no task left means the end.
    pub started: AtomicBool,
    /// The reader wants nothing more.
    pub abandoned: AtomicBool,
    pub only_descendants_left: AtomicBool,
}

pub enum Lifetime {
    /// Until the last target has gone.
    Targets,
    /// While the command runs; without one, until a signal.
    Command,
}

pub struct Drain {
    pub rings: Rings,
    pub wake_mark: u64,
    pub spool: Arc<Spool>,
    pub counters: Arc<Counters>,
    pub control: Arc<Control>,
    pub child: Option<Arc<Child>>,
    pub lifetime: Lifetime,
    pub sweep: TaskWalk,
    /// Shows calls that began before tracing did. A launched command has none.
    pub snapshot: Option<TaskWalk>,
    /// Show calls once they have blocked for a while.
    pub show_blocked: bool,
    pub pending_operations: Vec<MapHandle>,
    pub programs: Vec<OwnedFd>,
    pub probes: Option<Arc<Probes>>,
}

/// What is on its way to the spool.
#[derive(Default)]
struct Outbox {
    batch: Vec<u8>,
    start_sent: bool,
    loss_sent: Loss,
    skipped_runs: u64,
}

impl Drain {
    pub fn run(mut self) -> Result<Loss> {
        raise_priority();
        let mut outbox = Outbox::default();
        let result = self
            .follow(&mut outbox)
            .and_then(|()| self.wind_up(&mut outbox));
        self.counters.set(Counter::Tracing, 0);
        self.spool.close();
        result.map(|()| outbox.loss_sent)
    }

    fn follow(&mut self, outbox: &mut Outbox) -> Result<()> {
        // Edge-triggered, or any record at all would end the wait.
        let epoll =
            Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).context("cannot wait for the ring")?;
        for fd in self
            .rings
            .fds()
            .chain(self.child.as_ref().map(|child| child.pidfd()))
        {
            epoll.add(
                fd,
                EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0),
            )?;
        }
        let (mut last_round, mut orphaned) = (Instant::now(), false);
        while !self.has_ended() {
            if !self.pass(outbox)? {
                self.spool.wait_for_room(TICK);
            } else if !self.rings.has_backlog(self.wake_mark) {
                // An interrupted wait is as good as a finished one.
                let _ = epoll.wait(&mut [EpollEvent::empty(); 4], TICK.as_millis() as u16);
            }
            if last_round.elapsed() >= ROUND {
                last_round = Instant::now();
                outbox.skipped_runs = self.skipped_runs(Probes::missed);
                // A round late, so that children that end with the command go unmentioned.
                self.control
                    .only_descendants_left
                    .store(orphaned && !self.has_ended(), Ordering::Relaxed);
                orphaned = self.child.as_ref().is_some_and(|child| child.has_exited());
                if self.show_blocked && self.control.started.load(Ordering::Acquire) {
                    self.sweep(clock::now() - BLOCKED_AFTER.as_nanos() as u64)?;
                }
            }
        }
        Ok(())
    }

    fn skipped_runs(&self, of_probes: fn(&Probes) -> u64) -> u64 {
        skipped_runs(&self.programs) + self.probes.as_deref().map_or(0, of_probes)
    }

    fn has_ended(&self) -> bool {
        if self.is_abandoned() || signals::forced_status().is_some() {
            return true;
        }
        if !self.control.started.load(Ordering::Acquire) {
            return false;
        }
        let command_runs = self.child.as_ref().map(|child| !child.has_exited());
        let asked = signals::asked_to_end();
        match (&self.lifetime, command_runs) {
            (_, Some(true)) => false,
            (Lifetime::Targets, _) => asked || self.counters.get(Counter::LiveTasks) == 0,
            (Lifetime::Command, Some(false)) => true,
            (Lifetime::Command, None) => asked,
        }
    }

    fn is_abandoned(&self) -> bool {
        self.control.abandoned.load(Ordering::Acquire)
    }

    fn wind_up(&mut self, outbox: &mut Outbox) -> Result<()> {
        self.await_last_slices(outbox)?;
        // While calls are still traced, or a task's next call could pass for the one found at attach.
        if let Some(snapshot) = &self.snapshot
            && self.control.started.load(Ordering::Acquire)
            && !self.is_abandoned()
        {
            self.counters.set(Counter::SweepBefore, LAST_SWEEP);
            snapshot.run()?;
        }
        self.counters.set(Counter::Tracing, 0);
        self.flush(outbox)?;
        if self.counters.get(Counter::LiveTasks) != 0 && !self.is_abandoned() {
            // Lets programs that were already running finish their calls.
            std::thread::sleep(Duration::from_millis(1));
            let tallies = self.sweep(LAST_SWEEP)?;
            for record in records(&tallies) {
                self.add(record?.bytes, outbox)?;
            }
        }
        outbox.skipped_runs = self.skipped_runs(Probes::missed_in_all);
        self.flush(outbox)?;
        // Even an empty map takes a while to search.
        if self.counters.get(Counter::Operations) == 0 {
            return Ok(());
        }
        for record in list_pending(&self.pending_operations) {
            self.add(&record, outbox)?;
        }
        self.flush(outbox)
    }

    /// Other tasks may still make calls meanwhile, which would fill a ring that nobody reads.
    fn await_last_slices(&mut self, outbox: &mut Outbox) -> Result<()> {
        let start = Instant::now();
        while self.counters.get(Counter::LastSlices) != 0
            && start.elapsed() < LAST_SLICE
            && !self.is_abandoned()
        {
            self.pass(outbox)?;
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(())
    }

    /// Sends a record that has not come through a ring.
    fn add(&mut self, record: &[u8], outbox: &mut Outbox) -> Result<()> {
        if outbox.batch.len() + record.len() > BATCH - OWN_RECORDS {
            self.flush(outbox)?;
        }
        outbox.batch.extend_from_slice(record);
        Ok(())
    }

    /// The last sweep returns the tallies of the tasks that still run.
    fn sweep(&self, began_before: u64) -> Result<Vec<u8>> {
        self.counters.set(Counter::SweepBefore, began_before);
        self.sweep.run()
    }

    fn flush(&mut self, outbox: &mut Outbox) -> Result<()> {
        while !self.is_abandoned()
            && !(self.pass(outbox)?
                && (outbox.batch.is_empty() || self.spool.try_push(&mut outbox.batch)))
        {
            self.spool.wait_for_room(TICK);
        }
        Ok(())
    }

    /// Moves what the rings hold now. False if the spool is full: the rings then fill up, so that
    /// all loss happens, and is counted, in the kernel.
    fn pass(&mut self, outbox: &mut Outbox) -> Result<bool> {
        let loss = Loss {
            calls: self.counters.get(Counter::LostCalls),
            events: self.counters.get(Counter::LostEvents),
            tasks: self.counters.get(Counter::LostTasks),
            skipped_runs: outbox.skipped_runs + self.counters.get(Counter::SkippedFaults),
            operations: self.counters.get(Counter::LostOperations),
            tracepoints: self.counters.get(Counter::LostTracepoints),
            page_faults: self.counters.get(Counter::LostFaults),
        };
        self.rings.start_pass()?;
        if !outbox.start_sent
            && let time @ 1.. = self.counters.get(Counter::FirstEntry)
        {
            push_record(
                &mut outbox.batch,
                Head {
                    kind: kind::START,
                    time,
                    ..Head::default()
                },
                &[],
            );
            outbox.start_sent = true;
        }
        while self.rings.fill(&mut outbox.batch, BATCH - OWN_RECORDS)
            || outbox.batch.len() > BATCH - OWN_RECORDS
        {
            if !self.spool.try_push(&mut outbox.batch) {
                return Ok(false);
            }
        }
        if loss != outbox.loss_sent {
            let head = Head {
                kind: kind::LOST,
                time: clock::now(),
                ..Head::default()
            };
            push_record(&mut outbox.batch, head, &[bytemuck::bytes_of(&loss)]);
            outbox.loss_sent = loss;
        }
        // While the reader is busy the batch may as well grow.
        if !outbox.batch.is_empty() && self.spool.is_empty() {
            self.spool.try_push(&mut outbox.batch);
        }
        Ok(true)
    }
}

/// With a fair share of the CPU this thread would fall behind a target with many busy threads.
/// Without the privilege it runs as it is.
fn raise_priority() {
    let lowest_real_time = libc::sched_param { sched_priority: 1 };
    // SAFETY: the parameter outlives the call, and both calls change the calling thread only.
    unsafe {
        if libc::sched_setscheduler(0, libc::SCHED_FIFO, &lowest_real_time) != 0 {
            libc::setpriority(libc::PRIO_PROCESS, 0, -20);
        }
    }
}
