//! The functions and lines that one binary's DWARF gives for an address.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use addr2line::Context;
use gimli::{AbbreviationsCacheStrategy, Dwarf, EndianReader, LittleEndian, SectionId};

use super::debug_file;
use super::demangle::demangle;
use super::meter::{Meter, Metered};
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{Root, Unreadable};
use crate::stacks::frame::{Source, text};

/// Compilers do not nest inlined functions this deeply, but a crafted file can.
const MAX_INLINED: usize = 64;

/// The sections that hold functions and lines. Those for variables are large and of no use here.
const SECTIONS: [SectionId; 9] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// Lets gimli share a section without copying it into an `Rc<[u8]>`.
#[derive(Clone, Debug)]
struct SharedBytes(Rc<Vec<u8>>);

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

type Reader = Metered<EndianReader<LittleEndian, SharedBytes>>;

pub(super) struct DebugInfo {
    path: PathBuf,
    /// The index grows as addresses are looked up, and is dropped if it passes its limit.
    index: RefCell<Option<(Context<Reader>, Meter)>>,
}

impl DebugInfo {
    pub(super) fn load(
        debug: &Elf,
        path: &Path,
        root: Option<&Root>,
        budget: &mut Budget,
    ) -> Option<Self> {
        debug.section_address(".debug_info")?;
        let used_before = budget.used;
        let mut dwarf = read_sections(debug, budget)?;
        if let Some((file, path)) = debug_file::find_supplement(debug, path, root)
            && let Some(supplement) = Elf::parse(&file)
        {
            if let Some(shared) = read_sections(&supplement, budget) {
                dwarf.set_sup(shared);
            }
            supplement.report_failure(&path);
        }
        let mut meter = Meter::new(debug.max_table_size(), budget.used - used_before);
        let indexed = meter.run(|| {
            // After dwz, thousands of units share one table of abbreviations.
            dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            Context::from_dwarf(dwarf).map_err(|_| Unreadable::Damaged)
        });
        match indexed.and_then(|context| context) {
            Ok(context) => Some(Self {
                path: path.to_owned(),
                index: RefCell::new(Some((context, meter))),
            }),
            Err(cause) => {
                budget.used = used_before;
                cause.report(path);
                None
            }
        }
    }

    /// The functions at `address`, innermost inlined one first.
    pub(super) fn sources(&self, address: u64) -> Option<Vec<Source>> {
        let mut index = self.index.borrow_mut();
        let (context, meter) = index.as_mut()?;
        meter
            .run(|| look_up(context, address))
            .unwrap_or_else(|cause| {
                cause.report(&self.path);
                *index = None;
                None
            })
    }
}

fn look_up(context: &Context<Reader>, address: u64) -> Option<Vec<Source>> {
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let sources = std::iter::from_fn(|| frames.next().ok()?).map(|frame| Source {
        function: frame
            .function
            .and_then(|name| Some(demangle(&name.raw_name().ok()?))),
        file: frame
            .location
            .as_ref()
            .and_then(|location| location.file)
            .map(text),
        line: frame.location.and_then(|location| location.line),
    });
    Some(sources.take(MAX_INLINED).collect())
}

/// Reads all of the sections or none, since each is of no use without the others.
fn read_sections(elf: &Elf, budget: &mut Budget) -> Option<Dwarf<Reader>> {
    let sizes = SECTIONS.map(|id| elf.section_size(id.name()));
    let size = sizes.into_iter().fold(0, u64::saturating_add);
    budget.admits_dwarf(elf, size).then_some(())?;
    let section = |id: SectionId| {
        let is_wanted = SECTIONS.contains(&id) && elf.section_address(id.name()).is_some();
        let bytes = if is_wanted {
            elf.section(id.name()).ok_or(())?
        } else {
            Vec::new()
        };
        let bytes = SharedBytes(Rc::new(bytes));
        Ok::<_, ()>(Metered(EndianReader::new(bytes, LittleEndian)))
    };
    Dwarf::load(section)
        .inspect_err(|()| budget.used -= size)
        .ok()
}
