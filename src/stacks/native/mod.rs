//! Native code: unwinding through it and naming it.

mod binary;
mod cfi;
mod debug_file;
mod demangle;
pub(super) mod machine;
mod symbols;

pub(super) use binary::{Binaries, Binary, Site};
