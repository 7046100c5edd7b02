//! Names and source lines for the addresses of one binary.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use super::GoFrame;
use super::demangle::demangle;
use super::dwarf::DebugInfo;
use super::go::GoTable;
use super::mini_debug_info;
use crate::stacks::files::Root;
use crate::stacks::files::elf::{Elf, Symbols};
use crate::stacks::files::limits::Budget;
use crate::stacks::frame::Source;

/// Of the symbols at one address, only this many are compared to find the best name.
const MAX_ALIASES: usize = 256;

#[derive(Default)]
pub(super) struct Symbolizer {
    go: Option<GoTable>,
    /// The functions of each symbol table, sorted by address.
    functions: Vec<Symbols>,
    dwarf: Option<DebugInfo>,
}

impl Symbolizer {
    /// `separate` is the binary's debug file, and where that is.
    pub(super) fn load(
        binary: &Elf,
        path: &Path,
        separate: Option<(&Elf, &Path)>,
        root: Option<&Root>,
        budget: &mut Budget,
    ) -> Self {
        let (debug, debug_path) = separate.unwrap_or((binary, path));
        let go = GoTable::load(binary, budget);
        let mut symbols = |elf: &Elf, table| {
            budget
                .admits(elf, elf.symbols_size(table))
                .then(|| elf.symbols(table))?
        };
        let full = separate
            .and_then(|(debug, _)| symbols(debug, ".symtab"))
            .or_else(|| symbols(binary, ".symtab"));
        let tables = match full {
            Some(full) => [Some(full), None],
            // Each of these leaves out what the other has.
            None => [
                symbols(binary, ".dynsym"),
                mini_debug_info::symbols(binary, budget),
            ],
        };
        let functions = tables.into_iter().flatten().map(only_functions).collect();
        let dwarf = DebugInfo::load(debug, debug_path, path, root, budget);
        debug.report_failure(debug_path);
        Self {
            go,
            functions,
            dwarf,
        }
    }

    pub(super) fn read_split_units(&self, address: u64, root: Option<&Root>) {
        if let Some(dwarf) = &self.dwarf {
            dwarf.read_split_units(address, root);
        }
    }

    /// The functions at `address`, innermost inlined one first. There is always at least one.
    pub(super) fn sources(&self, address: u64) -> Vec<Source> {
        if let Some(sources) = self.go.as_ref().and_then(|go| go.sources(address)) {
            return sources;
        }
        let mut tables = self.functions.iter();
        let (symbol, extent) = tables.find_map(|table| symbol_at(table, address)).unzip();
        let dwarf = self.dwarf.as_ref();
        let found = dwarf.and_then(|dwarf| dwarf.sources(address, extent));
        let mut sources = found.unwrap_or_default();
        if sources.is_empty() {
            sources.push(Source::default());
        }
        // DWARF knows a library's function by its inner name (__GI___open), and a static C++ one
        // without its namespace. The symbol is better, unless it names a clone such as f.part.0.
        if let Some(outermost) = sources.last_mut()
            && let Some(symbol) = symbol
            && (outermost.function.is_none() || !symbol.contains('.'))
        {
            outermost.function = Some(demangle(symbol));
        }
        sources
    }

    pub(super) fn symbol_at(&self, address: u64) -> Option<(Rc<str>, u64)> {
        let (name, range) = self
            .functions
            .iter()
            .find_map(|table| symbol_at(table, address))?;
        Some((demangle(name), range.start))
    }

    pub(super) fn go_frame(&self, address: u64) -> Option<GoFrame> {
        self.go.as_ref()?.frame(address)
    }

    pub(super) fn function_entries(&self) -> impl Iterator<Item = u64> {
        let symbols = self.functions.iter().flat_map(|table| &table.all);
        symbols.map(|symbol| symbol.address)
    }
}

fn only_functions(mut table: Symbols) -> Symbols {
    table
        .all
        .retain(|symbol| symbol.is_function && symbol.size > 0);
    table.all.sort_unstable_by_key(|symbol| symbol.address);
    table
}

/// Its name and its addresses.
fn symbol_at(Symbols { all, names }: &Symbols, address: u64) -> Option<(&str, Range<u64>)> {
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
    let name = str::from_utf8(names.of(public)).ok()?.split('@').next()?;
    Some((name, start..start.saturating_add(public.size)))
}
