//! Finds Go's tables by the structure through which its runtime finds them, `runtime.moduledata`.
//!
//! No symbol or section name is needed. A stripped program has no symbol for it, and an external
//! linker merges `.gopclntab` into another section.

use std::ops::Range;

use crate::stacks::files::elf::Elf;
use crate::stacks::files::value_at;

/// The structure begins with a pointer to the table's header and six slices, each of three words.
const SLICES: usize = 6;
const TEXT_WORD: usize = 22;
const LAST_ADDRESS_WORD: usize = 21;
/// The pointer to the functions' data is among these words. Its place differs between versions.
const FUNCTION_DATA_WORDS: Range<usize> = 38..48;
/// Data that merely looks like the structure is rare, and each such place costs a read.
const MAX_CANDIDATES: usize = 64;

/// Go 1.20 changed the records of functions and of inlined calls.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Go118,
    Go120,
}

/// All addresses are in the file's own numbering.
pub(super) struct Module {
    pub format: Format,
    /// The tables count addresses in units of this many bytes.
    pub instruction_size: u8,
    pub function_count: usize,
    pub text: Range<u64>,
    pub names: Range<u64>,
    /// For each compilation unit, where each of its files is in `files`.
    pub units: Range<u64>,
    pub files: Range<u64>,
    /// The tables that give a value for each address of a function.
    pub values: Range<u64>,
    /// An index by address, and then a record for each function.
    pub functions: Range<u64>,
    /// One of these is the address from which a function's record counts its data.
    pub function_data_candidates: Vec<u64>,
}

impl Module {
    pub(super) fn find(elf: &Elf) -> Option<Self> {
        let marks = [".go.buildinfo", ".gopclntab", ".noptrdata"];
        let is_marked = marks.iter().any(|name| elf.section_address(name).is_some());
        let has_section_headers = elf.first_code_address().is_some();
        (is_marked || !has_section_headers).then_some(())?;
        let size = if elf.is_64 { 8 } else { 4 };
        elf.data_segments().find_map(|data| {
            data.windows(FUNCTION_DATA_WORDS.end * size)
                .step_by(size)
                .map(|bytes| Words { bytes, size })
                .filter(Words::looks_like_module)
                .take(MAX_CANDIDATES)
                .find_map(|words| Self::confirm(elf, &words))
        })
    }

    /// The table's header must agree with the structure on where each part is.
    fn confirm(elf: &Elf, module: &Words) -> Option<Self> {
        const HEADER_WORDS: usize = 8;
        const FIRST_OFFSET_WORD: usize = 3;
        let (start, size) = (module.at(0), module.size);
        let header = elf.read_up_to(start, (8 + HEADER_WORDS * size) as u64)?;
        let (&[version, 0xff, 0xff, 0xff, 0, 0, instruction_size, _], bytes) =
            header.split_first_chunk()?
        else {
            return None;
        };
        let header = Words { bytes, size };
        let part = |index: usize, entry_size: u64| {
            let (address, length) = (module.at(1 + 3 * index), module.at(2 + 3 * index));
            (start.checked_add(header.at(FIRST_OFFSET_WORD + index))? == address).then_some(())?;
            Some(address..address.checked_add(length.checked_mul(entry_size)?)?)
        };
        let units = part(1, 1)?.start..part(2, 1)?.start;
        Some(Self {
            format: match version {
                0xf0 => Format::Go118,
                0xf1 => Format::Go120,
                _ => return None,
            },
            instruction_size,
            function_count: header.at(0) as usize,
            text: module.at(TEXT_WORD)..module.at(LAST_ADDRESS_WORD),
            names: part(0, 1)?,
            units,
            files: part(2, 1)?,
            values: part(3, 1)?,
            functions: part(4, 1)?,
            function_data_candidates: FUNCTION_DATA_WORDS.map(|word| module.at(word)).collect(),
        })
    }
}

struct Words<'a> {
    bytes: &'a [u8],
    size: usize,
}

impl Words<'_> {
    /// Words past the end are 0.
    fn at(&self, index: usize) -> u64 {
        let offset = index * self.size;
        let word = match self.size {
            8 => value_at(self.bytes, offset),
            _ => value_at::<u32>(self.bytes, offset).map(u64::from),
        };
        word.unwrap_or(0)
    }

    /// The first slice follows the header closely, and the length of each is also its capacity.
    fn looks_like_module(&self) -> bool {
        const MAX_HEADER_SIZE: u64 = 256;
        let is_full = |slice| {
            let length = self.at(2 + 3 * slice);
            length != 0 && length == self.at(3 + 3 * slice)
        };
        (1..=MAX_HEADER_SIZE).contains(&self.at(1).wrapping_sub(self.at(0)))
            && (0..SLICES).all(is_full)
    }
}
