//! The record stream: what the BPF programs send, the spool holds and a recording stores.

pub mod arguments;
pub mod descriptor;
pub mod evidence;
pub mod frames;
mod info;
pub mod kernel_events;
pub mod operation;
pub mod recording;
mod records;
pub mod tally;
pub mod waker;

pub use info::*;
pub use records::*;
