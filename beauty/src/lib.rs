//! What each Linux syscall means: its arguments, what to capture for it, and how to print it.
//!
//! This crate has no BPF, does no I/O and needs no privilege.

#![forbid(unsafe_code)]

pub mod call;
pub mod descriptor;
pub mod plan;
pub mod table;
