//! Looks at the targets, and then at whoever holds what they wait for.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::glimpse::{Glimpse, Glimpses};
use super::model::{Blocked, Object, Process, Snapshot, State, Thread, Wait, identity};
use super::procfs::Task;
use super::survey::Survey;
use crate::stacks::{Sleeper, SleeperStacks};

/// `known` has the threads that need not be read again.
pub fn take(survey: &mut Survey, targets: &[Task], mut known: Glimpses) -> Snapshot {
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
        let Some(seen) = known.remove(&task.tid).or_else(|| Glimpse::of(task)) else {
            continue;
        };
        let thread = survey.examine(seen);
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
    threads.sort_unstable_by_key(|thread| (thread.seen.task.pid, thread.seen.task.tid));
    for thread in threads {
        if let Some(call) = thread.seen.call {
            let sleeper = Sleeper {
                pid: thread.seen.task.pid,
                tid: thread.seen.task.tid,
                sp: call.sp,
                pc: call.pc,
                is_in_call: call.nr.is_some(),
                is_32_bit: thread.is_32_bit,
            };
            let stack = stacks.frames(&sleeper, || thread.seen.still_holds());
            thread.stack = Some(stack);
        }
    }
    stacks.finish();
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
        let words = command.split(|&byte| byte == 0);
        let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        // The directory of a program would crowd out its arguments. A title has spaces, and stays whole.
        if let Some(program) = words
            .first_mut()
            .filter(|it| it.starts_with(b"/") && !it.contains(&b' '))
        {
            *program = program
                .rsplit(|&byte| byte == b'/')
                .next()
                .unwrap_or(program);
        }
        Process {
            comm: Task::leader(pid)
                .stat()
                .map_or(b"?".into(), |stat| stat.comm),
            command: words.join(&b' '),
            tids: self.processes.tids(pid).to_vec(),
        }
    }

    fn examine(&mut self, seen: Glimpse) -> Thread {
        let last_ran = seen.schedule.last_ran;
        let mut thread = Thread {
            seconds: last_ran.and_then(|time| self.clocks.seconds_since(seen.stat.cpu, time)),
            seen,
            call_name: None,
            is_32_bit: false,
            kernel_function: None,
            blocked: Blocked::default(),
            stack: None,
        };
        if !matches!(thread.seen.stat.state, State::Running | State::Exited) {
            self.find_waits(&mut thread);
        }
        thread
    }

    fn find_waits(&mut self, thread: &mut Thread) {
        let task = thread.seen.task;
        let is_stopped = matches!(thread.seen.stat.state, State::Stopped | State::Traced);
        let mut blocked = None;
        if let Some(call) = thread.seen.call {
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
        if !is_stopped && (is_unseen || thread.seen.stat.state == State::Uninterruptible) {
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
