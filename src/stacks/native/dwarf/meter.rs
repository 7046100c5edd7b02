//! Bounds the memory and the time that indexing DWARF takes.
//!
//! The size of the sections bounds neither. One byte can become a row of a table, and any number of
//! units can refer to the same list. So gimli reads through a `Metered` reader, which looks at
//! rtrace's memory now and then, and fails every read once a limit has been passed.

use std::borrow::Cow;
use std::cell::Cell;
use std::fs;

use gimli::{Reader, ReaderOffsetId};

use crate::stacks::files::limits::{MAX_INDEX_OF_ANY_FILE, total_limit};
use crate::stacks::files::{Unreadable, page_size};

const BYTES_BETWEEN_CHECKS: u64 = 64 << 10;
/// One lookup may read the DWARF this many times over, and `MAX_READ_OF_ANY_FILE` bytes more.
const MAX_PASSES: u64 = 16;
const MAX_READ_OF_ANY_FILE: u64 = 64 << 20;

/// The limits of the job that is running, and how far it has come.
#[derive(Default)]
struct Job {
    bytes_read: Cell<u64>,
    next_check: Cell<u64>,
    max_bytes_read: Cell<u64>,
    max_memory: Cell<u64>,
}

impl Job {
    fn is_over_limit(&self) -> bool {
        self.bytes_read.get() > self.max_bytes_read.get()
    }

    fn count(&self, size: usize) -> gimli::Result<()> {
        let bytes_read = self.bytes_read.get() + size as u64;
        self.bytes_read.set(bytes_read);
        if bytes_read >= self.next_check.get() && !self.is_over_limit() {
            self.next_check.set(bytes_read + BYTES_BETWEEN_CHECKS);
            if own_memory().is_some_and(|memory| memory > self.max_memory.get()) {
                self.max_bytes_read.set(0);
            }
        }
        if self.is_over_limit() {
            return Err(gimli::Error::Io);
        }
        Ok(())
    }
}

thread_local! {
    static JOB: Job = Job::default();
    /// The memory that the indexes of all files take.
    static TOTAL: Cell<u64> = const { Cell::new(0) };
}

/// The bytes of private, writable memory that rtrace has mapped.
fn own_memory() -> Option<u64> {
    const DATA_FIELD: usize = 5;
    let fields = fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = fields.split(' ').nth(DATA_FIELD)?.parse().ok()?;
    Some(pages * page_size())
}

/// The account of one file's index.
pub(super) struct Meter {
    used: u64,
    limit: u64,
    max_bytes_read: u64,
}

impl Meter {
    /// `max_table_size` is the file's limit for one table, and `size` is that of its DWARF.
    pub(super) fn new(max_table_size: u64, size: u64) -> Self {
        Self {
            used: 0,
            limit: max_table_size.saturating_add(MAX_INDEX_OF_ANY_FILE),
            max_bytes_read: size * MAX_PASSES + MAX_READ_OF_ANY_FILE,
        }
    }

    /// Runs `job`, and charges this file for as much as rtrace grows meanwhile. A `Metered` reader
    /// may be used only inside such a job.
    pub(super) fn run<T>(&mut self, job: impl FnOnce() -> T) -> Result<T, Unreadable> {
        let room_in_file = self.limit.saturating_sub(self.used);
        let room_in_total = total_limit().saturating_sub(TOTAL.get());
        let before = own_memory();
        let max_memory = before.map(|before| before + room_in_file.min(room_in_total));
        JOB.with(|job| {
            job.bytes_read.set(0);
            job.next_check.set(BYTES_BETWEEN_CHECKS);
            job.max_bytes_read.set(self.max_bytes_read);
            job.max_memory.set(max_memory.unwrap_or(u64::MAX));
        });
        let result = job();
        if let Some((before, after)) = before.zip(own_memory()) {
            self.set_used((self.used + after).saturating_sub(before));
        }
        match JOB.with(Job::is_over_limit) {
            _ if self.used > self.limit => Err(Unreadable::IndexTooCostly),
            _ if TOTAL.get() > total_limit() => Err(Unreadable::TotalTooLarge),
            true => Err(Unreadable::IndexTooCostly),
            false => Ok(result),
        }
    }

    fn set_used(&mut self, used: u64) {
        TOTAL.set(TOTAL.get() - self.used + used);
        self.used = used;
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.set_used(0);
    }
}

/// A reader that counts the bytes that it reads, searches or hands out.
#[derive(Clone, Debug)]
pub(super) struct Metered<R>(pub R);

/// Charges the running job for `size` bytes. It fails once the job has passed a limit.
pub(super) fn count(size: usize) -> gimli::Result<()> {
    JOB.with(|job| job.count(size))
}

impl<R: Reader<Offset = usize>> Reader for Metered<R> {
    type Endian = R::Endian;
    type Offset = usize;

    fn read_slice(&mut self, buffer: &mut [u8]) -> gimli::Result<()> {
        count(buffer.len())?;
        self.0.read_slice(buffer)
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let found = self.0.find(byte);
        count(found.unwrap_or(self.len()))?;
        found
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        count(self.len())?;
        self.0.to_slice()
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        count(self.len())?;
        self.0.to_string()
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        count(self.len())?;
        self.0.to_string_lossy()
    }

    fn endian(&self) -> Self::Endian {
        self.0.endian()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn empty(&mut self) {
        self.0.empty();
    }

    fn truncate(&mut self, length: usize) -> gimli::Result<()> {
        self.0.truncate(length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.0.offset_from(&base.0)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.0.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.0.lookup_offset_id(id)
    }

    fn skip(&mut self, length: usize) -> gimli::Result<()> {
        self.0.skip(length)
    }

    fn split(&mut self, length: usize) -> gimli::Result<Self> {
        self.0.split(length).map(Self)
    }
}
