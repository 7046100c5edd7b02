//! The parts of a thread's stacks that were copied.

use std::ops::Range;

use crate::stacks::files::value_at;
use crate::stacks::records::{FrameLink, MAX_PIECES, RawStack};

#[derive(Default)]
pub(in crate::stacks) struct StackMemory<'a> {
    /// The address and the bytes of each piece.
    pub pieces: [(u64, &'a [u8]); MAX_PIECES],
    /// The chain of frame pointers, at rising addresses.
    pub links: &'a [FrameLink],
}

impl<'a> StackMemory<'a> {
    pub(in crate::stacks) fn of(stack: &RawStack<'a>) -> Self {
        let mut rest = stack.bytes;
        let pieces = stack.head.pieces.map(|piece| {
            let (bytes, after) = rest.split_at(rest.len().min(piece.size as usize));
            rest = after;
            (piece.start, bytes)
        });
        Self {
            pieces,
            links: stack.links,
        }
    }

    /// How many words of `size` bytes were copied.
    pub(in crate::stacks) fn word_count(&self, size: u8) -> usize {
        let bytes: usize = self.pieces.iter().map(|(_, bytes)| bytes.len()).sum();
        bytes / usize::from(size) + 2 * self.links.len()
    }

    /// The piece that holds `address`, or ends there.
    pub(in crate::stacks) fn piece_at(&self, address: u64) -> Option<Range<u64>> {
        let ranges = self
            .pieces
            .iter()
            .map(|&(start, bytes)| start..start.saturating_add(bytes.len() as u64));
        ranges
            .into_iter()
            .find(|range| (range.start..=range.end).contains(&address))
    }

    pub(in crate::stacks) fn word(&self, address: u64, size: u8) -> Option<u64> {
        let copied = self.pieces.iter().find_map(|&(start, bytes)| {
            let offset = address.wrapping_sub(start) as usize;
            match size {
                4 => value_at::<u32>(bytes, offset).map(u64::from),
                _ => value_at(bytes, offset),
            }
        });
        copied.or_else(|| {
            let link =
                self.links[..self.links.partition_point(|link| link.address <= address)].last()?;
            match address.checked_sub(link.address)? {
                0 => Some(link.caller),
                offset => (offset == u64::from(size)).then_some(link.return_address),
            }
        })
    }
}
