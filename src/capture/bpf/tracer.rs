//! The BPF source, from loading the programs to the last batch of records.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};

use super::control::*;
use super::drain::{Control, Drain, Lifetime};
use super::events::{self, EventPrograms, OpenTracepoints};
use super::object::{get_value, set_word};
use super::operations::CONNECT_SECTION;
use super::probes::Handover;
use super::program::{Link, Program, TaskWalk};
use super::ring::Rings;
use super::shared_memory::Counters;
use super::startup::{self, Loaded};
use super::wakers;
use crate::capture::spool::Spool;
use crate::capture::{Companion, Names, Request, Source, Targets, clock, targets};
use crate::notice::notice;
use crate::process::Child;
use crate::wire::{Loss, StreamInfo};

pub struct Tracer {
    request: Request,
    loaded: Loaded,
    event_programs: EventPrograms,
    child: Option<Arc<Child>>,
    counters: Arc<Counters>,
    spool: Arc<Spool>,
    control: Arc<Control>,
    /// Until the drain thread takes them.
    rings: Option<Rings>,
    syscall_links: Vec<Link>,
    /// Beside probes, it takes those links over.
    handover: Option<Handover>,
    /// These outlast a companion's: the kernel waits for a grace period to remove the first of two
    /// programs from a tracepoint, but not the second.
    lifecycle_links: Vec<Link>,
    drain: Option<JoinHandle<Result<Loss>>>,
}

impl Source for Tracer {
    /// Follows forks and exits first and takes the targets in second, so that no child slips between.
    fn attach(
        &mut self,
        output: BorrowedFd,
        show_blocked: bool,
        companions: &mut [Box<dyn Companion>],
    ) -> Result<()> {
        // Their programs have to run before the core's.
        ensure!(
            companions.is_empty() || self.loaded.probes.is_none(),
            "these options need --attachment tracepoints"
        );
        self.fill_filter(output)?;
        self.start_drain(show_blocked)?;
        if let Some(child) = &self.child {
            self.counters.set(Counter::Command, child.pid().into());
        }
        // Before the program for exits, so that a task is still a target at `sched_process_exit`.
        let tracepoints = OpenTracepoints::open(&self.request.content.events.tracepoints)?;
        self.lifecycle_links = self
            .loaded
            .core
            .attach_lifecycle_programs(&self.loaded.programs)?;
        if let Some(programs) = &self.loaded.for_running_tasks {
            let walk = programs.adopt_targets.task_walk()?;
            match &self.request.targets {
                Targets::Attach { processes, threads } => self.adopt(&walk, processes, threads)?,
                Targets::Named(names) => self.adopt_named(&walk, names)?,
                _ => _ = walk.run()?,
            }
        }
        companions
            .iter_mut()
            .try_for_each(|companion| companion.attach(&self.loaded.core))?;
        self.syscall_links = self
            .loaded
            .core
            .attach_syscall_programs(&self.loaded.programs)?;
        let Loaded { core, programs, .. } = &self.loaded;
        let links = core.attach_operation_programs(programs)?;
        self.lifecycle_links.extend(links);
        // After a companion's, which sends the stack first.
        if let Some(program) = &self.event_programs.on_tracepoint {
            self.lifecycle_links.extend(tracepoints.attach(program)?);
        }
        let links = core.attach_lifecycle_programs(&self.event_programs.others)?;
        self.lifecycle_links.extend(links);
        self.loaded.trial = None;
        Ok(())
    }

    fn stream_info(&self) -> StreamInfo {
        StreamInfo {
            content: self.request.content.clone(),
            machine: Some(crate::arch::NATIVE),
            clock_offset: clock::offset_to_wall_clock(),
            layouts: self.loaded.layouts.clone(),
        }
    }

    fn start(&mut self) -> Result<()> {
        self.loaded.probes.iter().for_each(|probes| probes.start());
        self.counters.set(Counter::Tracing, clock::now());
        if let Some(programs) = &self.loaded.for_running_tasks {
            programs.snapshot_targets.task_walk()?.run()?;
            if let Some(count) = &programs.count_unprobed {
                let (links, counters) = (
                    std::mem::take(&mut self.syscall_links),
                    self.counters.clone(),
                );
                self.handover = Some(Handover::start(links, count.task_walk()?, counters)?);
            }
        }
        self.control.started.store(true, Ordering::Release);
        self.child.iter().for_each(|child| child.release());
        Ok(())
    }

    fn spool(&self) -> &Spool {
        &self.spool
    }

    fn only_descendants_left(&self) -> bool {
        self.control.only_descendants_left.load(Ordering::Relaxed)
    }

    fn detach(&mut self) -> Result<Loss> {
        self.counters.set(Counter::Tracing, 0);
        self.control.abandoned.store(true, Ordering::Release);
        self.syscall_links.clear();
        self.mention_polled_requests();
        self.handover = None;
        self.drain.take().map_or(Ok(Loss::default()), |drain| {
            drain
                .join()
                .map_err(|_| anyhow!("the drain thread panicked"))?
        })
    }
}

impl Tracer {
    /// Loads the programs, and traces nothing yet.
    pub fn load(request: Request, child: Option<Arc<Child>>) -> Result<Tracer> {
        let (loaded, rings) = startup::load(&request)?;
        let mut event_programs = events::load(&loaded.core, &request.content.events)?;
        if request.content.wakers {
            (event_programs.others.0).extend(wakers::load(&loaded.core)?.0);
        }
        Ok(Tracer {
            event_programs,
            counters: Arc::new(Counters::new(loaded.core.maps.counters.as_fd())?),
            spool: Arc::new(Spool::new(request.spool_limit)?),
            control: Arc::default(),
            rings: Some(rings),
            syscall_links: Vec::new(),
            handover: None,
            lifecycle_links: Vec::new(),
            drain: None,
            request,
            loaded,
            child,
        })
    }

