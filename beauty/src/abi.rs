//! The ABIs, and all that differs between them apart from constants and the layouts of structs.

use crate::call;
use crate::generated::syscalls::{AARCH64, ARM, I386, X86_64};
use crate::table::Signature;

/// A calling convention, with its own syscall numbers and struct layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Abi {
    X86_64,
    I386,
    Aarch64,
    /// The EABI of 32-bit Arm programs.
    Arm,
}

/// A call under any ABI.
pub type Call<'a> = call::Call<'a, Abi>;

impl From<call::Abi> for Abi {
    fn from(abi: call::Abi) -> Abi {
        match abi {
            call::Abi::X86_64 => Abi::X86_64,
            call::Abi::I386 => Abi::I386,
            call::Abi::Aarch64 => Abi::Aarch64,
        }
    }
}

pub(crate) struct Facts {
    name: &'static str,
    audit_code: u32,
    /// The size of a pointer and of a `long`.
    word: u32,
    /// The ABI of the kernel that runs its programs.
    kernel: Abi,
    pub signatures: &'static [Signature],
    /// The numbers of the two syscalls that stand for others, where it has them.
    pub socketcall: Option<i32>,
    pub ipc: Option<i32>,
    /// Where the numbers of its private syscalls start, far above the others.
    private_base: Option<i32>,
}

static FACTS: [Facts; Abi::ALL.len()] = [
    Facts {
        name: "x86_64",
        audit_code: 0xc000_003e,
        word: 8,
        kernel: Abi::X86_64,
        signatures: X86_64,
        socketcall: None,
        ipc: None,
        private_base: None,
    },
    Facts {
        name: "i386",
        audit_code: 0x4000_0003,
        word: 4,
        kernel: Abi::X86_64,
        signatures: I386,
        socketcall: Some(102),
        ipc: Some(117),
        private_base: None,
    },
    Facts {
        name: "aarch64",
        audit_code: 0xc000_00b7,
        word: 8,
        kernel: Abi::Aarch64,
        signatures: AARCH64,
        socketcall: None,
        ipc: None,
        private_base: None,
    },
    Facts {
        name: "arm",
        audit_code: 0x4000_0028,
        word: 4,
        kernel: Abi::Aarch64,
        signatures: ARM,
        socketcall: None,
        ipc: None,
        private_base: Some(0xf_0000),
    },
];

impl Abi {
    /// In the order of their codes.
    pub const ALL: &[Abi] = &[Abi::X86_64, Abi::I386, Abi::Aarch64, Abi::Arm];

    /// The number that stands for it in records and recordings. It never changes.
    pub const fn code(self) -> u16 {
        self as u16
    }

    #[inline]
    pub fn from_code(code: u16) -> Option<Abi> {
        Abi::ALL.get(usize::from(code)).copied()
    }

    /// The `AUDIT_ARCH` number by which seccomp and ptrace know it.
    pub fn audit_code(self) -> u32 {
        self.facts().audit_code
    }

    #[inline]
    pub fn from_audit_code(code: u32) -> Option<Abi> {
        Abi::ALL
            .iter()
            .copied()
            .find(|abi| abi.audit_code() == code)
    }

    /// Such as `i386`.
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// The ABI of the kernel that runs its programs. For a 64-bit ABI, that is itself.
    #[inline]
    pub fn kernel(self) -> Abi {
        self.facts().kernel
    }

    /// Whether it is a kernel's own ABI, and not the 32-bit one that a kernel also serves.
    #[inline]
    pub fn is_native(self) -> bool {
        self.kernel() == self
    }

    /// The size of a pointer and of a `long`.
    #[inline]
    pub const fn word(self) -> u32 {
        self.facts().word
    }

    /// The ABIs whose programs run on the same kernel, the native one first.
    pub fn on_same_kernel(self) -> impl Iterator<Item = Abi> + Clone {
        (Abi::ALL.iter().copied()).filter(move |abi| abi.kernel() == self.kernel())
    }

    /// Where the numbers of its private syscalls start, if it has any, as 32-bit Arm does.
    #[inline]
    pub fn private_base(self) -> Option<i32> {
        self.facts().private_base
    }

    /// The address that a pointer leads to. arm64 ignores the top byte, where programs keep tags.
    #[inline]
    pub fn untagged(self, pointer: u64) -> u64 {
        match self {
            Abi::Aarch64 => pointer & (u64::MAX >> 8),
            _ => pointer,
        }
    }

    #[inline]
    pub(crate) const fn facts(self) -> &'static Facts {
        &FACTS[self as usize]
    }
}
