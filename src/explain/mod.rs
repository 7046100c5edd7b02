//! Works out, from the evidence that `--why` captured, which kernel function made an error.
//!
//! This needs nothing of the machine that made the evidence, so a recording is explained anywhere.

mod machine_code;
mod probes;
pub mod pt;
#[cfg(test)]
pub mod testing;
mod tree;

pub use machine_code::{Text, constant};
pub use tree::{Call, Explanation, NamedBranch, Place, Returned, Tree, errno_in};

use crate::wire::evidence::Body;

/// Explains a call that failed with `errno`.
pub fn explain(evidence: &Body, errno: u16, with_branches: bool) -> Explanation<'_> {
    let mut found = match evidence {
        Body::Probes(log) => probes::explain(log, errno),
        Body::Pt(snapshot) => return pt::explain(snapshot, errno, with_branches),
        Body::Missing(reason) => Explanation {
            partial: vec![reason],
            ..Explanation::default()
        },
    };
    if with_branches {
        found.notes.push("only Intel PT records branches".into());
    }
    found
}
