//! A live trace, from loading the programs to the last batch of records.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rtrace_beauty::Layouts;

use super::companion::{Companion, Core};
use super::drain::{Control, Drain, Lifetime};
use super::launch::Child;
use super::object::BpfObject;
use super::program::{Link, Program};
use super::readers::readers_of;
use super::ring::Rings;
use super::shared_memory::Counters;
use super::spool::{Popped, Spool};
use super::startup::{self, Loaded};
use super::{Request, Targets, clock, targets};
use crate::notice::notice;
use crate::wire::control::*;
use crate::wire::{Loss, StreamInfo};

pub struct Tracer {
    request: Request,
    object: BpfObject,
    core: Core,
    layouts: Layouts,
    child: Option<Arc<Child>>,
    counters: Arc<Counters>,
    spool: Arc<Spool>,
    control: Arc<Control>,
    /// Until the drain thread takes them.
    rings: Option<Rings>,
    syscall_links: Vec<Link>,
    /// These outlast a companion's: the kernel waits for a grace period to remove the first of two
    /// programs from a tracepoint, but not the second.
    lifecycle_links: Vec<Link>,
    drain: Option<JoinHandle<Result<Loss>>>,
}

impl Tracer {
    /// Loads the programs, and attaches nothing yet.
    pub fn load(request: Request, child: Option<Arc<Child>>) -> Result<Tracer> {
        let Loaded {
            core,
            object,
            rings,
            layouts,
        } = startup::load(&request)?;
        Ok(Tracer {
            counters: Arc::new(Counters::new(object.map("counters")?.as_fd())?),
            spool: Arc::new(Spool::new(request.spool_limit)),
            control: Arc::default(),
            rings: Some(rings),
            syscall_links: Vec::new(),
            lifecycle_links: Vec::new(),
            drain: None,
            request,
            object,
            core,
            layouts,
            child,
        })
    }

    pub fn stream_info(&self) -> StreamInfo {
        StreamInfo {
            content: self.request.content.clone(),
            clock_offset: clock::offset_to_wall_clock(),
            layouts: self.layouts.clone(),
        }
    }

    /// Follows forks and exits first and takes the targets in second, so that no child slips between.
    pub fn attach(
        &mut self,
        output: BorrowedFd,
        show_blocked: bool,
        companions: &mut [Box<dyn Companion>],
    ) -> Result<()> {
        self.fill_filter(output)?;
        self.start_drain(show_blocked)?;
        if let Some(child) = &self.child {
            self.counters.set(Counter::Command, child.pid().into());
        }
        self.lifecycle_links = self.core.attach_lifecycle_programs(&self.object)?;
        match &self.request.targets {
            Targets::Command => {}
            Targets::Attach { processes, threads } => self.adopt(processes, threads)?,
            Targets::Everyone { .. } => self.walk_tasks("adopt_targets")?,
        }
        companions
            .iter_mut()
            .try_for_each(|companion| companion.attach(&self.core))?;
        self.syscall_links = self.core.attach_syscall_programs(&self.object)?;
        Ok(())
    }

    /// Starts sending calls, and lets the command run.
    pub fn start(&mut self) -> Result<()> {
        self.counters.set(Counter::Tracing, clock::now());
        if !matches!(self.request.targets, Targets::Command) {
            self.walk_tasks("snapshot_targets")?;
        }
        self.control.started.store(true, Ordering::Release);
        self.child.iter().for_each(|child| child.release());
        Ok(())
    }

    pub fn next_batch(&self, batch: &mut Vec<u8>, timeout: Duration) -> Result<Popped> {
        self.spool
            .pop(batch, timeout)
            .context("cannot read the spool's file")
    }

    pub fn only_descendants_left(&self) -> bool {
        self.control.only_descendants_left.load(Ordering::Relaxed)
    }

    pub fn spool_error(&self) -> Option<&str> {
        self.spool.write_error()
    }

