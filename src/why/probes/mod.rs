//! The probes engine: real return values, from BPF probes on the entry and exit of kernel functions.

mod attach;
mod call_graph;
mod disassembly;
mod engine;
mod kprobes;
mod pointer_calls;

pub(super) use engine::{Probes, check};
