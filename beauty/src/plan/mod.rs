//! Capture plans: small programs that tell the BPF side what to copy for a syscall.

pub(crate) mod asm;
mod compile;
mod control;
mod step;

pub use asm::Options;
pub use compile::{compile, compile_with_environment, wanted_structs};
pub use step::*;
