//! Infers which instruction made the result of a syscall.
//!
//! A trace holds no data, but it does say which instructions ran. Replaying them on values that
//! remember where they were computed shows where the final `rax` came from, through any number of
//! copies between registers, the stack and structs. Addresses are an unknown base and an offset.

use std::collections::VecDeque;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

use super::call_tree::{BranchKind, CallId};
use crate::explain::constant;

const RAX: usize = 0;
const RSP: usize = 4;
const RBP: usize = 5;
/// rbx, rsp, rbp and r12 to r15.
const CALLEE_SAVED: [usize; 7] = [3, RSP, RBP, 12, 13, 14, 15];
/// The base of constants and absolute addresses.
const ZERO: u32 = 0;
/// The base of per-CPU addresses.
const PER_CPU: u32 = 1;
/// As many return addresses as fill a kernel stack. Only a crafted trace nests deeper.
const MAX_CALLERS: usize = 2048;

/// Where a value was computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Source {
    pub call: CallId,
    /// Counts instructions, to tell values of one call apart.
    time: u32,
    /// Whether the error stands in the instruction as a constant.
    pub is_constant: bool,
}

#[derive(Clone, Copy, Default)]
struct Value {
    base: u32,
    offset: u64,
    source: Source,
}

pub(super) struct ValueTracker {
    error: i64,
    registers: [Value; 16],
    memory: FxHashMap<(u32, u64), Value>,
    /// The registers at each call. Restoring them bridges context switches and missed spills.
    callers: VecDeque<[Value; 16]>,
    bases: u32,
    now: Source,
    info: InstructionInfoFactory,
}

