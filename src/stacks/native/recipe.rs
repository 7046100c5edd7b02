//! How to compute a caller's registers from a frame's, where no unwind table says so.

use super::registers::{Abi, Registers};
use super::stack_memory::StackMemory;

/// A register plus an offset. Up to twice, the word at that address is then taken, and another
/// offset is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stacks) struct Formula {
    pub register: u8,
    loads: u8,
    offsets: [i32; 3],
}

impl Formula {
    pub(in crate::stacks) fn new(register: u8, offset: i32) -> Self {
        Self {
            register,
            loads: 0,
            offsets: [offset, 0, 0],
        }
    }

    /// The word at `offset` from where `register` points.
    pub(in crate::stacks) fn word_at(register: u8, offset: i32) -> Self {
        Self {
            loads: 1,
            ..Self::new(register, offset)
        }
    }

    pub(in crate::stacks) fn plus(mut self, amount: i64) -> Option<Self> {
        let last = &mut self.offsets[usize::from(self.loads)];
        *last = amount.checked_add((*last).into())?.try_into().ok()?;
        Some(self)
    }

    pub(in crate::stacks) fn loaded(mut self) -> Option<Self> {
        self.loads += 1;
        (usize::from(self.loads) < self.offsets.len()).then_some(self)
    }

    pub(in crate::stacks) fn first_offset(self) -> i32 {
        self.offsets[0]
    }

    /// The offset, if this is no more than `register` plus one.
    pub(in crate::stacks) fn offset_from(self, register: u8) -> Option<i32> {
        (self.register == register && self.loads == 0).then_some(self.offsets[0])
    }

    pub(in crate::stacks) fn value(
        self,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<u64> {
        let first = registers
            .get(self.register)?
            .wrapping_add_signed(self.offsets[0].into());
        let load = |address, &offset: &i32| {
            let word = stack.word(address, registers.abi.word)?;
            Some(word.wrapping_add_signed(offset.into()))
        };
        self.offsets[1..=self.loads.into()]
            .iter()
            .try_fold(first, load)
    }
}

/// The caller's registers that can be recovered, each with its formula.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::stacks) struct Recipe(pub Vec<(u8, Formula)>);

impl Recipe {
    pub(in crate::stacks) fn formula(&self, register: u8) -> Option<Formula> {
        let (_, formula) = self.0.iter().find(|(number, _)| *number == register)?;
        Some(*formula)
    }

    pub(in crate::stacks) fn apply(
        &self,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<Registers> {
        let abi = registers.abi;
        let mut registers = *registers;
        if !registers.is_sp_exact {
            let exact = self
                .frame_record(abi)
                .and_then(|offset| registers.fp()?.checked_add_signed(-i64::from(offset)));
            registers.set(abi.sp, exact);
        }
        let mut caller = Registers::unknown(abi);
        for &(number, formula) in &self.0 {
            caller.set(number, formula.value(&registers, stack));
        }
        caller.ip().and(caller.sp()).and(Some(caller))
    }

    /// How far above the stack pointer the caller's frame pointer and the return address lie, if they
    /// lie side by side. The function's own frame pointer then points there.
    fn frame_record(&self, abi: &Abi) -> Option<i32> {
        let offset = self.formula(abi.fp)?.first_offset();
        let next = Formula::word_at(abi.sp, offset.checked_add(abi.word.into())?);
        (self.formula(abi.ip)? == next).then_some(offset)
    }
}
