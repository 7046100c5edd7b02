//! The argument that says who woke a call.

use bytemuck::{Pod, Zeroable};

/// Values of [`WakerDescription::kind`].
pub mod waker_kind {
    pub const TASK: u16 = 1;
    pub const EXITING_TASK: u16 = 2;
    pub const KERNEL_THREAD: u16 = 3;
    pub const TIMER: u16 = 4;
    pub const INTERRUPT: u16 = 5;
    /// A softirq of the network, for no packet that a task is known to have sent.
    pub const NETWORK: u16 = 6;
    /// A softirq of a block device.
    pub const BLOCK: u16 = 7;
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct WakerDescription {
    /// Of the wake-up.
    pub time: u64,
    /// Both ids are 0 outside rtrace's PID namespace.
    pub pid: u32,
    pub tid: u32,
    pub comm: [u8; 16],
    /// The call by which the task last entered the kernel, or -1.
    pub nr: i32,
    pub abi: u16,
    pub kind: u16,
    /// How often the sleeper was woken in its call.
    pub wakeups: u32,
    pub reserved: u32,
}
