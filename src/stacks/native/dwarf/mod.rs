//! The functions and lines that one binary's DWARF gives for an address.

mod meter;
mod sections;
mod split;

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupResult};
use gimli::{AbbreviationsCacheStrategy, Dwarf, DwarfFileType, SectionId, UnitOffset};

use super::demangle::demangle;
use super::{MAX_INLINED, debug_file};
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{Root, Unreadable};
use crate::stacks::frame::{Source, text};
use meter::Meter;
use sections::{Floor, Reader, Sections};
use split::SplitUnits;

struct Index {
    context: Context<Reader>,
    split: SplitUnits,
}

pub(super) struct DebugInfo {
    path: PathBuf,
    /// Split units need `.debug_addr`, so a file without that has none.
    may_be_split: bool,
    /// gold leaves a discarded function at its offset in its section, which may be a live address.
    is_from_gold: bool,
    /// The index grows as addresses are looked up, and is dropped if it passes its limit.
    index: RefCell<Option<(Index, Meter)>>,
}

impl DebugInfo {
    /// `debug`, which is at `path`, is the binary at `binary` or its debug file.
    pub(super) fn load(
        debug: &Elf,
        path: &Path,
        binary: &Path,
        root: Option<&Root>,
        budget: &mut Budget,
    ) -> Option<Self> {
        debug.section_address(".debug_info")?;
        let used_before = budget.used;
        let first_code = debug.first_code_address().unwrap_or(0);
        let (floor, floor_of_entries) = (Floor::default(), Floor::default());
        floor.raise_to(first_code);
        let mut sections = Sections::read(debug, budget)?;
        let mut dwarf = Dwarf::load(|id| match id {
            SectionId::DebugInfo => sections.take(id, floor_of_entries.clone()),
            // Its addresses count from that of their unit, and zeros end a list.
            SectionId::DebugRanges => sections.take(id, Floor::default()),
            _ => sections.take(id, floor.clone()),
        })
        .ok()?;
        if let Some(shared) = read_supplement(debug, path, root, budget) {
            dwarf.set_sup(shared);
        }
        let may_be_split = debug.section_address(".debug_addr").is_some();
        let package = root
            .filter(|_| may_be_split)
            .and_then(|root| split::read_package([binary, path], root, budget));

        let size = budget.used - used_before;
        let mut meter = Meter::new(debug.max_table_size().max(size), size);
        let indexed = meter.run(|| {
            // After dwz, thousands of units share one table of abbreviations.
            dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            Ok(Index {
                context: Context::from_dwarf(dwarf).map_err(|_| Unreadable::Damaged)?,
                split: SplitUnits::new(package, binary),
            })
        });
        // A live unit may have 0 as the base of its ranges. The units have been read by now, and
        // no function has.
        floor_of_entries.raise_to(first_code);
        match indexed.and_then(|index| index) {
            Ok(index) => Some(Self {
                path: path.to_owned(),
                may_be_split,
                is_from_gold: debug.section_address(".note.gnu.gold-version").is_some(),
                index: RefCell::new(Some((index, meter))),
            }),
            Err(cause) => {
                budget.used = used_before;
                cause.report(path);
                None
            }
        }
    }

    /// Reads the split units that `sources` will need for `address`.
    pub(super) fn read_split_units(&self, address: u64, root: Option<&Root>) {
        if self.may_be_split {
            self.with_index(|Index { context, split }| {
                context
                    .preload_units(address)
                    .try_for_each(|(wanted, add)| add(split.find(&wanted, root).map(Arc::new)))
                    .ok()
            });
        }
    }

    /// The functions at `address`, innermost inlined one first. `symbol` is the extent of the symbol there.
    pub(super) fn sources(&self, address: u64, symbol: Option<Range<u64>>) -> Option<Vec<Source>> {
        self.with_index(|Index { context, .. }| {
            let (sources, outermost) = look_up(context, address)?;
            if let Some(symbol) = symbol.filter(|_| self.is_from_gold) {
                has_range(context, outermost?, symbol, address)?.then_some(())?;
            }
            Some(sources)
        })
    }

    fn with_index<T>(&self, job: impl FnOnce(&Index) -> Option<T>) -> Option<T> {
        let mut kept = self.index.borrow_mut();
        let (index, meter) = kept.as_mut()?;
        meter.run(|| job(index)).unwrap_or_else(|cause| {
            cause.report(&self.path);
            *kept = None;
            None
        })
    }
}

/// Also gives the entry of the outermost function.
fn look_up(context: &Context<Reader>, address: u64) -> Option<(Vec<Source>, Option<UnitOffset>)> {
    let LookupResult::Output(Ok(mut frames)) = context.find_frames(address) else {
        return None;
    };
    let mut outermost = None;
    let frames = std::iter::from_fn(|| frames.next().ok()?);
    let frames = frames.inspect(|frame| outermost = frame.dw_die_offset);
    let sources = frames.map(|frame| Source {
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
    let sources: Vec<_> = sources.take(MAX_INLINED).collect();
    let has_function = sources.iter().any(|source| source.function.is_some());
    (has_function || !lacks_split_unit(context, address)).then_some((sources, outermost))
}

/// Whether `wanted` is one of the ranges of `function`, in the unit that holds `address`.
fn has_range(
    context: &Context<Reader>,
    function: UnitOffset,
    wanted: Range<u64>,
    address: u64,
) -> Option<bool> {
    let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
    let mut ranges = unit.die_ranges(&unit.entry(function).ok()?).ok()?;
    Some(std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end) == wanted))
}

/// Without its split unit, a line may be that of any function that was inlined at `address`.
fn lacks_split_unit(context: &Context<Reader>, address: u64) -> bool {
    let unit = context.find_dwarf_and_unit(address).skip_all_loads();
    unit.is_some_and(|unit| unit.dwo_id.is_some() && unit.dwarf.file_type == DwarfFileType::Main)
}

fn read_supplement(
    debug: &Elf,
    path: &Path,
    root: Option<&Root>,
    budget: &mut Budget,
) -> Option<Dwarf<Reader>> {
    let (file, path) = debug_file::find_supplement(debug, path, root)?;
    let supplement = Elf::parse(&file)?;
    let sections = Sections::read(&supplement, budget);
    supplement.report_failure(&path);
    let mut sections = sections?;
    Dwarf::load(|id| sections.take(id, Floor::default())).ok()
}
