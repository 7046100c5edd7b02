//! The queue between a source and the reader: memory first, then an unlinked file.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{env, io, mem};

use nix::sys::statvfs::fstatvfs;

/// The most that a batch holds. No record from the kernel is larger.
pub const BATCH: usize = 256 << 10;
const BATCHES_IN_MEMORY: usize = 16;
/// The file leaves a tenth of its filesystem free, or this much if that is less.
const AMPLE_ROOM: u64 = 1 << 30;

enum Stored {
    Memory(Vec<u8>),
    /// The file is an array of slots of [`BATCH`] bytes.
    File {
        slot: u64,
        size: usize,
    },
}

#[derive(Default)]
struct State {
    queue: VecDeque<Stored>,
    in_memory: usize,
    spare_buffers: Vec<Vec<u8>>,
    /// It exists only while the reader is behind.
    file: Option<Arc<File>>,
    slots: u64,
    free_slots: Vec<u64>,
    closed: bool,
}

impl State {
    /// Takes the file away once no slot is in use, and memory has room to spare again.
    fn retire_file(&mut self) -> Option<Arc<File>> {
        if self.free_slots.len() as u64 != self.slots || self.in_memory > BATCHES_IN_MEMORY / 2 {
            return None;
        }
        self.slots = 0;
        self.free_slots.clear();
        self.file.take()
    }
}

pub struct Spool {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
    write_error: OnceLock<String>,
}

pub enum Popped {
    Batch,
    Idle,
    Closed,
}

