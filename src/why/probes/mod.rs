//! The probes engine: real return values, from BPF probes on the entry and exit of kernel functions.

mod attach;
mod code;
mod engine;
mod indirect;
mod log;
mod origin;
mod reach;

pub(super) use engine::{Probes, check};
pub(super) use log::CallLog;
#[cfg(test)]
pub(super) use log::{Function, LoggedCall};
