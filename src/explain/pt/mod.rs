//! Finds the origin of an error in an Intel PT trace. A snapshot goes through `decode`,
//! `last_syscall`, `source_flow`, and then `call_tree` and `value_tracker` together.

mod call_tree;
pub mod decode;
#[cfg(test)]
mod hardware_tests;
mod last_syscall;
mod source_flow;
mod value_tracker;

use std::cell::RefCell;
use std::collections::BTreeSet;

use call_tree::{TreeBuilder, UNKNOWN_FUNCTION};
use decode::{Execution, Signature};
use source_flow::Executed;
use value_tracker::ValueTracker;

use super::machine_code::{Copier, Text};
use super::{Explanation, NamedBranch, Place, Returned};
use crate::wire::evidence::{Slices, Snapshot, Symbols};

/// Decodes `trace` once, to learn which of the kernel's code and symbols must be kept with it.
pub fn make_snapshot(
    trace: Vec<u8>,
    slices: Slices,
    text: &impl Text,
    symbols: &Symbols,
) -> Snapshot {
    let signature = Signature::of_this_cpu();
    let copier = Copier {
        original: text,
        copy: RefCell::default(),
    };
    let execution = decode::decode(&trace, signature, &copier);
    let touched: BTreeSet<usize> = execution
        .code
        .keys()
        .filter_map(|&at| symbols.index_at(at))
        .collect();
    let symbols = Symbols::new(
        touched
            .into_iter()
            .map(|index| symbols.all()[index].clone())
            .collect(),
    );
    Snapshot {
        trace,
        cpu_signature: signature.0,
        slices,
        text: copier.copy.into_inner(),
        symbols,
    }
}

pub fn execution(snapshot: &Snapshot) -> Execution {
    decode::decode(
        &snapshot.trace,
        Signature(snapshot.cpu_signature),
        &snapshot.text,
    )
}

pub(super) fn explain(snapshot: &Snapshot, errno: u16, with_branches: bool) -> Explanation<'_> {
    let execution = execution(snapshot);
    let syscall = last_syscall::find(&execution, &snapshot.symbols, &snapshot.slices);
    let mut found = replay(
        &snapshot.symbols,
        &source_flow::source_flow(&syscall.steps, &execution, &snapshot.symbols),
        errno,
    );
    if syscall.steps.is_empty() {
        let note = match syscall.partial[..] {
            [] => "the trace does not show the call returning: seccomp may have refused it",
            _ => "what is left of the trace does not show the call returning",
        };
        found.notes.push(note.into());
    }
    found.partial = syscall.partial;
    if with_branches {
        let named = |(from, to)| NamedBranch {
            from: place(&snapshot.symbols, from),
            to: place(&snapshot.symbols, to),
        };
        found.branches = source_flow::taken_branches(&syscall.steps, &execution)
            .into_iter()
            .map(named)
            .collect();
    }
    found
}

fn place(symbols: &Symbols, address: u64) -> Place<'_> {
    match symbols.at(address) {
        Some(symbol) => Place {
            address,
            function: &symbol.name,
            offset: address - symbol.address,
        },
        None => Place {
            address,
            function: UNKNOWN_FUNCTION,
            offset: 0,
        },
    }
}

fn replay<'a>(symbols: &'a Symbols, flow: &[Executed], errno: u16) -> Explanation<'a> {
    let Some(first) = flow.first() else {
        return Explanation::default();
    };
    let mut builder = TreeBuilder::new(symbols, first.instruction.ip());
    let mut values = ValueTracker::new(-i64::from(errno));
    let mut results = Vec::new();
    for step in flow {
        values.execute(
            step.instruction,
            step.branch.map(|(kind, _)| kind),
            builder.current(),
        );
        if let Some((kind, target)) = step.branch {
            builder.branch(kind, target, |call| results.push((call, values.result())));
        }
    }
    let (tree, index_of) = builder.finish();
    let mut found = Explanation {
        tree,
        ..Explanation::default()
    };
    let Some(source) = values.result() else {
        return found;
    };
    let origin = index_of[source.call];
    // Any other function may have left the register alone, and returned nothing.
    let path: BTreeSet<usize> = found.tree.ancestry(origin).collect();
    for (call, result) in results {
        if result == Some(source) && path.contains(&index_of[call]) {
            found.tree.0[index_of[call]].returned = Returned::Error(errno);
        }
    }
    if !source.is_constant {
        let name = found.tree.0[origin].function;
        found.deeper = Some(format!(
            "{name} computed the error, or loaded it from memory written elsewhere"
        ));
    }
    found.origin = Some(origin);
    found
}
