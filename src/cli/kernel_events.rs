//! What the flags for tracepoints, page faults and CPUs mean.

use anyhow::{Result, ensure};

use super::flags::{FaultChoice, Flags};
use crate::capture::bpf::{check_tracepoints, describe_tracepoints};
use crate::report::{EventOptions, Options};
use crate::select::TracepointPatterns;
use crate::wire::Content;
use crate::wire::kernel_events::Faults;

pub(super) fn options(flags: &Flags, mut tracepoints: TracepointPatterns) -> EventOptions {
    // A live trace may capture more, for its switches.
    if flags.report.input.is_none() {
        tracepoints.narrow();
    }
    EventOptions {
        tracepoints,
        faults: flags.filter.pf.map(|choice| Faults {
            major: choice != FaultChoice::Min,
            minor: choice != FaultChoice::Maj,
        }),
        run_times: flags.report.sched,
    }
}

/// The first of these flags that was given. Each needs BPF.
pub(super) fn beyond_ptrace(flags: &Flags, options: &Options) -> Option<String> {
    let given = [
        (flags.filter.pf.is_some(), "-F"),
        (flags.report.sched, "--sched"),
        (flags.cause.wakers, "--wakers"),
        (!flags.target.cpu.is_empty(), "-C"),
        (flags.cause.kernel_syscall_graph, "--kernel-syscall-graph"),
    ];
    let flag = given.into_iter().find(|(is_given, _)| *is_given);
    let tracepoint = options
        .tracepoint_patterns()
        .find_map(TracepointPatterns::first);
    let tracepoint = tracepoint.map(|name| format!("the tracepoint {name}"));
    tracepoint.or(flag.map(|(_, flag)| flag.into()))
}

/// Adds the running kernel's descriptions of the tracepoints that `options` name.
pub(super) fn add_tracepoints(
    content: &mut Content,
    flags: &Flags,
    options: &Options,
) -> Result<()> {
    let mut tracepoints = Vec::new();
    for patterns in options.tracepoint_patterns() {
        tracepoints.extend(describe_tracepoints(patterns)?);
    }
    tracepoints.sort_by(|one, other| one.name().cmp(other.name()));
    tracepoints.dedup_by(|one, other| one.name() == other.name());
    check_tracepoints(&tracepoints)?;
    content.events.tracepoints = tracepoints.into();
    ensure!(
        !flags.filter.no_syscalls || content.events.any() || options.tree,
        "--no-syscalls leaves nothing to trace; add -F, --sched or -e SUBSYSTEM:NAME"
    );
    Ok(())
}
