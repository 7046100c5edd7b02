//! Runs many cases under one rtrace, since loading it is what takes the time in a guest.
//!
//! They run in a PID namespace, where each case is given its own range of ids.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use super::case::{Case, Format};
use super::mask::regions;
use crate::support::{Backend, Tasks, fixture, namespaces_of_user, rtrace_path, run, scratch};

/// Ids have five digits and are not round, so that other numbers are not mistaken for them.
fn ids_of(index: usize) -> Range<u32> {
    let first = 21_103 + 100 * u32::try_from(index).unwrap();
    first..first + 60
}

/// One case's run, as rtrace saw it and as strace did.
pub struct Seen<'a> {
    pub case: &'a Case,
    pub ids: Range<u32>,
    pub by_rtrace: Tasks,
    pub by_strace: Tasks,
}

/// Who watches the run.
#[derive(Clone, Copy)]
pub struct Watchers<'a> {
    pub rtrace: Option<(Format, &'a [&'a str])>,
    pub strace: Option<&'a Path>,
}

pub fn watch<'a>(cases: &[&'a Case], watchers: Watchers) -> Vec<Seen<'a>> {
    thread::scope(|scope| {
        for half in cases.chunks(cases.len().div_ceil(2).max(1)) {
            scope.spawn(|| half.iter().for_each(|case| drop(case.program())));
        }
    });
    let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &case in cases {
        batches
            .entry((case.directive("rtrace"), needs_its_children_untraced(case)))
            .or_default()
            .push(case);
    }
    let mut seen: Vec<_> = batches
        .values()
        .flat_map(|batch| watch_batch(batch, watchers))
        .collect();
    seen.sort_by_key(|seen| &seen.case.name);
    seen
}

/// A task has only one ptracer, and this case is that of its child.
fn needs_its_children_untraced(case: &Case) -> bool {
    case.name == "ptrace" && Backend::current() != Backend::Bpf
}

fn watch_batch<'a>(cases: &[&'a Case], watchers: Watchers) -> Vec<Seen<'a>> {
    let directory = scratch();
    let output = directory.path().join("rtrace");
    let strace_prefix = directory.path().join("strace");
    let mut command = namespaces_of_user();
    // The shell stays as process 1, to adopt orphans.
    command.args(["sh", "-c", "\"$@\"; exit", "sh"]);
    let under_rtrace = |command: &mut Command, inheritance: &[&str]| {
        if let Some((format, flags)) = watchers.rtrace {
            command.arg(rtrace_path()).args(flags).args(inheritance);
            command.args(["--backend", Backend::current().name()]);
            command.args(cases[0].directive("rtrace"));
            command.args(["--format", format.name(), "-o"]);
            command.arg(&output).arg("--");
        }
    };
    let is_alone = needs_its_children_untraced(cases[0]);
    if !is_alone {
        under_rtrace(&mut command, &[]);
    }
    command.arg(fixture("golden_runner"));
    for (index, case) in cases.iter().enumerate() {
        command
            .arg(ids_of(index).start.to_string())
            .arg(case.program());
        if let Some(strace) = watchers.strace {
            under_strace(&mut command, strace, case, &strace_prefix);
        }
        if is_alone {
            under_rtrace(&mut command, &["--no-inherit"]);
        }
        command.args(["./case", ";"]);
    }
    let outcome = run(&mut command).success();
    assert!(!outcome.stderr.contains("golden_runner:"), "{outcome}");

    let by_rtrace = watchers.rtrace.map_or_else(Tasks::default, |_| {
        Tasks::from_rtrace(&fs::read_to_string(&output).unwrap())
    });
    let by_strace = Tasks::from_strace(&strace_prefix);
    for (index, case) in cases.iter().enumerate() {
        // This is shown only if the test fails.
        if watchers.rtrace.is_some() && regions(&by_rtrace, ids_of(index)).0.is_empty() {
            println!("{} has no region in:", case.name);
            for (id, lines) in by_rtrace.0.range(ids_of(index)) {
                lines.iter().for_each(|line| println!("{id} {}", line.text));
            }
        }
    }
    let seen = cases.iter().enumerate().map(|(index, &case)| Seen {
        case,
        ids: ids_of(index),
        by_rtrace: regions(&by_rtrace, ids_of(index)),
        by_strace: regions(&by_strace, ids_of(index)),
    });
    seen.collect()
}

fn under_strace(command: &mut Command, strace: &Path, case: &Case, prefix: &Path) {
    command
        .arg(strace)
        .args(["-ff", "-o"])
        .arg(prefix)
        .args(case.directive("strace"));
}