fn slot(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

impl ValueTracker {
    /// `error` is what the syscall returned.
    pub fn new(error: i64) -> Self {
        let mut tracker = Self {
            error,
            registers: Default::default(),
            memory: FxHashMap::default(),
            callers: VecDeque::new(),
            bases: PER_CPU,
            now: Source::default(),
            info: InstructionInfoFactory::new(),
        };
        tracker.registers = std::array::from_fn(|_| tracker.unknown());
        tracker
    }

    /// Where the value in the return register came from, if from an instruction that was seen.
    pub fn result(&self) -> Option<Source> {
        Some(self.registers[RAX].source).filter(|source| source.time > 0)
    }

    pub fn execute(&mut self, instruction: &Instruction, branch: Option<BranchKind>, call: CallId) {
        let is_constant = constant(instruction) == Some(self.error)
            || self.error == -1 && instruction.mnemonic() == Mnemonic::Sbb;
        self.now = Source {
            call,
            time: self.now.time + 1,
            is_constant,
        };
        match branch {
            Some(BranchKind::Call) => {
                if self.callers.len() == MAX_CALLERS {
                    self.callers.pop_front();
                }
                self.callers.push_back(self.registers);
                self.move_stack(-8);
            }
            Some(BranchKind::Return) => match self.callers.pop_back() {
                Some(saved) => CALLEE_SAVED
                    .iter()
                    .for_each(|&slot| self.registers[slot] = saved[slot]),
                None => self.move_stack(8),
            },
            Some(BranchKind::LocalCall) => self.move_stack(-8),
            Some(BranchKind::LocalReturn) => self.move_stack(8),
            _ => self.compute(instruction),
        }
    }

    fn compute(&mut self, instruction: &Instruction) {
        use Mnemonic::*;
        match instruction.mnemonic() {
            Mov | Movsxd | Movsx => {
                let value = self.read(instruction, 1);
                self.write(instruction, 0, value);
            }
            // These keep a value, or only look at it. A call that led nowhere was to an empty thunk.
            Cdqe | Cmp | Test | Nop | Call => {}
            Lea => {
                let (base, offset) = self
                    .address(instruction)
                    .unwrap_or_else(|| (self.unknown().base, 0));
                self.write(
                    instruction,
                    0,
                    Value {
                        base,
                        offset,
                        source: self.now,
                    },
                );
            }
            Add | Sub if constant(instruction).is_some() => {
                let Value { base, offset, .. } = self.read(instruction, 0);
                let offset = offset.wrapping_add_signed(constant(instruction).unwrap_or(0));
                self.write(
                    instruction,
                    0,
                    Value {
                        base,
                        offset,
                        source: self.now,
                    },
                );
            }
            Xor if instruction.op0_kind() == OpKind::Register
                && instruction.op0_register() == instruction.op1_register() =>
            {
                self.write(
                    instruction,
                    0,
                    Value {
                        base: ZERO,
                        offset: 0,
                        source: self.now,
                    },
                );
            }
            Push => {
                let value = self.read(instruction, 0);
                self.move_stack(-8);
                self.memory.insert(self.stack_top(), value);
            }
            Pop => {
                let value = self.pop();
                self.write(instruction, 0, value);
            }
            Leave => {
                self.registers[RSP] = self.registers[RBP];
                self.registers[RBP] = self.pop();
            }
            Xchg => {
                let (first, second) = (self.read(instruction, 0), self.read(instruction, 1));
                self.write(instruction, 0, second);
                self.write(instruction, 1, first);
            }
            Cmpxchg => self.move_conditionally(instruction),
            _ if is_conditional_move(instruction) => self.move_conditionally(instruction),
            _ => self.clobber(instruction),
        }
    }

    /// The condition is not in the trace. Only the way that leads to the error matters, so take it.
    fn move_conditionally(&mut self, instruction: &Instruction) {
        let (old, new) = (self.read(instruction, 0), self.read(instruction, 1));
        let moved = match (old.source.is_constant, new.source.is_constant) {
            (true, true) => new.source.time < old.source.time,
            (false, false) => old.base == ZERO,
            (_, is_error) => is_error,
        };
        self.write(instruction, 0, if moved { new } else { old });
    }

    fn clobber(&mut self, instruction: &Instruction) {
        let writes =
            |access| !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead);
        let info = self.info.info(instruction);
        let written = info
            .used_registers()
            .iter()
            .filter(|used| writes(used.access()));
        let slots = written
            .filter_map(|used| slot(used.register()))
            .fold(0u16, |all, slot| all | 1 << slot);
        if instruction.op0_kind() == OpKind::Memory && writes(info.op0_access()) {
            let value = self.unknown();
            self.write(instruction, 0, value);
        }
        let stack_change = instruction.stack_pointer_increment();
        for slot in (0..16).filter(|slot| slots & 1 << slot != 0) {
            match slot {
                RSP if stack_change != 0 => self.move_stack(stack_change.into()),
                _ => self.registers[slot] = self.unknown(),
            }
        }
    }

    fn unknown(&mut self) -> Value {
        self.bases += 1;
        Value {
            base: self.bases,
            offset: 0,
            source: self.now,
        }
    }

    fn move_stack(&mut self, by: i64) {
        self.registers[RSP].offset = self.registers[RSP].offset.wrapping_add_signed(by);
    }

    fn stack_top(&self) -> (u32, u64) {
        (self.registers[RSP].base, self.registers[RSP].offset)
    }

    fn pop(&mut self) -> Value {
        let value = self.load(Some(self.stack_top()));
        self.move_stack(8);
        value
    }

    fn address(&self, instruction: &Instruction) -> Option<(u32, u64)> {
        if instruction.memory_index() != Register::None {
            return None;
        }
        let displacement = instruction.memory_displacement64();
        Some(
            match slot(instruction.memory_base()).map(|slot| self.registers[slot]) {
                Some(Value { base, offset, .. }) => (base, offset.wrapping_add(displacement)),
                None if instruction.segment_prefix() == Register::GS => (PER_CPU, displacement),
                None => (ZERO, displacement),
            },
        )
    }

    /// Memory that nothing wrote holds an unknown value, the same each time.
    fn load(&mut self, address: Option<(u32, u64)>) -> Value {
        let fresh = self.unknown();
        address.map_or(fresh, |address| {
            *self.memory.entry(address).or_insert(fresh)
        })
    }

    fn read(&mut self, instruction: &Instruction, operand: u32) -> Value {
        if instruction.op_kind(operand) == OpKind::Memory {
            self.load(self.address(instruction))
        } else if let Some(slot) = slot(instruction.op_register(operand)) {
            self.registers[slot]
        } else if let Ok(offset) = instruction.try_immediate(operand) {
            Value {
                base: ZERO,
                offset,
                source: self.now,
            }
        } else {
            self.unknown()
        }
    }

    fn write(&mut self, instruction: &Instruction, operand: u32, value: Value) {
        if instruction.op_kind(operand) == OpKind::Memory {
            self.memory
                .extend(self.address(instruction).map(|address| (address, value)));
        } else if let Some(slot) = slot(instruction.op_register(operand)) {
            self.registers[slot] = value;
        }
    }
}

fn is_conditional_move(instruction: &Instruction) -> bool {
    (Mnemonic::Cmova..=Mnemonic::Cmovs).contains(&instruction.mnemonic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_calls_keep_only_the_innermost_frames() {
        let mut tracker = ValueTracker::new(-22);
        let mut repeat = |kind| {
            for _ in 0..3 * MAX_CALLERS {
                tracker.execute(&Instruction::default(), Some(kind), 0);
            }
            (tracker.callers.len(), tracker.stack_top().1)
        };
        assert_eq!(repeat(BranchKind::Call).0, MAX_CALLERS);
        assert_eq!(repeat(BranchKind::Return), (0, 0));
    }
}
