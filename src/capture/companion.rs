//! The seam for features that add records of their own, and cost nothing unless asked for.

use anyhow::Result;

use super::bpf::Core;
use crate::wire::Record;

/// A feature that adds records to the stream. All methods run on the reader's thread.
pub trait Companion {
    /// Called once the targets are in `pids_to_trace`, before the core's syscall programs attach
    /// (so that a companion's run first) and before a launched command starts.
    fn attach(&mut self, core: &Core) -> Result<()>;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Tracing,
    /// Detach, and wait for a launched command.
    Done,
    /// Detach and end now, leaving a launched command as it is.
    LeaveTarget,
}
