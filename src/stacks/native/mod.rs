//! Native code: unwinding through it and naming it.

mod binary;
mod debug_file;
mod demangle;
mod dwarf;
mod meter;
pub(super) mod registers;
mod symbols;
mod unwind_table;

pub(super) use binary::{Binaries, Binary, Site};
