//! Kernel tracepoints and page faults, and the flags `-C`, `--sched` and `--kernel-syscall-graph`.

mod cpus;
mod faults;
mod reports;
mod tracepoints;

use serde_json::Value;

use crate::support::{Outcome, fixture, json_lines, repository, shell, trace};

/// The trace of one case of `fixtures/events.c`.
fn trace_case(flags: &[&str], case: &str) -> String {
    // A scratch file might be in memory, where no fault is major.
    let on_disk = repository().join("LICENSE-MIT");
    trace(flags, &[fixture("events"), case.into(), on_disk]).text
}

/// Runs a script in which `$EVENTS` is that fixture.
fn script(text: &str) -> Outcome {
    shell(&format!("EVENTS={:?}\n{text}", fixture("events"))).success()
}

fn of_type(text: &str, kind: &str) -> Vec<Value> {
    let mut lines = json_lines(text);
    lines.retain(|line| line["type"] == kind);
    lines
}
