//! The events of a recording, as other programs see them. Later releases may add to these types.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Transfer, Visitor};

use crate::timeline::{self, CallEvent, KernelEventKind, Stamp};
use crate::wire::{Loss, StreamInfo, split_pod};

/// The thread that an event is about, with the ids that rtrace's PID namespace has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task<'a> {
    pub pid: u32,
    pub tid: u32,
    /// The traced program chose these bytes, so escape them before printing.
    pub name: &'a [u8],
    /// When the event happened. For a call, that is when it ended.
    pub time: SystemTime,
}

impl<'a> Task<'a> {
    fn of(stamp: &Stamp<'a>, info: &StreamInfo) -> Task<'a> {
        let nanos = stamp.time.saturating_add_signed(info.clock_offset);
        Task {
            pid: stamp.pid,
            tid: stamp.tid,
            name: stamp.comm,
            time: SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos),
        }
    }
}

#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A call that has ended.
    Call(Call<'a>),
    /// A call that was found blocked. It comes again as a [`Event::Call`] if it ends.
    InProgress(Call<'a>),
    /// A request of io_uring, or the outcome of a non-blocking connect, as the call that it stands for.
    /// It has no result if none was seen.
    Operation(Call<'a>),
    Tracepoint(KernelEvent<'a>),
    PageFault(KernelEvent<'a>),
    #[non_exhaustive]
    Signal {
        task: Task<'a>,
        number: i32,
    },
    /// A new thread or process, or one that was found running.
    #[non_exhaustive]
    Start {
        task: Task<'a>,
        parent_pid: u32,
        was_running: bool,
    },
    /// A new program, or the one that a process was found running. Each word of `argv` ends in NUL.
    #[non_exhaustive]
    Exec {
        task: Task<'a>,
        argv: &'a [u8],
        was_running: bool,
    },
    #[non_exhaustive]
    Exit {
        task: Task<'a>,
        status: ExitStatus,
        whole_process: bool,
    },
    /// `calls` calls are missing here. With `maybe_more`, so are things that cannot be counted in calls.
    #[non_exhaustive]
    Lost {
        calls: u64,
        maybe_more: bool,
    },
}

impl<'a> Event<'a> {
    pub(crate) fn of(event: &'a timeline::Event<'a>, info: &'a StreamInfo) -> Option<Event<'a>> {
        let task = |stamp| Task::of(stamp, info);
        Some(match event {
            timeline::Event::Call(event) if event.operation.is_some() => {
                Event::Operation(Call { event, info })
            }
            timeline::Event::Call(event) if event.in_progress => {
                Event::InProgress(Call { event, info })
            }
            timeline::Event::Call(event) => Event::Call(Call { event, info }),
            timeline::Event::Kernel(event) => match event.kind {
                KernelEventKind::Tracepoint(..) => Event::Tracepoint(KernelEvent { event, info }),
                KernelEventKind::PageFault(_) => Event::PageFault(KernelEvent { event, info }),
            },
            timeline::Event::Signal { stamp, info } => Event::Signal {
                task: task(stamp),
                number: split_pod(*info)?.0,
            },
            timeline::Event::Task {
                stamp,
                parent_pid,
                existing,
            } => Event::Start {
                task: task(stamp),
                parent_pid: *parent_pid,
                was_running: *existing,
            },
            timeline::Event::Exec {
                stamp,
                exec,
                existing,
                ..
            } => Event::Exec {
                task: task(stamp),
                argv: &exec.argv,
                was_running: *existing,
            },
            timeline::Event::Exit {
                stamp,
                status,
                whole_process,
            } => Event::Exit {
                task: task(stamp),
                status: ExitStatus::from_raw(*status),
                whole_process: *whole_process,
            },
            timeline::Event::Lost(loss) => Event::Lost {
                calls: loss.calls,
                maybe_more: Loss { calls: 0, ..*loss } != Loss::default(),
            },
            timeline::Event::Start { .. }
            | timeline::Event::Tally { .. }
            | timeline::Event::RunTime { .. }
            | timeline::Event::Stopped(_)
            | timeline::Event::StoppedBy { .. } => return None,
        })
    }
}

/// A hit of a kernel tracepoint, or a page fault.
#[derive(Clone, Copy)]
pub struct KernelEvent<'a> {
    event: &'a timeline::KernelEvent<'a>,
    info: &'a StreamInfo,
}

impl<'a> KernelEvent<'a> {
    pub fn task(&self) -> Task<'a> {
        Task::of(&self.event.stamp, self.info)
    }

    /// `SUBSYSTEM:NAME`, `minfault` or `majfault`.
    pub fn name(&self) -> &'a str {
        self.event.name()
    }

    /// Visits a tracepoint's fields, or what is known of a page fault, under their names in JSON.
    pub fn visit_fields(&self, visitor: &mut impl Visitor) {
        self.event.visit_fields(visitor);
    }
}

/// One syscall.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    event: &'a CallEvent<'a>,
    info: &'a StreamInfo,
}

impl<'a> Call<'a> {
    pub fn task(&self) -> Task<'a> {
        Task::of(&self.event.stamp, self.info)
    }

    pub fn abi(&self) -> Abi {
        self.event.call.abi
    }

    /// It is negative for a request of io_uring, which is no syscall.
    pub fn number(&self) -> i32 {
        self.event.call.nr
    }

    /// `None` for a number that no syscall has.
    pub fn name(&self) -> Option<&'static str> {
        self.event.call.syscall().map(|syscall| syscall.name())
    }

    /// What it returned, or the number of its error. `None` if it has not returned.
    pub fn result(&self) -> Option<Result<i64, u16>> {
        let call = &self.event.call;
        call.ret.map(|ret| call.errno().map_or(Ok(ret), Err))
    }

    /// Whether `--inject` gave it its result, so that it never ran.
    pub fn is_injected(&self) -> bool {
        self.event.is_injected
    }

    /// Whether `--inject` held it at its entry.
    pub fn is_delayed(&self) -> bool {
        self.event.is_delayed
    }

    /// `None` unless it was seen both to enter and to return.
    pub fn duration(&self) -> Option<Duration> {
        let entry = self.event.call.ret.and(self.event.entry_time)?;
        Some(Duration::from_nanos(
            self.event.stamp.time.saturating_sub(entry),
        ))
    }

    /// How many bytes it moved, and between which descriptors. `None` for a call that moves no data,
    /// and for one that failed.
    pub fn transfer(&self) -> Option<Transfer> {
        rtrace_beauty::transfer(&self.event.call)
    }

    pub fn visit_arguments(&self, visitor: &mut impl Visitor) {
        let (strsize, layouts) = (self.info.content.plans.strsize, &self.info.layouts);
        rtrace_beauty::visit_arguments(&self.event.call, strsize, layouts, visitor);
    }

    /// Visits the result of a call that succeeded, which may be a descriptor or a set of flags.
    pub fn visit_result(&self, visitor: &mut impl Visitor) {
        let (strsize, layouts) = (self.info.content.plans.strsize, &self.info.layouts);
        rtrace_beauty::visit_result(&self.event.call, strsize, layouts, visitor);
    }
}
