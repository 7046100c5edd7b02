//! The queue between a source and the reader: memory first, then an unlinked file.
//!
//! One thread pushes and one pops, and they never contend for a mutex of the spool. Beside busy
//! targets, a reader that is preempted with one may not run again before the rings have filled.

mod bell;
mod differences;
mod file;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem};

use anyhow::{Context, Result};
use bell::Bell;

/// The most that a batch holds. No record from the kernel is larger.
pub const BATCH: usize = 256 << 10;
const BATCHES_IN_MEMORY: u64 = 16;

enum Stored {
    Memory { cell: usize },
    File(file::Place),
}

struct Pusher {
    queue: Sender<Stored>,
    /// For each cell, how many batches must have been taken for it to be free.
    free_after: Vec<u64>,
    file: file::Writer,
}

struct Popper {
    /// Nothing blocks on it, since waking a receiver takes a lock.
    queue: Receiver<Stored>,
    file: file::Reader,
}

pub struct Spool {
    pusher: Mutex<Pusher>,
    popper: Mutex<Popper>,
    /// The reader's from when its batch is queued until that is counted as taken, and else the source's.
    cells: Vec<Mutex<Vec<u8>>>,
    pushed: AtomicU64,
    taken: AtomicU64,
    closed: AtomicBool,
    for_source: Bell,
    for_reader: Bell,
    write_error: OnceLock<String>,
}

pub enum Popped {
    Batch,
    Idle,
    Closed,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Spool {
    pub fn new(limit: u64) -> Result<Spool> {
        let cells = (limit / BATCH as u64).clamp(1, BATCHES_IN_MEMORY);
        let (sender, receiver) = mpsc::channel();
        let bell = || Bell::new().context("cannot make the spool");
        Ok(Spool {
            pusher: Mutex::new(Pusher {
                queue: sender,
                free_after: vec![0; cells as usize],
                file: file::Writer::new(limit.saturating_sub(cells * BATCH as u64)),
            }),
            popper: Mutex::new(Popper {
                queue: receiver,
                file: file::Reader::default(),
            }),
            cells: (0..cells).map(|_| Mutex::default()).collect(),
            pushed: AtomicU64::new(0),
            taken: AtomicU64::new(0),
            closed: AtomicBool::new(false),
            for_source: bell()?,
            for_reader: bell()?,
            write_error: OnceLock::new(),
        })
    }

    fn waiting(&self) -> u64 {
        let taken = self.taken.load(Ordering::Acquire);
        self.pushed.load(Ordering::Acquire) - taken
    }

    pub fn is_empty(&self) -> bool {
        self.waiting() == 0
    }

    /// Why the file took less than the limit, if it did.
    pub fn write_error(&self) -> Option<&str> {
        self.write_error.get().map(String::as_str)
    }

    /// Takes `batch`, leaving it empty, unless there is no room. Only one thread may push.
    pub fn try_push(&self, batch: &mut Vec<u8>) -> bool {
        let mut pusher = lock(&self.pusher);
        let Some(stored) = self.store(&mut pusher, batch) else {
            return false;
        };
        self.pushed.fetch_add(1, Ordering::Release);
        // The receiver lives as long as the sender does.
        let _ = pusher.queue.send(stored);
        self.for_reader.ring();
        true
    }

    fn store(&self, pusher: &mut Pusher, batch: &mut Vec<u8>) -> Option<Stored> {
        let number = self.pushed.load(Ordering::Relaxed);
        let taken = self.taken.load(Ordering::Acquire);
        // The first free cell, so that a reader that keeps up needs the memory of only a few.
        if let Some(cell) = pusher.free_after.iter().position(|&count| count <= taken) {
            pusher.free_after[cell] = number + 1;
            mem::swap(batch, &mut lock(&self.cells[cell]));
            batch.reserve_exact(BATCH);
            return Some(Stored::Memory { cell });
        }
        if batch.len() > BATCH {
            return None;
        }
        let written = pusher.file.write(batch, number, taken);
        let place = written
            .map_err(|error| self.write_error.get_or_init(|| error.to_string()))
            .ok()??;
        batch.clear();
        Some(Stored::File(place))
    }

    /// Waits until the reader takes a batch, or `timeout` passes. It may return sooner.
    pub fn wait_for_room(&self, timeout: Duration) {
        self.for_source.wait(timeout);
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    /// Whether no more batches will come, and more are waiting than fit in memory.
    pub fn has_only_a_backlog(&self) -> bool {
        self.is_closed() && self.waiting() > BATCHES_IN_MEMORY
    }

    /// No more batches will come.
    pub fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.for_reader.ring();
    }

    /// Replaces `batch` with the oldest one. Only one thread may pop.
    pub fn pop(&self, batch: &mut Vec<u8>, timeout: Duration) -> io::Result<Popped> {
        let mut popper = lock(&self.popper);
        if self.waiting() <= BATCHES_IN_MEMORY / 2 {
            popper.file.let_go();
        }
        let start = Instant::now();
        let stored = loop {
            // A batch may come between the two looks, so this one is the first.
            let was_closed = self.is_closed();
            match (
                popper.queue.try_recv(),
                timeout.checked_sub(start.elapsed()),
            ) {
                (Ok(stored), _) => break stored,
                _ if was_closed => return Ok(Popped::Closed),
                (_, None) => return Ok(Popped::Idle),
                (_, Some(left)) => self.for_reader.wait(left),
            }
        };
        match stored {
            Stored::Memory { cell } => {
                batch.clear();
                mem::swap(batch, &mut lock(&self.cells[cell]));
            }
            Stored::File(place) => popper.file.read(place, batch)?,
        }
        self.taken.fetch_add(1, Ordering::Release);
        self.for_source.ring();
        Ok(Popped::Batch)
    }
}
