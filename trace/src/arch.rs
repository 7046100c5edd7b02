//! All that user space knows of the architecture it runs on.

use rtrace_beauty::abi::Abi;

/// The ABIs whose calls are traced: the native one, then the 32-bit one.
#[cfg(target_arch = "x86_64")]
pub const ABIS: &[Abi] = &[Abi::X86_64, Abi::I386];
#[cfg(target_arch = "aarch64")]
pub const ABIS: &[Abi] = &[Abi::Aarch64, Abi::Arm];

/// The ABIs whose syscalls a live trace may name. On x86-64, `send` and `recv` would be mistakes that
/// select nothing. arm64 takes x86's names too, so that a list such as `select,pselect6` serves both.
#[cfg(target_arch = "x86_64")]
pub const NAMED_ABIS: &[Abi] = ABIS;
#[cfg(target_arch = "aarch64")]
pub const NAMED_ABIS: &[Abi] = Abi::ALL;

pub const NATIVE: Abi = ABIS[0];
