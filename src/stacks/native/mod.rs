//! Native code: unwinding through it and naming it.

mod binaries;
mod binary;
#[cfg(test)]
mod damage_tests;
mod debug_file;
mod debuginfod;
mod demangle;
mod dwarf;
mod go;
mod mini_debug_info;
pub(super) mod registers;
mod symbols;
mod unwind_table;

pub(super) use binaries::Binaries;
pub(super) use binary::{Binary, Site};

/// Compilers do not nest inlined functions this deeply, but a crafted file can.
const MAX_INLINED: usize = 64;
