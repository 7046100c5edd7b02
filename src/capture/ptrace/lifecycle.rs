//! The starts, execs and ends of tasks.

use bytemuck::bytes_of;

use super::exec::{program_without_privilege, push_exec};
use super::procfs::{Status, cpu_time};
use super::registers::Interruption;
use super::requests::{self, Resume};
use super::task::{Inherited, Task};
use super::tracing::Tracing;
use crate::capture::clock;
use crate::notice::notice;
use crate::wire::{ExitBody, TaskBody, flag, kind};

/// Past this many programs that lose their privilege, the rest go unmentioned.
const MOST_PRIVILEGE_NOTICES: usize = 100;

impl Tracing {
    /// `maker` is the process and the thread that made the task, unless it was found running.
    fn add(
        &mut self,
        status: &Status,
        mut inherited: Inherited,
        maker: Option<(u32, u32)>,
    ) -> &mut Task {
        inherited.has_own_filter |=
            maker.is_none() && !self.has_filter && status.number("Seccomp") != 0;
        let (pid, tid, inner) = (
            status.number("Tgid"),
            status.number("Pid"),
            status.inner_ids(),
        );
        inherited.is_muted |= self.filters.contains_key(&pid) || self.filters.contains_key(&tid);
        let mut task = Box::new(Task {
            pid,
            tid,
            inner,
            inherited,
            ..Task::default()
        });
        if inner.pid_ns != self.calls.own_pid_ns {
            self.calls.outer_ids.insert((inner.pid_ns, inner.tid), tid);
        }
        if !inherited.is_muted {
            self.calls.read_name(&mut task);
            let (parent_pid, parent_tid) = maker.unwrap_or([status.number("PPid"); 2].into());
            let flags = if maker.is_none() { flag::SNAPSHOT } else { 0 };
            let head = task.head(kind::TASK, flags, clock::now());
            self.calls.outbox.push(
                head,
                &[bytes_of(&TaskBody {
                    inner,
                    parent_pid,
                    parent_tid,
                })],
            );
            if maker.is_none_or(|(parent, _)| parent != pid) && self.observed.insert(pid) {
                for observer in &mut self.calls.observers {
                    let parent = maker.map(|(parent, _)| parent);
                    observer.process_started(&head, parent, inherited.shows_threads);
                }
            }
        }
        self.tasks.entry(tid).insert_entry(task).into_mut()
    }

    pub fn add_command(&mut self, status: &Status) {
        let shows_children = self.calls.content.children;
        let inherited = Inherited {
            shows_threads: !self.calls.modes.leaves_new_threads,
            shows_children,
            ..Inherited::default()
        };
        self.add(status, inherited, None).is_launching = true;
    }

    pub fn found_running(
        &mut self,
        status: &Status,
        inherited: Inherited,
        interruption: Interruption,
    ) {
        let task = self.add(status, inherited, None);
        (task.is_attaching, task.interruption) = (true, interruption);
        if task.pid == task.tid && !task.inherited.is_muted {
            let head = task.head(kind::EXEC, flag::SNAPSHOT, clock::now());
            push_exec(head, 0, &mut self.calls.outbox);
        }
    }

    /// Takes in a task that the kernel has attached. Its own first stop and its maker's stop at the fork
    /// come in either order, and the first of them leads here.
    pub fn take_in(&mut self, tid: u32, maker: Option<u32>) {
        let Some(status) =
            Status::of(tid).filter(|status| !status.has_exited() && !self.tasks.contains_key(&tid))
        else {
            return;
        };
        // It may have come first, and been let go.
        if status.number("TracerPid") == 0 {
            return;
        }
        let pid = status.number("Tgid");
        let process = if pid == tid {
            status.number("PPid")
        } else {
            pid
        };
        let maker = maker
            .and_then(|tid| self.tasks.get(&tid))
            .or_else(|| self.tasks.get(&process));
        let maker = maker.or_else(|| self.tasks.values().find(|task| task.pid == process));
        let (ids, of_maker) = match maker {
            Some(maker) => ((maker.pid, maker.tid), maker.inherited),
            // It was made with CLONE_PARENT, or its maker has been killed.
            None => {
                let shows_children = self.calls.content.children;
                (
                    (process, process),
                    Inherited {
                        shows_threads: !self.calls.modes.leaves_new_threads,
                        shows_children,
                        ..Inherited::default()
                    },
                )
            }
        };
        let is_shown = if pid == tid {
            of_maker.shows_children
        } else {
            of_maker.shows_threads
        };
        let inherited = Inherited {
            is_muted: !is_shown || (pid != tid && of_maker.is_muted),
            shows_threads: is_shown,
            shows_children: is_shown && of_maker.shows_children,
            ..of_maker
        };
        self.add(&status, inherited, Some(ids));
    }

