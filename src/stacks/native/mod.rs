//! Native code: unwinding through it and naming it.

mod binary;
mod debug_file;
mod demangle;
mod dwarf;
mod go;
pub(super) mod registers;
mod symbols;
mod unwind_table;

pub(super) use binary::{Binaries, Binary, Site};

/// Compilers do not nest inlined functions this deeply, but a crafted file can.
const MAX_INLINED: usize = 64;
