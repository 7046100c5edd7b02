//! How a chunk of version 2 holds its records.
//!
//! The records of a busy loop differ only in their times and numbers. So the times move to a list
//! at the end, and the numbers become differences. What is left repeats, and zstd makes it tiny.

use std::io;
use std::mem::offset_of;

use rtrace_beauty::abi::Abi;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::CParameter;

use super::{FULL_CHUNK, HIDES_NOTHING};
use crate::wire::{CallBody, Head, MAX_RECORD, Record, kind, split_pod};

const ZSTD_LEVEL: i32 = 1;
/// A chunk that shrinks this many times is taken for part of a busy loop.
const LOOP_RATIO: usize = 18;
/// How many chunks pass before the long search is tried again.
const SEARCH_PAUSE: u32 = 64;
const SMALLEST_CHUNK: usize = 1 << 10;
/// The most that a chunk unpacks to. A record's times take less than half of its size.
pub const MAX_UNPACKED: usize = 2 * FULL_CHUNK + MAX_RECORD;

const TIME: usize = offset_of!(Head, time);
const SEQ: usize = offset_of!(Head, seq);
const ENTRY_TIME: usize = size_of::<Head>() + offset_of!(CallBody, entry_time);

fn has_entry_time(head: &Head) -> bool {
    head.kind == kind::CALL && head.size as usize >= ENTRY_TIME + 8
}

fn put<const N: usize>(record: &mut [u8], offset: usize, value: [u8; N]) {
    record[offset..offset + N].copy_from_slice(&value);
}

/// Seven bits to a byte, lowest first, with the sign as the lowest bit.
fn push_difference(out: &mut Vec<u8>, later: u64, earlier: u64) {
    let difference = later.wrapping_sub(earlier) as i64;
    let mut rest = (difference << 1 ^ difference >> 63) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline]
fn take_difference(bytes: &mut &[u8]) -> Option<u64> {
    let mut folded = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        folded |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(folded >> 1 ^ (folded & 1).wrapping_neg());
        }
    }
    None
}

/// Only zstd's long search finds the period of a loop. Where it does, it is the faster one too. Where
/// it does not, it takes up to ten times as long, so it is kept only while it pays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Search {
    Short { pause: u32 },
    Long { short_ratio: usize },
}

impl Search {
    /// What follows a full chunk that has shrunk `ratio` times.
    fn after(self, ratio: usize) -> Search {
        match self {
            Search::Short { pause: 0 } if ratio >= LOOP_RATIO => {
                Search::Long { short_ratio: ratio }
            }
            Search::Short { pause } => Search::Short {
                pause: pause.saturating_sub(1),
            },
            Search::Long { short_ratio } if 2 * ratio >= 3 * short_ratio => self,
            Search::Long { .. } => Search::Short {
                pause: SEARCH_PAUSE,
            },
        }
    }
}

pub struct Packer {
    records: Vec<u8>,
    times: Vec<u8>,
    /// The bytes of records in the chunks before this one.
    packed: usize,
    /// Those of the record before, or 0 at the start of a chunk.
    time: u64,
    seq: u32,
    compressor: Compressor<'static>,
    search: Search,
}

impl Packer {
    pub fn new() -> io::Result<Packer> {
        Ok(Packer {
            records: Vec::new(),
            times: Vec::new(),
            packed: 0,
            time: 0,
            seq: 0,
            compressor: Compressor::new(ZSTD_LEVEL)?,
            search: Search::Short { pause: 0 },
        })
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// A chunk that is cut cannot be read at all, so none holds much of a short recording.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.records.len() >= (self.packed / 8).clamp(SMALLEST_CHUNK, FULL_CHUNK)
    }