    /// A thread that execs takes over its leader's id, and the leader's end is never reported.
    pub fn exec(&mut self, pid: u32) {
        let old_tid = requests::event_message(pid).unwrap_or(pid);
        // /proc may have hidden it until now.
        if old_tid == pid && !self.tasks.contains_key(&pid) {
            self.take_in(pid, None);
        }
        if old_tid != pid
            && let Some(mut leader) = self.remove(pid)
        {
            self.calls.end_without_return(&mut leader, false);
        }
        let Some(mut task) = self.remove(old_tid) else {
            return;
        };
        (task.tid, task.inner.tid, task.is_launching) = (pid, task.inner.pid, false);
        if task.inner.pid_ns != self.calls.own_pid_ns {
            self.calls
                .outer_ids
                .insert((task.inner.pid_ns, task.inner.tid), pid);
        }
        if !task.inherited.is_muted {
            self.calls.read_name(&mut task);
            let head = task.head(kind::EXEC, 0, clock::now());
            push_exec(head, old_tid, &mut self.calls.outbox);
            self.calls
                .observers
                .iter_mut()
                .for_each(|observer| observer.process_execed(&head));
        }
        self.tasks.insert(pid, task);
        if self.unprivileged.len() < MOST_PRIVILEGE_NOTICES
            && let Some(program) = program_without_privilege(pid)
            && self.unprivileged.insert(program.clone())
        {
            notice(format_args!(
                "{} loses its setuid, setgid or file capabilities under ptrace; run rtrace with sudo to keep them",
                program.display()
            ));
        }
    }

    /// The thread's last stop. A leader's end is reported only after that of all its threads.
    pub fn exiting(&mut self, tid: u32) -> Option<Resume> {
        let task = self.tasks.get_mut(&tid)?;
        self.calls.read_name(task);
        self.calls.end_without_return(task, true);
        if self.calls.content.total_times
            && !task.inherited.is_muted
            && let Some(nanos) = cpu_time(tid)
        {
            let head = task.head(kind::TOTAL_TIME, 0, clock::now());
            self.calls.outbox.push(head, &[bytes_of(&nanos)]);
        }
        // Under -t the other threads are not traced, and may go on for ever.
        let is_command = self.command.as_ref().is_some_and(|it| it.pid() == tid);
        if task.pid == tid && !task.inherited.shows_threads && !self.has_filter && !is_command {
            self.gone(tid, requests::event_message(tid).ok()? as i32);
            return Some(Resume::Detach);
        }
        None
    }

    pub fn gone(&mut self, tid: u32, status: i32) {
        if let Some(command) = self.command.as_ref().filter(|command| command.pid() == tid) {
            command.note_exit(status);
        }
        let Some(mut task) = self.remove(tid).filter(|task| !task.inherited.is_muted) else {
            return;
        };
        self.calls.end_without_return(&mut task, false);
        let is_leader = task.pid == tid;
        let head = task.head(
            kind::EXIT,
            if is_leader { flag::LAST_THREAD } else { 0 },
            clock::now(),
        );
        let body = ExitBody {
            inner: task.inner,
            status,
            group_status: -1,
        };
        self.calls.outbox.push(head, &[bytes_of(&body)]);
        if is_leader && self.observed.remove(&tid) {
            self.calls
                .observers
                .iter_mut()
                .for_each(|observer| observer.process_ended(&head));
        }
    }

    pub fn remove(&mut self, tid: u32) -> Option<Box<Task>> {
        let task = self.tasks.remove(&tid)?;
        self.calls
            .outer_ids
            .remove(&(task.inner.pid_ns, task.inner.tid));
        self.calls.describer.forget(tid);
        for observer in &mut self.calls.observers {
            observer.forget_thread(tid);
        }
        Some(task)
    }
}
