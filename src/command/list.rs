//! `--list`: the syscalls, their arguments, and how fully each is decoded; and tracepoints with their fields.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::tracepoint::Tracepoint;
use rtrace_beauty::{Coverage, Syscall};

use super::replay;
use crate::arch;
use crate::capture::bpf::describe_tracepoints;
use crate::select::{Selection, TracepointPatterns};
use crate::wire::recording::Reader;

/// Lists the syscalls of the machine that made `recording`, and the tracepoints that it holds. Without
/// one, it lists those of this machine.
pub fn list(
    selection: &Selection,
    patterns: &TracepointPatterns,
    recording: Option<&Path>,
) -> Result<String> {
    let (machine, tracepoints) = match recording {
        Some(recording) => contents_of(recording, patterns)?,
        None => (arch::NATIVE, describe_tracepoints(patterns)?),
    };
    let mut syscalls: Vec<&Syscall> = selection.syscalls(machine).collect();
    syscalls.sort_by_key(|syscall| syscall.name());
    let tracepoints = tracepoints.iter().map(|tracepoint| {
        let fields = Vec::from_iter(tracepoint.field_names()).join(", ");
        format!("{}({fields})\n", tracepoint.name())
    });
    Ok(syscalls.into_iter().map(line).chain(tracepoints).collect())
}

fn contents_of(recording: &Path, patterns: &TracepointPatterns) -> Result<(Abi, Vec<Tracepoint>)> {
    let (name, input) = replay::open(recording)?;
    let (_, info) = Reader::open(input).map_err(|error| anyhow!("{name} {error}"))?;
    let machine = info.machine.with_context(|| {
        format!("{name} is from a kind of machine that only a newer rtrace knows")
    })?;
    let held = info.content.events.tracepoints.iter();
    if let Some(pattern) = patterns.unmatched(held.clone().map(Tracepoint::name)) {
        bail!("{name} holds no tracepoint that matches '{pattern}'");
    }
    Ok((
        machine,
        held.filter(|it| patterns.matches(it.name()))
            .cloned()
            .collect(),
    ))
}

fn line(syscall: &Syscall) -> String {
    let params = syscall.params().iter().map(|param| {
        let gap = if param.c_type.ends_with('*') { "" } else { " " };
        format!("{}{gap}{}", param.c_type, param.name)
    });
    let coverage = match syscall.coverage() {
        Coverage::Exact => "exact".to_owned(),
        Coverage::Partial(what) => format!("partial: {what}"),
    };
    format!(
        "{}({})  {coverage}\n",
        syscall.name(),
        params.collect::<Vec<_>>().join(", ")
    )
}
