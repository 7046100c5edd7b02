//! The loop of the tracer's thread, which alone may make requests of the tracees.
//!
//! It never detaches from them one by one, since it would have to interrupt their calls. The kernel
//! lets them all go when the thread ends, just as it does when rtrace is killed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytemuck::bytes_of;
use nix::errno::Errno;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Control;
use super::calls::{Calls, installs_filter};
use super::inject;
use super::requests::{self, Resume, Stop, SyscallInfo};
use super::task::Task;
use super::ticker::Ticker;
use super::waiter::Waiter;
use crate::capture::clock;
use crate::notice::notice;
use crate::process::{Child, signals};
use crate::wire::{Head, Loss, TaskBody, flag, kind};

const BLOCKED_AFTER: Duration = Duration::from_millis(200);
/// Children that end within this many ticks of the command go unmentioned.
const TICKS_OF_ORPHANS: u32 = 10;

pub struct Tracing {
    pub control: Arc<Control>,
    pub calls: Calls,
    pub tasks: FxHashMap<u32, Box<Task>>,
    /// The processes of which the observers have been told.
    pub observed: FxHashSet<u32>,
    /// The launched command, if it is the target.
    pub command: Option<Arc<Child>>,
    /// A launched command that only sets how long the trace lasts.
    pub timer: Option<Arc<Child>>,
    /// The tasks have rtrace's seccomp filter.
    pub has_filter: bool,
    /// Show calls once they have blocked for a while.
    pub show_blocked: bool,
    /// The programs that have been said to lose their privilege.
    pub unprivileged: BTreeSet<PathBuf>,
    /// Whose calls are left out, by id.
    pub filters: BTreeMap<u32, u32>,
    pub loss: Loss,
    pub ticks_since_command: u32,
}

impl Tracing {
    /// Returns when the tasks have all ended, or are to be let go.
    pub fn follow(&mut self) -> Result<()> {
        let mut ticker = Ticker::start()?;
        let mut waiter = Waiter::new();
        loop {
            match waiter.next_stop() {
                Ok(Some((tid, stop))) => self.handle(tid, stop)?,
                Ok(None) | Err(Errno::EINTR) => {}
                Err(Errno::ECHILD) => return Ok(()),
                Err(errno) => return Err(errno).context("cannot wait for the traced tasks"),
            }
            if waiter.is_empty() && ticker.has_ticked() {
                if self.has_ended() {
                    self.calls.injector.disarm();
                    // A thread that was let go now would get the result of the call that stands in.
                    if !self.tasks.values().any(|task| task.awaits_result()) {
                        return self.serve_waiting_stops();
                    }
                }
                self.look_around();
            }
            if !self.calls.delays.is_empty() {
                self.end_delays();
            }
            ticker.wake_at(self.calls.delays.next_end())?;
        }
    }

    /// Serves the stops that have come by now. All are collected first, so none can come twice.
    pub fn serve_waiting_stops(&mut self) -> Result<()> {
        let stops: Vec<_> = std::iter::from_fn(|| requests::wait(false).ok()?).collect();
        stops
            .into_iter()
            .try_for_each(|(tid, stop)| self.handle(tid, stop))
    }

    /// Lets the threads go on that have been held long enough, and all once the trace is abandoned.
    fn end_delays(&mut self) {
        let now = clock::now();
        self.calls.delays.end_for_signals(now);
        let until = if self.control.is_abandoned() {
            u64::MAX
        } else {
            now
        };
        while let Some(tid) = self.calls.delays.take_due(until) {
            if let Some(task) = self.tasks.get_mut(&tid) {
                inject::skip_if_chosen(task);
            }
            requests::resume(tid, self.how_to_resume(tid), self.take_injected_signal(tid));
        }
    }

    #[inline]
    fn take_injected_signal(&mut self, tid: u32) -> i32 {
        if !self.calls.injector.sends_signals {
            return 0;
        }
        let task = self.tasks.get_mut(&tid);
        task.map_or(0, |task| std::mem::take(&mut task.injected_signal))
    }

