//! Writes a recording, in one pass and with no seek.

use std::io::{self, Write};

use super::checkpoint::Checkpoints;
use super::packing::Packer;
use super::{ChunkHead, MAGIC, VERSION, chunk, header};
use crate::wire::{StreamInfo, records};

/// The bytes of records between two checkpoints, unless those are large.
const CHECKPOINT_INTERVAL: usize = 4 << 20;
/// Checkpoints take at most one part in this many of a stream.
const CHECKPOINT_SHARE: usize = 8;

pub struct Writer<W> {
    out: W,
    index: u32,
    packer: Packer,
    checkpoints: Checkpoints,
    /// The bytes of records that are still to come before the next checkpoint.
    until_checkpoint: usize,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, info: &StreamInfo) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut writer = Writer {
            out,
            index: 0,
            packer: Packer::new()?,
            checkpoints: Checkpoints::default(),
            until_checkpoint: CHECKPOINT_INTERVAL,
        };
        writer.write_chunk(chunk::HEADER, &header::encode(info))?;
        Ok(writer)
    }

    /// Takes whole records.
    pub fn push(&mut self, batch: &[u8]) -> io::Result<()> {
        for record in records(batch) {
            let record = record.map_err(io::Error::other)?;
            self.checkpoints.follow(&record);
            self.packer.push(&record);
            self.until_checkpoint = self.until_checkpoint.saturating_sub(record.bytes.len());
            if self.until_checkpoint == 0 {
                self.checkpoint()?;
            } else if self.packer.is_full() {
                self.write_packed(chunk::RECORDS)?;
            }
        }
        Ok(())
    }

    /// Writes a place from which a reader can start.
    pub fn checkpoint(&mut self) -> io::Result<()> {
        self.write_packed(chunk::RECORDS)?;
        let restated = self.checkpoints.restate().unwrap_or_default();
        self.until_checkpoint = CHECKPOINT_INTERVAL.max(CHECKPOINT_SHARE * restated.len());
        let mut kind = chunk::CHECKPOINT;
        for record in records(&restated) {
            self.packer.push(&record.map_err(io::Error::other)?);
            if self.packer.is_full() {
                self.write_packed(std::mem::replace(&mut kind, chunk::MORE_CHECKPOINT))?;
            }
        }
        self.write_packed(kind)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.write_packed(chunk::RECORDS)?;
        self.out.flush()
    }

    /// A recording that lacks the mark that this writes reads as cut short.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.write_chunk(chunk::END, &[])?;
        self.out.flush()
    }

    fn write_packed(&mut self, kind: u32) -> io::Result<()> {
        if self.packer.is_empty() {
            return Ok(());
        }
        let payload = self.packer.take()?;
        self.write_chunk(kind, &payload)
    }

    pub(super) fn write_chunk(&mut self, kind: u32, payload: &[u8]) -> io::Result<()> {
        let head = ChunkHead::new(kind, self.index, payload);
        self.index = self.index.wrapping_add(1);
        self.out
            .write_all(&[bytemuck::bytes_of(&head), payload].concat())
    }
}