impl Spool {
    pub fn new(limit: u64) -> Spool {
        Spool {
            capacity: ((limit / BATCH as u64) as usize).max(1),
            state: Mutex::default(),
            changed: Condvar::new(),
            write_error: OnceLock::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.lock().queue.is_empty()
    }

    /// Why the file took less than the limit, if it did.
    pub fn write_error(&self) -> Option<&str> {
        self.write_error.get().map(String::as_str)
    }

    /// Takes `batch`, leaving it empty, unless there is no room. Only one thread may push.
    pub fn try_push(&self, batch: &mut Vec<u8>) -> bool {
        let mut state = self.lock();
        if state.queue.len() >= self.capacity {
            return false;
        }
        if state.in_memory < BATCHES_IN_MEMORY || batch.len() > BATCH {
            let spare = state
                .spare_buffers
                .pop()
                .unwrap_or_else(|| Vec::with_capacity(BATCH));
            state.in_memory += 1;
            state
                .queue
                .push_back(Stored::Memory(mem::replace(batch, spare)));
        } else {
            let reused = state.free_slots.pop();
            let slot = reused.unwrap_or(state.slots);
            state.slots = state.slots.max(slot + 1);
            let file = state.file.clone();
            drop(state);
            let written = write_slot(file, slot, reused.is_none(), batch);
            state = self.lock();
            match written {
                Ok(file) => state.file = Some(file),
                Err(error) => {
                    self.write_error.get_or_init(|| error.to_string());
                    match reused {
                        Some(slot) => state.free_slots.push(slot),
                        None => state.slots -= 1,
                    }
                    return false;
                }
            }
            state.queue.push_back(Stored::File {
                slot,
                size: batch.len(),
            });
            batch.clear();
        }
        drop(state);
        self.changed.notify_all();
        true
    }

    /// Waits until the reader takes a batch, or `timeout` passes.
    pub fn wait_for_room(&self, timeout: Duration) {
        drop(self.changed.wait_timeout(self.lock(), timeout));
    }

    pub fn is_closed(&self) -> bool {
        self.lock().closed
    }

    /// Whether no more batches will come, and more are waiting than fit in memory.
    pub fn has_only_a_backlog(&self) -> bool {
        let state = self.lock();
        state.closed && state.queue.len() > BATCHES_IN_MEMORY
    }

    /// No more batches will come.
    pub fn close(&self) {
        self.lock().closed = true;
        self.changed.notify_all();
    }

    /// Replaces `batch` with the oldest one.
    pub fn pop(&self, batch: &mut Vec<u8>, timeout: Duration) -> io::Result<Popped> {
        // Closing a large file takes a while, so it is done without the lock.
        let retired = self.lock().retire_file();
        drop(retired);
        let waited = self
            .changed
            .wait_timeout_while(self.lock(), timeout, |state| {
                state.queue.is_empty() && !state.closed
            });
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        match state.queue.pop_front() {
            None => {
                return Ok(if state.closed {
                    Popped::Closed
                } else {
                    Popped::Idle
                });
            }
            Some(Stored::Memory(stored)) => {
                batch.clear();
                state.in_memory -= 1;
                state.spare_buffers.push(mem::replace(batch, stored));
            }
            Some(Stored::File { slot, size }) => {
                let file = state.file.clone().ok_or(io::ErrorKind::NotFound)?;
                drop(state);
                batch.resize(size, 0);
                file.read_exact_at(batch, slot * BATCH as u64)?;
                self.lock().free_slots.push(slot);
            }
        }
        self.changed.notify_all();
        Ok(Popped::Batch)
    }
}

/// Returns the file, which it makes if there is none.
fn write_slot(
    file: Option<Arc<File>>,
    slot: u64,
    is_new: bool,
    batch: &[u8],
) -> io::Result<Arc<File>> {
    let file = file.map_or_else(|| create_file().map(Arc::new), Ok)?;
    let offset = slot * BATCH as u64;
    if is_new {
        let disk = fstatvfs(&*file)?;
        let [total, free] = [disk.blocks(), disk.blocks_available()]
            .map(|blocks| blocks.saturating_mul(disk.fragment_size()));
        if !may_grow(offset, total, free) {
            return Err(io::Error::other(
                "it leaves the rest of its filesystem to other programs",
            ));
        }
    }
    file.write_all_at(batch, offset).map(|()| file)
}

/// /var/tmp comes before /tmp, which is often memory.
fn create_file() -> io::Result<File> {
    match env::var_os("TMPDIR") {
        Some(directory) => tempfile::tempfile_in(directory),
        None => tempfile::tempfile_in("/var/tmp").or_else(|_| tempfile::tempfile()),
    }
}

/// Whether a file of `size` bytes may take one more slot. The target may need the same disk, so the
/// file also leaves at least as much as it takes. A filesystem with no limit gives a `total` of 0.
fn may_grow(size: u64, total: u64, free: u64) -> bool {
    let to_leave = (total / 10).min(AMPLE_ROOM).max(size + BATCH as u64);
    total == 0 || free >= to_leave + BATCH as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_keep_their_order_through_memory_and_file_up_to_the_limit() {
        let spool = Spool::new(40 * BATCH as u64);
        let mut batch = Vec::new();
        for _round in 0..2 {
            for number in 0..40u8 {
                assert!(spool.try_push(&mut vec![number; 100 + usize::from(number)]));
            }
            assert!(!spool.try_push(&mut vec![0]));
            for number in 0..40u8 {
                assert!(matches!(
                    spool.pop(&mut batch, Duration::ZERO).unwrap(),
                    Popped::Batch
                ));
                assert_eq!(batch, vec![number; 100 + usize::from(number)]);
            }
        }
        assert_eq!(spool.lock().slots, 24, "slots are reused");
        spool.close();
        assert!(matches!(
            spool.pop(&mut batch, Duration::ZERO).unwrap(),
            Popped::Closed
        ));
        assert!(spool.lock().file.is_none(), "the file is given back");
    }

    #[test]
    fn file_leaves_half_of_the_room_and_a_tenth_of_a_small_disk() {
        const MIB: u64 = 1 << 20;
        let most_taken = |total: u64, free: u64| {
            let mut sizes = (0..=free * MIB).step_by(BATCH);
            let refused = sizes.find(|&size| !may_grow(size, total * MIB, free * MIB - size));
            refused.unwrap() / MIB
        };
        assert_eq!(most_taken(100, 100), 50);
        assert_eq!(most_taken(100, 14), 4);
        assert_eq!(most_taken(100, 9), 0);
        assert_eq!(most_taken(1 << 20, 1200), 176);
        assert!(may_grow(1 << 40, 0, 0));
    }
}
