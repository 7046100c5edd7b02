//! The unwind table, `.eh_frame`, which says how to get a caller's registers at each instruction.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, Encoding, EndianSlice,
    EvaluationResult, LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value,
};

use super::registers::{Registers, StackMemory};
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::records::DWARF_REGISTERS;

const MAX_EXPRESSION_STEPS: u32 = 256;

#[derive(Default)]
pub(super) struct UnwindTable {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    word: u8,
    /// Each function's address and the offset of its entry, sorted.
    functions: Vec<(u64, usize)>,
}

/// How to unwind from one instruction.
pub(super) struct Rule {
    cfa: CfaRule<usize>,
    saved: Vec<(usize, RegisterRule<usize>)>,
    encoding: Encoding,
    /// Nothing called this function.
    pub is_outermost: bool,
    /// The "caller" was interrupted, so its address is not that of a return.
    pub is_signal_frame: bool,
}

impl UnwindTable {
    pub(super) fn load(elf: &Elf, budget: &mut Budget) -> Option<Self> {
        budget
            .admits(elf, elf.section_size(".eh_frame"))
            .then_some(())?;
        let mut table = Self {
            bytes: elf.section(".eh_frame")?,
            bases: BaseAddresses::default().set_eh_frame(elf.section_address(".eh_frame")?),
            word: if elf.is_64 { 8 } else { 4 },
            functions: Vec::new(),
        };
        let mut functions = Vec::new();
        let section = table.section();
        let mut entries = section.entries(&table.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
            {
                functions.push((function.initial_address(), function.offset()));
            }
        }
        functions.sort_unstable();
        table.functions = functions;
        Some(table)
    }

    fn section(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        section.set_address_size(self.word);
        section
    }

    pub(super) fn rule(&self, address: u64) -> Option<Rule> {
        let &(_, offset) = self.functions[..self
            .functions
            .partition_point(|&(start, _)| start <= address)]
            .last()?;
        let section = self.section();
        let function = section
            .fde_from_offset(&self.bases, EhFrameOffset(offset), EhFrame::cie_from_offset)
            .ok()?;
        let mut context = UnwindContext::new();
        let row = function
            .unwind_info_for_address(&section, &self.bases, &mut context, address)
            .ok()?;
        let saved = row
            .registers()
            .map(|(register, rule)| (usize::from(register.0), rule.clone()));
        let return_address = row.register(function.cie().return_address_register());
        Some(Rule {
            cfa: row.cfa().clone(),
            saved: saved
                .filter(|(number, _)| *number < DWARF_REGISTERS)
                .collect(),
            encoding: function.cie().encoding(),
            is_outermost: matches!(return_address, None | Some(RegisterRule::Undefined)),
            is_signal_frame: function.is_signal_trampoline(),
        })
    }

    /// The caller's registers, or `None` if its place on the stack or in the code was not captured.
    pub(super) fn apply(
        &self,
        rule: &Rule,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<Registers> {
        let evaluate =
            |expression, cfa| self.evaluate(expression, rule.encoding, cfa, registers, stack);
        let cfa = match &rule.cfa {
            CfaRule::RegisterAndOffset { register, offset } => registers
                .get(register.0.into())?
                .wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = *registers;
        caller.values[registers.abi.sp] = Some(cfa);
        for (number, saved) in &rule.saved {
            caller.values[*number] = match saved {
                RegisterRule::SameValue => registers.get(*number),
                RegisterRule::Offset(offset) => {
                    stack.word(cfa.wrapping_add_signed(*offset), self.word)
                }
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => registers.get(other.0.into()),
                RegisterRule::Expression(at) => {
                    evaluate(at, Some(cfa)).and_then(|at| stack.word(at, self.word))
                }
                RegisterRule::ValExpression(value) => evaluate(value, Some(cfa)),
                _ => None,
            };
        }
        caller.ip().and(Some(caller))
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        encoding: Encoding,
        cfa: Option<u64>,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&self.section()).ok()?.evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    evaluation.resume_with_memory(Value::Generic(stack.word(address, size)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(registers.get(register.0.into())?)),
                _ => return None,
            };
        }
        match evaluation.as_result().last()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
