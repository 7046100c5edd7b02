//! Makes up the sections of a file that has no section headers, from what the loader reads.

use gimli::{BaseAddresses, EhFrameHdr, LittleEndian};
use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, NoteIterator, ProgramHeader};
use object::{LittleEndian as Le, elf, pod};

use super::{Elf, Section};
use crate::stacks::files::read_at;

/// Linkers write about a dozen program headers.
const MAX_HEADERS: usize = 256;
/// Only this much of the notes, or of the entries for the dynamic loader, is read.
const MAX_LIST_SIZE: u64 = 64 << 10;
/// No header gives the size of a hash table. This is enough for over a million symbols.
const MAX_HASH_TABLE_SIZE: u64 = 8 << 20;

impl Elf<'_> {
    pub(super) fn make_up_sections<H: FileHeader<Endian = Le>>(
        &mut self,
        headers: &[H::ProgramHeader],
    ) {
        self.sections.clear();
        let of_type = |kind| {
            let all = headers.iter().take(MAX_HEADERS);
            all.filter(move |header| header.p_type(Le) == kind)
        };
        if let Some(index) = of_type(elf::PT_GNU_EH_FRAME).next() {
            self.make_up_unwind_table(index.p_vaddr(Le).into(), index.p_filesz(Le).into());
        }
        if let Some(header) = of_type(elf::PT_DYNAMIC).next() {
            self.make_up_dynamic_tables::<H>(header);
        }
        of_type(elf::PT_NOTE).find_map(|header| self.make_up_build_id::<H>(header));
    }

    /// A section whose size is not known reaches to the end of its segment.
    fn add_section(&mut self, name: &str, address: u64, size: Option<u64>) -> Option<&mut Section> {
        let (offset, rest) = self.segments.locate(address)?;
        self.sections.push(Section {
            name: self.section_names.len(),
            address,
            offset,
            size: size.unwrap_or(rest).min(rest),
            link: 0,
            is_compressed: false,
            is_code: false,
            has_bytes: true,
        });
        self.section_names.extend(name.bytes().chain([0]));
        self.sections.last_mut()
    }

    fn make_up_unwind_table(&mut self, index_address: u64, index_size: u64) -> Option<()> {
        let index = self.read_up_to(index_address, index_size)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
        let index = EhFrameHdr::new(&index, LittleEndian)
            .parse(&bases, if self.is_64 { 8 } else { 4 })
            .ok()?;
        self.add_section(".eh_frame", index.eh_frame_ptr().direct().ok()?, None)?;
        Some(())
    }

    fn make_up_build_id<H: FileHeader<Endian = Le>>(
        &mut self,
        header: &H::ProgramHeader,
    ) -> Option<()> {
        let bytes = self.list::<H>(header)?;
        let id = NoteIterator::<H>::new(Le, header.p_align(Le), &bytes)
            .ok()?
            .map_while(Result::ok)
            .find(|note| note.name() == b"GNU" && note.n_type(Le) == elf::NT_GNU_BUILD_ID)?
            .desc();
        let within = (id.as_ptr().addr() - bytes.as_ptr().addr()).checked_sub(super::NOTE_HEAD)?;
        let address = header.p_vaddr(Le).into().checked_add(within as u64)?;
        let size = (super::NOTE_HEAD + id.len()) as u64;
        self.add_section(super::BUILD_ID, address, Some(size))?;
        Some(())
    }

    fn make_up_dynamic_tables<H: FileHeader<Endian = Le>>(
        &mut self,
        header: &H::ProgramHeader,
    ) -> Option<()> {
        let bytes = self.list::<H>(header)?;
        let count = bytes.len() / size_of::<H::Dyn>();
        let (entries, _) = pod::slice_from_bytes::<H::Dyn>(&bytes, count).ok()?;
        let value = |tag| {
            let mut listed = entries
                .iter()
                .take_while(|entry| entry.tag32(Le) != Some(elf::DT_NULL));
            let entry = listed.find(|entry| entry.tag32(Le) == Some(tag))?;
            Some(entry.d_val(Le).into())
        };
        if let Some(address) = value(elf::DT_RELA) {
            self.add_section(".rela.dyn", address, value(elf::DT_RELASZ));
        }

        // Only the hash tables tell how many symbols there are.
        let hash_table = |tag| self.read_up_to(value(tag)?, MAX_HASH_TABLE_SIZE);
        let symbols = match hash_table(elf::DT_GNU_HASH) {
            Some(table) => GnuHashTable::<H>::parse(Le, &table)
                .ok()?
                .symbol_table_length(Le)?,
            None => HashTable::<H>::parse(Le, &hash_table(elf::DT_HASH)?)
                .ok()?
                .symbol_table_length(),
        };
        let size = u64::from(symbols) * size_of::<H::Sym>() as u64;
        let names = self.sections.len();
        self.add_section(".dynstr", value(elf::DT_STRTAB)?, value(elf::DT_STRSZ))?;
        self.add_section(".dynsym", value(elf::DT_SYMTAB)?, Some(size))?
            .link = names;
        Some(())
    }

    fn list<H: FileHeader<Endian = Le>>(&self, header: &H::ProgramHeader) -> Option<Vec<u8>> {
        let (offset, size) = header.file_range(Le);
        read_at(self.file, offset, size.min(MAX_LIST_SIZE))
    }
}
