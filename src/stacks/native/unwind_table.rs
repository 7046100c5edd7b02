//! The unwind tables, `.eh_frame` and `.debug_frame`, which say how to get a caller's registers at each
//! instruction.

use std::collections::BTreeSet;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, EvaluationResult,
    LittleEndian, Location, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
    Value, Vendor,
};

use super::registers::{ARM64, MAX_REGISTERS, Registers};
use super::stack_memory::StackMemory;
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;

const MAX_EXPRESSION_STEPS: u32 = 256;
const MAX_GAP_BETWEEN_FUNCTIONS: u64 = 64;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy)]
enum Origin {
    Eh,
    Debug,
}

#[derive(Default)]
struct Section {
    bytes: Vec<u8>,
    /// Each function's address and the offset of its entry, sorted.
    functions: Vec<(u64, usize)>,
}

#[derive(Default)]
pub(super) struct UnwindTable {
    eh: Section,
    debug: Section,
    bases: BaseAddresses,
    word: u8,
    is_arm64: bool,
}

/// Where each discarded section of one object file ends, as far as its entries have been read.
///
/// A linker leaves the entry of a function that it discards in `.debug_frame`, at address 0. gold adds
/// the function's offset in its section, so the further functions of that section follow on from there.
#[derive(Default)]
struct Discarded(BTreeSet<u64>);

impl Discarded {
    /// Whether the function from `start` to `end` was discarded.
    fn takes(&mut self, start: u64, end: u64) -> bool {
        let gap = start.saturating_sub(MAX_GAP_BETWEEN_FUNCTIONS)..=start;
        let before = self.0.range(gap).next_back().copied();
        let is_discarded = before.is_some_and(|before| self.0.remove(&before)) || start == 0;
        if is_discarded {
            self.0.insert(end);
        }
        is_discarded
    }
}

/// How to unwind from one instruction.
pub(super) struct Rule {
    origin: Origin,
    cfa: CfaRule<usize>,
    saved: Vec<(u8, RegisterRule<usize>)>,
    /// The register that holds the return address once the saved ones are restored.
    return_address: u8,
    encoding: Encoding,
    /// Nothing called this function.
    pub is_outermost: bool,
    /// The "caller" was interrupted, so its address is not that of a return.
    pub is_signal_frame: bool,
}

impl Rule {
    fn offset_of(&self, register: u8) -> Option<i64> {
        self.saved.iter().find_map(|saved| match *saved {
            (number, RegisterRule::Offset(offset)) if number == register => Some(offset),
            _ => None,
        })
    }

    /// The address of the frame, by its frame pointer. A function keeps one if it has saved its
    /// caller's just under the return address.
    fn cfa_by_frame_pointer(&self, registers: &Registers) -> Option<u64> {
        let offset = self.offset_of(registers.abi.fp)?;
        let next = offset.checked_add(registers.abi.word.into());
        (self.offset_of(self.return_address) == next).then_some(())?;
        registers.fp()?.checked_add_signed(offset.checked_neg()?)
    }
}

/// `None` for a register that plays no part in unwinding.
fn number(register: Register) -> Option<u8> {
    (usize::from(register.0) < MAX_REGISTERS).then_some(register.0 as u8)
}

impl UnwindTable {
    /// `separate` is the binary's debug file.
    pub(super) fn load(elf: &Elf, separate: Option<&Elf>, budget: &mut Budget) -> Self {
        let mut read = |elf: &Elf, name| {
            let bytes = budget
                .admits(elf, elf.section_size(name))
                .then(|| elf.section(name))??;
            let functions = Vec::new();
            Some(Section { bytes, functions })
        };
        let address = elf.section_address(".eh_frame").unwrap_or(0);
        let mut table = Self {
            eh: read(elf, ".eh_frame").unwrap_or_default(),
            debug: read(elf, ".debug_frame")
                .or_else(|| read(separate?, ".debug_frame"))
                .unwrap_or_default(),
            bases: BaseAddresses::default().set_eh_frame(address),
            word: if elf.is_64 { 8 } else { 4 },
            is_arm64: elf.machine == object::elf::EM_AARCH64,
        };
        table.eh.functions = table.index(&table.eh_frame());
        table.debug.functions = table.index(&table.debug_frame());
        table
    }

