//! Go's lists of the calls that it inlined into each function.

use super::GoTable;
use super::module::Format;
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::files::value_at;

/// Nothing gives the size of a list, so this much is read from where the last one starts.
const MAX_LAST_LIST_SIZE: u64 = 1 << 20;
/// An address is taken for that of the lists if this many of them begin with a possible call.
const LISTS_CHECKED: usize = 16;

pub(super) struct InlinedCall<'a> {
    pub function: &'a str,
    /// An instruction that has the line of the call, counted from the start of the outer function.
    pub place: u32,
}

impl GoTable {
    /// The data in which the lists lie. It starts at one of `candidates`.
    pub(super) fn read_inlined_calls(
        &self,
        elf: &Elf,
        candidates: &[u64],
        budget: &mut Budget,
    ) -> Option<Vec<u8>> {
        let lists = || {
            let functions = (0..self.function_count).map_while(|index| self.function(index));
            functions.filter_map(|function| Some((function.inlined_calls()?, function)))
        };
        let holds_lists = |start: &u64| {
            lists().take(LISTS_CHECKED).all(|(list, function)| {
                let address = start.wrapping_add(list.into());
                elf.read_up_to(address, self.call_size() as u64)
                    .and_then(|record| function.line(self.parse_call(&record)?.place))
                    .is_some()
            })
        };
        let size = u64::from(lists().map(|(list, _)| list).max()?) + MAX_LAST_LIST_SIZE;
        let start = candidates.iter().copied().find(holds_lists)?;
        budget
            .admits(elf, size)
            .then(|| elf.read_up_to(start, size))?
    }

    pub(super) fn inlined_call(&self, list: u32, index: u32) -> Option<InlinedCall<'_>> {
        let offset = list as usize + index as usize * self.call_size();
        self.parse_call(self.inlined_calls.get(offset..)?)
    }

    fn call_size(&self) -> usize {
        match self.format {
            Format::Go118 => 20,
            Format::Go120 => 16,
        }
    }

    /// `record` starts with a `runtime.inlinedCall`.
    fn parse_call(&self, record: &[u8]) -> Option<InlinedCall<'_>> {
        let name_offset = match self.format {
            Format::Go118 => 12,
            Format::Go120 => 4,
        };
        let [name, place] = value_at::<[u32; 2]>(record, name_offset)?;
        // The first name is that of a function with code of its own, so zeros are no call.
        (name != 0).then_some(())?;
        Some(InlinedCall {
            function: self.name(name)?,
            place,
        })
    }
}
