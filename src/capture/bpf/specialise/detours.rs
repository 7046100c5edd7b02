//! Removing the detours that the compiler leaves, since it does not know what relocation will fill in.

use libbpf_rs::libbpf_sys::{self as sys, bpf_insn};

use super::instruction::{Flow, Instruction, block_starts, jump, set_register};

/// Gives a 64-bit load of a small number, such as a type's id, one slot instead of two.
pub fn narrow_numbers(code: &mut [bpf_insn]) {
    for at in 1..code.len() {
        let (low, high) = (code[at - 1], code[at]);
        if low.slots() == 2 && low.src_reg() == 0 && high.imm == low.imm >> 31 {
            (code[at - 1], code[at]) = (set_register(low.dst_reg(), low.imm), jump(0));
        }
    }
}

/// Makes loads go through a pointer and not through a copy of it, which may then be unused. It stops at
/// each branch, where the verifier may learn something of only one of the two.
pub fn bypass_copies(code: &mut [bpf_insn]) {
    let starts = block_starts(code);
    let mut originals = [None::<u8>; 16];
    for (at, instruction) in code.iter_mut().enumerate() {
        if starts[at] || !matches!(instruction.flow(at), Flow::Next) {
            originals.fill(None);
        }
        if instruction.class() == sys::BPF_LDX
            && let Some(original) = originals[usize::from(instruction.src_reg())]
        {
            instruction.set_src_reg(original);
        }
        if instruction.is_copy() {
            originals[usize::from(instruction.dst_reg())] = Some(instruction.src_reg());
        }
        let written = instruction.writes();
        for (copy, original) in originals.iter_mut().enumerate() {
            let is_overwritten = written >> copy & 1 != 0 && !instruction.is_copy();
            original.take_if(|original| is_overwritten || written >> *original & 1 != 0);
        }
    }
}

/// Puts the number that an addition or a store takes from a register into the instruction itself.
pub fn with_number_as_source(mut instruction: bpf_insn, number: u64) -> Option<bpf_insn> {
    const ADD: u32 = sys::BPF_ALU64 | sys::BPF_ADD;
    const FRAME_POINTER: u8 = 10;
    instruction.imm = i32::try_from(number as i64).ok()?;
    let code = u32::from(instruction.code);
    let is_store = instruction.class() == sys::BPF_STX && instruction.mode() == sys::BPF_MEM;
    instruction.code = match (code == ADD | sys::BPF_X, number) {
        (true, 0) => return Some(jump(0)),
        (true, _) => ADD as u8,
        // Linux 6.1 remembers a number on the stack only if it came from a register.
        _ if is_store && instruction.dst_reg() != FRAME_POINTER => {
            (code & !sys::BPF_STX | sys::BPF_ST) as u8
        }
        _ => return None,
    };
    instruction.set_src_reg(0);
    Some(instruction)
}
