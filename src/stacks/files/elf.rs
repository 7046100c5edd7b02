//! The segments, sections and symbols of an ELF file of either class, read with bounds.

use std::fs::File;
use std::io::Read;

use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, elf, pod};

use super::{read_at, split_at_nul, value_at};

const MAX_SECTION_SIZE: u64 = 1 << 30;
const MAX_NAMES_SIZE: u64 = 1 << 20;
const PAGE_SIZE: u64 = 4096;

type Elf32 = elf::FileHeader32<Le>;
type Elf64 = elf::FileHeader64<Le>;

#[derive(Clone)]
struct Segment {
    address: u64,
    offset: u64,
    size: u64,
    is_code: bool,
}

/// Where a file's bytes lie in its own address space, the one that symbols and DWARF use.
#[derive(Clone, Default)]
pub(in crate::stacks) struct Segments(Vec<Segment>);

impl Segments {
    /// The address of the first byte of a mapping of code that starts at `offset` in the file.
    pub(in crate::stacks) fn code_address(&self, offset: u64) -> Option<u64> {
        let holds = |segment: &&Segment| {
            let pages =
                segment.offset & !(PAGE_SIZE - 1)..segment.offset.saturating_add(segment.size);
            segment.is_code && pages.contains(&offset)
        };
        let segment = self.0.iter().find(holds)?;
        Some(
            segment
                .address
                .wrapping_add(offset.wrapping_sub(segment.offset)),
        )
    }

    /// What the file holds for `size` bytes at `address`.
    pub(in crate::stacks) fn read(&self, file: &File, address: u64, size: u64) -> Option<Vec<u8>> {
        self.0.iter().find_map(|segment| {
            let within = address.checked_sub(segment.address)?;
            (within.checked_add(size)? <= segment.size).then_some(())?;
            read_at(file, segment.offset.checked_add(within)?, size)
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
            .and_then(split_at_nul)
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
    pub segments: Segments,
    sections: Vec<Section>,
    section_names: Vec<u8>,
}

impl<'file> Elf<'file> {
    pub(in crate::stacks) fn parse(file: &'file File) -> Option<Self> {
        Self::parse_class::<Elf64>(file).or_else(|| Self::parse_class::<Elf32>(file))
    }

    fn parse_class<H: FileHeader<Endian = Le>>(file: &'file File) -> Option<Self> {
        let header = read_at(file, 0, size_of::<H>() as u64)?;
        let header = H::parse(header.as_slice()).ok()?;
        let segments = table(
            file,
            header.e_phoff(Le).into(),
            header.e_phnum(Le),
            |entry: &H::ProgramHeader| {
                (entry.p_type(Le) == elf::PT_LOAD).then(|| Segment {
                    address: entry.p_vaddr(Le).into(),
                    offset: entry.p_offset(Le).into(),
                    size: entry.p_filesz(Le).into(),
                    is_code: entry.p_flags(Le) & elf::PF_X != 0,
                })
            },
        )?;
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
                    has_bytes: entry.sh_type(Le) != elf::SHT_NOBITS,
                })
            },
        )
        .unwrap_or_default();
        let section_names = sections
            .get(usize::from(header.e_shstrndx(Le)))
            .and_then(|names| read_at(file, names.offset, names.size.min(MAX_NAMES_SIZE)))
            .unwrap_or_default();
        Some(Self {
            file,
            is_64: header.is_type_64(),
            segments: Segments(segments),
            sections,
            section_names,
        })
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

    fn contents(&self, section: &Section) -> Option<Vec<u8>> {
        let file_size = self.file.metadata().ok()?.len();
        (section.size <= MAX_SECTION_SIZE.min(file_size)).then_some(())?;
        let bytes = read_at(self.file, section.offset, section.size)?;
        match (section.is_compressed, self.is_64) {
            (false, _) => Some(bytes),
            (true, true) => decompress::<Elf64>(&bytes),
            (true, false) => decompress::<Elf32>(&bytes),
        }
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
        // A note is three words (the second is the size of its value), then "GNU\0", then the value.
        let note = self.section(".note.gnu.build-id")?;
        let size = value_at::<u32>(&note, 4)? as usize;
        Some(
            note.get(16..)?
                .get(..size)
                .filter(|id| id.len() <= 64)?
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

fn decompress<H: FileHeader<Endian = Le>>(bytes: &[u8]) -> Option<Vec<u8>> {
    let (header, data) = pod::from_bytes::<H::CompressionHeader>(bytes).ok()?;
    let limit = header.ch_size(Le).into().min(MAX_SECTION_SIZE);
    match header.ch_type(Le) {
        elf::ELFCOMPRESS_ZLIB => {
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data, limit as usize).ok()
        }
        elf::ELFCOMPRESS_ZSTD => {
            let (mut rest, mut plain) = (data, Vec::new());
            while !rest.is_empty() && (plain.len() as u64) < limit {
                let frame = ruzstd::decoding::StreamingDecoder::new(&mut rest).ok()?;
                frame
                    .take(limit - plain.len() as u64)
                    .read_to_end(&mut plain)
                    .ok()?;
            }
            Some(plain)
        }
        _ => None,
    }
}
