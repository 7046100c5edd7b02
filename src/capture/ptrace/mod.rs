//! The ptrace source: the same records as the BPF programs send, with no privilege.
//!
//! One thread attaches to the targets and serves their stops. It runs the same plans as the BPF
//! interpreter, on memory that it reads from the stopped thread.

mod calls;
mod descriptors;
mod exec;
mod inject;
mod interpreter;
mod lifecycle;
mod memory;
mod outbox;
mod procfs;
mod registers;
mod release;
mod requests;
mod seccomp;
mod seize;
mod task;
mod ticker;
mod tracing;
mod waiter;

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, bail};
use nix::unistd::{Pid, gettid};
use rtrace_beauty::Layouts;

use super::plans::Plans;
use super::spool::Spool;
use super::{Companion, Request, Source, Targets, bpf, clock, targets};
use crate::notice::notice;
use crate::process::{Child, Command, FilterInstruction};
use crate::wire::{Loss, StreamInfo};
use calls::Calls;
use inject::Injector;
pub use inject::{Occurrences, Rule};
use outbox::Outbox;
use procfs::Status;
use tracing::Tracing;

/// What the reader and the tracer's thread share.
struct Control {
    spool: Spool,
    /// The reader wants nothing more.
    abandoned: AtomicBool,
    only_descendants_left: AtomicBool,
}

impl Control {
    fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }
}

pub struct Tracer {
    request: Request,
    child: Option<Arc<Child>>,
    layouts: Layouts,
    control: Arc<Control>,
    /// Empty without `--seccomp-bpf`.
    filter: Vec<FilterInstruction>,
    /// Why BPF cannot be used, if ptrace was not asked for.
    without_bpf: Option<String>,
    thread: Option<(JoinHandle<Result<Loss>>, Pid)>,
}

/// Finds out whether a launched command could be traced, on one that is never let run.
pub fn check() -> Result<()> {
    procfs::check_mounted()?;
    let argv = vec!["/proc/self/exe".into()];
    let child = Child::fork(&Command {
        argv,
        ..Command::default()
    })?;
    let seized = seize::seize_command(child.pid(), false, false);
    child.discard();
    seized
}

impl Tracer {
    pub fn new(request: Request, child: Option<Arc<Child>>) -> Result<Tracer> {
        procfs::check_mounted()?;
        procfs::make_room_for_files()?;
        Ok(Tracer {
            layouts: if request.content.plans.memory {
                bpf::layouts_of_running_kernel()
            } else {
                Layouts::default()
            },
            control: Arc::new(Control {
                spool: Spool::new(request.spool_limit)?,
                abandoned: AtomicBool::new(false),
                only_descendants_left: AtomicBool::new(false),
            }),
            filter: Vec::new(),
            without_bpf: None,
            thread: None,
            request,
            child,
        })
    }

    /// Makes it give this reason, once it is known whether ptrace works.
    pub fn in_place_of_bpf(mut self, reason: String) -> Tracer {
        self.without_bpf = Some(reason);
        self
    }

    fn prepare(
        &self,
        show_blocked: bool,
        companions: &mut [Box<dyn Companion>],
    ) -> Result<Tracing> {
        let observers = companions
            .iter_mut()
            .map(|companion| companion.attach_to_ptrace());
        let is_launched =
            matches!(self.request.targets, Targets::Command) || self.request.strace.traces_command;
        Ok(Tracing {
            control: Arc::clone(&self.control),
            calls: Calls {
                content: self.request.content.clone(),
                plans: Plans::compile(&self.request.content, self.layouts.clone())?,
                outbox: Outbox::new(Arc::clone(&self.control)),
                observers: observers.collect::<Result<_>>()?,
                describer: Default::default(),
                injector: Injector::new(&self.request.rules),
                delays: Default::default(),
                names: Default::default(),
                outer_ids: Default::default(),
                own_pid_ns: bpf::kernel::pid_namespace()?,
                modes: self.request.strace,
                has_sent_start: false,
                roots_changed: false,
            },
            tasks: Default::default(),
            observed: Default::default(),
            command: self.child.clone().filter(|_| is_launched),
            timer: self.child.clone().filter(|_| !is_launched),
            has_filter: self.request.seccomp_filter,
            show_blocked,
            unprivileged: Default::default(),
            filters: Default::default(),
            loss: Loss::default(),
            ticks_since_command: 0,
        })
    }

