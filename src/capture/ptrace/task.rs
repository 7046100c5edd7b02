//! What the tracer keeps of each thread.

use rustc_hash::FxHashMap;

use super::interpreter::Captured;
use super::procfs::Name;
use super::registers::Interruption;
use super::requests::Registers;
use crate::wire::{Head, InnerIds, flag};

/// What a new task takes over from the one that made it.
#[derive(Clone, Copy, Default)]
pub struct Inherited {
    /// Nothing of it is shown. It stays attached for its children's sake, or for its seccomp filter's.
    pub is_muted: bool,
    pub shows_threads: bool,
    pub shows_children: bool,
    /// It may have a seccomp filter that is not rtrace's, and that may deny a call before rtrace's chooses it.
    pub has_own_filter: bool,
}

/// A call that has entered and not exited.
pub struct OpenCall {
    pub registers: Registers,
    /// False for a call that is only watched.
    pub is_selected: bool,
    /// For a call that was found in progress, this is when tracing began.
    pub entry_time: u64,
    /// Those of its record.
    pub flags: u16,
    /// It has been sent as a call in progress.
    pub is_shown: bool,
    /// The attach broke it off, and the kernel is about to enter it again.
    pub is_restarting: bool,
    /// The code that it was broken off with, where the kernel tells that.
    pub broken_off_with: Option<i64>,
    /// What `--inject` makes it return in place of running.
    pub injected_result: Option<i64>,
    /// For how many nanoseconds a rule holds it at its exit.
    pub exit_delay: Option<u64>,
    /// How long its thread had been on a CPU at its entry, if that is measured.
    pub cpu_time_before: Option<u64>,
}

#[derive(Default)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
    pub inner: InnerIds,
    /// As it was last read.
    pub name: Name,
    pub inherited: Inherited,
    /// The command has yet to exec, so its other calls are rtrace's own.
    pub is_launching: bool,
    /// It was found running, and has not had its first stop.
    pub is_attaching: bool,
    pub interruption: Interruption,
    /// A signal has stopped its process.
    pub is_stopped: bool,
    /// The number of its current or next call.
    pub seq: u32,
    pub call: Option<OpenCall>,
    pub captured: Captured,
    /// What a rule sends it as it goes on from an entry, or 0.
    pub injected_signal: i32,
    /// By ABI and number: how many of its calls have matched a rule that counts them apart.
    pub matched_calls: FxHashMap<(u16, i32), u64>,
}

impl Task {
    /// Its call has been replaced, and has yet to be given its result.
    pub fn awaits_result(&self) -> bool {
        let call = self.call.as_ref();
        call.is_some_and(|call| call.flags & flag::INJECTED != 0)
    }

    pub fn head(&self, kind: u16, flags: u16, time: u64) -> Head {
        Head {
            kind,
            flags,
            pid: self.pid,
            tid: self.tid,
            time,
            seq: self.seq,
            comm: self.name,
            ..Head::default()
        }
    }
}
