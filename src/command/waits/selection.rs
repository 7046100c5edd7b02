//! The threads that the flags name.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use super::model::State;
use super::processes::Processes;
use super::procfs::Task;
use crate::capture::{Targets, cgroup_directory, explain_missing};
use crate::cli::Waits;

/// The threads of one process are side by side, and a process comes before its descendants.
pub fn threads(request: &Waits, processes: &mut Processes) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    match &request.targets {
        Targets::Attach {
            processes: pids,
            threads,
        } => {
            let mut roots = Vec::new();
            for &id in pids {
                let task = Task::with_id(id).filter(|task| {
                    let tids = processes.tids(task.pid);
                    tids.first()
                        .is_some_and(|&tid| runs_a_program(Task { tid, ..*task }))
                });
                roots.push(task.ok_or_else(|| explain_missing(id, "process"))?.pid);
            }
            add_processes(roots, request.has_descendants, processes, &mut tasks);
            for &id in threads {
                let task = Task::with_id(id).filter(|&task| runs_a_program(task));
                tasks.push(task.ok_or_else(|| explain_missing(id, "thread"))?);
            }
        }
        Targets::Named(names) => {
            let pids = names.running()?.into_iter();
            let roots = Vec::from_iter(pids.filter(|&pid| pid != std::process::id()));
            anyhow::ensure!(!roots.is_empty(), "no process has that name");
            add_processes(roots, request.has_descendants, processes, &mut tasks);
        }
        Targets::Everyone { uid, cgroup } => {
            let pids = processes.all().keys().copied().collect();
            add_processes(pids, false, processes, &mut tasks);
            if let Some(name) = cgroup {
                let members = cgroup_threads(&cgroup_directory(name)?)?;
                tasks.retain(|task| members.contains(&task.tid));
            }
            tasks.retain(|task| uid.is_none_or(|uid| task.ids("Uid:").first() == Some(&uid)));
        }
        Targets::Command => {}
    }
    let is_filtered = |id| request.filtered_pids.contains(&id) || id == std::process::id();
    tasks.retain(|task| !is_filtered(task.pid) && !is_filtered(task.tid));
    Ok(tasks)
}

fn runs_a_program(task: Task) -> bool {
    task.stat()
        .is_some_and(|stat| stat.state != State::Exited && !stat.is_of_kernel)
}

fn add_processes(
    roots: Vec<u32>,
    has_descendants: bool,
    processes: &mut Processes,
    tasks: &mut Vec<Task>,
) {
    let (mut waiting, mut seen) = (
        Vec::from_iter(roots.into_iter().rev()),
        FxHashSet::default(),
    );
    while let Some(pid) = waiting.pop() {
        if seen.insert(pid) {
            tasks.extend(processes.tids(pid).iter().map(|&tid| Task { pid, tid }));
            if has_descendants {
                waiting.extend(processes.children(pid).iter().rev());
            }
        }
    }
}

/// The threads of a cgroup and of all those below it.
fn cgroup_threads(directory: &Path) -> Result<FxHashSet<u32>> {
    let (mut waiting, mut tids) = (vec![directory.to_owned()], FxHashSet::default());
    while let Some(directory) = waiting.pop() {
        let text = match fs::read_to_string(directory.join("cgroup.threads")) {
            Err(_) if !directory.exists() => continue,
            read => {
                read.with_context(|| format!("cannot read the cgroup {}", directory.display()))?
            }
        };
        tids.extend(text.lines().filter_map(|line| line.parse::<u32>().ok()));
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        waiting.extend(
            entries
                .map(|entry| entry.path())
                .filter(|path| path.is_dir()),
        );
    }
    Ok(tids)
}