    #[inline]
    pub fn push(&mut self, Record { head, bytes }: &Record) {
        let start = self.records.len();
        self.records.extend_from_slice(bytes);
        let copy = &mut self.records[start..];
        put(copy, TIME, [0; 8]);
        put(copy, SEQ, head.seq.wrapping_sub(self.seq).to_le_bytes());
        push_difference(&mut self.times, head.time, self.time);
        if has_entry_time(head) {
            let entry_time = bytemuck::pod_read_unaligned(&bytes[ENTRY_TIME..][..8]);
            put(copy, ENTRY_TIME, [0; 8]);
            push_difference(&mut self.times, head.time, entry_time);
        }
        (self.time, self.seq) = (head.time, head.seq);
    }

    /// Gives the payload of a chunk, and starts the next.
    pub fn take(&mut self) -> io::Result<Vec<u8>> {
        self.packed = self.packed.saturating_add(self.records.len());
        let size = self.records.len() as u32;
        self.records.append(&mut self.times);
        self.records.extend(size.to_le_bytes());
        let payload = self.compressor.compress(&self.records)?;
        if size as usize >= FULL_CHUNK {
            self.search = self.search.after(self.records.len() / payload.len());
            let is_long = matches!(self.search, Search::Long { .. });
            self.compressor
                .set_parameter(CParameter::EnableLongDistanceMatching(is_long))?;
        }
        self.records.clear();
        (self.time, self.seq) = (0, 0);
        Ok(payload)
    }
}

#[derive(Default)]
pub struct Unpacker {
    decompressor: Decompressor<'static>,
    bytes: Vec<u8>,
    /// How many unknown records hid something.
    pub left_out: u64,
}

impl Unpacker {
    /// The records of a chunk, less those that this version does not know. `None` if it is malformed.
    pub fn unpack(&mut self, payload: &[u8]) -> Option<&[u8]> {
        let size = zstd::zstd_safe::get_frame_content_size(payload).ok()??;
        self.bytes.clear();
        self.bytes.reserve(
            usize::try_from(size)
                .ok()
                .filter(|&size| size <= MAX_UNPACKED)?,
        );
        self.decompressor
            .decompress_to_buffer(payload, &mut self.bytes)
            .ok()?;
        let (rest, size) = self.bytes.split_last_chunk_mut()?;
        let (records, times) = rest.split_at_mut_checked(u32::from_le_bytes(*size) as usize)?;
        let mut times = &*times;

        let (mut next, mut kept, mut time, mut seq) = (0, 0, 0u64, 0u32);
        while next < records.len() {
            let (head, _) = split_pod::<Head>(&records[next..])?;
            let size = head.size as usize;
            let record = records[next..]
                .get_mut(..size)
                .filter(|_| size >= size_of::<Head>())?;
            time = time.wrapping_add(take_difference(&mut times)?);
            seq = seq.wrapping_add(head.seq);
            put(record, TIME, time.to_le_bytes());
            put(record, SEQ, seq.to_le_bytes());
            if has_entry_time(&head) {
                let entry_time = time.wrapping_sub(take_difference(&mut times)?);
                put(record, ENTRY_TIME, entry_time.to_le_bytes());
            }
            if is_known(&Record {
                head,
                bytes: record,
            }) {
                if kept != next {
                    records.copy_within(next..next + size, kept);
                }
                kept += size;
            } else {
                self.left_out += u64::from(head.kind & HIDES_NOTHING == 0);
            }
            next += size;
        }
        Some(&records[..kept])
    }
}

#[inline]
fn is_known(record: &Record) -> bool {
    const ABI: usize = size_of::<Head>() + offset_of!(CallBody, abi);
    match record.head.kind {
        // One that is too short for an ABI is the timeline's to refuse.
        kind::CALL | kind::PENDING | kind::SUBMIT => (record.bytes.get(ABI..).and_then(split_pod))
            .is_none_or(|(code, _)| Abi::from_code(code).is_some()),
        other => kind::RECORDED.contains(&other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_long_search_is_kept_only_while_it_pays() {
        let start = Search::Short { pause: 0 };
        assert_eq!(start.after(5), start);
        let long = start.after(30);
        assert_eq!(long.after(90), Search::Long { short_ratio: 30 });
        let pausing = (0..SEARCH_PAUSE).fold(long.after(32), |search, _| search.after(30));
        assert_eq!(pausing, start);
    }
}
