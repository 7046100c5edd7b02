//! Builds the call tree from branches.

use crate::explain::{Call, Returned, Tree};
use crate::wire::evidence::{Symbol, Symbols};

pub(super) const UNKNOWN_FUNCTION: &str = "[unknown]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BranchKind {
    Call,
    Return,
    Jump,
    /// A call to a label of the same function, which need never return. Mitigations make these to
    /// refill the CPU's predictors.
    LocalCall,
    LocalReturn,
}

/// A call, numbered in the order in which the builder learnt of it.
pub(super) type CallId = usize;

struct Frame {
    call: CallId,
    /// It was jumped to, so its return is also that of the frame below.
    is_tail_call: bool,
}

pub(super) struct TreeBuilder<'a> {
    symbols: &'a Symbols,
    /// Names, and depths relative to the function that the trace began in.
    calls: Vec<(&'a str, isize)>,
    /// The callers that only returns revealed, innermost first.
    revealed: Vec<CallId>,
    stack: Vec<Frame>,
}

fn name(symbol: Option<&Symbol>) -> &str {
    symbol.map_or(UNKNOWN_FUNCTION, |symbol| {
        symbol.name.split(".cold").next().unwrap_or_default()
    })
}

impl<'a> TreeBuilder<'a> {
    pub fn new(symbols: &'a Symbols, start: u64) -> Self {
        let mut builder = Self {
            symbols,
            calls: Vec::new(),
            revealed: Vec::new(),
            stack: Vec::new(),
        };
        builder.push(name(symbols.at(start)), 0, false);
        builder
    }

    pub fn current(&self) -> CallId {
        self.stack.last().map_or(0, |frame| frame.call)
    }

    fn push(&mut self, function: &'a str, depth: isize, is_tail_call: bool) {
        self.stack.push(Frame {
            call: self.calls.len(),
            is_tail_call,
        });
        self.calls.push((function, depth));
    }

    /// Follows a branch to `target`, and tells `ended` of each call that it ends.
    pub fn branch(&mut self, kind: BranchKind, target: u64, mut ended: impl FnMut(CallId)) {
        let function = name(self.symbols.at(target));
        let (current, depth) = self.calls[self.current()];
        match kind {
            BranchKind::Call => self.push(function, depth + 1, false),
            BranchKind::LocalCall | BranchKind::LocalReturn => {}
            BranchKind::Jump if function == current => {}
            BranchKind::Jump => self.push(function, depth + 1, true),
            BranchKind::Return => {
                let mut depth = depth;
                while let Some(frame) = self.stack.pop() {
                    ended(frame.call);
                    depth = self.calls[frame.call].1;
                    if !frame.is_tail_call {
                        break;
                    }
                }
                if self.stack.is_empty() {
                    self.revealed.push(self.calls.len());
                    self.push(function, depth - 1, false);
                }
            }
        }
    }

    /// The tree, and for each `CallId` its index there.
    pub fn finish(self) -> (Tree<'a>, Vec<usize>) {
        let entered =
            (0..self.calls.len()).filter(|call| self.revealed.binary_search(call).is_err());
        let mut index_of = vec![0; self.calls.len()];
        let mut tree = Tree::default();
        for call in self.revealed.iter().rev().copied().chain(entered) {
            let (function, depth) = self.calls[call];
            index_of[call] = tree.0.len();
            let depth = self.revealed.len().saturating_add_signed(depth);
            tree.0.push(Call {
                function,
                depth,
                returned: Returned::Unknown,
            });
        }
        (tree, index_of)
    }
}
