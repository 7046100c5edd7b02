//! The filter of `--seccomp-bpf`, which stops a thread at the chosen calls and at no others.

use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::x32;

use crate::arch;
use crate::process::FilterInstruction;
use crate::select::PLAN_SLOTS;

fn instruction(code: u32, if_true: u8, if_false: u8, operand: u32) -> FilterInstruction {
    FilterInstruction {
        code: code as u16,
        if_true,
        if_false,
        operand,
    }
}

fn load(offset: usize) -> FilterInstruction {
    instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset as u32)
}

fn answer(stops: bool) -> FilterInstruction {
    let action = if stops {
        libc::SECCOMP_RET_TRACE
    } else {
        libc::SECCOMP_RET_ALLOW
    };
    instruction(BPF_RET, 0, 0, action)
}

/// `stops_at` is asked for the number of each plan slot, which stands for all up to the next one. The
/// kernel remembers which numbers a filter always allows, so its length costs those calls nothing.
pub fn filter(stops_at: impl Fn(Abi, i32) -> bool) -> Vec<FilterInstruction> {
    let mut program = vec![load(offset_of!(seccomp_data, arch))];
    for &abi in arch::ABIS {
        let mut part = vec![load(offset_of!(seccomp_data, nr))];
        let mut stops = stops_at(abi, 0);
        let of_x32 = (x32::FIRST_NUMBER..).take(x32::NUMBERS + 1);
        for nr in (1..PLAN_SLOTS as i32).chain(of_x32.take_while(|&nr| x32::is_x32(abi, nr))) {
            if stops_at(abi, nr) != stops {
                part.extend([
                    instruction(BPF_JMP | BPF_JGE, 1, 0, nr as u32),
                    answer(stops),
                ]);
                stops = !stops;
            }
        }
        part.push(answer(stops));
        program.push(instruction(BPF_JMP | BPF_JEQ, 1, 0, abi.audit_code()));
        program.push(instruction(BPF_JMP | BPF_JA, 0, 0, part.len() as u32));
        program.extend(part);
    }
    program.push(answer(true));
    program
}
