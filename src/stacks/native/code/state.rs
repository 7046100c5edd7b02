//! The registers and the stack along one path through code, in terms of those where the path began.

use super::instruction::Effect;
use crate::stacks::native::recipe::Formula;
use crate::stacks::native::registers::{Abi, MAX_REGISTERS};

const MAX_SLOTS: usize = 128;
/// Every ABI here asks that the stack pointer be a multiple of this at a call.
const ALIGNMENT: i32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Unknown,
    Number(i64),
    Formula(Formula),
}

impl Value {
    pub(super) fn formula(self) -> Option<Formula> {
        match self {
            Value::Formula(formula) => Some(formula),
            _ => None,
        }
    }

    fn plus(self, amount: i64) -> Self {
        match self {
            Value::Formula(formula) => formula.plus(amount).into(),
            _ => Value::Unknown,
        }
    }
}

impl From<Option<Formula>> for Value {
    fn from(formula: Option<Formula>) -> Self {
        formula.map_or(Value::Unknown, Value::Formula)
    }
}

#[derive(Clone)]
pub(super) struct State {
    pub abi: &'static Abi,
    registers: [Value; MAX_REGISTERS],
    /// What has been stored on the stack, by address.
    slots: Vec<(Formula, Value)>,
    /// The path has passed a call that may never return. What follows such a call may be another
    /// function, whose frame would be taken for more of this one.
    pub is_in_doubt: bool,
    /// An offset at which the stack pointer is aligned: that of the caller, or of the first such call.
    aligned_offset: Option<i32>,
}

impl State {
    pub(super) fn new(abi: &'static Abi) -> Self {
        Self {
            abi,
            registers: std::array::from_fn(|number| Value::Formula(Formula::new(number as u8, 0))),
            slots: Vec::new(),
            is_in_doubt: false,
            aligned_offset: None,
        }
    }

    /// The state at a function's entry, where the caller has just had the stack aligned for its call.
    pub(super) fn at_entry(abi: &'static Abi) -> Self {
        let pushed = if abi.link.is_some() { 0 } else { abi.word };
        Self {
            aligned_offset: Some(pushed.into()),
            ..Self::new(abi)
        }
    }

    pub(super) fn get(&self, register: u8) -> Value {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: u8, value: Value) {
        let sp = self.abi.sp;
        let before = self.offset_of(sp);
        self.registers[usize::from(register)] = value;
        // What is popped is gone, and must not be taken for a part of a later frame.
        if register == sp
            && let Some((before, now)) = before.zip(self.offset_of(sp))
        {
            let is_popped = |slot: &Formula| {
                slot.offset_from(sp)
                    .is_some_and(|at| (before..now).contains(&at))
            };
            self.slots.retain(|(slot, _)| !is_popped(slot));
        }
    }

    /// How far `register` lies from where the stack pointer began.
    pub(super) fn offset_of(&self, register: u8) -> Option<i32> {
        self.get(register).formula()?.offset_from(self.abi.sp)
    }

    /// The offset of the first slot that holds the value which `register` began with.
    pub(super) fn slot_of(&self, register: u8) -> Option<i32> {
        let original = Value::Formula(Formula::new(register, 0));
        let mut slots = self.slots.iter().filter(|(_, value)| *value == original);
        slots.find_map(|(address, _)| address.offset_from(self.abi.sp))
    }

    pub(super) fn load(&self, address: Value) -> Value {
        let Some(address) = self.on_stack(address) else {
            return Value::Unknown;
        };
        match self.slots.iter().find(|(slot, _)| *slot == address) {
            Some(&(_, value)) => value,
            None => address.loaded().into(),
        }
    }

    fn on_stack(&self, address: Value) -> Option<Formula> {
        let bases = [self.abi.sp, self.abi.fp];
        address
            .formula()
            .filter(|address| bases.contains(&address.register))
    }

    /// Returns `None` if the path cannot be followed further.
    pub(super) fn apply(&mut self, effect: Effect) -> Option<()> {
        match effect {
            Effect::Add { to, from, amount } => self.set(to, self.get(from).plus(amount)),
            Effect::AddRegister { to, from, by, sign } => match self.get(by) {
                Value::Number(by) => self.set(to, self.get(from).plus(by.wrapping_mul(sign))),
                _ => self.set(to, Value::Unknown),
            },
            Effect::SetNumber { to, number } => self.set(to, Value::Number(number)),
            Effect::Load { to, base, offset } => {
                self.set(to, self.load(self.get(base).plus(offset)))
            }
            Effect::Store { from, base, offset } => return self.store(from, base, offset),
            Effect::Forget(register) => self.set(register, Value::Unknown),
        }
        Some(())
    }

    fn store(&mut self, from: Option<u8>, base: u8, offset: i64) -> Option<()> {
        let Some(address) = self.on_stack(self.get(base).plus(offset)) else {
            return Some(());
        };
        let value = from.map_or(Value::Unknown, |from| self.get(from));
        // A link register that a call has overwritten is saved only by the start of another function.
        if self.is_in_doubt && from.is_some() && from == self.abi.link && value == Value::Unknown {
            return None;
        }
        if let Some((_, known)) = self.slots.iter_mut().find(|(slot, _)| *slot == address) {
            *known = value;
        } else if from.is_some_and(|from| self.abi.preserved.contains(&from))
            || value != Value::Unknown
            || from == self.abi.link
        {
            (self.slots.len() < MAX_SLOTS).then_some(())?;
            self.slots.push((address, value));
        }
        Some(())
    }

    /// Returns `None` if the stack's alignment shows that the path has strayed into another function.
    pub(super) fn pass_call(&mut self, surely_returns: bool) -> Option<()> {
        let abi = self.abi;
        let offset = self.offset_of(abi.sp);
        if !surely_returns {
            self.is_aligned_with_calls(offset).then_some(())?;
            self.is_in_doubt = true;
            self.aligned_offset = self.aligned_offset.or(offset);
        }
        for register in (0..abi.ip).filter(|number| !abi.preserved.contains(number)) {
            if register != abi.sp {
                self.set(register, Value::Unknown);
            }
        }
        Some(())
    }

    /// Whether the stack pointer could be at `offset` for a call.
    pub(super) fn is_aligned_with_calls(&self, offset: Option<i32>) -> bool {
        let offsets = self.aligned_offset.zip(offset);
        offsets.is_none_or(|(first, now)| first.wrapping_sub(now) % ALIGNMENT == 0)
    }
}
