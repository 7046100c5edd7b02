//! Reads a recording, trusting none of it.

use std::io::{self, Read};

use super::packing::Unpacker;
use super::{ChunkHead, HIDES_NOTHING, MAGIC, MAX_CHUNK, VERSION, chunk, header, header_v1};
use crate::wire::{StreamInfo, records, split_pod};

/// How a compressed file starts, the name of its format, and the command that unpacks it.
const COMPRESSORS: [(&[u8], &str, &str); 6] = [
    (b"\x1f\x8b", "gzip", "zcat"),
    (b"\xfd7zXZ\0", "xz", "xzcat"),
    (b"\x28\xb5\x2f\xfd", "zstd", "zstdcat"),
    // pzstd starts with a skippable frame.
    (b"\x50\x2a\x4d\x18", "zstd", "zstdcat"),
    (b"BZh", "bzip2", "bzcat"),
    (b"\x04\x22\x4d\x18", "lz4", "lz4cat"),
];

/// Why a recording cannot be read, or not to its end.
///
/// Each message is printed after the file's name, as in `'run' is not an rtrace recording`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error("cannot be read: {0}")]
    Io(io::Error),
    #[error("is not an rtrace recording; make one with --record")]
    Foreign,
    #[error("is compressed with {format}; read it as in `{unpacker} FILE | rtrace -i -`")]
    Compressed {
        format: &'static str,
        unpacker: &'static str,
    },
    #[error(
        "is a recording of format version {0}, and this rtrace reads up to version {VERSION}; use a newer rtrace"
    )]
    Newer(u32),
    #[error("is cut short at byte {0}: its recorder was killed, or the disk was full")]
    CutShort(u64),
    #[error("is damaged in the chunk at byte {0}")]
    Damaged(u64),
}

pub struct Reader<R> {
    input: R,
    bytes: Vec<u8>,
    position: u64,
    chunk_position: u64,
    index: u32,
    /// `None` for version 1, whose records are stored as they are.
    unpacker: Option<Unpacker>,
    /// How many unknown sections and chunks hid something.
    left_out: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// All that a checkpoint restates is known already.
    Reading,
    /// The first chunk of the checkpoint to start from has been read, and not yet given out.
    AtCheckpoint,
    InCheckpoint,
    Ended,
}

impl<R: Read> Reader<R> {
    pub fn open(input: R) -> Result<(Self, StreamInfo), ReadError> {
        let mut reader = Reader {
            input,
            bytes: Vec::new(),
            position: 0,
            chunk_position: 0,
            index: 0,
            unpacker: None,
            left_out: 0,
            state: State::Reading,
        };
        reader.read(MAGIC.len() + size_of_val(&VERSION))?;
        if let Some(&(_, format, unpacker)) = COMPRESSORS
            .iter()
            .find(|(magic, ..)| reader.bytes.starts_with(magic))
        {
            return Err(ReadError::Compressed { format, unpacker });
        }
        let version = reader
            .bytes
            .strip_prefix(&MAGIC)
            .ok_or(ReadError::Foreign)?;
        match split_pod(version).ok_or(reader.cut_short())?.0 {
            1 => {}
            VERSION => reader.unpacker = Some(Unpacker::default()),
            0 => return Err(ReadError::Foreign),
            newer => return Err(ReadError::Newer(newer)),
        }
        let head = reader.chunk()?;
        if reader.bytes.len() < head.size as usize {
            return Err(reader.cut_short());
        }
        let decoded = match reader.unpacker {
            _ if head.kind != chunk::HEADER => None,
            Some(_) => header::decode(&reader.bytes),
            None => header_v1::decode(&reader.bytes).map(|info| (info, 0)),
        };
        let info;
        (info, reader.left_out) = decoded.ok_or(reader.damaged())?;
        Ok((reader, info))
    }

