//! What crosses between the BPF programs and Rust: the records, which `trace/` defines, and the
//! structs that control the programs.

pub mod control;

#[cfg(test)]
mod layout_tests;

pub use rtrace_trace::internal::wire::*;