    /// Stops tracing, and returns the total loss. What has not been read yet is dropped.
    pub fn detach(&mut self) -> Result<Loss> {
        self.counters.set(Counter::Tracing, 0);
        self.control.abandoned.store(true, Ordering::Release);
        self.syscall_links.clear();
        self.drain.take().map_or(Ok(Loss::default()), |drain| {
            drain
                .join()
                .map_err(|_| anyhow!("the drain thread panicked"))?
        })
    }

    fn walk_tasks(&self, program: &str) -> Result<()> {
        self.object.program(program)?.task_walk()?.run().map(drop)
    }

    fn fill_filter(&self, output: BorrowedFd) -> Result<()> {
        let mut filters = match self.request.targets {
            Targets::Command => Default::default(),
            _ => readers_of(output),
        };
        if let Targets::Attach { processes, threads } = &self.request.targets {
            for id in processes
                .iter()
                .chain(threads)
                .filter(|id| filters.contains_key(id))
            {
                notice(format_args!(
                    "{id} reads this output, so its own calls are not shown; use -o FILE"
                ));
            }
        }
        let mut pids = self.request.filtered_pids.clone();
        pids.push(std::process::id());
        for pid in pids {
            *filters.entry(pid).or_default() |= FILTER_SELF;
        }
        // With -p or -t a command only sets how long the trace lasts.
        if let (Targets::Attach { .. }, Some(child)) = (&self.request.targets, &self.child) {
            filters.insert(child.pid(), FILTER_SELF | FILTER_CHILDREN);
        }
        filters
            .into_iter()
            .try_for_each(|(pid, filter)| self.object.set_word("pids_filtered", pid, filter))
    }

    fn adopt(&self, processes: &[u32], threads: &[u32]) -> Result<()> {
        for (ids, root) in [(threads, ROOT_THREAD), (processes, ROOT_PROCESS)] {
            ids.iter()
                .try_for_each(|&id| self.object.set_word("attach_roots", id, root))?;
        }
        let walk = self.object.program("adopt_targets")?.task_walk()?;
        let mut adopted = None;
        while adopted.replace(self.counters.get(Counter::Adopted))
            != Some(self.counters.get(Counter::Adopted))
        {
            walk.run()?;
        }
        for (ids, what) in [(processes, "process"), (threads, "thread")] {
            for id in ids {
                if self.object.get("attach_roots", *id).unwrap_or(0) & ROOT_FOUND == 0 {
                    return Err(targets::explain_missing(*id, what));
                }
                if targets::is_stopped(*id) {
                    notice(format_args!(
                        "{id} is stopped, and makes no calls until it is continued"
                    ));
                }
            }
        }
        Ok(())
    }

    /// The programs whose skipped runs may be a loss. Of a program and its spares, only the last to run is.
    fn last_programs(&self) -> Result<Vec<OwnedFd>> {
        let programs = self.object.programs.iter();
        let by_section: BTreeMap<&str, &Program> = programs
            .map(|program| (&*program.section, program))
            .collect();
        let fds = by_section
            .values()
            .map(|program| program.as_fd().try_clone_to_owned());
        Ok(fds.collect::<Result<_, _>>()?)
    }

    fn start_drain(&mut self, show_blocked: bool) -> Result<()> {
        let drain = Drain {
            rings: self
                .rings
                .take()
                .context("the tracer is attached already")?,
            wake_mark: self.core.settings.wake_mark,
            spool: Arc::clone(&self.spool),
            counters: Arc::clone(&self.counters),
            control: Arc::clone(&self.control),
            child: self.child.clone(),
            lifetime: match (&self.request.targets, &self.child) {
                (Targets::Command, _) | (Targets::Attach { .. }, None) => Lifetime::Targets,
                _ => Lifetime::Command,
            },
            sweep: self.object.program("sweep_calls")?.task_walk()?,
            snapshot: self
                .object
                .program("snapshot_targets")
                .ok()
                .map(Program::task_walk)
                .transpose()?,
            show_blocked,
            programs: self.last_programs()?,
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
