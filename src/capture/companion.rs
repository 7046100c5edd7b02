//! The seam for features that add records of their own, and cost nothing unless asked for.

use anyhow::{Result, bail};
use rtrace_beauty::abi::Abi;

use super::bpf::Core;
use crate::wire::{Head, Record};

/// A feature that adds records to the stream. All methods run on the reader's thread.
pub trait Companion {
    /// Called once the targets are in `pids_to_trace`, before the core's syscall programs attach
    /// (so that a companion's run first) and before a launched command starts.
    fn attach(&mut self, core: &Core) -> Result<()>;

    /// Called in place of `attach` under ptrace.
    fn attach_to_ptrace(&mut self) -> Result<Box<dyn StopObserver>> {
        bail!("this option needs the BPF backend")
    }

    /// Sees every record in order, and appends to `out` what goes on in its place: `record.bytes`,
    /// unless the record is one of its own.
    fn rewrite(&mut self, record: &Record, out: &mut Vec<u8>);

    /// Asked after each batch of records.
    fn progress(&self) -> Progress {
        Progress::Tracing
    }

    /// Called once, after the last record.
    fn finish(&mut self) {}
}

/// A companion's part on the tracer's thread. The thread in question is stopped during each method,
/// so its memory and its entries in /proc hold still. Its sibling threads may run.
pub trait StopObserver: Send {
    /// Whether it must see this call return even if the call is not selected.
    fn watches(&self, abi: Abi, nr: i32) -> bool;

    /// A selected call has begun. If it blocks, the thread will not stop again before it is shown.
    fn call_entered(&mut self, head: &Head);

    /// A watched call has returned `ret`. It may append records to `out`.
    fn after_call(&mut self, head: &Head, call: (Abi, i32, &[u64; 6]), ret: i64, out: &mut Vec<u8>);

    /// Appends the records that go before the call with this head. Called at the exit of a call that
    /// will be delivered, and at the entry of one that leaves its stack. For a call in progress the
    /// thread may be in the kernel and not stopped, but it cannot return to its own code.
    fn before_record(&mut self, head: &Head, out: &mut Vec<u8>);

    /// The thread has ended, has been let go, or has become a new program.
    fn forget_thread(&mut self, tid: u32);

    /// `parent` forked it, or is `None` if it was found running. Not called for threads.
    /// Unless it `is_whole`, some of its threads are not watched.
    fn process_started(&mut self, head: &Head, parent: Option<u32>, is_whole: bool);

    fn process_execed(&mut self, head: &Head);

    fn process_ended(&mut self, head: &Head);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Tracing,
    /// Detach, and wait for a launched command.
    Done,
    /// Detach and end now, leaving a launched command as it is.
    LeaveTarget,
}