    fn mention_polled_requests(&self) {
        let count = self.counters.get(Counter::PolledLeftOut);
        self.counters.set(Counter::PolledLeftOut, 0);
        if count > 0 {
            notice(format_args!(
                "-t left out {count} of io_uring's requests, because a polling thread submitted them; -p shows them"
            ));
        }
    }

    fn fill_filter(&self, output: BorrowedFd) -> Result<()> {
        targets::filters(&self.request, self.child.as_deref(), output)
            .into_iter()
            .try_for_each(|(pid, filter)| set_word(&self.loaded.pids_filtered, pid, filter))
    }

    fn adopt(&self, walk: &TaskWalk, processes: &[u32], threads: &[u32]) -> Result<()> {
        for (ids, root) in [(threads, ROOT_THREAD), (processes, ROOT_PROCESS)] {
            ids.iter()
                .try_for_each(|&id| set_word(&self.loaded.attach_roots, id, root))?;
        }
        self.adopt_roots(walk)?;
        for (ids, what) in [(processes, "process"), (threads, "thread")] {
            for id in ids {
                if get_value(&self.loaded.attach_roots, *id).unwrap_or(0) & ROOT_FOUND == 0 {
                    return Err(targets::explain_missing(*id, what));
                }
                targets::mention_if_stopped(*id);
            }
        }
        Ok(())
    }

    fn adopt_roots(&self, walk: &TaskWalk) -> Result<()> {
        let mut adopted = None;
        while adopted.replace(self.counters.get(Counter::Adopted))
            != Some(self.counters.get(Counter::Adopted))
        {
            walk.run()?;
        }
        Ok(())
    }

    /// Execs are watched already. A process that is found may still fork and exit before it is taken
    /// in, as a daemon does, so the search is repeated if one has slipped away.
    fn adopt_named(&self, walk: &TaskWalk, names: &Names) -> Result<()> {
        const MOST_SEARCHES: usize = 8;
        let (roots, mut known) = (&self.loaded.attach_roots, BTreeSet::new());
        for _ in 0..MOST_SEARCHES {
            let found = &names.running()? - &known;
            for &pid in &found {
                set_word(roots, pid, ROOT_PROCESS).context("too many processes have that name")?;
            }
            self.adopt_roots(walk)?;
            let is_taken = |&pid: &u32| get_value(roots, pid).unwrap_or(0) & ROOT_FOUND != 0;
            if found.iter().all(is_taken) {
                break;
            }
            known.extend(found);
        }
        // The walks have passed over a command, which is to be taken in only by its name.
        self.counters.set(Counter::Command, 0);
        if self.counters.get(Counter::LiveTasks) == 0 {
            notice("no process has that name yet; waiting for one");
        }
        Ok(())
    }

    /// The programs whose skipped runs may be a loss that nothing else counts. A copy of the program
    /// for execs or exits is often skipped when another has done the work. If none has, the exec's
    /// return or the task's release finds that out.
    fn unguarded_programs(&self) -> Result<Vec<OwnedFd>> {
        const GUARDED: [&str; 2] = ["tp_btf/sched_process_exec", "tp_btf/sched_process_exit"];
        let programs = self.loaded.programs.0.iter();
        let fds = programs
            .chain(&self.event_programs.on_tracepoint)
            .chain(&self.event_programs.others.0)
            .filter(|program| !GUARDED.contains(&&*program.section))
            // A softirq makes the kernel skip one copy. Only preemption can make it skip both.
            .filter(|program| program.section != CONNECT_SECTION || self.may_skip_both(program))
            .map(|program| program.as_fd().try_clone_to_owned());
        Ok(fds.collect::<Result<_, _>>()?)
    }

    /// The spare runs last, so its skips stand for those of both.
    fn may_skip_both(&self, copy: &Program) -> bool {
        self.loaded.core.is_preemptible() && copy.name.starts_with("spare")
    }

    fn start_drain(&mut self, show_blocked: bool) -> Result<()> {
        let drain = Drain {
            rings: self
                .rings
                .take()
                .context("the tracer is attached already")?,
            wake_mark: self.loaded.core.settings.wake_mark,
            spool: Arc::clone(&self.spool),
            counters: Arc::clone(&self.counters),
            control: Arc::clone(&self.control),
            child: self.child.clone(),
            lifetime: match (&self.request.targets, &self.child) {
                (Targets::Command, _) | (Targets::Attach { .. }, None) => Lifetime::Targets,
                _ if self.request.strace.traces_command => Lifetime::Targets,
                _ => Lifetime::Command,
            },
            sweep: self.loaded.sweep_calls.task_walk()?,
            snapshot: self
                .loaded
                .for_running_tasks
                .as_ref()
                .map(|programs| programs.snapshot_targets.task_walk())
                .transpose()?,
            show_blocked,
            pending_operations: std::mem::take(&mut self.loaded.pending_operations),
            programs: self.unguarded_programs()?,
            probes: self.loaded.probes.clone(),
        };
        self.drain = Some(
            thread::Builder::new()
                .name("rtrace-drain".into())
                .spawn(move || drain.run())
                .context("cannot start a thread")?,
        );
        Ok(())
    }
}
