//! The segments, sections and symbols of an ELF file of either class, read with bounds.

mod image;
mod sectionless;

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, elf, pod};

use super::limits::{MAX_EXPANSION, MAX_SECTION_SIZE, MAX_SIZE_OF_ANY_FILE};
use super::{Unreadable, compressed, page_size, read_at, split_at_nul, try_read_at, value_at};

/// A longer name of a symbol is ignored.
const MAX_SYMBOL_SIZE: usize = 1 << 16;
const MAX_NAMES_SIZE: u64 = 1 << 20;
/// `stat` counts a file's blocks in this unit.
const BLOCK_SIZE: u64 = 512;
pub(in crate::stacks) const MAX_BUILD_ID_SIZE: usize = 64;
const BUILD_ID: &str = ".note.gnu.build-id";
/// A note of GNU's is three words (the second is the size of its value), then "GNU\0", then the value.
const NOTE_HEAD: usize = 16;

type Elf32 = elf::FileHeader32<Le>;
type Elf64 = elf::FileHeader64<Le>;

#[derive(Clone)]
struct Segment {
    address: u64,
    offset: u64,
    size: u64,
    is_code: bool,
    is_writable: bool,
}

impl Segment {
    fn has_page_at(&self, offset: u64) -> bool {
        (self.offset & !(page_size() - 1)..self.offset.saturating_add(self.size)).contains(&offset)
    }

    fn address_of(&self, offset: u64) -> u64 {
        self.address.wrapping_add(offset.wrapping_sub(self.offset))
    }
}

/// Where a file's bytes lie in its own address space, the one that symbols and DWARF use.
#[derive(Clone, Default)]
pub(in crate::stacks) struct Segments(Vec<Segment>);

impl Segments {
    /// The address of the first byte of a mapping of code that starts at `offset` in the file.
    pub(in crate::stacks) fn code_address(&self, offset: u64) -> Option<u64> {
        let holds = |segment: &&Segment| segment.is_code && segment.has_page_at(offset);
        Some(self.0.iter().find(holds)?.address_of(offset))
    }

    /// The addresses that the page at `offset` in the file may have. Segments can share a page.
    pub(in crate::stacks) fn addresses_of(&self, offset: u64) -> impl Iterator<Item = u64> {
        const MAX_SHARERS: usize = 8;
        let holders = self
            .0
            .iter()
            .filter(move |segment| segment.has_page_at(offset));
        holders
            .take(MAX_SHARERS)
            .map(move |segment| segment.address_of(offset))
    }

    /// What the file holds for `size` bytes at `address`.
    pub(in crate::stacks) fn read(&self, file: &File, address: u64, size: u64) -> Option<Vec<u8>> {
        let (offset, rest) = self.locate(address)?;
        (size <= rest).then(|| read_at(file, offset, size))?
    }

    /// Where `address` is in the file, and how many bytes its segment has from there on.
    fn locate(&self, address: u64) -> Option<(u64, u64)> {
        self.0.iter().find_map(|segment| {
            let within = address.checked_sub(segment.address)?;
            let rest = segment.size.checked_sub(within).filter(|&rest| rest > 0)?;
            Some((segment.offset.checked_add(within)?, rest))
        })
    }
}

struct Section {
    name: usize,
    address: u64,
    offset: u64,
    size: u64,
    link: usize,
    is_compressed: bool,
    is_code: bool,
    has_bytes: bool,
}

pub(in crate::stacks) struct Symbol {
    /// An offset in `Symbols::names`.
    name: u32,
    pub address: u64,
    pub size: u64,
    pub is_function: bool,
    pub is_global: bool,
}

/// The symbols that one table defines.
#[derive(Default)]
pub(in crate::stacks) struct Symbols {
    pub all: Vec<Symbol>,
    pub names: SymbolNames,
}

#[derive(Default)]
pub(in crate::stacks) struct SymbolNames(Vec<u8>);

impl SymbolNames {
    pub(in crate::stacks) fn of(&self, symbol: &Symbol) -> &[u8] {
        self.starting_at(symbol)
            .and_then(|text| split_at_nul(&text[..text.len().min(MAX_SYMBOL_SIZE)]))
            .map_or(&[], |(name, _)| name)
    }

    fn starting_at(&self, symbol: &Symbol) -> Option<&[u8]> {
        self.0.get(symbol.name as usize..)
    }
}

