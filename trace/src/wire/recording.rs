//! The recording file: a preamble, then checksummed chunks. `docs/recordings.md` has the layout.

mod header;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use bytemuck::{Pod, Zeroable};

pub use reader::{ReadError, Reader};
pub use writer::Writer;

const MAGIC: [u8; 8] = *b"\x89RTRACE\n";
/// Any change to the chunks, the header or a record needs a new one.
const VERSION: u32 = 1;

const HEADER: u32 = 1;
const RECORDS: u32 = 2;
const END: u32 = 3;

/// A chunk is closed by the record that takes it to this size.
const FULL_CHUNK: usize = 64 << 10;
const MAX_CHUNK: usize = FULL_CHUNK + super::MAX_RECORD;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ChunkHead {
    kind: u32,
    size: u32,
    /// Counts from 0, so that a chunk that is missing or repeated shows.
    index: u32,
    payload_crc: u32,
    /// Of the members above, so that `size` can be trusted even if the payload is cut short.
    head_crc: u32,
}

impl ChunkHead {
    fn checksum(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..std::mem::offset_of!(ChunkHead, head_crc)])
    }
}
