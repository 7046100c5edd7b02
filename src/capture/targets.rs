//! Who is to be traced.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::{Names, Request};
use crate::notice::notice;
use crate::process::Child;
use crate::process::readers::{FILTER_CHILDREN, FILTER_SELF, readers_of};

#[derive(Clone, Debug)]
pub enum Targets {
    /// The launched command.
    Command,
    Attach {
        processes: Vec<u32>,
        threads: Vec<u32>,
    },
    /// The processes of `--name`, present and future, with their descendants.
    Named(Box<Names>),
    /// Every task in rtrace's PID namespace that meets the conditions.
    Everyone {
        uid: Option<u32>,
        cgroup: Option<PathBuf>,
    },
}

/// The tasks whose calls are left out, by id: rtrace, the readers of `output`, and `--filter-pids`.
pub fn filters(request: &Request, child: Option<&Child>, output: BorrowedFd) -> BTreeMap<u32, u32> {
    let mut filters = match request.targets {
        Targets::Command => Default::default(),
        _ => readers_of(output),
    };
    if let Targets::Attach { processes, threads } = &request.targets {
        for id in processes
            .iter()
            .chain(threads)
            .filter(|id| filters.contains_key(id))
        {
            notice(format_args!(
                "{id} reads this output, so its own calls are not shown; use -o FILE"
            ));
        }
    }
    let mut pids = request.filtered_pids.clone();
    pids.push(std::process::id());
    for pid in pids {
        *filters.entry(pid).or_default() |= FILTER_SELF;
    }
    // With -p or -t a command only sets how long the trace lasts.
    if let (Targets::Attach { .. }, Some(child)) = (&request.targets, child)
        && !request.strace.traces_command
    {
        filters.insert(child.pid(), FILTER_SELF | FILTER_CHILDREN);
    }
    filters
}

/// A member of `/proc/ID/status`. `None` if /proc is another PID namespace's.
fn status(id: u32, member: &str) -> Option<String> {
    fs::read_link("/proc/self")
        .ok()
        .filter(|link| link == Path::new(&std::process::id().to_string()))?;
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .split('\n')
        .find_map(|line| line.strip_prefix(member)?.strip_prefix(":\t"))
        .map(str::to_owned)
}

/// By a signal or a debugger.
pub fn mention_if_stopped(id: u32) {
    if status(id, "State").is_some_and(|state| state.starts_with(['T', 't'])) {
        notice(format_args!(
            "{id} is stopped, and makes no calls until it is continued"
        ));
    }
}

/// The error for a process or thread, as `what` says, that could not be attached to.
pub fn explain_missing(id: u32, what: &str) -> anyhow::Error {
    let number = |member| status(id, member)?.parse::<u32>().ok();
    let Some(state) = status(id, "State") else {
        return anyhow!("no such {what}: {id}");
    };
    if number("Kthread") == Some(1) {
        return anyhow!("{id} is a kernel thread, which makes no syscalls");
    }
    if !state.starts_with('Z') {
        return anyhow!(
            "{what} {id} is exiting, or is a worker of the kernel's that makes no syscalls"
        );
    }
    match (number("Threads"), number("Tgid"), number("PPid")) {
        (Some(2..), Some(pid), _) if what == "thread" => {
            anyhow!("thread {id} has exited; -p {pid} traces the other threads of its process")
        }
        (.., Some(parent @ 1..)) => {
            anyhow!("{what} {id} has exited, and its parent ({parent}) has not collected it")
        }
        _ => anyhow!("{what} {id} has exited, and its parent has not collected it"),
    }
}
