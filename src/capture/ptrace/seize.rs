//! Attaching to running tasks, and naming what stands in the way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, anyhow, bail};
use nix::errno::Errno;
use nix::unistd::{getgid, gettid, getuid};

use super::procfs::{self, Status};
use super::registers::Interruption;
use super::requests;
use super::task::Inherited;
use super::tracing::Tracing;
use crate::capture::{Targets, targets};
use crate::notice::notice;
use crate::process::readers::FILTER_CHILDREN;
use crate::wire::until_nul;

const CAP_SYS_PTRACE: u32 = 19;

fn has_ptrace_capability() -> bool {
    crate::capture::bpf::kernel::has_capability(CAP_SYS_PTRACE)
}

/// A request that the kernel itself would answer with ESRCH, since no task is its own tracee.
fn is_call_denied() -> bool {
    requests::event_message(gettid().as_raw() as u32) != Err(Errno::ESRCH)
}

fn obstacle(id: u32, errno: Errno) -> String {
    let status = Status::of(id);
    let number = |name| status.as_ref().map_or(0, |status| status.number(name));
    let all_are = |name, own: u32| {
        status
            .iter()
            .all(|status| status.numbers(name).take(3).all(|id| id == own))
    };
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let is_own_child = number("PPid") == std::process::id();
    if is_call_denied() {
        return "a seccomp profile, such as a container's, denies the ptrace syscall. \
                Start a container with `--cap-add SYS_PTRACE`"
            .into();
    }
    if let tracer @ 1.. = number("TracerPid") {
        let tracer = Status::of(tracer).map_or(tracer, |status| status.number("Tgid"));
        let name = procfs::name_of(tracer).unwrap_or_default();
        let name = String::from_utf8_lossy(until_nul(&name));
        return format!(
            "it is already traced by process {tracer} ({name}), and a task can have only one ptracer"
        );
    }
    match (yama.trim(), has_ptrace_capability()) {
        ("3", _) => "Yama forbids ptrace until the next boot (kernel.yama.ptrace_scope is 3)".into(),
        (_, true) => format!("{}; a security module may forbid it", errno.desc()),
        _ if !all_are("Uid", getuid().as_raw()) || !all_are("Gid", getgid().as_raw()) => {
            "it runs as another user or group. Run with sudo".into()
        }
        ("2", _) => "Yama allows ptrace only with CAP_SYS_PTRACE (kernel.yama.ptrace_scope is 2). Run with sudo".into(),
        ("1", _) if !is_own_child => "Yama lets a user trace only the commands that rtrace launches \
             (kernel.yama.ptrace_scope is 1). Run with sudo, or launch it under rtrace".into(),
        _ => format!(
            "{}; it may have more capabilities than rtrace, or have made itself undumpable. Run with sudo",
            errno.desc()
        ),
    }
}

/// Attaches to a command that has been forked and not yet released.
pub fn seize_command(pid: u32, with_seccomp: bool, kills_on_exit: bool) -> Result<()> {
    requests::seize(pid, with_seccomp, kills_on_exit)
        .map_err(|errno| anyhow!("cannot use ptrace: {}.", obstacle(pid, errno)))
}

/// How long a seized thread in this state is given to stop, while the others wait.
fn patience(state: Option<char>) -> Duration {
    match state {
        Some('R') => Duration::from_secs(2),
        // It may wait for a lock, but also for a dead disk, or for its child of vfork.
        Some('D') => Duration::from_millis(50),
        _ => Duration::ZERO,
    }
}

/// Every process, by its parent.
fn children_by_parent() -> BTreeMap<u32, Vec<u32>> {
    let mut children: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for pid in procfs::ids_in("/proc") {
        if let Some(status) = Status::of(pid) {
            children.entry(status.number("PPid")).or_default().push(pid);
        }
    }
    children
}

impl Tracing {
    pub fn seize_targets(&mut self, targets: &Targets) -> Result<()> {
        match targets {
            Targets::Attach { processes, threads } => self.seize_running(processes, threads)?,
            Targets::Named(_) => bail!("ptrace cannot wait for a name"),
            Targets::Everyone { .. } => bail!("ptrace cannot trace every task"),
            Targets::Command => {}
        }
        if let Some(command) = self.command.clone() {
            command.set_traced(true);
            seize_command(
                command.pid(),
                self.has_filter,
                self.calls.modes.kills_on_exit,
            )?;
            Status::of(command.pid())
                .iter()
                .for_each(|status| self.add_command(status));
        }
        Ok(())
    }

