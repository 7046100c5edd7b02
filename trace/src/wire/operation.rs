//! What the records of an operation hold besides a call's body. Their `seq` numbers the operation.

use bytemuck::{Pod, Zeroable};

/// Bits of [`OperationDescription::flags`].
pub mod operation_flag {
    /// It is the outcome of a `connect`, and no request of io_uring.
    pub const IS_CONNECT: u16 = 1;
    /// Its arguments are the request's fields.
    pub const IS_RAW: u16 = 2;
    /// Its file is a registered one, and so no descriptor.
    pub const IS_REGISTERED: u16 = 4;
    /// Its other descriptor, or its result, is a registered file.
    pub const HAS_NO_FDS: u16 = 8;
    /// More completions follow.
    pub const GOES_ON: u16 = 16;
    /// The record of its call is sent too, and is shown first.
    pub const FOLLOWS_CALL: u16 = 32;
    /// Only the ring and the `user_data` of this completion are known.
    pub const IS_UNPAIRED: u16 = 64;
    /// It has no completion if it succeeds.
    pub const IS_QUIET: u16 = 128;
}

/// The first argument of each record.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct OperationDescription {
    pub ring: u64,
    pub user_data: u64,
    /// Of the kernel's request or socket. No two pending operations share it.
    pub address: u64,
    /// The `seq` of the thread's call that began it.
    pub call: u32,
    pub flags: u16,
    /// Which argument is the request's file.
    pub file_argument: u8,
    pub reserved: u8,
}

impl OperationDescription {
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}