    #[inline]
    fn handle(&mut self, tid: u32, stop: Stop) -> Result<()> {
        let (mut chosen, mut signal) = (None, 0);
        // A thread that is held stops again only if it has been killed.
        self.calls.delays.forget(tid);
        match stop {
            Stop::Syscall => {
                self.syscall(tid)?;
                if self.calls.delays.holds(tid) {
                    return Ok(());
                }
                signal = self.take_injected_signal(tid);
            }
            Stop::Gone(status) => {
                self.gone(tid, status);
                return Ok(());
            }
            Stop::Signal(number) => {
                if let Some(task) = self.tasks.get_mut(&tid) {
                    task.interruption.give_way_to(tid, number);
                }
                self.signal(tid);
                signal = number;
            }
            Stop::Group(number) => {
                self.trap(tid, Some(number));
                chosen = Some(Resume::Listen);
            }
            Stop::Trap => self.trap(tid, None),
            Stop::Fork => {
                if let Ok(child) = requests::event_message(tid) {
                    self.take_in(child, Some(tid));
                    // Its maker may want to trace it, so it has to be free before the maker goes on.
                    if self.how_to_resume(child) == Resume::Detach
                        && requests::detach_from_new_task(child)
                    {
                        self.remove(child);
                    }
                }
            }
            Stop::Exec => self.exec(tid),
            Stop::Exiting => chosen = self.exiting(tid),
        }
        // Any stop takes the place of the one that the attach asked for.
        if !matches!(stop, Stop::Syscall)
            && let Some(task) = self.tasks.get_mut(&tid)
        {
            task.is_attaching = false;
        }
        let how = chosen.unwrap_or_else(|| self.how_to_resume(tid));
        if how == Resume::Detach {
            self.remove(tid);
        }
        requests::resume(tid, how, signal);
        Ok(())
    }

    #[inline]
    fn how_to_resume(&self, tid: u32) -> Resume {
        let Some(task) = self.tasks.get(&tid) else {
            return Resume::ToNextEvent;
        };
        match task.inherited {
            of if of.is_muted && (self.has_filter || of.shows_children) => Resume::ToNextEvent,
            of if of.is_muted => Resume::Detach,
            of if self.has_filter && !of.has_own_filter && task.call.is_none() => {
                Resume::ToNextEvent
            }
            _ => Resume::ToNextSyscall,
        }
    }

    #[inline]
    fn syscall(&mut self, tid: u32) -> Result<()> {
        let Some(task) = self
            .tasks
            .get_mut(&tid)
            .filter(|task| !task.inherited.is_muted)
        else {
            return Ok(());
        };
        match requests::syscall_info(tid) {
            Ok(SyscallInfo::Chosen(_)) if task.call.is_some() => {}
            Ok(SyscallInfo::Entry(registers) | SyscallInfo::Chosen(registers)) => {
                self.calls.enter(task, registers);
                if let Some(is_for_all) = installs_filter(&registers).filter(|_| !task.is_launching)
                {
                    let pid = task.pid;
                    self.expect_own_filter(pid, is_for_all);
                }
            }
            Ok(SyscallInfo::Exit(ret)) => self.calls.exit(task, ret),
            Ok(_) | Err(Errno::ESRCH) => {}
            Err(Errno::EOPNOTSUPP) => self.loss.calls += 1,
            Err(errno) => bail!(
                "ptrace cannot describe a syscall, which it can since Linux 5.3: {}",
                errno.desc()
            ),
        }
        if std::mem::take(&mut self.calls.roots_changed) {
            self.tasks
                .keys()
                .for_each(|&tid| self.calls.describer.forget(tid));
        }
        Ok(())
    }

