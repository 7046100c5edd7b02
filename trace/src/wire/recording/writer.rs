//! Writes a recording, in one pass and with no seek.

use std::io::{self, Write};

use super::{ChunkHead, END, FULL_CHUNK, HEADER, MAGIC, RECORDS, VERSION, header};
use crate::wire::{StreamInfo, records};

const HEAD_SIZE: usize = size_of::<ChunkHead>();

pub struct Writer<W> {
    out: W,
    /// Room for a head, then the payload so far.
    chunk: Vec<u8>,
    index: u32,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, info: &StreamInfo) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut writer = Writer {
            out,
            chunk: vec![0; HEAD_SIZE],
            index: 0,
        };
        writer.chunk.extend(header::encode(info));
        writer.close_chunk(HEADER)?;
        Ok(writer)
    }

    /// Takes whole records.
    pub fn push(&mut self, batch: &[u8]) -> io::Result<()> {
        for record in records(batch) {
            self.chunk
                .extend_from_slice(record.map_err(io::Error::other)?.bytes);
            if self.chunk.len() - HEAD_SIZE >= FULL_CHUNK {
                self.close_chunk(RECORDS)?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.chunk.len() > HEAD_SIZE {
            self.close_chunk(RECORDS)?;
        }
        self.out.flush()
    }

    /// A recording that lacks the mark that this writes reads as cut short.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.close_chunk(END)?;
        self.out.flush()
    }

    fn close_chunk(&mut self, kind: u32) -> io::Result<()> {
        let (room, payload) = self.chunk.split_at_mut(HEAD_SIZE);
        let mut head = ChunkHead {
            kind,
            size: payload.len() as u32,
            index: self.index,
            payload_crc: crc32fast::hash(payload),
            head_crc: 0,
        };
        head.head_crc = head.checksum();
        room.copy_from_slice(bytemuck::bytes_of(&head));
        self.index = self.index.wrapping_add(1);
        let written = self.out.write_all(&self.chunk);
        self.chunk.truncate(HEAD_SIZE);
        written
    }
}
