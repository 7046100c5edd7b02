//! Sets interrupts and thunks aside, leaving the instructions of the call as its source has them.

use iced_x86::{FlowControl, Instruction, Mnemonic};

use super::call_tree::BranchKind;
use super::decode::{Execution, Step};
use crate::wire::evidence::{Symbol, Symbols};

/// An instruction, and where it took control if not to the next one.
pub(super) struct Executed<'a> {
    pub instruction: &'a Instruction,
    pub branch: Option<(BranchKind, u64)>,
}

fn is_return_thunk(symbol: &Symbol) -> bool {
    symbol.name.contains("return_thunk") || symbol.name.ends_with("safe_ret")
}

fn is_thunk(symbol: &Symbol) -> bool {
    is_return_thunk(symbol)
        || symbol.is_padding()
        || ["__x86_indirect_", "__SCT__"]
            .iter()
            .any(|&prefix| symbol.name.starts_with(prefix))
}

/// The addresses that ran outside interrupt handlers.
fn without_interrupts(steps: &[Step], execution: &Execution) -> Vec<u64> {
    let mut addresses = Vec::new();
    let mut nesting = 0;
    for (index, &step) in steps.iter().enumerate() {
        let Step::Ran(address) = step else {
            nesting += 1;
            continue;
        };
        let instruction = &execution.code[&address];
        // An `iret` to the next instruction only serialises the CPU.
        let ends_handler = matches!(instruction.mnemonic(), Mnemonic::Iretq | Mnemonic::Erets)
            && steps.get(index + 1) != Some(&Step::Ran(instruction.next_ip()));
        match (ends_handler, nesting) {
            (false, 0) => addresses.push(address),
            (false, _) => {}
            // The window began inside this handler.
            (true, 0) => addresses.clear(),
            (true, _) => nesting -= 1,
        }
    }
    addresses
}

pub(super) fn source_flow<'a>(
    steps: &[Step],
    execution: &'a Execution,
    symbols: &Symbols,
) -> Vec<Executed<'a>> {
    let mut flow: Vec<Executed> = Vec::new();
    // Whether the first thunk since the last real instruction stands for a return.
    let mut thunk_returns = None;
    for address in without_interrupts(steps, execution) {
        if let Some(thunk) = symbols.at(address).filter(|&symbol| is_thunk(symbol)) {
            thunk_returns.get_or_insert(is_return_thunk(thunk));
            continue;
        }
        let through_return_thunk = thunk_returns.take() == Some(true);
        if let Some(last) = flow
            .last_mut()
            .filter(|last| last.instruction.next_ip() != address)
        {
            let kind = match last.instruction.flow_control() {
                FlowControl::Call | FlowControl::IndirectCall => BranchKind::Call,
                FlowControl::Return => BranchKind::Return,
                _ if through_return_thunk => BranchKind::Return,
                _ => BranchKind::Jump,
            };
            last.branch = Some((kind, address));
        }
        flow.push(Executed {
            instruction: &execution.code[&address],
            branch: None,
        });
    }
    flow
}

/// Every branch that was taken, those of interrupts and thunks too, as `(from, to)`.
pub(super) fn taken_branches(steps: &[Step], execution: &Execution) -> Vec<(u64, u64)> {
    let ran = steps.iter().filter_map(|&step| match step {
        Step::Ran(address) => Some(address),
        _ => None,
    });
    ran.clone()
        .zip(ran.skip(1))
        .filter(|(from, to)| execution.code[from].next_ip() != *to)
        .collect()
}
