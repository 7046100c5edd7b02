//! The address spaces of traced processes: which code was where, and when.
//!
//! BPF reports each change on a separate ring. The watcher's thread at once takes hold of any file
//! that may soon be gone, and passes the change on. The reader, which turns the stream of calls into
//! output, applies the change when it reaches the calls of that time.
//! Under ptrace the tracer finds each change itself, and runs the watcher while the target is stopped.

mod holder;
mod mappings;
mod proc_maps;
mod process;
mod pythons;
mod samples;
mod stops;
mod variables;
mod vdso;
mod watcher;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{MappedFile, SharedRoot, Unreadable};
use super::python::Interpreter;
pub(super) use process::{Code, Process, Processes};
use samples::Samples;
pub(super) use stops::{StoppedSpaces, changes_space};
pub use variables::{Variables, shares_memory};
pub(super) use watcher::Watcher;

/// A range of executable memory.
pub(super) struct Region {
    range: Range<u64>,
    /// The file, and the offset in it at which the range starts. Anonymous memory has `None`.
    file: Option<(Arc<MappedFile>, u64)>,
}

/// One step of a change. It keeps the files that it refers to within reach.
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
    /// The mapping that was at `from` is now at `to`.
    Remap {
        from: u64,
        to: Range<u64>,
    },
    /// The anonymous memory at `range` may be a copy of a file's code. The process has the byte at
    /// `offset` in that file at the address `start`.
    Original {
        range: Range<u64>,
        file: Arc<MappedFile>,
        start: u64,
        offset: u64,
    },
    Check(Samples),
    Python(Interpreter),
    /// How far the clock of the jitdump that is mapped next is ahead, if that is known.
    Clock(Option<i64>),
    /// New memory has taken the place of whatever was in this range.
    Renew(Range<u64>),
    Notice(String),
    /// The watcher could not read this file, so frames may be missing.
    Unreadable(Box<(PathBuf, Unreadable)>),
    /// All the steps of one change have been sent.
    ChangeComplete,
    End,
}

impl Step {
    fn unreadable(path: &Path, cause: Unreadable) -> Self {
        Self::Unreadable(Box::new((path.to_owned(), cause)))
    }
}
