//! How much memory the tables of a target's files may take.
//!
//! A file's headers state the size of each table, and compression or holes let a small file state
//! any size. So the sizes are checked before anything is read.

use nix::sys::resource::{Resource, getrlimit};

use super::Unreadable;
use super::elf::Elf;

pub(in crate::stacks) const MAX_SECTION_SIZE: u64 = 1 << 30;
/// How many times larger than a file on disk its tables may be.
pub(super) const MAX_EXPANSION: u64 = 20;
/// Tables of this size are accepted from a file of any size.
pub(super) const MAX_SIZE_OF_ANY_FILE: u64 = 4 << 20;
/// The index that is built from a file's DWARF may be this much larger than the file's tables may.
pub(in crate::stacks) const MAX_INDEX_OF_ANY_FILE: u64 = 128 << 20;
const MAX_TOTAL: u64 = 4 << 30;

/// The limit for the tables of all files together, and the same again for their indexes. Under
/// `ulimit -v`, that leaves half of the memory for the rest of rtrace.
pub(in crate::stacks) fn total_limit() -> u64 {
    getrlimit(Resource::RLIMIT_AS).map_or(MAX_TOTAL, |(soft, _)| MAX_TOTAL.min(soft / 4))
}

/// The memory that the tables of all loaded binaries take.
pub(in crate::stacks) struct Budget {
    pub used: u64,
    limit: u64,
}

impl Budget {
    pub(in crate::stacks) fn new(used: u64) -> Self {
        Self {
            used,
            limit: total_limit(),
        }
    }

    /// Whether `size` bytes of the symbols or unwind table of `elf` may be read.
    pub(in crate::stacks) fn admits(&mut self, elf: &Elf, size: u64) -> bool {
        self.take(elf, size, self.limit)
    }

    /// DWARF must leave a quarter of the limit, so that later files still get their names.
    pub(in crate::stacks) fn admits_dwarf(&mut self, elf: &Elf, size: u64) -> bool {
        self.take(elf, size, self.limit / 4 * 3)
    }

    fn take(&mut self, elf: &Elf, size: u64, limit: u64) -> bool {
        if size > elf.max_table_size() {
            elf.note_failure(Unreadable::TablesTooLarge);
            false
        } else if self.used.saturating_add(size) > limit {
            elf.note_failure(Unreadable::TotalTooLarge);
            false
        } else {
            self.used += size;
            true
        }
    }
}