impl Symbols {
    pub(in crate::stacks) fn address_of(&self, name: &str) -> Option<u64> {
        let is_named = |symbol: &&Symbol| {
            let rest = self
                .names
                .starting_at(symbol)
                .and_then(|text| text.strip_prefix(name.as_bytes()));
            rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        self.all.iter().find(is_named).map(|symbol| symbol.address)
    }
}

pub(in crate::stacks) struct Elf<'file> {
    file: &'file File,
    pub is_64: bool,
    pub machine: u16,
    pub entry: u64,
    pub segments: Segments,
    sections: Vec<Section>,
    section_names: Vec<u8>,
    size_on_disk: u64,
    /// Why a section that the file has was not read.
    failure: Cell<Option<Unreadable>>,
}

impl<'file> Elf<'file> {
    pub(in crate::stacks) fn parse(file: &'file File) -> Option<Self> {
        Self::parse_class::<Elf64>(file).or_else(|| Self::parse_class::<Elf32>(file))
    }

    fn parse_class<H: FileHeader<Endian = Le>>(file: &'file File) -> Option<Self> {
        let header = read_at(file, 0, size_of::<H>() as u64)?;
        let header = H::parse(header.as_slice()).ok()?;
        let headers = table(
            file,
            header.e_phoff(Le).into(),
            header.e_phnum(Le),
            |entry: &H::ProgramHeader| Some(*entry),
        )?;
        let segments = headers
            .iter()
            .filter(|entry| entry.p_type(Le) == elf::PT_LOAD)
            .map(|entry| Segment {
                address: entry.p_vaddr(Le).into(),
                offset: entry.p_offset(Le).into(),
                size: entry.p_filesz(Le).into(),
                is_code: entry.p_flags(Le) & elf::PF_X != 0,
                is_writable: entry.p_flags(Le) & elf::PF_W != 0,
            });
        let sections = table(
            file,
            header.e_shoff(Le).into(),
            header.e_shnum(Le),
            |entry: &H::SectionHeader| {
                Some(Section {
                    name: entry.sh_name(Le) as usize,
                    address: entry.sh_addr(Le).into(),
                    offset: entry.sh_offset(Le).into(),
                    size: entry.sh_size(Le).into(),
                    link: entry.sh_link(Le) as usize,
                    is_compressed: entry.sh_flags(Le).into() & u64::from(elf::SHF_COMPRESSED) != 0,
                    is_code: entry.sh_flags(Le).into() & u64::from(elf::SHF_EXECINSTR) != 0,
                    has_bytes: entry.sh_type(Le) != elf::SHT_NOBITS,
                })
            },
        )
        .unwrap_or_default();
        let section_names = sections
            .get(usize::from(header.e_shstrndx(Le)))
            .and_then(|names| read_at(file, names.offset, names.size.min(MAX_NAMES_SIZE)))
            .unwrap_or_default();
        let metadata = file.metadata().ok()?;
        // A hole takes no blocks. Some file systems, such as those of FUSE, may count none at all.
        let size_on_disk = match metadata.blocks() {
            0 => metadata.len(),
            blocks => blocks.saturating_mul(BLOCK_SIZE).min(metadata.len()),
        };
        let mut parsed = Self {
            size_on_disk,
            failure: Cell::default(),
            file,
            is_64: header.is_type_64(),
            machine: header.e_machine(Le),
            entry: header.e_entry(Le).into(),
            segments: Segments(segments.collect()),
            sections,
            section_names,
        };
        if parsed.section_names.is_empty() {
            parsed.make_up_sections::<H>(&headers);
        }
        Some(parsed)
    }

