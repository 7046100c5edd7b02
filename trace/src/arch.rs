//! All that user space knows of the architecture it runs on.

use rtrace_beauty::abi::Abi;

/// The ABIs whose calls are traced: the native one, then the 32-bit one.
#[cfg(target_arch = "x86_64")]
pub const ABIS: &[Abi] = &[Abi::X86_64, Abi::I386];
#[cfg(target_arch = "aarch64")]
pub const ABIS: &[Abi] = &[Abi::Aarch64, Abi::Arm];

pub const NATIVE: Abi = ABIS[0];
