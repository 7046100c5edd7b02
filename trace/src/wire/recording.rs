//! The recording file: a preamble, then checksummed chunks. `docs/internals/recording-format.md` has the layout.

mod checkpoint;
mod header;
mod header_v1;
mod packing;
mod reader;
#[cfg(test)]
mod tests;
mod window;
mod writer;

use bytemuck::{Pod, Zeroable};

pub use reader::{ReadError, Reader};
pub use window::Window;
pub use writer::Writer;

const MAGIC: [u8; 8] = *b"\x89RTRACE\n";
/// New sections, chunks and kinds of record need no new version. A change to an old one does.
const VERSION: u32 = 2;

/// Values of [`ChunkHead::kind`].
mod chunk {
    pub const HEADER: u32 = 1;
    pub const RECORDS: u32 = 2;
    pub const END: u32 = 3;
    pub const CHECKPOINT: u32 = 4;
    /// The rest of a checkpoint that is too large for one chunk.
    pub const MORE_CHECKPOINT: u32 = 5;
}

/// A bit in the kind of a section, a chunk or a record: a reader that does not know the kind misses
/// nothing that the user would have seen, and so says nothing.
const HIDES_NOTHING: u16 = 0x8000;

/// At the latest, a chunk is closed by the record that takes it to this size.
const FULL_CHUNK: usize = 128 << 10;
/// zstd adds less than one part in a hundred to what it cannot compress.
const MAX_CHUNK: usize = packing::MAX_UNPACKED + packing::MAX_UNPACKED / 100;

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
    fn new(kind: u32, index: u32, payload: &[u8]) -> ChunkHead {
        let mut head = ChunkHead {
            kind,
            size: payload.len() as u32,
            index,
            payload_crc: crc32fast::hash(payload),
            head_crc: 0,
        };
        head.head_crc = head.checksum();
        head
    }

    fn checksum(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..std::mem::offset_of!(ChunkHead, head_crc)])
    }
}
