//! What is known of one instruction of a binary: its names, and how to unwind from it.

use std::cell::OnceCell;
use std::rc::Rc;

use super::Binary;
use super::code::{Finding, Window};
use super::registers::{Abi, Registers};
use super::stack_memory::StackMemory;
use super::unwind_table::Rule;
use crate::stacks::files::MappedFile;
use crate::stacks::frame::Source;

/// Functions that begin a stack, in runtimes that give them no unwind table to say so.
const ENTRY_POINTS: [&str; 5] = [
    "_start",
    "runtime.goexit",
    "runtime.mcall",
    "runtime.mstart",
    "runtime.rt0_go",
];

/// What Go's table says of a function's frame at one instruction.
#[derive(Clone, Copy)]
pub(in crate::stacks) struct GoFrame {
    /// How far the function has lowered the stack pointer.
    pub size: u32,
    /// The function also sets the stack pointer in some other way.
    pub moves_stack: bool,
}

pub(in crate::stacks) struct Site {
    /// Innermost inlined function first; never empty.
    pub sources: Vec<Source>,
    pub go: Option<GoFrame>,
    rule: Option<Rule>,
    // These come from the machine code, which is read only if they are needed.
    is_after_call: OnceCell<bool>,
    is_signal_trampoline: OnceCell<bool>,
    finding: OnceCell<Option<Finding>>,
}

impl Site {
    pub(super) fn new(sources: Vec<Source>, go: Option<GoFrame>, rule: Option<Rule>) -> Self {
        Self {
            sources,
            go,
            // Go's `.debug_frame` says less than its own table.
            rule: rule.filter(|_| go.is_none()),
            is_after_call: OnceCell::new(),
            is_signal_trampoline: OnceCell::new(),
            finding: OnceCell::new(),
        }
    }

    pub(in crate::stacks) fn function(&self) -> Option<&str> {
        self.sources.last()?.function.as_deref()
    }

    pub(in crate::stacks) fn has_rule(&self) -> bool {
        self.rule.is_some()
    }

    pub(in crate::stacks) fn is_signal_frame(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.is_signal_frame)
    }

    pub(in crate::stacks) fn is_outermost(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.is_outermost)
            || self
                .function()
                .is_some_and(|name| ENTRY_POINTS.contains(&name.trim_end_matches(".abi0")))
    }
}

/// A site at which a thread has a frame.
pub(in crate::stacks) struct Visit<'a> {
    pub binary: &'a Binary,
    pub file: &'a MappedFile,
    pub site: Rc<Site>,
    /// Where the frame will go on, as the binary numbers it.
    pub ip: u64,
    pub abi: &'static Abi,
}

impl Visit<'_> {
    pub(in crate::stacks) fn caller_by_table(
        &self,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<Registers> {
        let rule = self.site.rule.as_ref()?;
        self.binary.unwind.apply(rule, registers, stack)
    }

    pub(in crate::stacks) fn is_after_call(&self) -> bool {
        let ask = || self.code().is_some_and(|code| code.is_after_call(self.ip));
        *self.site.is_after_call.get_or_init(ask)
    }

    /// This is only for a trampoline that has no unwind table.
    pub(in crate::stacks) fn is_signal_trampoline(&self) -> bool {
        let ask = || {
            self.code()
                .is_some_and(|code| code.is_signal_trampoline(self.ip))
        };
        !self.site.has_rule() && *self.site.is_signal_trampoline.get_or_init(ask)
    }

    /// What the machine code shows. `is_return` says that the frame is inside a call of a function.
    pub(in crate::stacks) fn finding(&self, is_return: bool) -> Option<&Finding> {
        let entries = |range| self.binary.function_entries(range);
        let find = || self.code()?.find_caller(self.ip, is_return, entries);
        self.site.finding.get_or_init(find).as_ref()
    }

    fn code(&self) -> Option<Rc<Window>> {
        self.binary.code_around(self.ip, self.abi, self.file)
    }
}
