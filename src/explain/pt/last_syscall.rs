//! Cuts the trace of a CPU down to the last syscall of the thread that was running at its end.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode::{Execution, Step};
use crate::wire::evidence::{Slices, Symbol, Symbols};

/// The functions that call a syscall's entry point, and store what it returns.
const DISPATCHERS: [&str; 5] = [
    "do_syscall_64",
    "__do_fast_syscall_32",
    "do_int80_emulation",
    "do_int80_syscall_32",
    "int80_emulation",
];
/// The offset of `ax` in `struct pt_regs`.
const SAVED_AX: u64 = 0x50;
const CONTEXT_SWITCH: &str = "__switch_to_asm";

#[derive(Default)]
pub(super) struct Syscall {
    /// From the call of the entry point to where its result is stored. Empty if that is not there.
    pub steps: Vec<Step>,
    pub partial: Vec<&'static str>,
}

fn stores_result(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && instruction.op0_kind() == OpKind::Memory
        && instruction.memory_displacement64() == SAVED_AX
        && instruction.op1_register() == Register::RAX
}

/// Walks backwards from the snapshot.
pub(super) fn find(execution: &Execution, symbols: &Symbols, slices: &Slices) -> Syscall {
    let named = |names: &[&str], symbol: &Symbol| names.contains(&symbol.source_name());
    let mut syscall = Syscall::default();
    let mut earlier = slices.earlier.iter();
    let (mut slice, mut own_slice) = (0, 0);
    let mut lost_after = false;
    let mut steps = execution.steps.iter().rev();
    let missing_start = loop {
        let Some(&step) = steps.next() else {
            break Some(match execution.dropped {
                0 => "the call began before the window, which --snapshot-size sets",
                _ => "the call ran too many instructions, so its start is left out",
            });
        };
        let found_end = !syscall.steps.is_empty();
        let address = match step {
            Step::Overflow | Step::Undecodable if !found_end => {
                lost_after = true;
                continue;
            }
            // Context switches may be missing from here back, so nothing earlier can be attributed.
            Step::Overflow => break Some("the CPU's trace overflowed during the call"),
            Step::Undecodable => break Some("part of the trace does not match the kernel's code"),
            Step::GivenUp => {
                break Some("part of the trace stands for too many instructions to decode");
            }
            Step::LeftKernel if slice == own_slice => break None,
            Step::Interrupt if slice == own_slice && found_end => {
                syscall.steps.push(step);
                continue;
            }
            Step::LeftKernel | Step::Interrupt => continue,
            Step::Ran(address) => address,
        };
        let symbol = symbols.at(address);
        if slice == own_slice {
            let instruction = &execution.code[&address];
            let in_dispatcher = symbol.is_some_and(|symbol| named(&DISPATCHERS, symbol));
            if found_end || in_dispatcher && stores_result(instruction) {
                syscall.steps.push(step);
            }
            let calls = matches!(
                instruction.flow_control(),
                FlowControl::Call | FlowControl::IndirectCall
            );
            if found_end && in_dispatcher && calls {
                break None;
            }
        }
        if symbol.is_some_and(|symbol| symbol.address == address && symbol.name == CONTEXT_SWITCH) {
            if slice == own_slice {
                own_slice = match earlier.next() {
                    Some(&previous) => previous,
                    None if slices.migrated => {
                        break Some("the thread migrated from another CPU during the call");
                    }
                    None => break Some("the thread slept too often during the call"),
                };
            }
            slice += 1;
        }
    };
    syscall.steps.reverse();
    syscall.partial.extend(missing_start);
    if lost_after {
        syscall
            .partial
            .push("trace was lost just before the snapshot, so this may be an earlier call");
    }
    syscall
}
