//! Sets interrupts and thunks aside, leaving the instructions of the call as its source has them.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashSet;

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
        || ["__x86_indirect_", "__SCT__", "__bhi_args"]
            .iter()
            .any(|&prefix| symbol.name.starts_with(prefix))
}

/// How many instructions at the start of `ahead` are a thunk that has no symbol, given that `from`
/// ran before them. Against Indirect Target Selection, the kernel makes such thunks at boot: a jump
/// through a register, which under FineIBT follows a conditional branch.
fn unnamed_thunk_length(
    from: &Instruction,
    ahead: &[u64],
    execution: &Execution,
    symbols: &Symbols,
) -> usize {
    let start = from.near_branch_target();
    if ahead.first() != Some(&start)
        || symbols
            .at(start)
            .is_some_and(|symbol| symbol.address == start)
    {
        return 0;
    }
    let instruction = |index: usize| ahead.get(index).map(|address| &execution.code[address]);
    let guards = usize::from(instruction(0).is_some_and(Instruction::is_jcc_short));
    match instruction(guards) {
        Some(jump) if jump.is_jmp_near_indirect() && jump.op0_kind() == OpKind::Register => {
            guards + 1
        }
        _ => 0,
    }
}

/// Whether `call` names a place in its own function, other than the start.
fn is_local_call(call: &Instruction, symbols: &Symbols) -> bool {
    let target = call.near_branch_target();
    let start = |address| symbols.at(address).map(|symbol| symbol.address);
    start(target).is_some_and(|function| function != target && start(call.ip()) == Some(function))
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
    let mut local_return_addresses = FxHashSet::default();
    let addresses = without_interrupts(steps, execution);
    let mut next = 0;
    while let Some(&address) = addresses.get(next) {
        next += 1;
        if let Some(thunk) = symbols.at(address).filter(|&symbol| is_thunk(symbol)) {
            thunk_returns.get_or_insert(is_return_thunk(thunk));
            continue;
        }
        let through_return_thunk = thunk_returns.take() == Some(true);
        if let Some(last) = flow
            .last_mut()
            .filter(|last| last.instruction.next_ip() != address)
        {
            let from = last.instruction;
            let kind = match from.flow_control() {
                FlowControl::Call
                    if is_local_call(from, symbols) && address == from.near_branch_target() =>
                {
                    local_return_addresses.insert(from.next_ip());
                    BranchKind::LocalCall
                }
                FlowControl::Call | FlowControl::IndirectCall => BranchKind::Call,
                other if other != FlowControl::Return && !through_return_thunk => BranchKind::Jump,
                _ if local_return_addresses.contains(&address) => BranchKind::LocalReturn,
                _ => BranchKind::Return,
            };
            last.branch = Some((kind, address));
        }
        let instruction = &execution.code[&address];
        flow.push(Executed {
            instruction,
            branch: None,
        });
        next += unnamed_thunk_length(instruction, &addresses[next..], execution, symbols);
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
