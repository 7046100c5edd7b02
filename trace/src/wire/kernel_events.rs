//! The records of tracepoints, page faults and run times, and what a stream holds of them.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rtrace_beauty::tracepoint::{NAMED_TASKS, Tracepoint};

/// One trace takes no more. Each needs a descriptor, and the kernel is slow to let go of it.
pub const MAX_TRACEPOINTS: usize = 512;

/// Which page faults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    pub major: bool,
    pub minor: bool,
}

impl Faults {
    pub fn any(self) -> bool {
        self.major || self.minor
    }

    pub fn has(self, is_major: bool) -> bool {
        if is_major { self.major } else { self.minor }
    }
}

/// What is captured besides calls and operations.
#[derive(Clone, Debug, Default)]
pub struct KernelEvents {
    /// A record names its tracepoint by the place in this list.
    pub tracepoints: Arc<[Tracepoint]>,
    pub faults: Faults,
    /// How long each thread has run, for `--sched`.
    pub run_times: bool,
}

impl KernelEvents {
    pub fn any(&self) -> bool {
        !self.tracepoints.is_empty() || self.faults.any() || self.run_times
    }
}

/// Followed by the kernel's entry, and then by the frames of a stack.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TracepointBody {
    pub index: u16,
    pub entry_size: u16,
    pub frames_size: u32,
    pub task_names: [[u8; 16]; NAMED_TASKS],
}

/// Bits of [`FaultBody::flags`].
pub mod fault_flag {
    pub const MAJOR: u16 = 1;
    /// The kernel touched the address, on the task's behalf.
    pub const IN_KERNEL: u16 = 2;
    /// The mapping is executable.
    pub const OF_CODE: u16 = 4;
    /// The mapping is of a file.
    pub const OF_FILE: u16 = 8;
}

/// Followed by the names of the mapping, the function and its module, and then by the frames of a stack.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct FaultBody {
    pub address: u64,
    pub ip: u64,
    /// Of `address`, in the mapped file.
    pub file_offset: u64,
    /// Of `ip`, as the next is.
    pub module_offset: u64,
    /// All ones if it is unknown.
    pub function_offset: u32,
    pub frames_size: u32,
    pub flags: u16,
    pub name_sizes: [u16; 3],
}
