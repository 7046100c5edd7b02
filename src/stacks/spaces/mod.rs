//! The address spaces of traced processes: which code was where, and when.
//!
//! BPF reports each change on a ring of its own. The watcher's thread opens at once whatever may
//! soon be gone, and passes the change on; the reader applies it when its stream reaches that time.

mod proc_maps;
mod process;
mod watcher;

use std::ops::Range;
use std::sync::Arc;

use super::files::{MappedFile, SharedRoot};
use super::python::Interpreter;
pub(super) use process::{Code, Process, Processes};
pub(super) use watcher::Watcher;

/// A range of executable memory.
pub(super) struct Region {
    range: Range<u64>,
    /// With the offset in it of the range's start; `None` for anonymous memory.
    file: Option<(Arc<MappedFile>, u64)>,
}

/// A change, with all that it refers to held open.
pub(super) struct Update {
    time: u64,
    process: u32,
    step: Step,
    /// Its count tells the watcher how many updates are waiting.
    _backlog: Arc<()>,
}

enum Step {
    /// A new address space: a copy of its parent's, or else empty.
    Begin {
        parent: Option<u32>,
        pid: u32,
        inner_pid: u32,
        started: u64,
    },
    Root(SharedRoot),
    Map(Region),
    Python(Interpreter),
    Notice(String),
    /// All the steps of one change have been sent.
    ChangeComplete,
    End,
}