    /// Whole records; `None` at the recording's proper end.
    pub fn next_batch(&mut self) -> Result<Option<&[u8]>, ReadError> {
        if self.state == State::AtCheckpoint {
            self.state = State::InCheckpoint;
            return self.records().map(Some);
        }
        while let Some(kind) = self.next_chunk()? {
            match kind {
                chunk::MORE_CHECKPOINT if self.state == State::InCheckpoint => {}
                chunk::RECORDS => self.state = State::Reading,
                _ => {
                    if kind == chunk::CHECKPOINT {
                        self.state = State::Reading;
                    }
                    continue;
                }
            }
            return self.records().map(Some);
        }
        Ok(None)
    }

    /// Passes over all that comes before the next checkpoint. False if the recording ends first.
    pub fn skip_to_checkpoint(&mut self) -> Result<bool, ReadError> {
        while let Some(kind) = self.next_chunk()? {
            if kind == chunk::CHECKPOINT {
                self.state = State::AtCheckpoint;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How many records, chunks and sections have been skipped that would have shown something.
    pub fn left_out(&self) -> u64 {
        self.left_out
            + self
                .unpacker
                .as_ref()
                .map_or(0, |unpacker| unpacker.left_out)
    }

    /// Reads a chunk after the header, and gives its kind; `None` at the proper end.
    fn next_chunk(&mut self) -> Result<Option<u32>, ReadError> {
        if self.state == State::Ended {
            return Ok(None);
        }
        let head = self.chunk()?;
        let (is_cut, is_version_1) = (
            self.bytes.len() < head.size as usize,
            self.unpacker.is_none(),
        );
        match head.kind {
            chunk::RECORDS if is_cut && is_version_1 => {
                // What a cut leaves is as it was written. The next read reports the cut.
                let whole = records(&self.bytes)
                    .flatten()
                    .map(|record| record.bytes.len());
                self.bytes.truncate(whole.sum());
            }
            _ if is_cut => return Err(self.cut_short()),
            chunk::RECORDS => {}
            chunk::END => {
                self.chunk_position = self.position;
                self.read(1)?;
                self.state = State::Ended;
                return self.bytes.is_empty().then_some(None).ok_or(self.damaged());
            }
            _ if is_version_1 || head.kind == chunk::HEADER => return Err(self.damaged()),
            chunk::CHECKPOINT | chunk::MORE_CHECKPOINT => {}
            unknown => self.left_out += u64::from(unknown & u32::from(HIDES_NOTHING) == 0),
        }
        Ok(Some(head.kind))
    }

    /// Those of the chunk that was read last.
    fn records(&mut self) -> Result<&[u8], ReadError> {
        let damaged = self.damaged();
        match &mut self.unpacker {
            Some(unpacker) => unpacker.unpack(&self.bytes).ok_or(damaged),
            None => Ok(&self.bytes),
        }
    }

    /// How many bytes have been read.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Blames the chunk that was read last.
    pub fn damaged(&self) -> ReadError {
        ReadError::Damaged(self.chunk_position)
    }

    fn cut_short(&self) -> ReadError {
        ReadError::CutShort(self.position)
    }

    /// Leaves the payload in `bytes`: all of it, checked, or as much as the input has.
    fn chunk(&mut self) -> Result<ChunkHead, ReadError> {
        self.chunk_position = self.position;
        self.read(size_of::<ChunkHead>())?;
        let (head, _) = split_pod::<ChunkHead>(&self.bytes).ok_or(self.cut_short())?;
        let size = head.size as usize;
        if head.head_crc != head.checksum() || head.index != self.index || size > MAX_CHUNK {
            return Err(self.damaged());
        }
        self.index = self.index.wrapping_add(1);
        self.read(size)?;
        if self.bytes.len() == size && crc32fast::hash(&self.bytes) != head.payload_crc {
            return Err(self.damaged());
        }
        Ok(head)
    }

    /// Reads fewer than `size` bytes only at the end of the input.
    fn read(&mut self, size: usize) -> Result<(), ReadError> {
        self.bytes.clear();
        let mut input = self.input.by_ref().take(size as u64);
        self.position += input.read_to_end(&mut self.bytes).map_err(ReadError::Io)? as u64;
        Ok(())
    }
}
