//! What a stream holds, which its reader must know before the first record.

use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Layouts, plan};

use super::kernel_events::KernelEvents;
use crate::select::{Outcome, Selection};

/// What is captured. Whatever is left out here costs the target nothing.
#[derive(Clone, Debug)]
pub struct Content {
    pub selection: Selection,
    pub outcome: Outcome,
    /// In nanoseconds; 0 for any.
    pub min_duration: u64,
    pub plans: plan::Options,
    /// Describe sockets, pipes and the like, not only files.
    pub describe_all: bool,
    /// The variables of each exec.
    pub environment: bool,
    pub stacks: bool,
    pub why: bool,
    /// Requests of io_uring, and the outcomes of connects.
    pub operations: bool,
    pub events: KernelEvents,
    /// The cgroup of each call.
    pub cgroups: bool,
    /// Who woke each call that slept.
    pub wakers: bool,
    /// Each thread's whole time on a CPU, when it ends.
    pub total_times: bool,
    /// False under `--no-inherit`.
    pub children: bool,
}

#[derive(Clone, Debug)]
pub struct StreamInfo {
    pub content: Content,
    /// The native ABI of the machine that made the stream. `None` if this version does not know it.
    pub machine: Option<Abi>,
    /// Added to a record's time, gives nanoseconds since the Unix epoch.
    pub clock_offset: i64,
    pub layouts: Layouts,
}

impl StreamInfo {
    /// The ABI under which its signals are decoded. All 64-bit kernels lay them out alike, so any
    /// will do for a machine that is not known.
    pub fn signal_abi(&self) -> Abi {
        self.machine.unwrap_or(Abi::X86_64)
    }
}
