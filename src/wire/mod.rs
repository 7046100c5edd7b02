//! The record stream: what the BPF programs send, the spool holds and a recording stores.

pub mod arguments;
pub mod control;
pub mod descriptor;
pub mod evidence;
pub mod frames;
mod info;
pub mod recording;
mod records;

#[cfg(test)]
mod layout_tests;

pub use info::*;
pub use records::*;
