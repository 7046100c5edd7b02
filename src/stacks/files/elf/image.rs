//! A file's bytes by their addresses, as the loader would lay them out.

use object::read::elf::{FileHeader, Rela};
use object::{LittleEndian as Le, pod};

use super::{Elf, Elf32, Elf64};
use crate::stacks::files::limits::MAX_SECTION_SIZE;
use crate::stacks::files::read_at;

/// Linkers make one or two writable segments.
const MAX_DATA_SEGMENTS: usize = 4;
/// They make as few of code.
const MAX_CODE_SEGMENTS: usize = 16;

impl Elf<'_> {
    /// What the file holds at `address`: `size` bytes, or fewer if the segment ends first.
    pub(in crate::stacks) fn read_up_to(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        let (offset, rest) = self.segments.locate(address)?;
        let size = size.min(rest);
        (size <= self.max_table_size().min(MAX_SECTION_SIZE)).then_some(())?;
        read_at(self.file, offset, size)
    }

    /// The bytes of each writable segment, from its first whole word on. Some linkers leave the
    /// pointers there as zeros, so those are filled in from the relocations.
    pub(in crate::stacks) fn data_segments(&self) -> impl Iterator<Item = Vec<u8>> {
        let relocations = self.section(".rela.dyn").unwrap_or_default();
        let writable = self.segments.0.iter().filter(|segment| segment.is_writable);
        writable.take(MAX_DATA_SEGMENTS).filter_map(move |segment| {
            let start = segment.address.checked_next_multiple_of(8)?;
            let mut bytes = self.read_up_to(start, segment.size)?;
            if self.is_64 {
                relocate::<Elf64>(&mut bytes, start, &relocations);
            } else {
                relocate::<Elf32>(&mut bytes, start, &relocations);
            }
            Some(bytes)
        })
    }

    /// No code lies below this address.
    pub(in crate::stacks) fn first_code_address(&self) -> Option<u64> {
        let code = self.sections.iter().filter(|section| section.is_code);
        code.map(|section| section.address).min()
    }

    /// For each segment of code, the part that its sections of code span. The rest may be data.
    pub(in crate::stacks) fn code_ranges(&self) -> Vec<std::ops::Range<u64>> {
        let segments = self.segments.0.iter().filter(|segment| segment.is_code);
        let narrowed = segments.map(|segment| {
            let whole = segment.address..segment.address.saturating_add(segment.size);
            let sections = self.sections.iter();
            sections
                .filter(|section| section.is_code && whole.contains(&section.address))
                .map(|section| {
                    section.address..section.address.saturating_add(section.size).min(whole.end)
                })
                .reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
                .unwrap_or(whole)
        });
        narrowed.take(MAX_CODE_SEGMENTS).collect()
    }
}

/// On every architecture, a relocation that names no symbol has the file's own address as its addend.
fn relocate<H: FileHeader<Endian = Le>>(bytes: &mut [u8], start: u64, relocations: &[u8]) {
    let entries: &[H::Rela] = pod::slice_from_all_bytes(relocations).unwrap_or_default();
    let word = size_of::<H::Word>();
    for entry in entries.iter().filter(|entry| entry.r_sym(Le, false) == 0) {
        let within = entry.r_offset(Le).into().wrapping_sub(start) as usize;
        if let Some(place) = bytes.get_mut(within..within.saturating_add(word)) {
            place.copy_from_slice(&entry.r_addend(Le).into().to_le_bytes()[..word]);
        }
    }
}
