//! Tests that run the real `rtrace` on real programs. They need root; `scripts/test` runs them.
//!
//! They are one binary, with a module for each topic, because linking is what takes the time.

pub mod support;

mod abis;
mod arguments;
mod as_strace;
mod attach;
mod bad_input;
mod command;
mod diff;
mod differential;
mod endings;
mod events;
mod everyday;
mod files;
mod flags;
mod golden;
mod inject;
mod kernels;
mod last;
mod leaks;
mod lifecycle;
mod limits;
mod load;
mod named;
mod odd_arguments;
mod operations;
mod privileges;
#[cfg(target_arch = "x86_64")]
mod probed;
mod ptrace;
mod recording;
mod repeated;
mod reports;
mod scope;
mod signals;
mod stacks;
mod startup;
mod typing;
mod waits;
mod wakers;
mod why;
