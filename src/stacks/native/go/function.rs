//! One function's record in Go's table, and the values that it gives for each of its addresses.

use std::cell::Cell;

use gimli::{EndianSlice, LittleEndian, Reader};

use super::GoTable;
use super::module::Format;
use crate::stacks::files::value_at;
use crate::stacks::native::GoFrame;

/// Where the fields of `runtime._func` are.
const NAME: usize = 4;
const FRAME_SIZE_TABLE: usize = 16;
const FILE_TABLE: usize = 20;
const LINE_TABLE: usize = 24;
const MORE_TABLES_COUNT: usize = 28;
const UNIT: usize = 32;
/// The record ends in two lists, of further tables and of data. These places in them are for inlining.
const INLINED_CALL_TABLE: usize = 2;
const INLINED_CALLS_DATA: usize = 3;
/// The entries that one lookup reads, in all tables together. Only a crafted table has this many.
const MAX_STEPS: usize = 1 << 20;

pub(super) struct Function<'a> {
    table: &'a GoTable,
    /// From the start of the record to the end of all records.
    record: &'a [u8],
    steps_left: Cell<usize>,
}

impl<'a> Function<'a> {
    pub(super) fn new(table: &'a GoTable, record: &'a [u8]) -> Self {
        Self {
            table,
            record,
            steps_left: MAX_STEPS.into(),
        }
    }

    fn field(&self, offset: usize) -> Option<u32> {
        value_at(self.record, offset)
    }

    fn fixed_size(&self) -> usize {
        match self.table.format {
            Format::Go118 => 40,
            Format::Go120 => 44,
        }
    }

    pub(super) fn name(&self) -> Option<&'a str> {
        self.table.name(self.field(NAME)?)
    }

    /// `offset` counts from the start of the function, here and below.
    pub(super) fn line(&self, offset: u32) -> Option<u32> {
        self.value(self.field(LINE_TABLE)?, offset)
    }

    pub(super) fn frame(&self, offset: u32) -> Option<GoFrame> {
        const WRITES_SP: u8 = 2;
        let flags = self.record.get(self.fixed_size() - 3)?;
        Some(GoFrame {
            size: self.value(self.field(FRAME_SIZE_TABLE)?, offset)?,
            moves_stack: flags & WRITES_SP != 0,
        })
    }

    pub(super) fn file(&self, offset: u32) -> Option<&'a str> {
        let within_unit = self.value(self.field(FILE_TABLE)?, offset)?;
        self.table.file(self.field(UNIT)?.checked_add(within_unit)?)
    }

    /// The index of the innermost inlined call, if the code at `offset` is that of one.
    pub(super) fn inlined_call(&self, offset: u32) -> Option<u32> {
        (self.field(MORE_TABLES_COUNT)? as usize > INLINED_CALL_TABLE).then_some(())?;
        let table = self.field(self.fixed_size() + 4 * INLINED_CALL_TABLE)?;
        self.value(table, offset)
    }

    /// Where the list of its inlined calls is, within the data of all functions.
    pub(super) fn inlined_calls(&self) -> Option<u32> {
        let data_count = *self.record.get(self.fixed_size() - 1)?;
        (usize::from(data_count) > INLINED_CALLS_DATA).then_some(())?;
        let index = self.field(MORE_TABLES_COUNT)? as usize + INLINED_CALLS_DATA;
        self.field(self.fixed_size() + 4 * index)
            .filter(|&offset| offset != u32::MAX)
    }

    /// A table is a run of pairs: a change of the value, and for how many instructions that holds.
    /// The value starts at -1, which stands for none.
    fn value(&self, table: u32, offset: u32) -> Option<u32> {
        (table != 0).then_some(())?;
        let mut pairs = EndianSlice::new(self.table.values.get(table as usize..)?, LittleEndian);
        let (mut value, mut end) = (-1_i32, 0_u64);
        for step in 0..self.steps_left.get() {
            self.steps_left.update(|left| left - 1);
            let change = pairs.read_uleb128_u32().ok()?;
            if change == 0 && step > 0 {
                break;
            }
            // The lowest bit is the sign.
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let instructions = pairs.read_uleb128_u32().ok()?;
            end += u64::from(instructions) * u64::from(self.table.instruction_size);
            if u64::from(offset) < end {
                return value.try_into().ok();
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_of_one_lookup_share_one_limit() {
        // Each pair adds 1 to the value, for one instruction.
        let table = GoTable {
            format: Format::Go120,
            instruction_size: 1,
            function_count: 0,
            text_start: 0,
            names: Vec::new(),
            units: Vec::new(),
            files: Vec::new(),
            values: [2, 1].repeat(MAX_STEPS),
            functions: Vec::new(),
            inlined_calls: Vec::new(),
        };
        let (function, far) = (Function::new(&table, &[]), MAX_STEPS as u32 / 2);
        assert_eq!([2, 2].map(|at| function.value(at, far)), [Some(far), None]);
    }
}
