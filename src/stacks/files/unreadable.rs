//! Why one of a target's files could not be read, and telling the user so.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};

use super::limits::{
    MAX_EXPANSION, MAX_INDEX_OF_ANY_FILE, MAX_SECTION_SIZE, MAX_SIZE_OF_ANY_FILE, total_limit,
};
use crate::notice::notice;

/// The causes that the user has been told of.
static REPORTED: Mutex<Vec<Unreadable>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stacks) enum Unreadable {
    /// It was deleted, replaced, written over or unmounted.
    Gone,
    /// It is a device, a FIFO or one of the kernel's own files, so it has no names to lose.
    NotOrdinary,
    Leased,
    /// Its compressed data is wrong, or a section lies beyond its end.
    Damaged,
    /// Its tables are out of proportion to the file.
    TablesTooLarge,
    /// Its tables do not fit beside those of the other files.
    TotalTooLarge,
    /// Indexing its DWARF takes memory or time out of proportion to the file.
    IndexTooCostly,
    /// It is the `.dwo` file that a binary names, and no file there or elsewhere has the right id.
    SplitUnitMissing,
    /// It is longer than this many bytes, and only those were read.
    LongerThan(u64),
    System(Errno),
}

impl From<Errno> for Unreadable {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::ENOENT | Errno::ENOTDIR | Errno::ESRCH | Errno::ESTALE => Self::Gone,
            _ => Self::System(errno),
        }
    }
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match (error.raw_os_error(), error.kind()) {
            (Some(number), _) => Errno::from_raw(number).into(),
            (None, io::ErrorKind::OutOfMemory) => Errno::ENOMEM.into(),
            (None, _) => Self::Damaged,
        }
    }
}

impl Unreadable {
    /// Tells the user, unless another file has failed for the same cause.
    pub(in crate::stacks) fn report(self, path: &Path) {
        let Ok(mut reported) = REPORTED.lock() else {
            return;
        };
        if !reported.contains(&self) {
            reported.push(self);
            if let Some(reason) = self.reason() {
                notice(format_args!(
                    "some frames lack names or lines, because {path:?} {reason}"
                ));
            }
        }
    }

    /// Like `report`, for a file that need not exist.
    pub(in crate::stacks) fn report_unless_gone(self, path: &Path) {
        if self != Self::Gone {
            self.report(path);
        }
    }

    /// Lets a new trace report each cause again.
    pub(in crate::stacks) fn forget_reports() {
        if let Ok(mut reported) = REPORTED.lock() {
            reported.clear();
        }
    }

    /// Each reason is printed after the name of the file.
    fn reason(self) -> Option<String> {
        Some(match self {
            Self::NotOrdinary => return None,
            Self::Gone => "was gone or had changed before rtrace could read it".into(),
            Self::Leased => "has a write lease, which reading it would break".into(),
            Self::Damaged => "has a damaged section".into(),
            Self::TablesTooLarge => format!(
                "has tables over the limit for one file: {MAX_EXPANSION} times its size on disk \
                 plus {} MiB, and {} MiB for a section",
                MAX_SIZE_OF_ANY_FILE >> 20,
                MAX_SECTION_SIZE >> 20
            ),
            Self::TotalTooLarge => format!(
                "has tables that do not fit in the limit of {} MiB for all files together",
                total_limit() >> 20
            ),
            Self::IndexTooCostly => format!(
                "has DWARF that takes too long to index, or more memory than {MAX_EXPANSION} times \
                 its size on disk plus {} MiB",
                (MAX_SIZE_OF_ANY_FILE + MAX_INDEX_OF_ANY_FILE) >> 20
            ),
            Self::SplitUnitMissing => "is missing or from another build; put it, or the \
                 binary's .dwp file, beside the binary"
                .into(),
            Self::LongerThan(limit) => format!("is longer than the limit of {} MiB", limit >> 20),
            Self::System(Errno::EMFILE) => format!(
                "cannot be opened: rtrace may have only {} open files; raise `ulimit -n`",
                getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft)
            ),
            Self::System(errno) => format!("cannot be read: {}", errno.desc()),
        })
    }
}
