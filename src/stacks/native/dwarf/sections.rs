//! Reads the sections of DWARF, and hides the code that the linker discarded.

use std::cell::Cell;
use std::rc::Rc;

use gimli::{EndianReader, LittleEndian, Relocate, RelocateReader, SectionId};

use super::meter::Metered;
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;

/// The sections that hold functions and lines. Those for variables are large and of no use here.
const SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugCuIndex,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// gimli cuts each unit's part out of these sections of a package too, and fails if one is missing.
const MORE_SECTIONS_OF_PACKAGE: [SectionId; 4] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

/// Lets gimli share a section without copying it into an `Rc<[u8]>`.
#[derive(Clone, Debug)]
pub(super) struct SharedBytes(Rc<Vec<u8>>);

impl std::ops::Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: the vector is never changed, so its bytes stay in place while the value moves.
unsafe impl gimli::StableDeref for SharedBytes {}
// SAFETY: a clone shares the same vector.
unsafe impl gimli::CloneStableDeref for SharedBytes {}

/// An address below which there is no code.
///
/// A linker that discards a function keeps its DWARF, and moves it to address 0 or close by. A
/// large function then covers live code. So each address below this one is read as the mark that
/// DWARF has for discarded code.
#[derive(Clone, Debug, Default)]
pub(super) struct Floor(Rc<Cell<u64>>);

impl Floor {
    pub(super) fn raise_to(&self, address: u64) {
        self.0.set(address);
    }
}

impl Relocate for Floor {
    fn relocate_address(&self, _: usize, address: u64) -> gimli::Result<u64> {
        Ok(if address < self.0.get() {
            u64::MAX
        } else {
            address
        })
    }

    fn relocate_offset(&self, _: usize, offset: usize) -> gimli::Result<usize> {
        Ok(offset)
    }
}

pub(super) type Reader = RelocateReader<Metered<EndianReader<LittleEndian, SharedBytes>>, Floor>;

pub(super) fn reader(bytes: Vec<u8>, floor: Floor) -> Reader {
    let bytes = EndianReader::new(SharedBytes(Rc::new(bytes)), LittleEndian);
    RelocateReader::new(Metered(bytes), floor)
}

/// The sections of one file, which gimli takes one by one.
pub(super) struct Sections(Vec<(SectionId, Vec<u8>)>);

impl Sections {
    pub(super) fn read(elf: &Elf, budget: &mut Budget) -> Option<Self> {
        Self::read_named(elf, budget, &SECTIONS, |id| Some(id.name()))
    }

    /// For a `.dwo` file.
    pub(super) fn read_split(elf: &Elf, budget: &mut Budget) -> Option<Self> {
        Self::read_named(elf, budget, &SECTIONS, SectionId::dwo_name)
    }

    /// For a `.dwp` file.
    pub(super) fn read_package(elf: &Elf, budget: &mut Budget) -> Option<Self> {
        let wanted = [&SECTIONS[..], &MORE_SECTIONS_OF_PACKAGE].concat();
        Self::read_named(elf, budget, &wanted, SectionId::dwo_name)
    }

    /// Reads all of the sections or none, since each is of no use without the others.
    fn read_named(
        elf: &Elf,
        budget: &mut Budget,
        wanted: &[SectionId],
        name_of: fn(SectionId) -> Option<&'static str>,
    ) -> Option<Self> {
        let present = wanted.iter().filter_map(|&id| {
            let name = name_of(id)?;
            elf.section_address(name).and(Some((id, name)))
        });
        let sizes = present.clone().map(|(_, name)| elf.section_size(name));
        let size = sizes.fold(0, u64::saturating_add);
        budget.admits_dwarf(elf, size).then_some(())?;
        let all: Option<_> = present
            .map(|(id, name)| Some((id, elf.section(name)?)))
            .collect();
        if all.is_none() {
            budget.used -= size;
        }
        all.map(Self)
    }

    /// A section that the file lacks is empty.
    pub(super) fn take(&mut self, id: SectionId, floor: Floor) -> gimli::Result<Reader> {
        let found = self.0.iter_mut().find(|(known, _)| *known == id);
        let bytes = found.map(|(_, bytes)| std::mem::take(bytes));
        Ok(reader(bytes.unwrap_or_default(), floor))
    }
}
