//! What rtrace writes into the core's maps and reads back. `src/bpf/wire.h` describes each field.

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use super::twins::{c, same_layout, same_values};
use crate::capture::Names;
use crate::capture::plans::{PlanSlot, plan_flag};

pub const FOLLOW_THREADS: u8 = c::follow::FOLLOW_THREADS.0 as u8;
pub const FOLLOW_PROCESSES: u8 = c::follow::FOLLOW_PROCESSES.0 as u8;

pub const OUTCOME_ANY: u8 = c::outcome::OUTCOME_ANY.0 as u8;
pub const OUTCOME_FAILURE: u8 = c::outcome::OUTCOME_FAILURE.0 as u8;
pub const OUTCOME_SUCCESS: u8 = c::outcome::OUTCOME_SUCCESS.0 as u8;
pub const OUTCOME_ERRNOS: u8 = c::outcome::OUTCOME_ERRNOS.0 as u8;

pub const ROOT_PROCESS: u32 = c::root_flag::ROOT_PROCESS.0;
pub const ROOT_THREAD: u32 = c::root_flag::ROOT_THREAD.0;
pub const ROOT_FOUND: u32 = c::root_flag::ROOT_FOUND.0;

same_layout!(
    Names = names {
        first,
        last,
        stars,
        steps
    }
);
same_layout!(PlanSlot = plan { entry, exit, flags });
same_values!(plan_flag {
    plan_flag::SELECTED => PLAN_SELECTED,
    plan_flag::WATCHED => PLAN_WATCHED,
    plan_flag::EXITS_AS_EXECVE => PLAN_EXITS_AS_EXECVE,
    plan_flag::CONNECTS => PLAN_CONNECTS,
    plan_flag::FORKS => PLAN_FORKS,
    plan_flag::TAKES_STACK => PLAN_TAKES_STACK,
});
same_values!(filter_flag {
    crate::process::readers::FILTER_SELF => FILTER_SELF,
    crate::process::readers::FILTER_CHILDREN => FILTER_CHILDREN,
});

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    pub min_duration: u64,
    pub cgroup: u64,
    pub wake_mark: u64,
    pub cpu_ring_size: u64,
    pub errnos: [u64; 64],
    pub cpus: [u64; 64],
    pub names: Names,
    pub pid_ns: u32,
    pub uid: u32,
    pub ring_count: u32,
    pub registers_type: u32,
    pub outcome: u8,
    pub everyone: u8,
    pub follow: u8,
    pub has_steps: u8,
    pub describe_all: u8,
    pub can_cast: u8,
    pub leaves_running_children: u8,
    pub reports_stops: u8,
    pub measures_cpu_time: u8,
    pub completes_by_entry: u8,
    pub counts_calls: u8,
    pub follows_requests: u8,
    pub names_cgroups: u8,
    pub names_wakers: u8,
    pub sends_total_times: u8,
    pub has_cpus: u8,
    pub adopts_at_any_call: u8,
    pub needs_return_stack: u8,
    pub reserved: [u8; 6],
}

same_layout!(
    Settings = settings {
        min_duration,
        cgroup,
        wake_mark,
        cpu_ring_size,
        errnos,
        cpus,
        names,
        pid_ns,
        uid,
        ring_count,
        registers_type,
        outcome,
        everyone,
        follow,
        has_steps,
        describe_all,
        can_cast,
        leaves_running_children,
        reports_stops,
        measures_cpu_time,
        completes_by_entry,
        counts_calls,
        follows_requests,
        names_cgroups,
        names_wakers,
        sends_total_times,
        has_cpus,
        adopts_at_any_call,
        needs_return_stack,
        reserved,
    }
);

pub const COUNTER_WORDS: usize = size_of::<c::counters>() / 8;

/// The words of `struct counters`, each by its offset.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Counter {
    Tracing = offset_of!(c::counters, tracing) as u8,
    FirstEntry = offset_of!(c::counters, first_entry) as u8,
    LostCalls = offset_of!(c::counters, lost_calls) as u8,
    LostTasks = offset_of!(c::counters, lost_tasks) as u8,
    LostEvents = offset_of!(c::counters, lost_events) as u8,
    LostOperations = offset_of!(c::counters, lost_operations) as u8,
    LostTracepoints = offset_of!(c::counters, lost_tracepoints) as u8,
    LostFaults = offset_of!(c::counters, lost_faults) as u8,
    SkippedFaults = offset_of!(c::counters, skipped_faults) as u8,
    Operations = offset_of!(c::counters, operations) as u8,
    PolledLeftOut = offset_of!(c::counters, polled_left_out) as u8,
    LiveTasks = offset_of!(c::counters, live_tasks) as u8,
    LastSlices = offset_of!(c::counters, last_slices) as u8,
    Adopted = offset_of!(c::counters, adopted) as u8,
    ProbesFire = offset_of!(c::counters, probes_fire) as u8,
    UnprobedCalls = offset_of!(c::counters, unprobed_calls) as u8,
    Command = offset_of!(c::counters, command) as u8,
    SweepBefore = offset_of!(c::counters, sweep_before) as u8,
}

/// In [`Counter::SweepBefore`]: tracing is ending, so every call in progress is shown.
pub const LAST_SWEEP: u64 = u64::MAX;