    fn index<'a, S: UnwindSection<Bytes<'a>>>(&self, section: &S) -> Vec<(u64, usize)> {
        let mut functions = Vec::new();
        let mut entries = section.entries(&self.bases);
        let mut discarded = Discarded::default();
        while let Ok(Some(entry)) = entries.next() {
            match entry {
                CieOrFde::Cie(_) => discarded = Discarded::default(),
                CieOrFde::Fde(partial) => {
                    if let Ok(function) = partial.parse(S::cie_from_offset)
                        && !discarded.takes(function.initial_address(), function.end_address())
                    {
                        functions.push((function.initial_address(), function.offset()));
                    }
                }
            }
        }
        functions.sort_unstable();
        functions
    }

    /// arm64 has an operation of its own, which says that the return address is signed.
    fn vendor(&self) -> Vendor {
        if self.is_arm64 {
            Vendor::AArch64
        } else {
            Vendor::Default
        }
    }

    fn eh_frame(&self) -> EhFrame<Bytes<'_>> {
        let mut section = EhFrame::new(&self.eh.bytes, LittleEndian);
        section.set_address_size(self.word);
        section.set_vendor(self.vendor());
        section
    }

    fn debug_frame(&self) -> DebugFrame<Bytes<'_>> {
        let mut section = DebugFrame::new(&self.debug.bytes, LittleEndian);
        section.set_address_size(self.word);
        section.set_vendor(self.vendor());
        section
    }

    pub(super) fn rule(&self, address: u64) -> Option<Rule> {
        self.rule_in(&self.eh_frame(), &self.eh.functions, Origin::Eh, address)
            .or_else(|| {
                self.rule_in(
                    &self.debug_frame(),
                    &self.debug.functions,
                    Origin::Debug,
                    address,
                )
            })
    }

    fn rule_in<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        section: &S,
        functions: &[(u64, usize)],
        origin: Origin,
        address: u64,
    ) -> Option<Rule> {
        let count = functions.partition_point(|&(start, _)| start <= address);
        let &(_, offset) = functions[..count].last()?;
        let function = section
            .fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)
            .ok()?;
        let mut context = UnwindContext::new();
        let row = function
            .unwind_info_for_address(section, &self.bases, &mut context, address)
            .ok()?;
        let saved = row
            .registers()
            .filter_map(|(register, rule)| Some((number(*register)?, rule.clone())));
        let column = function.cie().return_address_register();
        // Until it is saved, a return address stays in the link register, and needs no rule.
        let is_link = self.is_arm64 && number(column) == ARM64.link;
        Some(Rule {
            origin,
            cfa: row.cfa().clone(),
            saved: saved.collect(),
            return_address: number(column)?,
            encoding: function.cie().encoding(),
            is_outermost: row
                .register(column)
                .map_or(!is_link, |rule| rule == RegisterRule::Undefined),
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
        let abi = registers.abi;
        let evaluate = |expression, cfa| self.evaluate(expression, rule, cfa, registers, stack);
        let cfa = match &rule.cfa {
            CfaRule::RegisterAndOffset { register, offset } => match number(*register)? {
                base if base == abi.sp && !registers.is_sp_exact => {
                    rule.cfa_by_frame_pointer(registers)?
                }
                base => registers.get(base)?.wrapping_add_signed(*offset),
            },
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = *registers;
        caller.set(abi.sp, Some(cfa));
        caller.is_sp_exact = true;
        for (register, saved) in &rule.saved {
            let value = match saved {
                RegisterRule::SameValue => registers.get(*register),
                RegisterRule::Offset(offset) => {
                    stack.word(cfa.wrapping_add_signed(*offset), self.word)
                }
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => {
                    number(*other).and_then(|other| registers.get(other))
                }
                RegisterRule::Expression(at) => {
                    evaluate(at, Some(cfa)).and_then(|at| stack.word(at, self.word))
                }
                RegisterRule::ValExpression(value) => evaluate(value, Some(cfa)),
                _ => None,
            };
            caller.set(*register, value);
        }
        caller.set(abi.ip, Some(caller.get(rule.return_address)?));
        // The call overwrote what the caller had in its link register.
        if let Some(link) = abi.link.filter(|_| !rule.is_signal_frame) {
            caller.set(link, None);
        }
        Some(caller)
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        rule: &Rule,
        cfa: Option<u64>,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<u64> {
        let mut evaluation = match rule.origin {
            Origin::Eh => expression.get(&self.eh_frame()),
            Origin::Debug => expression.get(&self.debug_frame()),
        }
        .ok()?
        .evaluation(rule.encoding);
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
                    .resume_with_register(Value::Generic(registers.get(number(register)?)?)),
                _ => return None,
            };
        }
        match evaluation.as_result().last()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
