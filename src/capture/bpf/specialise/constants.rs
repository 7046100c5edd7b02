//! Following the values of settings through a program's registers, to the branches that they decide.

use std::os::fd::RawFd;

use libbpf_rs::libbpf_sys::{self as sys, bpf_insn};

use super::detours::with_number_as_source;
use super::instruction::{Flow, Instruction, block_starts, jump, set_register};

/// A map of one value that nothing can change any more.
pub struct FrozenMap {
    pub fd: RawFd,
    pub value: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Unknown,
    Number(u64),
    /// An address in a frozen map.
    Frozen {
        map: usize,
        offset: u32,
    },
}

/// The field for a register has four bits, though there are only eleven.
type Registers = [Value; 16];

/// Turns loads of settings into numbers, and decided branches into jumps. Returns which
/// instructions can still run.
pub fn fold(code: &mut [bpf_insn], maps: &[FrozenMap]) -> Vec<bool> {
    let mut search = Search {
        code,
        maps,
        starts_block: block_starts(code),
        at_blocks: vec![None; code.len()],
        waiting: Vec::new(),
        replacements: vec![None; code.len()],
    };
    search.reach(0, &[Value::Unknown; 16]);
    while let Some(start) = search.waiting.pop() {
        search.follow(start);
    }
    let replacements = search.replacements;
    let replace =
        |(old, new): (&mut bpf_insn, Option<bpf_insn>)| new.map(|new| *old = new).is_some();
    code.iter_mut().zip(replacements).map(replace).collect()
}

struct Search<'a> {
    code: &'a [bpf_insn],
    maps: &'a [FrozenMap],
    starts_block: Vec<bool>,
    /// What holds on every way into a block that has been found so far.
    at_blocks: Vec<Option<Box<Registers>>>,
    waiting: Vec<usize>,
    /// For each instruction that is reached. A block is followed again whenever less is known of it.
    replacements: Vec<Option<bpf_insn>>,
}

impl Search<'_> {
    fn reach(&mut self, block: usize, registers: &Registers) {
        let mut changed = self.at_blocks[block].is_none();
        let known = self.at_blocks[block].get_or_insert_with(|| Box::new(*registers));
        for (known, value) in known.iter_mut().zip(registers) {
            if known != value && *known != Value::Unknown {
                (*known, changed) = (Value::Unknown, true);
            }
        }
        if changed && !self.waiting.contains(&block) {
            self.waiting.push(block);
        }
    }

    fn follow(&mut self, mut at: usize) {
        let Some(mut registers) = self.at_blocks[at].as_deref().copied() else {
            return;
        };
        loop {
            let instruction = self.simplified(at, &registers);
            self.replacements[at] = Some(instruction);
            if instruction.slots() == 2 {
                self.replacements[at + 1] = Some(self.code[at + 1]);
            }
            if let Some(function) = instruction.function(at) {
                self.reach(function, &[Value::Unknown; 16]);
            }
            let (result, mut written) = (self.result(at, &registers), instruction.writes());
            while written != 0 {
                registers[written.trailing_zeros() as usize] = result;
                written &= written - 1;
            }
            match instruction.flow(at) {
                Flow::Exit => return,
                Flow::Jump(target) if target != at + 1 => return self.reach(target, &registers),
                Flow::Branch(target) => self.reach(target, &registers),
                Flow::Next | Flow::Jump(_) => {}
            }
            at += instruction.slots();
            if self.starts_block[at] {
                return self.reach(at, &registers);
            }
        }
    }

    fn simplified(&self, at: usize, registers: &Registers) -> bpf_insn {
        let original = self.code[at];
        if let Flow::Branch(_) = original.flow(at)
            && let Some(is_taken) = is_taken(&original, registers)
        {
            jump(if is_taken { original.off } else { 0 })
        } else if original.class() == sys::BPF_LDX
            && let Value::Number(number) = self.result(at, registers)
            && let Ok(number) = i32::try_from(number)
        {
            set_register(original.dst_reg(), number)
        } else if let Value::Number(number) = registers[usize::from(original.src_reg())] {
            with_number_as_source(original, number).unwrap_or(original)
        } else {
            original
        }
    }

    /// What an instruction leaves in the registers that it writes.
    fn result(&self, at: usize, registers: &Registers) -> Value {
        let instruction = &self.code[at];
        let known = match instruction.class() {
            sys::BPF_LD if u32::from(instruction.src_reg()) == sys::BPF_PSEUDO_MAP_VALUE => {
                let map = self.maps.iter().position(|map| map.fd == instruction.imm);
                let offset = self.code[at + 1].imm as u32;
                map.map(|map| Value::Frozen { map, offset })
            }
            sys::BPF_LDX if instruction.mode() == sys::BPF_MEM => self.load(instruction, registers),
            // With an offset, the instruction is a signed one.
            sys::BPF_ALU | sys::BPF_ALU64 if instruction.off == 0 => {
                compute(instruction, registers)
            }
            _ => None,
        };
        known.unwrap_or(Value::Unknown)
    }

    fn load(&self, instruction: &bpf_insn, registers: &Registers) -> Option<Value> {
        let Value::Frozen { map, offset } = registers[usize::from(instruction.src_reg())] else {
            return None;
        };
        let start = offset.checked_add_signed(instruction.off.into())?;
        let bytes = self.maps[map].value.get(start as usize..)?;
        Some(Value::Number(match u32::from(instruction.code) & 0x18 {
            sys::BPF_B => (*bytes.first()?).into(),
            sys::BPF_H => u16::from_ne_bytes(*bytes.first_chunk()?).into(),
            sys::BPF_W => u32::from_ne_bytes(*bytes.first_chunk()?).into(),
            _ => u64::from_ne_bytes(*bytes.first_chunk()?),
        }))
    }
}

/// Cuts a number to the width at which the instruction works.
fn at_width(instruction: &bpf_insn, number: u64) -> u64 {
    match instruction.class() {
        sys::BPF_ALU | sys::BPF_JMP32 => (number as u32).into(),
        _ => number,
    }
}

fn operands(instruction: &bpf_insn, registers: &Registers) -> [Option<u64>; 2] {
    let second = match instruction.has_source() {
        true => registers[usize::from(instruction.src_reg())],
        false => Value::Number(i64::from(instruction.imm) as u64),
    };
    [registers[usize::from(instruction.dst_reg())], second].map(|value| match value {
        Value::Number(number) => Some(at_width(instruction, number)),
        _ => None,
    })
}

fn compute(instruction: &bpf_insn, registers: &Registers) -> Option<Value> {
    if instruction.is_copy() {
        return Some(registers[usize::from(instruction.src_reg())]);
    }
    let [first, second] = operands(instruction, registers);
    let number = match instruction.operation() {
        sys::BPF_MOV => second?,
        sys::BPF_AND => first? & second?,
        sys::BPF_OR => first? | second?,
        _ => return None,
    };
    Some(Value::Number(number))
}

fn is_taken(branch: &bpf_insn, registers: &Registers) -> Option<bool> {
    let [first, second] = operands(branch, registers);
    let (first, second) = (first?, second?);
    // Flipping the sign bit orders signed numbers as unsigned ones.
    let sign = at_width(branch, u64::MAX) / 2 + 1;
    Some(match branch.operation() {
        sys::BPF_JEQ => first == second,
        sys::BPF_JNE => first != second,
        sys::BPF_JGT => first > second,
        sys::BPF_JLT => first < second,
        sys::BPF_JSGT => first ^ sign > second ^ sign,
        sys::BPF_JSLT => first ^ sign < second ^ sign,
        _ => return None,
    })
}