    /// This marks every thread, because a new task may be taken in before its maker is known.
    #[cold]
    fn expect_own_filter(&mut self, pid: u32, is_for_all: bool) {
        let mut newly_marked = 0;
        for task in self.tasks.values_mut().filter(|task| task.pid == pid) {
            let was_marked = std::mem::replace(&mut task.inherited.has_own_filter, true);
            newly_marked += usize::from(!was_marked);
        }
        // The others run freely until their next stop, and forcing one could make a call fail.
        if self.has_filter && is_for_all && newly_marked > 1 {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                notice(format_args!(
                    "process {pid} gives its running threads a seccomp filter, \
                     and with --seccomp-bpf the calls that it denies them may not be shown"
                ))
            });
        }
    }

    fn signal(&mut self, tid: u32) {
        let Some(task) = self
            .tasks
            .get_mut(&tid)
            .filter(|task| !task.inherited.is_muted)
        else {
            return;
        };
        self.calls.break_off(task);
        self.calls.read_name(task);
        if let Some(info) = requests::signal_info(tid) {
            self.calls
                .outbox
                .push(task.head(kind::SIGNAL, 0, clock::now()), &[&info]);
        }
    }

    /// A first stop, or a change in whether the process is stopped.
    fn trap(&mut self, tid: u32, stopped_by: Option<i32>) {
        if !self.tasks.contains_key(&tid) {
            self.take_in(tid, None);
        }
        let Some(task) = self.tasks.get_mut(&tid) else {
            return mention_if_hidden(tid);
        };
        let was_stopped = std::mem::replace(&mut task.is_stopped, stopped_by.is_some());
        if task.is_attaching {
            self.calls.take_up_blocked_call(task);
        }
        if let Some(signal) =
            stopped_by.filter(|_| self.calls.modes.reports_stops && !task.inherited.is_muted)
        {
            let head = task.head(kind::SIGNAL, flag::STOPPED, clock::now());
            self.calls.outbox.push(head, &[bytes_of(&signal)]);
        }
        let command = self
            .command
            .as_ref()
            .filter(|command| command.pid() == task.pid);
        if let Some(command) = command.filter(|_| was_stopped || task.is_stopped) {
            // rtrace may now stop too, and the user should first see what led to that.
            self.calls.outbox.offer();
            command.note_stop(stopped_by);
        }
    }

    fn has_ended(&mut self) -> bool {
        let command = self.command.as_ref().or(self.timer.as_ref());
        let command_runs = command.map(|command| !command.has_exited());
        let is_asked = command_runs != Some(true) && signals::asked_to_end();
        if is_asked
            || signals::forced_status().is_some()
            || (self.timer.is_some() && command_runs == Some(false))
        {
            return true;
        }
        // Without a tracer, the filter would make the chosen calls fail.
        if self.control.is_abandoned() && self.has_filter {
            self.calls.injector.disarm();
            for task in self.tasks.values_mut().filter(|task| !task.awaits_result()) {
                (task.inherited, task.call) = (Default::default(), None);
                task.inherited.is_muted = true;
            }
        }
        self.control.is_abandoned() && !self.has_filter
    }

    fn look_around(&mut self) {
        if self
            .command
            .as_ref()
            .is_some_and(|command| command.has_exited())
        {
            self.ticks_since_command = self.ticks_since_command.saturating_add(1);
            let only_descendants = self.ticks_since_command > TICKS_OF_ORPHANS;
            self.control
                .only_descendants_left
                .store(only_descendants, Ordering::Relaxed);
        }
        if self.show_blocked {
            let long_ago = clock::now() - BLOCKED_AFTER.as_nanos() as u64;
            for task in self.tasks.values_mut() {
                if task
                    .call
                    .as_ref()
                    .is_some_and(|call| !call.is_shown && call.entry_time < long_ago)
                {
                    self.calls.show_in_progress(task);
                }
            }
        }
        self.calls.outbox.offer();
    }

    /// Sends what is left to say of the tasks that live on.
    pub fn wind_up(&mut self) {
        let mut tasks: Vec<&mut Box<Task>> = self.tasks.values_mut().collect();
        tasks.sort_by_key(|task| task.tid);
        for task in tasks.into_iter().filter(|task| !task.inherited.is_muted) {
            if task.is_stopped {
                let head = task.head(kind::TASK, flag::SNAPSHOT | flag::STOPPED, clock::now());
                self.calls
                    .outbox
                    .push(head, &[bytes_of(&TaskBody::default())]);
            }
            self.calls.show_in_progress(task);
        }
        if self.loss != Loss::default() {
            let head = Head {
                kind: kind::LOST,
                time: clock::now(),
                ..Head::default()
            };
            self.calls.outbox.push(head, &[bytes_of(&self.loss)]);
        }
        self.calls.outbox.flush();
        if self.has_filter && !self.tasks.is_empty() && !self.calls.modes.kills_on_exit {
            notice(format_args!(
                "{} tasks outlive rtrace and keep the filter of --seccomp-bpf, so the calls that it chose now fail with ENOSYS",
                self.tasks.len()
            ));
        }
    }
}

/// For a task that could not be taken in. If it is still stopped, that was not because it had ended.
#[cold]
fn mention_if_hidden(tid: u32) {
    static ONCE: Once = Once::new();
    if let Err(error) = std::fs::read(format!("/proc/{tid}/status"))
        && requests::event_message(tid).is_ok()
    {
        ONCE.call_once(|| {
            notice(format_args!(
                "the calls of task {tid}, and of others like it, are not shown, because /proc hides it: {error}. \
                 If /proc is mounted with hidepid, run with sudo"
            ))
        });
    }
}
