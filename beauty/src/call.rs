//! One syscall as it was captured: the decoders' only input.

pub use crate::abi::Abi;
use crate::descriptor::Descriptor;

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
    /// The longest successful read that started exactly at `address`.
    fn memory(&self, when: When, address: u64) -> Option<Captured<'_>>;
    /// What `fd` referred to; for `AT_FDCWD`, the working directory.
    fn descriptor(&self, when: When, fd: i32) -> Option<&Descriptor>;
    /// The name of the task that the caller knows as `pid`.
    fn task_name(&self, pid: i32) -> Option<&[u8]>;
    fn exec(&self) -> Option<&Exec>;

    /// The caller's root directory, by its path outside, if the caller is in a chroot.
    fn root(&self) -> Option<&Descriptor> {
        None
    }

    /// Whether `fd` lies outside the caller's root, so that its path does not start from there.
    fn is_outside_root(&self, _when: When, _fd: i32) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub abi: Abi,
    pub nr: i32,
    /// Zero-extended under a 32-bit ABI.
    pub args: [u64; 6],
    /// `None` if the call is in progress or never returned. An error is -4095..=-1 under any ABI;
    /// other values are zero-extended under a 32-bit ABI.
    pub ret: Option<i64>,
    pub snapshot: &'a dyn Snapshot,
}

impl Call<'_> {
    /// The positive error number of a failed call, the kernel's restart codes included.
    pub fn errno(&self) -> Option<u16> {
        match self.ret {
            Some(ret @ -4095..=-1) => Some(-ret as u16),
            _ => None,
        }
    }
}
