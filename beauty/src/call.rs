//! One syscall as it was captured: the decoders' only input.

use crate::abi;
use crate::descriptor::{Descriptor, Detail};

/// A closed set of three ABIs, which a `match` can cover. [`abi::Abi`] has them all, and may grow.
/// The functions that describe or print a call take either.
///
/// ```
/// use rtrace_beauty::{Abi, syscall};
///
/// let abi = Abi::Aarch64;
/// let openat = match abi {
///     Abi::X86_64 => 257,
///     Abi::I386 => 295,
///     Abi::Aarch64 => 56,
/// };
/// assert_eq!(syscall(abi, openat).unwrap().name(), "openat");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Abi {
    X86_64,
    I386,
    Aarch64,
}

/// Which side of the call something was captured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Entry,
    Exit,
}

/// Bytes of the target's memory. They are untrusted, and may be unaligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Captured<'a> {
    /// A whole string ends in its NUL; more bytes may follow that NUL.
    pub bytes: &'a [u8],
    /// The plan's limit cut the read short.
    pub cut: bool,
}

/// What the kernel knew of a successful exec. It stands in for arguments that were not resident at
/// entry, since the old memory is gone at exit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exec {
    pub filename: Vec<u8>,
    /// The new program's arguments, each ending in NUL; cut if it holds fewer than `argc`.
    pub argv: Vec<u8>,
    pub argc: u32,
    pub envc: u32,
    /// An interpreter (`#!`) replaced `argv[0]` with one or more words of its own.
    pub interpreted: bool,
}

/// What a plan captured, looked up by where it came from, so decoders do not depend on step order.
pub trait Snapshot {
    /// The longest successful read that started exactly at `address`, which has no tag.
    fn memory(&self, when: When, address: u64) -> Option<Captured<'_>>;
    /// What `fd` referred to; for `AT_FDCWD`, the working directory.
    fn descriptor(&self, when: When, fd: i32) -> Option<&Descriptor>;
    /// The name of the task that the caller knows as `pid`.
    fn task_name(&self, pid: i32) -> Option<&[u8]>;
    fn exec(&self) -> Option<&Exec>;

    /// If a read that started at `address` met memory that it could not read: the bytes before that.
    fn before_fault(&self, _when: When, _address: u64) -> Option<&[u8]> {
        None
    }

    fn detail(&self, _when: When, _fd: i32) -> Option<Detail> {
        None
    }

    /// Whether `fd` was found not to be open for writing. Only the plan of `vmsplice` asks.
    fn is_read_only(&self, _fd: i32) -> bool {
        false
    }

    /// The caller's root directory, by its path outside, if the caller is in a chroot.
    fn root(&self) -> Option<&Descriptor> {
        None
    }

    /// Whether `fd` lies outside the caller's root, so that its path does not start from there.
    fn is_outside_root(&self, _when: When, _fd: i32) -> bool {
        false
    }

    /// Appends the path of the caller's cgroup, if that was captured.
    fn write_cgroup(&self, _path: &mut Vec<u8>) {}

    /// Whether it is of an [operation](crate::operation), and not of a syscall.
    fn is_operation(&self) -> bool {
        false
    }
}

/// For a call of which only the registers are known.
pub struct NothingCaptured;

impl Snapshot for NothingCaptured {
    fn memory(&self, _: When, _: u64) -> Option<Captured<'_>> {
        None
    }

    fn descriptor(&self, _: When, _: i32) -> Option<&Descriptor> {
        None
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        None
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a, A = Abi> {
    pub abi: A,
    pub nr: i32,
    /// Zero-extended under a 32-bit ABI.
    pub args: [u64; 6],
    /// `None` if the call is in progress or never returned. An error is -4095..=-1 under any ABI;
    /// other values are zero-extended under a 32-bit ABI.
    pub ret: Option<i64>,
    pub snapshot: &'a dyn Snapshot,
}

impl<'a, A: Copy + Into<abi::Abi>> Call<'a, A> {
    #[inline]
    pub(crate) fn under_any_abi(&self) -> abi::Call<'a> {
        Call {
            abi: self.abi.into(),
            nr: self.nr,
            args: self.args,
            ret: self.ret,
            snapshot: self.snapshot,
        }
    }

    /// What was captured where `pointer` leads.
    #[inline]
    pub(crate) fn memory(&self, when: When, pointer: u64) -> Option<&'a [u8]> {
        let address = self.abi.into().untagged(pointer);
        Some(self.snapshot.memory(when, address)?.bytes)
    }

    /// The positive error number of a failed call, the kernel's restart codes included.
    pub fn errno(&self) -> Option<u16> {
        match self.ret {
            Some(ret @ -4095..=-1) => Some(-ret as u16),
            _ => None,
        }
    }
}
