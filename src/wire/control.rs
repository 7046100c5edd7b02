//! What rtrace writes into the BPF maps and reads back; the twins are in `src/bpf/wire.h`.

use bytemuck::{Pod, Zeroable};

pub use crate::select::PLAN_SLOTS;

pub const PLAN_SELECTED: u32 = 1;
pub const PLAN_WATCHED: u32 = 2;
pub const PLAN_FORKS: u32 = 4;
pub const PLAN_TAKES_STACK: u32 = 8;

pub const FOLLOW_THREADS: u8 = 1;
pub const FOLLOW_PROCESSES: u8 = 2;

pub const OUTCOME_ANY: u8 = 0;
pub const OUTCOME_FAILURE: u8 = 1;
pub const OUTCOME_SUCCESS: u8 = 2;
pub const OUTCOME_ERRNOS: u8 = 3;

pub const ROOT_PROCESS: u32 = 1;
pub const ROOT_THREAD: u32 = 2;
pub const ROOT_FOUND: u32 = 4;

pub const FILTER_SELF: u32 = 1;
pub const FILTER_CHILDREN: u32 = 2;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PlanSlot {
    pub entry: u16,
    pub exit: u16,
    pub flags: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    pub min_duration: u64,
    pub cgroup: u64,
    pub wake_mark: u64,
    pub errnos: [u64; 64],
    pub pid_ns: u32,
    pub uid: u32,
    pub ring_count: u32,
    pub outcome: u8,
    pub everyone: u8,
    pub follow: u8,
    pub has_steps: u8,
    pub describe_all: u8,
    pub can_cast: u8,
    pub reserved: [u8; 6],
}

/// The words of `struct counters`, in order.
#[derive(Clone, Copy, Debug)]
pub enum Counter {
    Tracing,
    FirstEntry,
    LostCalls,
    LostTasks,
    LostEvents,
    LiveTasks,
    Adopted,
    Command,
    SweepBefore,
}

/// In [`Counter::SweepBefore`]: tracing is ending, so every call in progress is shown.
pub const LAST_SWEEP: u64 = u64::MAX;
