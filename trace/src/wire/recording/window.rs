//! The last stretch of a stream, compressed, in bounded memory.
//!
//! The stream is cut into segments that each begin with a checkpoint, so old ones can be dropped.

mod operations;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;

use anyhow::Result;

use super::checkpoint::Checkpoints;
use super::packing::{Packer, Unpacker};
use crate::wire::{Head, Malformed, Record, flag, kind, records};
use operations::PendingOperations;

/// The bytes of records in a segment, unless the limit is small or the checkpoints are large.
const SEGMENT: usize = 4 << 20;
/// A segment is this many times as large as its checkpoint, where the limit allows.
const CHECKPOINT_SHARE: usize = 8;
/// So that dropping one segment leaves most of the window.
const FEWEST_SEGMENTS: usize = 4;

/// What later records can refer back to.
#[derive(Default)]
struct Known {
    threads: Checkpoints,
    operations: PendingOperations,
    has_forgotten: bool,
}

impl Known {
    #[inline]
    fn follow(&mut self, record: &Record) {
        if record.head.has(flag::OPERATION) {
            self.has_forgotten |= !self.operations.follow(record, &self.threads);
        } else {
            self.threads.follow(record);
        }
    }

    fn restate(&mut self) -> Vec<u8> {
        let threads = self.threads.restate().or_else(|| {
            self.has_forgotten = true;
            self.threads.resume();
            self.threads.restate()
        });
        [self.operations.restate(), threads.unwrap_or_default()].concat()
    }
}

#[derive(Default)]
struct Segment {
    chunks: Vec<Box<[u8]>>,
    /// The times of its first and its latest event.
    times: Option<(u64, u64)>,
}

/// `None` for a record that tells how things stand, or that is a piece of a later one.
#[inline]
fn time_of_event(head: &Head) -> Option<u64> {
    let is_event = match head.kind {
        kind::CALL | kind::SIGNAL | kind::EXIT | kind::TRACEPOINT | kind::PAGE_FAULT => true,
        kind::TASK | kind::EXEC | kind::COMPLETE => !head.has(flag::SNAPSHOT | flag::STOPPED),
        _ => false,
    };
    (is_event && !head.has(flag::RESTATED)).then_some(head.time)
}

/// Holds the records of the `duration` that ends with the latest event.
pub struct Window {
    duration: u64,
    limit: usize,
    known: Known,
    packer: Packer,
    /// Oldest first.
    closed: VecDeque<Segment>,
    open: Segment,
    /// The bytes of all chunks.
    size: usize,
    /// The bytes of records that the open segment still takes.
    room: usize,
    latest: u64,
    /// The time of the latest event that was dropped.
    dropped: Option<u64>,
}

impl Window {
    /// `duration` is in nanoseconds, and `limit` in bytes after compression.
    pub fn new(duration: u64, limit: usize) -> io::Result<Window> {
        Ok(Window {
            duration,
            limit,
            known: Known::default(),
            packer: Packer::new()?,
            closed: VecDeque::new(),
            open: Segment::default(),
            size: 0,
            room: SEGMENT.min(limit / FEWEST_SEGMENTS),
            latest: 0,
            dropped: None,
        })
    }

    /// Takes whole records.
    pub fn push(&mut self, batch: &[u8]) -> Result<()> {
        for record in records(batch) {
            let record = record?;
            if self.room == 0 {
                self.start_segment()?;
            }
            if let Some(time) = time_of_event(&record.head) {
                self.latest = self.latest.max(time);
                self.open.times.get_or_insert((time, time)).1 = self.latest;
            }
            self.known.follow(&record);
            self.room = self.room.saturating_sub(record.bytes.len());
            self.pack(&record)?;
        }
        Ok(())
    }

    /// How many nanoseconds it holds, if the limit has made that less than the duration.
    pub fn shortened_to(&self) -> Option<u64> {
        let dropped = self.dropped.filter(|&time| time >= self.start())?;
        Some(self.latest - dropped)
    }

    /// Whether there has ever been more to restate than a checkpoint may hold.
    pub fn has_forgotten(&self) -> bool {
        self.known.has_forgotten
    }

    /// Gives `each` the window in batches, as a stream that needs nothing before it.
    pub fn read(&mut self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.close_chunk()?;
        let start = self.start();
        let segments = || self.closed.iter().chain([&self.open]);
        let first_event = segments().find_map(|segment| segment.times);
        // The window begins inside a segment, so a checkpoint is made for that very place.
        let mut before = (first_event.filter(|times| times.0 < start)).map(|_| Known::default());
        let mut unpacker = Unpacker::default();
        for chunk in segments().flat_map(|segment| &segment.chunks) {
            let mut batch = unpacker.unpack(chunk).ok_or(Malformed)?;
            while let Some((known, record)) = before.as_mut().zip(records(batch).next()) {
                let record = record?;
                if time_of_event(&record.head).is_some_and(|time| time >= start) {
                    each(&known.restate())?;
                    before = None;
                } else {
                    known.follow(&record);
                    batch = &batch[record.bytes.len()..];
                }
            }
            each(batch)?;
        }
        Ok(())
    }

    /// Drops the records, and keeps what is known from them.
    pub fn clear(&mut self) -> Result<()> {
        self.close_chunk()?;
        self.closed.clear();
        (self.open, self.size, self.dropped) = (Segment::default(), 0, None);
        self.write_checkpoint()
    }

    fn start(&self) -> u64 {
        self.latest.saturating_sub(self.duration)
    }

    fn start_segment(&mut self) -> Result<()> {
        self.close_chunk()?;
        self.closed.push_back(std::mem::take(&mut self.open));
        self.write_checkpoint()
    }

    fn write_checkpoint(&mut self) -> Result<()> {
        let restated = self.known.restate();
        let wanted = SEGMENT.max(CHECKPOINT_SHARE * restated.len());
        self.room = wanted.min(self.limit / FEWEST_SEGMENTS).max(restated.len());
        records(&restated).try_for_each(|record| Ok(self.pack(&record?)?))
    }

    #[inline]
    fn pack(&mut self, record: &Record) -> io::Result<()> {
        self.packer.push(record);
        if self.packer.is_full() {
            self.close_chunk()?;
        }
        Ok(())
    }

    fn close_chunk(&mut self) -> io::Result<()> {
        if !self.packer.is_empty() {
            // A copy, since the compressor's buffer has room for the worst case.
            let chunk: Box<[u8]> = self.packer.take()?[..].into();
            self.size += chunk.len();
            self.open.chunks.push(chunk);
        }
        while let Some(oldest) = self.closed.front() {
            let end = oldest.times.map(|times| times.1);
            if self.size <= self.limit && end.is_none_or(|end| end >= self.start()) {
                break;
            }
            self.size -= oldest.chunks.iter().map(|chunk| chunk.len()).sum::<usize>();
            self.dropped = end.or(self.dropped);
            self.closed.pop_front();
        }
        Ok(())
    }
}
