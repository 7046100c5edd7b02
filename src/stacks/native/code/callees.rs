//! Whether a call comes back. A compiler puts unrelated code after one that never does.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::{Flow, Text};
use super::outline::Outline;

/// The instructions that are decoded for all callees together, and for each.
const MAX_STEPS: usize = 30_000;
const MAX_STEPS_OF_EACH: usize = 500;
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Returns {
    /// A path leads to a return instruction, past only calls of which the same is true.
    Surely,
    Perhaps,
    /// No path does.
    Never,
}

pub(super) struct Callees<'a> {
    text: &'a Text,
    outline: &'a Outline,
    steps_left: usize,
    known: FxHashMap<u64, Returns>,
}

impl<'a> Callees<'a> {
    pub(super) fn new(text: &'a Text, outline: &'a Outline) -> Self {
        Self {
            text,
            outline,
            steps_left: MAX_STEPS,
            known: FxHashMap::default(),
        }
    }

    /// `callee` is `None` if it is computed.
    pub(super) fn returns(&mut self, callee: Option<u64>) -> Returns {
        self.look_up(callee, MAX_DEPTH)
    }

    fn look_up(&mut self, callee: Option<u64>, depth: usize) -> Returns {
        let Some(entry) = callee.filter(|_| depth > 0) else {
            return Returns::Perhaps;
        };
        if let Some(&known) = self.known.get(&entry) {
            return known;
        }
        // This is the answer for a function that calls itself.
        self.known.insert(entry, Returns::Perhaps);
        let returns = self.explore(entry, depth).unwrap_or(Returns::Perhaps);
        self.known.insert(entry, returns);
        returns
    }

    /// Paths without calls go first. Returns `None` if there is too much to read.
    fn explore(&mut self, entry: u64, depth: usize) -> Option<Returns> {
        // Each path has its address, what a return from it would show, and the call that it is in.
        let mut waiting = VecDeque::from([(entry, Returns::Surely, None)]);
        let (mut seen, mut best) = (FxHashSet::default(), Returns::Never);
        while let Some((address, mut shown, call)) = waiting.pop_front() {
            match call.map(|callee| self.look_up(callee, depth - 1)) {
                Some(Returns::Never) => continue,
                Some(Returns::Perhaps) => shown = Returns::Perhaps,
                Some(Returns::Surely) | None => {}
            }
            if shown == best || !seen.insert(address) {
                continue;
            }
            (seen.len() <= MAX_STEPS_OF_EACH).then_some(())?;
            self.steps_left = self.steps_left.checked_sub(1)?;
            let instruction = self.text.decode(address, None)?;
            let next = address.wrapping_add(instruction.length);
            let is_last = self.outline.is_entry(next);
            let mut go_to = |address| waiting.push_front((address, shown, None));
            match instruction.flow {
                Flow::Padding | Flow::Call(_) if is_last => {}
                Flow::Next | Flow::Padding => go_to(next),
                Flow::Jump(target) => go_to(target),
                Flow::Branch(target) => [target, next].into_iter().for_each(go_to),
                Flow::Call(callee) => waiting.push_back((next, shown, Some(callee))),
                Flow::Return if shown == Returns::Surely => return Some(shown),
                Flow::Return | Flow::Leave | Flow::Computed | Flow::Invalid => {
                    best = Returns::Perhaps
                }
                Flow::Trap => {}
            }
        }
        Some(best)
    }
}
