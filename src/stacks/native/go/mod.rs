//! The table that a Go program keeps for its own tracebacks, even when it is stripped.
//!
//! The linker calls it `.gopclntab`. Go's `src/runtime/symtab.go` defines it.

mod function;
mod inlined;
mod module;

use std::ops::Range;

use super::{GoFrame, MAX_INLINED};
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{split_at_nul, value_at};
use crate::stacks::frame::{Source, text};
use function::Function;
use module::{Format, Module};

/// A longer name is ignored.
const MAX_NAME_SIZE: usize = 1 << 16;

/// `Module` describes the fields.
pub(super) struct GoTable {
    format: Format,
    instruction_size: u8,
    function_count: usize,
    text_start: u64,
    names: Vec<u8>,
    units: Vec<u8>,
    files: Vec<u8>,
    values: Vec<u8>,
    functions: Vec<u8>,
    inlined_calls: Vec<u8>,
}

impl GoTable {
    pub(super) fn load(elf: &Elf, budget: &mut Budget) -> Option<Self> {
        let module = Module::find(elf)?;
        let parts = [
            module.names,
            module.units,
            module.files,
            module.values,
            module.functions,
        ];
        let size_of = |part: &Range<u64>| part.end.saturating_sub(part.start);
        let size = parts.iter().map(size_of).fold(0, u64::saturating_add);
        budget.admits(elf, size).then_some(())?;
        let [names, units, files, values, functions] =
            parts.map(|part| elf.read_up_to(part.start, size_of(&part)));
        let mut table = Self {
            format: module.format,
            instruction_size: module.instruction_size,
            function_count: module.function_count,
            text_start: module.text.start,
            names: names?,
            units: units?,
            files: files?,
            values: values?,
            functions: functions?,
            inlined_calls: Vec::new(),
        };
        // A linker that moved parts of a very large text apart has made the offsets wrong.
        let [text_size, _] = table.index_entry(table.function_count)?;
        (u64::from(text_size) == size_of(&module.text)).then_some(())?;
        table.inlined_calls = table
            .read_inlined_calls(elf, &module.function_data_candidates, budget)
            .unwrap_or_default();
        Some(table)
    }

    /// The functions at `address`, innermost inlined one first. Code that is not Go's has `None`.
    pub(super) fn sources(&self, address: u64) -> Option<Vec<Source>> {
        let (function, mut offset) = self.function_at(address)?;
        // Only a function's tables tell where it ends.
        function.line(offset)?;
        let name = function.name()?;
        let source = |name, offset| Source {
            function: Some(text(name)),
            file: function.file(offset).map(text),
            line: function.line(offset),
        };
        let mut sources = Vec::new();
        while let Some(index) = function.inlined_call(offset) {
            let call = function
                .inlined_calls()
                .and_then(|list| self.inlined_call(list, index))
                .filter(|_| sources.len() < MAX_INLINED);
            let Some(call) = call else {
                // The line is that of some inlined function, so it must not go with this name.
                sources.push(Source {
                    function: Some(text(name)),
                    ..Source::default()
                });
                return Some(sources);
            };
            sources.push(source(call.function, offset));
            offset = call.place;
        }
        sources.push(source(name, offset));
        Some(sources)
    }

    pub(super) fn frame(&self, address: u64) -> Option<GoFrame> {
        let (function, offset) = self.function_at(address)?;
        function.frame(offset)
    }

    /// Where a function starts within the text, and where its record is.
    fn index_entry(&self, index: usize) -> Option<[u32; 2]> {
        value_at(&self.functions, index.checked_mul(8)?)
    }

    fn function(&self, index: usize) -> Option<Function<'_>> {
        let [_, record] = self.index_entry(index)?;
        Some(Function::new(self, self.functions.get(record as usize..)?))
    }

    /// The last function that starts at or before `address`, and how far before.
    fn function_at(&self, address: u64) -> Option<(Function<'_>, u32)> {
        let offset = u32::try_from(address.checked_sub(self.text_start)?).ok()?;
        let entries = self
            .functions
            .as_chunks::<8>()
            .0
            .get(..self.function_count)?;
        let index = entries
            .partition_point(|entry| value_at::<u32>(entry, 0) <= Some(offset))
            .checked_sub(1)?;
        let [start, _] = self.index_entry(index)?;
        Some((self.function(index)?, offset.checked_sub(start)?))
    }

    fn name(&self, offset: u32) -> Option<&str> {
        string_at(&self.names, offset)
    }

    fn file(&self, index: u32) -> Option<&str> {
        string_at(&self.files, value_at(&self.units, index as usize * 4)?)
    }
}

/// An offset into the middle of a string shows that it was read from the wrong place.
fn string_at(strings: &[u8], offset: u32) -> Option<&str> {
    let (before, rest) = strings.split_at_checked(offset as usize)?;
    before.last().is_none_or(|&byte| byte == 0).then_some(())?;
    str::from_utf8(split_at_nul(&rest[..rest.len().min(MAX_NAME_SIZE)])?.0).ok()
}
