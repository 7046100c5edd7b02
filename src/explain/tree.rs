//! What both engines find: a tree of kernel calls, and the one that made the error.

const MAX_ERRNO: i64 = 4095;

/// The errno that `value` stands for, if it is one negated.
pub fn errno_in(value: i64) -> Option<u16> {
    (-MAX_ERRNO..0).contains(&value).then(|| -value as u16)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returned {
    Unknown,
    Error(u16),
    Number(i64),
    Pointer(u64),
    Bool(bool),
}

#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub function: &'a str,
    pub depth: usize,
    pub returned: Returned,
}

/// Calls in the order in which they began. A call's descendants follow it, with greater depths.
#[derive(Default)]
pub struct Tree<'a>(pub Vec<Call<'a>>);

impl Tree<'_> {
    /// The index just past the last descendant of `call`.
    pub fn end(&self, call: usize) -> usize {
        let depth = self.0[call].depth;
        (call + 1..self.0.len())
            .find(|&next| self.0[next].depth <= depth)
            .unwrap_or(self.0.len())
    }

    /// The calls that `parent` made, or the outermost ones.
    pub fn children(&self, parent: Option<usize>) -> Vec<usize> {
        let (mut next, end) = parent.map_or((0, self.0.len()), |call| (call + 1, self.end(call)));
        let mut children = Vec::new();
        while next < end {
            children.push(next);
            next = self.end(next);
        }
        children
    }

    /// `call`, then its caller, and so on outwards.
    pub fn ancestry(&self, call: usize) -> impl Iterator<Item = usize> {
        let mut depth = usize::MAX;
        (0..=call).rev().filter(move |&earlier| {
            let outer = self.0[earlier].depth < depth;
            depth = depth.min(self.0[earlier].depth);
            outer
        })
    }
}

#[derive(Default)]
pub struct Explanation<'a> {
    pub tree: Tree<'a>,
    pub origin: Option<usize>,
    /// Calls off the origin's own path that handed its error on.
    pub carriers: Vec<usize>,
    /// What the origin can call that was not watched, if the error may come from there.
    pub deeper: Option<String>,
    /// Why the tree is not the whole call.
    pub partial: Vec<&'a str>,
    pub notes: Vec<String>,
    pub branches: Vec<NamedBranch<'a>>,
}

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub address: u64,
    pub function: &'a str,
    pub offset: u64,
}

pub struct NamedBranch<'a> {
    pub from: Place<'a>,
    pub to: Place<'a>,
}
