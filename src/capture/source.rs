//! What a live trace asks of a source of records. Nothing after the spool can tell which source ran.

use std::os::fd::BorrowedFd;

use anyhow::Result;

use super::Companion;
use super::spool::Spool;
use crate::wire::{Loss, StreamInfo};

/// The methods are called in the order in which they stand here.
pub trait Source {
    /// Takes the targets in. `output` is where the trace goes, so that its readers can be left out.
    /// With `show_blocked`, a call that has blocked for a while is sent before it returns.
    fn attach(
        &mut self,
        output: BorrowedFd,
        show_blocked: bool,
        companions: &mut [Box<dyn Companion>],
    ) -> Result<()>;

    fn stream_info(&self) -> StreamInfo;

    /// Starts sending records, and lets a launched command run.
    fn start(&mut self) -> Result<()>;

    /// Where the records arrive. The source closes it when the trace ends.
    fn spool(&self) -> &Spool;

    /// Whether a launched command has ended while some of its descendants still run.
    fn only_descendants_left(&self) -> bool;

    /// Stops tracing, and returns the total loss. What has not been read yet is dropped.
    fn detach(&mut self) -> Result<Loss>;
}
