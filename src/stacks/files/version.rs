//! Telling one version of a file from the next.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::capture::clock::now;

const SECOND_NS: u64 = 1_000_000_000;
/// A file's times come from a clock that moves once in each tick of the kernel, of 10 ms at most.
const CLOCK_STEP_NS: u64 = 20_000_000;
/// Some file systems keep only whole seconds, and FAT only even ones.
const COARSEST_STEP_NS: u64 = 2 * SECOND_NS;

/// A file as the kernel describes it. On an overlay or a subvolume, `stat` gives another device
/// than BPF sees, and may give another inode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::stacks) struct FileId {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified_ns: u64,
    /// Unlike `modified_ns`, no program can set this back.
    pub changed_ns: u64,
}

impl FileId {
    pub(in crate::stacks) fn of(metadata: &Metadata) -> Self {
        let in_ns = |seconds: i64, ns: i64| {
            (seconds as u64)
                .wrapping_mul(SECOND_NS)
                .wrapping_add(ns as u64)
        };
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified_ns: in_ns(metadata.mtime(), metadata.mtime_nsec()),
            changed_ns: in_ns(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub(super) fn has_size_and_time_of(&self, other: &Self) -> bool {
        (self.size, self.modified_ns) == (other.size, other.modified_ns)
    }

    /// Whether any change from `date_ns` on would give the file another `changed_ns`.
    fn is_settled_at(&self, date_ns: u64) -> bool {
        let step = match self.changed_ns % SECOND_NS {
            0 => COARSEST_STEP_NS,
            _ => CLOCK_STEP_NS,
        };
        self.changed_ns.saturating_add(step) < date_ns
    }
}

/// A file as it was when a target mapped it.
#[derive(Clone, Copy)]
pub(in crate::stacks) struct Version {
    pub id: FileId,
    /// When it was mapped, by the clock of files.
    date_ns: u64,
}

impl Version {
    /// `time` is by the clock of the records.
    pub(in crate::stacks) fn new(id: FileId, time: u64) -> Self {
        let date = SystemTime::now().duration_since(UNIX_EPOCH);
        let age = now().saturating_sub(time);
        Self {
            id,
            date_ns: (date.unwrap_or_default().as_nanos() as u64).saturating_sub(age),
        }
    }

    /// Equal for two mappings only if they had the same contents. A file that had only just changed
    /// may change again and keep its id.
    pub(in crate::stacks) fn key(&self) -> (FileId, Option<u64>) {
        let is_settled = self.id.is_settled_at(self.date_ns);
        (self.id, (!is_settled).then_some(self.date_ns))
    }

    /// Whether the file that has `metadata` now is still this version.
    pub(in crate::stacks) fn describes(&self, metadata: &Metadata) -> bool {
        let found = FileId::of(metadata);
        let is_same_file = if found.inode == self.id.inode {
            // Deleting a file changes it. And BPF may have seen an old time, which an overlay or a
            // network file system had kept.
            found.changed_ns == self.id.changed_ns
                || metadata.nlink() == 0
                || found.is_settled_at(self.date_ns)
        } else {
            found.device != self.id.device && found.changed_ns == self.id.changed_ns
        };
        is_same_file && found.has_size_and_time_of(&self.id)
    }
}
