//! What the timeline tells the reports. Times are nanoseconds on the stream's clock.

use rtrace_beauty::abi::Call;
use rtrace_beauty::call::Exec;

use super::{KernelEvent, Wakeup};
use crate::wire::tally::Tally;
use crate::wire::{Head, Loss, SignalInfo, until_nul};

/// Who and when, with ids as rtrace's PID namespace has them.
#[derive(Clone, Copy, Debug)]
pub struct Stamp<'a> {
    pub pid: u32,
    pub tid: u32,
    /// Untrusted bytes; for a call, the name that the task had when it returned.
    pub comm: &'a [u8],
    pub time: u64,
}

impl<'a> From<&'a Head> for Stamp<'a> {
    fn from(head: &'a Head) -> Self {
        Stamp {
            pid: head.pid,
            tid: head.tid,
            comm: until_nul(&head.comm),
            time: head.time,
        }
    }
}

pub struct CallEvent<'a> {
    /// Its time is the call's end, or when it was found in progress.
    pub stamp: Stamp<'a>,
    /// `None` if the entry was not seen: it came before tracing, or seccomp denied the call.
    pub entry_time: Option<u64>,
    /// How long it is known to have run: with no entry time, at most since tracing began.
    pub known_time: u64,
    pub call: Call<'a>,
    /// Still running, so not to be counted: the same call comes again when it ends.
    pub in_progress: bool,
    /// The call never ran: `--inject` gave it its result.
    pub is_injected: bool,
    /// `--inject` held it at its entry.
    pub is_delayed: bool,
    /// See [`crate::wire::frames`].
    pub frames: Option<&'a [u8]>,
    /// The failure mode's evidence.
    pub why: Option<&'a [u8]>,
    /// What ended its wait, if it slept and the stream has wakers.
    pub wakeup: Option<&'a Wakeup>,
    /// `None` for a syscall. An operation that is in progress is never seen to end.
    pub operation: Option<Operation>,
}

/// Work that finishes apart from any syscall.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub via: Via,
    /// No other pending operation has it.
    pub id: u32,
    pub user_data: u64,
    /// Some number in it is the index of a registered file, and no descriptor.
    pub has_registered_file: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    IoUring,
    /// A non-blocking connect.
    Async,
}

impl Via {
    pub fn name(self) -> &'static str {
        match self {
            Via::IoUring => "io_uring",
            Via::Async => "async",
        }
    }
}

pub enum Event<'a> {
    /// The first selected entry; it comes before any call that has an entry time.
    Start {
        time: u64,
    },
    Call(CallEvent<'a>),
    /// Calls that the source has counted, after it applied the selection, outcome and duration. Only
    /// a live trace that asks for them has these.
    Tally {
        /// What the calls have in common. It has no arguments and no entry time.
        like: CallEvent<'a>,
        tally: Tally,
    },
    /// A tracepoint or a page fault.
    Kernel(KernelEvent<'a>),
    /// The thread has been on a CPU for this much longer.
    RunTime {
        stamp: Stamp<'a>,
        nanos: u64,
        /// These come as the thread ends, and add up to its whole life. They repeat the others.
        is_of_total: bool,
    },
    Signal {
        stamp: Stamp<'a>,
        info: &'a SignalInfo,
    },
    /// A new thread or process; `existing` if it was found running (a launched command is too).
    Task {
        stamp: Stamp<'a>,
        parent_pid: u32,
        existing: bool,
    },
    /// The task's process was stopped, by a signal or a debugger, when tracing ended.
    Stopped(Stamp<'a>),
    /// A signal has stopped the thread or, with `whole_process`, all the threads of its process. A
    /// source sends this only for strace's command line.
    StoppedBy {
        stamp: Stamp<'a>,
        signal: i32,
        whole_process: bool,
    },
    /// `existing` gives the argv of a process that was found running, with no file name.
    Exec {
        stamp: Stamp<'a>,
        exec: &'a Exec,
        /// Another id than the stamp's if the thread has just taken over its leader's.
        old_tid: u32,
        existing: bool,
    },
    /// A process's end comes once, under its leader's id, after that of its other threads.
    /// `status` is encoded as by wait(2).
    Exit {
        stamp: Stamp<'a>,
        status: i32,
        whole_process: bool,
    },
    /// What was lost since the last such event.
    Lost(Loss),
}

impl Event<'_> {
    /// `None` for an event that tells of the stream or of its tasks, and is no line of a trace.
    pub fn stamp_of_line(&self) -> Option<&Stamp<'_>> {
        match self {
            Event::Call(call) => Some(&call.stamp),
            Event::Kernel(event) => Some(&event.stamp),
            Event::Signal { stamp, .. }
            | Event::Exit { stamp, .. }
            | Event::StoppedBy { stamp, .. } => Some(stamp),
            Event::Start { .. }
            | Event::Tally { .. }
            | Event::RunTime { .. }
            | Event::Task { .. }
            | Event::Stopped(_)
            | Event::Exec { .. }
            | Event::Lost(_) => None,
        }
    }
}
