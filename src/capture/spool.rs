//! The queue between the drain thread and the reader: memory first, then an unlinked file.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{env, io, mem};

/// The most that a batch holds. No record from the kernel is larger.
pub const BATCH: usize = 256 << 10;
const BATCHES_IN_MEMORY: usize = 16;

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
    slots: u64,
    free_slots: Vec<u64>,
    closed: bool,
}

pub struct Spool {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
    file: OnceLock<io::Result<File>>,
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
            file: OnceLock::new(),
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
            let slot = state.free_slots.pop().unwrap_or(state.slots);
            state.slots = state.slots.max(slot + 1);
            drop(state);
            let written = self
                .file()
                .and_then(|file| file.write_all_at(batch, slot * BATCH as u64));
            state = self.lock();
            if let Err(error) = written {
                self.write_error.get_or_init(|| error.to_string());
                state.free_slots.push(slot);
                return false;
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

    /// No more batches will come.
    pub fn close(&self) {
        self.lock().closed = true;
        self.changed.notify_all();
    }

    /// Replaces `batch` with the oldest one.
    pub fn pop(&self, batch: &mut Vec<u8>, timeout: Duration) -> io::Result<Popped> {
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
                drop(state);
                batch.resize(size, 0);
                self.file()?.read_exact_at(batch, slot * BATCH as u64)?;
                self.lock().free_slots.push(slot);
            }
        }
        self.changed.notify_all();
        Ok(Popped::Batch)
    }

    /// /var/tmp comes before /tmp, which is often memory.
    fn file(&self) -> io::Result<&File> {
        let create = || match env::var_os("TMPDIR") {
            Some(directory) => tempfile::tempfile_in(directory),
            None => tempfile::tempfile_in("/var/tmp").or_else(|_| tempfile::tempfile()),
        };
        self.file
            .get_or_init(create)
            .as_ref()
            .map_err(|error| io::Error::other(error.to_string()))
    }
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
    }
}
