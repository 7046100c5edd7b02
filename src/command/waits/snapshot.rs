//! Looks at the targets, and then at whoever holds what they wait for.

use std::collections::VecDeque;
use std::io::ErrorKind;

use rustc_hash::FxHashSet;

use super::model::{Blocked, Object, Process, Snapshot, State, Thread, Wait, identity};
use super::procfs::Task;
use super::survey::Survey;
use crate::stacks::{Sleeper, SleeperStacks};

pub fn take(survey: &mut Survey, targets: &[Task]) -> Snapshot {
    let mut snapshot = Snapshot {
        targets: targets.iter().map(|task| task.tid).collect(),
        ..Snapshot::default()
    };
    let mut queue = VecDeque::from(targets.to_vec());
    let (mut followed_lists, mut followed_processes) = (FxHashSet::default(), FxHashSet::default());
    while let Some(task) = queue.pop_front() {
        if snapshot.threads.contains_key(&task.tid) {
            continue;
        }
        let Some(thread) = survey.look_at(task) else {
            continue;
        };
        let waits = &thread.blocked.waits;
        let is_new = followed_lists.insert(identity(waits));
        let new_waits = if is_new { &waits[..] } else { &[] };
        let lists = new_waits.iter().map(|wait| &wait.holders);
        for holder in lists
            .filter(|list| followed_lists.insert(identity(list)))
            .flat_map(|it| it.iter())
        {
            let pid = holder.pid;
            let process = snapshot
                .processes
                .entry(pid)
                .or_insert_with(|| survey.describe(pid));
            match holder.tid {
                Some(tid) => queue.push_back(Task { pid, tid }),
                None if followed_processes.insert(pid) => {
                    queue.extend(process.tids.iter().map(|&tid| Task { pid, tid }));
                }
                None => {}
            }
        }
        snapshot.order.push(task.tid);
        snapshot.threads.insert(task.tid, thread);
    }
    snapshot
}

pub fn add_stacks(snapshot: &mut Snapshot, max_stack: usize) {
    let mut stacks = SleeperStacks::new(max_stack);
    let mut threads: Vec<_> = snapshot.threads.values_mut().collect();
    threads.sort_unstable_by_key(|thread| (thread.task.pid, thread.task.tid));
    for thread in threads {
        if let Some(call) = thread.call {
            let sleeper = Sleeper {
                pid: thread.task.pid,
                tid: thread.task.tid,
                sp: call.sp,
                pc: call.pc,
                is_in_call: call.nr.is_some(),
                is_32_bit: thread.is_32_bit,
            };
            let stack = stacks.frames(&sleeper, || thread.has_not_run());
            thread.stack = Some(stack);
        }
    }
    stacks.finish();
}

impl Thread {
    /// Whether it is just where it was seen.
    pub fn has_not_run(&self) -> bool {
        let is_in_place = match self.call {
            Some(call) => self.task.call().is_ok_and(|now| now == Some(call)),
            None => self
                .task
                .stat()
                .is_some_and(|stat| stat.state == self.state),
        };
        is_in_place && self.switches.is_some() && self.task.schedule().switches == self.switches
    }
}

impl Survey {
    fn describe(&mut self, pid: u32) -> Process {
        const MAX_COMMAND: usize = 4096;
        let mut command = self
            .processes
            .live_thread(pid)
            .read("cmdline")
            .unwrap_or_default();
        command.truncate(MAX_COMMAND);
        let words = command
            .split(|&byte| byte == 0)
            .filter(|word| !word.is_empty());
        Process {
            comm: Task::leader(pid)
                .stat()
                .map_or(b"?".into(), |stat| stat.comm),
            command: Vec::from_iter(words).join(&b' '),
            tids: self.processes.tids(pid).to_vec(),
        }
    }

    /// `None` if it has gone.
    fn look_at(&mut self, task: Task) -> Option<Thread> {
        let stat = task.stat()?;
        let mut thread = Thread {
            task,
            comm: stat.comm,
            state: stat.state,
            call: None,
            call_name: None,
            is_32_bit: false,
            is_call_hidden: false,
            kernel_function: None,
            seconds: None,
            switches: None,
            blocked: Blocked::default(),
            stack: None,
        };
        if matches!(thread.state, State::Running | State::Exited) {
            return Some(thread);
        }
        match task.call() {
            _ if stat.is_of_kernel => {}
            Ok(None) => {
                thread.state = State::Running;
                return Some(thread);
            }
            Ok(call) => thread.call = call,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                thread.is_call_hidden = true
            }
            Err(_) => task.stat().map(drop)?,
        }
        // This comes after the call, so that the time is not that of an earlier sleep.
        let schedule = task.schedule();
        thread.switches = schedule.switches;
        thread.seconds = schedule
            .last_ran
            .and_then(|time| self.clocks.seconds_since(stat.cpu, time));
        self.find_waits(&mut thread);
        Some(thread)
    }

    fn find_waits(&mut self, thread: &mut Thread) {
        let task = thread.task;
        let is_stopped = matches!(thread.state, State::Stopped | State::Traced);
        let mut blocked = None;
        if let Some(call) = thread.call {
            let abi = self.processes.abi(task);
            thread.is_32_bit = !abi.is_native();
            // A thread that was stopped has left its call, though its registers still show it.
            if let Some(nr) = call.nr.filter(|_| !is_stopped) {
                let name = rtrace_beauty::syscall(abi, nr).map(|it| it.name().into());
                let name = thread
                    .call_name
                    .insert(name.unwrap_or_else(|| format!("syscall_{nr}").into()));
                let mask = if thread.is_32_bit {
                    u32::MAX.into()
                } else {
                    u64::MAX
                };
                blocked = self.waits_of_call(task, name, call.args.map(|arg| arg & mask));
            }
        }
        // A call that goes on after a stop has lost its number.
        let is_unseen = thread
            .call_name
            .as_deref()
            .is_none_or(|name| name == "restart_syscall");
        if !is_stopped && (is_unseen || thread.state == State::Uninterruptible) {
            thread.kernel_function = task.kernel_function();
        }
        if !is_stopped && is_unseen {
            blocked = self.waits_of_unseen_call(task, thread.kernel_function.as_deref());
        }
        thread.blocked = blocked.unwrap_or_default();
        if thread.blocked.waits.is_empty() {
            let object = if thread.blocked.has_timeout {
                Object::Timer
            } else {
                Object::Other
            };
            thread.blocked.waits = [Wait::on(object)].into();
        }
    }
}