    /// Attaches to the targets of `-p` and `-t`.
    fn seize_running(&mut self, processes: &[u32], threads: &[u32]) -> Result<()> {
        let whole = Inherited {
            shows_threads: true,
            shows_children: self.calls.content.children,
            ..Inherited::default()
        };
        let mut roots = Vec::new();
        for &id in processes {
            let pid = Status::of(id)
                .ok_or_else(|| targets::explain_missing(id, "process"))?
                .number("Tgid");
            self.seize_process(pid, whole)?;
            if !self.filters.contains_key(&pid) && !self.tasks.values().any(|task| task.pid == pid)
            {
                return Err(targets::explain_missing(id, "process"));
            }
            roots.push(pid);
        }
        // A process that has not been reached yet may fork meanwhile, so this repeats until it finds no more.
        let mut reached: BTreeSet<u32> = roots.iter().copied().collect();
        let mut count = 0;
        let takes_children = whole.shows_children && !self.calls.modes.leaves_running_children;
        while takes_children && std::mem::replace(&mut count, reached.len()) != reached.len() {
            let (mut children, mut parents) = (children_by_parent(), roots.clone());
            while let Some(parent) = parents.pop() {
                if parent == std::process::id()
                    || self
                        .filters
                        .get(&parent)
                        .is_some_and(|filter| filter & FILTER_CHILDREN != 0)
                {
                    continue;
                }
                for child in children.remove(&parent).unwrap_or_default() {
                    if reached.insert(child)
                        && let Err(error) = self.seize_process(child, whole)
                    {
                        notice(format_args!("a descendant is left out: {error}"));
                    }
                    parents.push(child);
                }
            }
        }
        for &tid in threads {
            if self.filters.contains_key(&tid) {
                continue;
            }
            self.seize_thread(tid, Inherited::default())?;
            if !self.tasks.contains_key(&tid) {
                return Err(targets::explain_missing(tid, "thread"));
            }
        }
        self.wait_for_stops(threads);
        // Tracing begins once the blocked calls have been entered again. A signal before that would seem
        // to be what broke them off.
        self.serve_waiting_stops()?;
        let blocked = self.tasks.values().filter(|task| task.call.is_some());
        self.wait_for_stops(&blocked.map(|task| task.tid).collect::<Vec<_>>());
        Ok(())
    }

    fn seize_process(&mut self, pid: u32, inherited: Inherited) -> Result<()> {
        let filter = self.filters.get(&pid);
        if pid == std::process::id() || filter.is_some_and(|filter| filter & FILTER_CHILDREN != 0) {
            return Ok(());
        }
        let mut tried = BTreeSet::new();
        loop {
            let listed: Vec<u32> = procfs::ids_in(&format!("/proc/{pid}/task")).collect();
            // A listing skips threads if others end during it.
            let is_whole = Status::of(pid)
                .is_none_or(|status| status.number("Threads") as usize <= listed.len());
            let new: Vec<u32> = listed
                .into_iter()
                .filter(|&tid| tried.insert(tid))
                .collect();
            // The kernel attaches every thread that an attached one makes.
            if new.is_empty() && is_whole {
                return Ok(());
            }
            for &tid in &new {
                self.seize_thread(tid, inherited)?;
            }
            self.wait_for_stops(&new);
        }
    }

    /// A thread that was seized in the middle of a clone or a fork makes a task that the kernel does not
    /// attach. By the thread's first stop, that task is in /proc.
    fn wait_for_stops(&self, threads: &[u32]) {
        let start = Instant::now();
        for &tid in threads.iter().filter(|tid| self.tasks.contains_key(tid)) {
            while Status::of(tid).is_some_and(|status| start.elapsed() < patience(status.state())) {
                thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// A thread that is ending, or that the kernel has attached already, is no error.
    fn seize_thread(&mut self, tid: u32, inherited: Inherited) -> Result<()> {
        if self.tasks.contains_key(&tid) {
            return Ok(());
        }
        let interruption = Interruption::prepare(tid);
        let seized = requests::seize(tid, false, false);
        let Some(status) = Status::of(tid) else {
            return Ok(());
        };
        match seized {
            Ok(()) => self.found_running(&status, inherited, interruption),
            Err(_) if status.has_exited() || status.number("Kthread") == 1 => {}
            Err(_) if status.number("TracerPid") == gettid().as_raw() as u32 => {}
            Err(errno) if self.calls.modes.takes_either_backend => {
                notice(format_args!(
                    "attach: ptrace(PTRACE_SEIZE, {tid}): {}",
                    errno.desc()
                ));
                bail!("cannot attach to {tid}: {}.", obstacle(tid, errno));
            }
            Err(errno) => return Err(anyhow!("cannot attach to {tid}: {}.", obstacle(tid, errno))),
        }
        Ok(())
    }
}