    fn find(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| {
            let rest = self
                .section_names
                .get(section.name..)
                .and_then(|text| text.strip_prefix(name.as_bytes()));
            section.has_bytes && rest.is_some_and(|rest| rest.first() == Some(&0))
        })
    }

    pub(in crate::stacks) fn section_address(&self, name: &str) -> Option<u64> {
        self.find(name).map(|section| section.address)
    }

    pub(in crate::stacks) fn section(&self, name: &str) -> Option<Vec<u8>> {
        self.contents(self.find(name)?)
    }

    /// The most memory that one kind of table may take, such as the symbols or all of the DWARF.
    pub(in crate::stacks) fn max_table_size(&self) -> u64 {
        self.size_on_disk
            .saturating_mul(MAX_EXPANSION)
            .saturating_add(MAX_SIZE_OF_ANY_FILE)
    }

    /// The memory that `section` would take for `name`, by the file's headers.
    pub(in crate::stacks) fn section_size(&self, name: &str) -> u64 {
        self.find(name).map_or(0, |section| self.size_of(section))
    }

    /// The memory that `symbols` would take for `table`, by the file's headers.
    pub(in crate::stacks) fn symbols_size(&self, table: &str) -> u64 {
        let names = self
            .find(table)
            .and_then(|table| self.sections.get(table.link));
        self.section_size(table)
            .saturating_add(names.map_or(0, |names| self.size_of(names)))
    }

    pub(in crate::stacks) fn note_failure(&self, cause: Unreadable) {
        self.failure.set(self.failure.get().or(Some(cause)));
    }

    /// Tells the user if a section of this file, which is at `path`, could not be read.
    pub(in crate::stacks) fn report_failure(&self, path: &Path) {
        if let Some(cause) = self.failure.get() {
            cause.report(path);
        }
    }

    fn size_of(&self, section: &Section) -> u64 {
        self.packing(section)
            .map_or(section.size, |packing| packing.plain_size)
    }

    fn packing(&self, section: &Section) -> Option<Packing> {
        match (section.is_compressed, self.is_64) {
            (false, _) => None,
            (true, true) => Packing::read::<Elf64>(self.file, section.offset),
            (true, false) => Packing::read::<Elf32>(self.file, section.offset),
        }
    }

    fn contents(&self, section: &Section) -> Option<Vec<u8>> {
        self.read(section)
            .inspect_err(|&cause| self.note_failure(cause))
            .ok()
    }

    fn read(&self, section: &Section) -> Result<Vec<u8>, Unreadable> {
        let packing = self.packing(section);
        let plain_size = packing.as_ref().map_or(0, |packing| packing.plain_size);
        if section.size.max(plain_size) > self.max_table_size().min(MAX_SECTION_SIZE) {
            return Err(Unreadable::TablesTooLarge);
        }
        let mut bytes = try_read_at(self.file, section.offset, section.size)?;
        let Some(packing) = packing else {
            return Ok(bytes);
        };
        let packed = bytes
            .get_mut(packing.header_size..)
            .ok_or(Unreadable::Damaged)?;
        compressed::unpack(packing.format, packed, plain_size)
    }

    /// `table` is `.symtab` or `.dynsym`.
    pub(in crate::stacks) fn symbols(&self, table: &str) -> Option<Symbols> {
        let table = self.find(table)?;
        let entries = self.contents(table)?;
        Some(Symbols {
            all: if self.is_64 {
                defined::<Elf64>(&entries)?
            } else {
                defined::<Elf32>(&entries)?
            },
            names: SymbolNames(self.contents(self.sections.get(table.link)?)?),
        })
    }

    pub(in crate::stacks) fn build_id(&self) -> Option<Vec<u8>> {
        const SIZE_OFFSET: usize = 4;
        let note = self.section(BUILD_ID)?;
        let size = value_at::<u32>(&note, SIZE_OFFSET)? as usize;
        Some(
            note.get(NOTE_HEAD..)?
                .get(..size)
                .filter(|id| (1..=MAX_BUILD_ID_SIZE).contains(&id.len()))?
                .to_vec(),
        )
    }
}

fn table<Entry: pod::Pod, T>(
    file: &File,
    offset: u64,
    count: u16,
    pick: impl Fn(&Entry) -> Option<T>,
) -> Option<Vec<T>> {
    if count == 0 {
        return Some(Vec::new());
    }
    let bytes = read_at(file, offset, u64::from(count) * size_of::<Entry>() as u64)?;
    Some(
        pod::slice_from_all_bytes(&bytes)
            .ok()?
            .iter()
            .filter_map(pick)
            .collect(),
    )
}

fn defined<H: FileHeader<Endian = Le>>(entries: &[u8]) -> Option<Vec<Symbol>> {
    let entries: &[H::Sym] = pod::slice_from_all_bytes(entries).ok()?;
    let symbols = entries
        .iter()
        .filter(|entry| !entry.is_undefined(Le))
        .map(|entry| Symbol {
            name: entry.st_name(Le),
            address: entry.st_value(Le).into(),
            size: entry.st_size(Le).into(),
            is_function: matches!(entry.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC),
            is_global: entry.st_bind() != elf::STB_LOCAL,
        });
    Some(symbols.collect())
}

/// What the header of a compressed section says.
struct Packing {
    format: u32,
    plain_size: u64,
    header_size: usize,
}

impl Packing {
    fn read<H: FileHeader<Endian = Le>>(file: &File, offset: u64) -> Option<Self> {
        let header_size = size_of::<H::CompressionHeader>();
        let bytes = read_at(file, offset, header_size as u64)?;
        let (header, _) = pod::from_bytes::<H::CompressionHeader>(&bytes).ok()?;
        Some(Self {
            format: header.ch_type(Le),
            plain_size: header.ch_size(Le).into(),
            header_size,
        })
    }
}
