//! Native code: unwinding through it and naming it.

mod binaries;
mod binary;
mod code;
#[cfg(test)]
mod damage_tests;
mod debug_file;
mod debuginfod;
mod demangle;
mod dwarf;
mod go;
mod mini_debug_info;
pub(super) mod recipe;
pub(super) mod registers;
pub(super) mod signal_frame;
mod site;
pub(super) mod stack_memory;
mod symbols;
mod unwind_table;

pub(super) use binaries::Binaries;
pub(super) use binary::Binary;
pub(super) use code::Finding;
pub(super) use debug_file::find as find_debug_file;
pub(super) use demangle::demangle;
pub(super) use site::{GoFrame, Site, Visit};

/// Compilers do not nest inlined functions this deeply, but a crafted file can.
const MAX_INLINED: usize = 64;
