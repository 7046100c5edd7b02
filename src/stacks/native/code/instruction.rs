//! What an instruction does, as far as unwinding is concerned.

use super::{arm64, x86};
use crate::stacks::native::registers::{Abi, Machine};

/// Registers go by their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    /// `to = from + amount`
    Add {
        to: u8,
        from: u8,
        amount: i64,
    },
    /// `to = from + sign * by`
    AddRegister {
        to: u8,
        from: u8,
        by: u8,
        sign: i64,
    },
    SetNumber {
        to: u8,
        number: i64,
    },
    Load {
        to: u8,
        base: u8,
        offset: i64,
    },
    /// `from` is `None` for a value that is not a register's.
    Store {
        from: Option<u8>,
        base: u8,
        offset: i64,
    },
    Forget(u8),
}

/// What runs next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Flow {
    Next,
    /// It does nothing, and may be what fills the gap between two functions.
    Padding,
    /// `None` if the callee is computed.
    Call(Option<u64>),
    Jump(u64),
    /// Either this address, or the next instruction.
    Branch(u64),
    Return,
    /// A jump to a function of another file, or a return that also takes arguments off the stack.
    Leave,
    /// Any other jump to a computed address.
    Computed,
    Trap,
    /// The decoder does not know it, nor its length.
    Invalid,
}

pub(super) struct Instruction {
    pub length: u64,
    pub flow: Flow,
    /// An address that it computes, which may be that of a function.
    pub mentions: Option<u64>,
}

/// A stretch of a file's code.
pub(super) struct Text {
    pub abi: &'static Abi,
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Text {
    /// The bytes from `address` on.
    pub(super) fn rest(&self, address: u64) -> Option<&[u8]> {
        let rest = self
            .bytes
            .get(address.checked_sub(self.start)? as usize..)?;
        (!rest.is_empty()).then_some(rest)
    }

    /// `effects`, if given, receives those of the instruction, in their order.
    pub(super) fn decode(
        &self,
        address: u64,
        effects: Option<&mut Vec<Effect>>,
    ) -> Option<Instruction> {
        let bytes = self.rest(address)?;
        match self.abi.machine {
            Machine::X86_64 | Machine::I386 => Some(x86::decode(self.abi, bytes, address, effects)),
            Machine::Arm64 => arm64::decode(bytes, address, effects),
            Machine::Arm32 => None,
        }
    }

    /// The call that would return to `address`, if there is one.
    pub(super) fn call_before(&self, address: u64) -> Option<Flow> {
        // The commonest lengths come first, since the end of one call can look like a shorter one.
        let lengths: &[u64] = match self.abi.machine {
            Machine::Arm64 => &[4],
            _ => &[5, 6, 2, 3, 4, 7],
        };
        lengths.iter().find_map(|&length| {
            let found = self.decode(address.checked_sub(length)?, None)?;
            (found.length == length && matches!(found.flow, Flow::Call(_))).then_some(found.flow)
        })
    }
}
