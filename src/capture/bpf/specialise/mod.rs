//! Removing the code that a program's settings rule out, before the kernel sees it. The verifier
//! would drop that code too, but its time grows with every instruction that it is given.

mod constants;
mod detours;
mod instruction;
#[cfg(test)]
mod tests;

use libbpf_rs::libbpf_sys::{bpf_func_info, bpf_insn};

pub use constants::FrozenMap;
use instruction::{Flow, Instruction};

/// Takes a relocated program, with its functions in the order of their code.
pub fn specialise(
    code: &mut Vec<bpf_insn>,
    functions: &mut Vec<bpf_func_info>,
    maps: &[FrozenMap],
) {
    detours::bypass_copies(code);
    detours::narrow_numbers(code);
    let mut kept = constants::fold(code, maps);
    drop_unused_results(code, &mut kept);
    drop_idle_jumps(code, &mut kept);

    let places = new_places(&kept);
    // A function that is reached always keeps the instruction that ends it.
    let ends: Vec<usize> = (functions.iter().skip(1))
        .map(|function| function.insn_off as usize)
        .chain([code.len()])
        .collect();
    let mut ends = ends.into_iter();
    functions.retain_mut(|function| {
        function.insn_off = places[function.insn_off as usize] as u32;
        ends.next()
            .is_some_and(|end| places[end] > function.insn_off as usize)
    });
    let moved = |(at, mut instruction): (usize, bpf_insn)| {
        if let Some(target) = instruction.target(at) {
            instruction.aim(places[at], places[target]);
        }
        instruction
    };
    let left = code.iter().copied().enumerate().filter(|(at, _)| kept[*at]);
    *code = left.map(moved).collect();
}

/// Where each instruction will be, or else the next that is kept. The last is for the end of the code.
fn new_places(kept: &[bool]) -> Vec<usize> {
    let mut count = 0;
    let mut places = vec![0];
    places.extend(kept.iter().map(|&is_kept| {
        count += usize::from(is_kept);
        count
    }));
    places
}

/// Drops the instructions that only compute what nothing reads, such as the settings that were tested.
fn drop_unused_results(code: &[bpf_insn], kept: &mut [bool]) {
    // For each instruction, the registers whose values matter as it starts, a bit for each.
    let mut needed = vec![0u16; code.len() + 1];
    let needed_after = |needed: &[u16], at: usize| match code[at].flow(at) {
        Flow::Next => needed[at + 1],
        Flow::Jump(target) => needed[target],
        Flow::Branch(target) => needed[at + 1] | needed[target],
        Flow::Exit => 0,
    };
    let is_unused = |at: usize, after: u16| code[at].is_pure() && code[at].writes() & after == 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for at in (0..code.len()).rev() {
            let now = match kept[at].then(|| needed_after(&needed, at)) {
                Some(after) if !is_unused(at, after) => {
                    after & !code[at].writes() | code[at].reads()
                }
                _ => needed[at + 1],
            };
            changed |= std::mem::replace(&mut needed[at], now) != now;
        }
    }
    for at in 0..code.len() {
        if kept[at] && is_unused(at, needed[at + 1]) {
            kept[at..at + code[at].slots()].fill(false);
        }
    }
}

/// Drops the jumps that lead to the next instruction that is kept.
fn drop_idle_jumps(code: &[bpf_insn], kept: &mut [bool]) {
    let mut next_kept = code.len();
    for at in (0..code.len()).rev() {
        if matches!(code[at].flow(at), Flow::Jump(target) if at < target && target <= next_kept) {
            kept[at] = false;
        }
        if kept[at] {
            next_kept = at;
        }
    }
}
