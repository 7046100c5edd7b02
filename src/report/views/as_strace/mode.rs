//! What strace calls the ABI of a call.

use rtrace_beauty::abi::Call;
use rtrace_beauty::x32::is_x32;

/// In the order of the tables of `-c`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    #[default]
    Native,
    Compat,
    X32,
}

impl Mode {
    #[inline]
    pub fn of(call: &Call) -> Mode {
        match call.abi {
            abi if is_x32(abi, call.nr) => Mode::X32,
            abi if abi.is_native() => Mode::Native,
            _ => Mode::Compat,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Mode::Native => "64 bit",
            Mode::Compat => "32 bit",
            Mode::X32 => "x32",
        }
    }
}
