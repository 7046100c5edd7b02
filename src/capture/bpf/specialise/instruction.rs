//! What a BPF instruction does to registers and to the flow of control. RFC 9669 has the encoding.
//! `build.rs` asks for version 3 of the instruction set, in which every jump has a 16-bit offset.

use libbpf_rs::libbpf_sys::{self as sys, bpf_insn};

/// A call gives its result in register 0, takes its arguments in 1 to 5, and spoils them.
const RESULT: u16 = 0b1;
const ARGUMENTS: u16 = 0b11_1110;

#[derive(Clone, Copy)]
pub enum Flow {
    Next,
    Jump(usize),
    /// To there, or to the next.
    Branch(usize),
    Exit,
}

pub trait Instruction {
    fn class(&self) -> u32;
    /// Of arithmetic or of a jump.
    fn operation(&self) -> u32;
    /// Of a load or a store.
    fn mode(&self) -> u32;
    /// Whether the second operand is a register, and not the number in the instruction.
    fn has_source(&self) -> bool;
    /// A load of a 64-bit number takes two. Its second slot does nothing by itself.
    fn slots(&self) -> usize;
    fn is_call(&self) -> bool;
    /// Whether it gives one register the whole value of another.
    fn is_copy(&self) -> bool;
    /// The instruction's own index is `at`.
    fn flow(&self, at: usize) -> Flow;
    /// The function that it calls, or takes the address of.
    fn function(&self, at: usize) -> Option<usize>;
    /// The function or the jump's target that it names.
    fn target(&self, at: usize) -> Option<usize>;
    fn aim(&mut self, at: usize, target: usize);
    /// A bit for each register that it may read.
    fn reads(&self) -> u16;
    /// A bit for each register that it writes.
    fn writes(&self) -> u16;
    /// Whether writing its register is all that it does.
    fn is_pure(&self) -> bool;
}

/// A jump over this many instructions. With 0, it stands for nothing.
pub fn jump(off: i16) -> bpf_insn {
    bpf_insn {
        code: (sys::BPF_JMP | sys::BPF_JA) as u8,
        off,
        ..Default::default()
    }
}

pub fn set_register(register: u8, number: i32) -> bpf_insn {
    let mut instruction = bpf_insn {
        code: (sys::BPF_ALU64 | sys::BPF_MOV) as u8,
        imm: number,
        ..Default::default()
    };
    instruction.set_dst_reg(register);
    instruction
}

/// For each instruction, whether a jump or a call leads to it.
pub fn block_starts(code: &[bpf_insn]) -> Vec<bool> {
    let mut starts = vec![false; code.len()];
    for (at, instruction) in code.iter().enumerate() {
        if let Some(target) = instruction.target(at) {
            starts[target] = true;
        }
    }
    starts
}

fn after(at: usize, distance: i32) -> usize {
    (at + 1).wrapping_add_signed(distance as isize)
}

impl Instruction for bpf_insn {
    fn class(&self) -> u32 {
        u32::from(self.code) & 0x07
    }

    fn operation(&self) -> u32 {
        u32::from(self.code) & 0xf0
    }

    fn mode(&self) -> u32 {
        u32::from(self.code) & 0xe0
    }

    fn has_source(&self) -> bool {
        u32::from(self.code) & sys::BPF_X != 0
    }

    fn slots(&self) -> usize {
        1 + usize::from(u32::from(self.code) == sys::BPF_LD | sys::BPF_IMM | sys::BPF_DW)
    }

    fn is_call(&self) -> bool {
        u32::from(self.code) == sys::BPF_JMP | sys::BPF_CALL
    }

    fn is_copy(&self) -> bool {
        u32::from(self.code) == sys::BPF_ALU64 | sys::BPF_MOV | sys::BPF_X && self.off == 0
    }

    fn flow(&self, at: usize) -> Flow {
        if !matches!(self.class(), sys::BPF_JMP | sys::BPF_JMP32) {
            return Flow::Next;
        }
        match self.operation() {
            sys::BPF_CALL => Flow::Next,
            sys::BPF_EXIT => Flow::Exit,
            sys::BPF_JA => Flow::Jump(after(at, self.off.into())),
            _ => Flow::Branch(after(at, self.off.into())),
        }
    }

    fn function(&self, at: usize) -> Option<usize> {
        let kind = u32::from(self.src_reg());
        let names_one = self.is_call() && kind == sys::BPF_PSEUDO_CALL
            || self.slots() == 2 && kind == sys::BPF_PSEUDO_FUNC;
        names_one.then(|| after(at, self.imm))
    }

    fn target(&self, at: usize) -> Option<usize> {
        match self.flow(at) {
            Flow::Jump(target) | Flow::Branch(target) => Some(target),
            Flow::Next | Flow::Exit => self.function(at),
        }
    }

    fn aim(&mut self, at: usize, target: usize) {
        let distance = target as i32 - at as i32 - 1;
        match self.function(at) {
            Some(_) => self.imm = distance,
            None => self.off = distance as i16,
        }
    }

    fn reads(&self) -> u16 {
        let (destination, source) = (1 << self.dst_reg(), 1 << self.src_reg());
        let operand = if self.has_source() { source } else { 0 };
        match (self.class(), self.operation()) {
            (sys::BPF_LD, _) => 0,
            (sys::BPF_LDX, _) => source,
            (sys::BPF_ST, _) => destination,
            (sys::BPF_STX, _)
                if self.mode() == sys::BPF_ATOMIC && self.imm as u32 == sys::BPF_CMPXCHG =>
            {
                destination | source | RESULT
            }
            (sys::BPF_STX, _) => destination | source,
            (sys::BPF_ALU | sys::BPF_ALU64, sys::BPF_MOV) => operand,
            (sys::BPF_ALU | sys::BPF_ALU64, sys::BPF_END) => destination,
            (sys::BPF_JMP, sys::BPF_CALL) => ARGUMENTS,
            (sys::BPF_JMP, sys::BPF_EXIT) => RESULT,
            (sys::BPF_JMP, sys::BPF_JA) => 0,
            _ => destination | operand,
        }
    }

    fn writes(&self) -> u16 {
        match self.class() {
            sys::BPF_LD if self.slots() == 1 => 0,
            sys::BPF_LD | sys::BPF_LDX | sys::BPF_ALU | sys::BPF_ALU64 => 1 << self.dst_reg(),
            sys::BPF_STX if self.mode() == sys::BPF_ATOMIC => match self.imm as u32 {
                sys::BPF_CMPXCHG => RESULT,
                operation if operation & sys::BPF_FETCH != 0 => 1 << self.src_reg(),
                _ => 0,
            },
            _ if self.is_call() => RESULT | ARGUMENTS,
            _ => 0,
        }
    }

    fn is_pure(&self) -> bool {
        match self.class() {
            // A function whose address is taken has to stay in use.
            sys::BPF_LD => self.slots() == 2 && self.function(0).is_none(),
            sys::BPF_LDX | sys::BPF_ALU | sys::BPF_ALU64 => true,
            _ => false,
        }
    }
}
