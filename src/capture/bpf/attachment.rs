//! The two kinds of tracepoint for syscall entry and exit, and the choice between them and probes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_TYPE_TRACEPOINT, perf_event_attr};

use super::kernel::Preemption;
use super::program::{Link, Program};
use super::tracefs::Tracefs;
use crate::raw_fd::own_fd;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AttachmentChoice {
    #[default]
    Auto,
    Probes,
    Tracepoints,
    Btf,
    Classic,
}

impl AttachmentChoice {
    /// The kind of tracepoint that it forces.
    pub fn tracepoints(self) -> Option<Attachment> {
        match self {
            Self::Btf => Some(Attachment::Btf),
            Self::Classic => Some(Attachment::Classic),
            Self::Auto | Self::Probes | Self::Tracepoints => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// BTF tracepoints: the cheaper way, which needs no tracefs.
    Btf,
    /// `raw_syscalls` tracepoints, whose programs cannot be preempted.
    Classic,
}

impl Attachment {
    /// The cheapest one whose programs the kernel does not skip.
    pub fn safest(preemption: Preemption) -> Attachment {
        match preemption {
            Preemption::Everywhere => Attachment::Classic,
            Preemption::Never | Preemption::OutsideSyscalls => Attachment::Btf,
        }
    }

    pub fn check(self) -> Result<()> {
        match self {
            Attachment::Btf => Ok(()),
            Attachment::Classic => tracefs()?.id("raw_syscalls/sys_enter").map(drop),
        }
    }
}

/// To the tracepoint that the program's section names, in the way that it names.
pub(super) fn attach(program: &Program) -> Result<Link> {
    match program.section.strip_prefix("tracepoint/") {
        // The link keeps the event open.
        Some(point) => program.attach_to_event(open_tracepoint(&tracefs()?, point)?.as_fd()),
        None => program.attach(),
    }
}

/// A program attached to one CPU's event runs on all of them. `point` is `SUBSYSTEM/NAME`.
pub(super) fn open_tracepoint(tracefs: &Tracefs, point: &str) -> Result<OwnedFd> {
    let attr = perf_event_attr {
        type_: PERF_TYPE_TRACEPOINT,
        config: tracefs.id(point)?,
        ..Default::default()
    };
    open_perf_event(attr, 0).with_context(|| format!("cannot open the tracepoint {point}"))
}

/// For all the tasks on one CPU.
pub(super) fn open_perf_event(mut attr: perf_event_attr, cpu: i32) -> io::Result<OwnedFd> {
    attr.size = size_of::<perf_event_attr>() as u32;
    let flags = PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attr` is initialised, and its `size` is its size. The result is a new descriptor.
    unsafe {
        own_fd(perf_event_open_sys::perf_event_open(
            &mut attr, -1, cpu, -1, flags,
        ))
    }
}

fn tracefs() -> Result<Tracefs> {
    Tracefs::open().context("classic tracepoints need tracefs")
}
