//! Capture plans: small programs that tell the BPF side what to copy for a syscall.

mod step;

pub use step::*;
