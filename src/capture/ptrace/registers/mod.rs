//! The registers of a stopped thread, where ptrace has no request that is the same on every machine.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub use native::*;

use super::requests::Registers;

/// The call that an attach has broken off.
pub struct BrokenCall {
    pub registers: Registers,
    /// None if the kernel has already replaced a restart code with the call's first argument.
    pub result: Option<i64>,
}
