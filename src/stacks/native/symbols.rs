//! Names and source lines for the addresses of one binary.

use std::path::Path;
use std::rc::Rc;

use gimli::{Dwarf, EndianReader, LittleEndian, SectionId};

use super::debug_file;
use super::demangle::demangle;
use crate::stacks::files::Root;
use crate::stacks::files::elf::{Elf, Symbols};
use crate::stacks::files::limits::Budget;
use crate::stacks::frame::{Source, text};

/// Compilers do not nest inlined functions this deeply, but a crafted file can.
const MAX_INLINED: usize = 64;
/// Of the symbols at one address, only this many are compared to find the best name.
const MAX_ALIASES: usize = 256;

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

type Reader = EndianReader<LittleEndian, SharedBytes>;

#[derive(Default)]
pub(super) struct Symbolizer {
    /// These are sorted by address.
    functions: Symbols,
    dwarf: Option<addr2line::Context<Reader>>,
}

impl Symbolizer {
    pub(super) fn load(
        binary: &Elf,
        path: &Path,
        root: Option<&Root>,
        budget: &mut Budget,
    ) -> Self {
        let has_dwarf = binary.section_address(".debug_info").is_some();
        let separate = if has_dwarf {
            None
        } else {
            debug_file::find(binary, path, root)
        };
        let separate = separate
            .as_ref()
            .and_then(|(file, path)| Some((Elf::parse(file)?, path.as_path())));
        let (debug, debug_path) = separate
            .as_ref()
            .map_or((binary, path), |(elf, path)| (elf, path));

        let mut symbols = |elf: &Elf, table| {
            budget
                .admits(elf, elf.symbols_size(table))
                .then(|| elf.symbols(table))?
        };
        let mut functions = separate
            .as_ref()
            .and_then(|(debug, _)| symbols(debug, ".symtab"))
            .or_else(|| symbols(binary, ".symtab"))
            .or_else(|| symbols(binary, ".dynsym"))
            .unwrap_or_default();
        functions
            .all
            .retain(|symbol| symbol.is_function && symbol.size > 0);
        functions.all.sort_unstable_by_key(|symbol| symbol.address);
        let dwarf = load_dwarf(debug, debug_path, root, budget);
        debug.report_failure(debug_path);
        Self { functions, dwarf }
    }

    /// The functions at `address`, innermost inlined one first. There is always at least one.
    pub(super) fn sources(&self, address: u64) -> Vec<Source> {
        let mut sources = self.dwarf_sources(address).unwrap_or_default();
        if sources.is_empty() {
            sources.push(Source::default());
        }
        // DWARF knows a library's function by its inner name (__GI___open), and a static C++ one
        // without its namespace. The symbol is better, unless it names a clone such as f.part.0.
        if let Some(outermost) = sources.last_mut()
            && let Some(symbol) = self.symbol(address)
            && (outermost.function.is_none() || !symbol.contains('.'))
        {
            outermost.function = Some(demangle(symbol));
        }
        sources
    }

    fn symbol(&self, address: u64) -> Option<&str> {
        let Symbols { all, names } = &self.functions;
        let before = &all[..all.partition_point(|symbol| symbol.address <= address)];
        let start = before.last()?.address;
        let aliases = before
            .iter()
            .rev()
            .take_while(|symbol| symbol.address == start)
            .take(MAX_ALIASES);
        let public = aliases
            .filter(|symbol| address - start < symbol.size)
            .min_by_key(|symbol| {
                let name = names.of(symbol);
                (!symbol.is_global, name.starts_with(b"_"), name.len(), name)
            })?;
        str::from_utf8(names.of(public)).ok()?.split('@').next()
    }

    fn dwarf_sources(&self, address: u64) -> Option<Vec<Source>> {
        let mut frames = self
            .dwarf
            .as_ref()?
            .find_frames(address)
            .skip_all_loads()
            .ok()?;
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
}

fn load_dwarf(
    debug: &Elf,
    path: &Path,
    root: Option<&Root>,
    budget: &mut Budget,
) -> Option<addr2line::Context<Reader>> {
    debug.section_address(".debug_info")?;
    let mut dwarf = read_sections(debug, budget)?;
    if let Some((file, path)) = debug_file::find_supplement(debug, path, root)
        && let Some(supplement) = Elf::parse(&file)
    {
        if let Some(shared) = read_sections(&supplement, budget) {
            dwarf.set_sup(shared);
        }
        supplement.report_failure(&path);
    }
    addr2line::Context::from_dwarf(dwarf).ok()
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
        Ok::<_, ()>(Reader::new(SharedBytes(Rc::new(bytes)), LittleEndian))
    };
    Dwarf::load(section)
        .inspect_err(|()| budget.used -= size)
        .ok()
}