    /// Waits until the tracer's thread has ended, and so has let its tracees go.
    fn join(&mut self) -> Result<Loss> {
        let Some((thread, tid)) = self.thread.take() else {
            return Ok(Loss::default());
        };
        let outcome = thread
            .join()
            .map_err(|_| anyhow!("the tracer's thread panicked"));
        if let Some(child) = self.child.as_ref().filter(|child| !child.has_exited()) {
            // The kernel wakes whoever joins a thread a moment before it detaches that thread's tracees.
            while std::path::Path::new(&format!("/proc/self/task/{tid}")).exists() {
                thread::yield_now();
            }
            child.set_traced(false);
        }
        outcome?
    }
}

impl Source for Tracer {
    fn attach(
        &mut self,
        output: BorrowedFd,
        show_blocked: bool,
        companions: &mut [Box<dyn Companion>],
    ) -> Result<()> {
        let mut tracing = self.prepare(show_blocked, companions)?;
        if self.request.seccomp_filter {
            self.filter = seccomp::filter(|abi, nr| tracing.calls.must_see(abi, nr));
            if Status::of(std::process::id()).is_some_and(|status| status.number("Seccomp") != 0) {
                notice(
                    "rtrace itself runs under a seccomp profile, and with --seccomp-bpf the calls that it denies are not shown",
                );
            }
        }
        tracing.filters = targets::filters(&self.request, self.child.as_deref(), output);
        if let Targets::Attach { processes, threads } = &self.request.targets {
            // Afterwards they would all seem stopped.
            processes
                .iter()
                .chain(threads)
                .for_each(|&id| targets::mention_if_stopped(id));
        }
        let targets = self.request.targets.clone();
        let (report, attached) = mpsc::channel();
        let trace = move || {
            let seized = tracing.seize_targets(&targets);
            let is_ready = seized.is_ok();
            let _ = report.send((gettid(), seized));
            let followed = if is_ready { tracing.follow() } else { Ok(()) };
            if is_ready {
                tracing.wind_up();
                tracing.prepare_release();
            }
            tracing.control.spool.close();
            followed.map(|()| tracing.loss)
        };
        let thread = thread::Builder::new()
            .name("rtrace-ptrace".into())
            .spawn(trace);
        let thread = thread.context("cannot start a thread")?;
        let Ok((tid, ready)) = attached.recv() else {
            bail!("the tracer's thread panicked");
        };
        self.thread = Some((thread, tid));
        let Some(reason) = &self.without_bpf else {
            return ready;
        };
        ready.map_err(|error| anyhow!("{error:#} Nor can BPF be used: {reason}."))?;
        notice(format_args!(
            "using ptrace, so the command will run slower. BPF cannot be used: {reason}."
        ));
        Ok(())
    }

    fn stream_info(&self) -> StreamInfo {
        let mut content = self.request.content.clone();
        content.operations = false;
        StreamInfo {
            content,
            machine: Some(crate::arch::NATIVE),
            clock_offset: clock::offset_to_wall_clock(),
            layouts: self.layouts.clone(),
        }
    }

    fn start(&mut self) -> Result<()> {
        self.child
            .iter()
            .for_each(|child| child.release_under(&self.filter));
        Ok(())
    }

    fn spool(&self) -> &Spool {
        &self.control.spool
    }

    fn only_descendants_left(&self) -> bool {
        self.control.only_descendants_left.load(Ordering::Relaxed)
    }

    /// Tasks that have the filter need their tracer for as long as they live, so that goes on until the drop.
    fn detach(&mut self) -> Result<Loss> {
        self.control.abandoned.store(true, Ordering::Release);
        if self.filter.is_empty() || self.control.spool.is_closed() {
            self.join()
        } else {
            Ok(Loss::default())
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.control.abandoned.store(true, Ordering::Release);
        self.child
            .iter()
            .for_each(|child| child.cancel_unless_released());
        // Whatever went wrong before this is the error to report.
        let _ = self.join();
    }
}
