//! Reads a recording, trusting none of it.

use std::io::{self, Read};

use super::{ChunkHead, END, HEADER, MAGIC, MAX_CHUNK, RECORDS, VERSION, header};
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

/// Each message is printed after the file's name, as in `'run' is not an rtrace recording`.
#[derive(Debug, thiserror::Error)]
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
        "is a recording of format version {0}, and this rtrace reads version {VERSION}; use a newer rtrace"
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
}

impl<R: Read> Reader<R> {
    pub fn open(input: R) -> Result<(Self, StreamInfo), ReadError> {
        let mut reader = Reader {
            input,
            bytes: Vec::new(),
            position: 0,
            chunk_position: 0,
            index: 0,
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
            VERSION => {}
            0 => return Err(ReadError::Foreign),
            newer => return Err(ReadError::Newer(newer)),
        }
        let head = reader.chunk()?;
        if reader.bytes.len() < head.size as usize {
            return Err(reader.cut_short());
        }
        let info = header::decode(&reader.bytes).filter(|_| head.kind == HEADER);
        let info = info.ok_or(reader.damaged())?;
        Ok((reader, info))
    }

    /// Whole records; `None` at the recording's proper end.
    pub fn next_batch(&mut self) -> Result<Option<&[u8]>, ReadError> {
        let head = self.chunk()?;
        match head.kind {
            RECORDS if self.bytes.len() < head.size as usize => {
                // What a cut leaves is as it was written. The next read reports the cut.
                let whole = records(&self.bytes)
                    .flatten()
                    .map(|record| record.bytes.len());
                Ok(Some(&self.bytes[..whole.sum()]))
            }
            RECORDS => Ok(Some(&self.bytes)),
            END => {
                self.chunk_position = self.position;
                self.read(1)?;
                self.bytes.is_empty().then_some(None).ok_or(self.damaged())
            }
            _ => Err(self.damaged()),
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
