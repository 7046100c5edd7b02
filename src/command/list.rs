//! `--list`: the syscalls, their arguments, and how fully each is decoded.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Coverage, Syscall};

use super::replay;
use crate::arch;
use crate::select::Selection;
use crate::wire::recording::Reader;

/// Lists the syscalls of the machine that made `recording`, or else those of this one.
pub fn list(selection: &Selection, recording: Option<&Path>) -> Result<String> {
    let machine = recording.map_or(Ok(arch::NATIVE), machine_of)?;
    let mut syscalls: Vec<&Syscall> = selection.syscalls(machine).collect();
    syscalls.sort_by_key(|syscall| syscall.name());
    Ok(syscalls.into_iter().map(line).collect())
}

fn machine_of(recording: &Path) -> Result<Abi> {
    let (name, input) = replay::open(recording)?;
    let (_, info) = Reader::open(input).map_err(|error| anyhow!("{name} {error}"))?;
    info.machine
        .with_context(|| format!("{name} is from a kind of machine that only a newer rtrace knows"))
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
