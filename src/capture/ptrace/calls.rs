//! From a thread's entry into a call and its exit to the call's record.

use std::sync::Once;

use bytemuck::bytes_of;
use rtrace_beauty::abi::Abi;
use rtrace_beauty::plan::Step;
use rtrace_beauty::{When, syscall};
use rustc_hash::FxHashMap;

use super::descriptors::Describer;
use super::inject::{self, Delays, Injector};
use super::interpreter::Run;
use super::outbox::Outbox;
use super::procfs::{self, Name, Names};
use super::registers::{self, BrokenCall};
use super::requests::{self, Registers, SyscallInfo};
use super::task::{OpenCall, Task};
use crate::capture::plans::{Plans, plan_flag};
use crate::capture::{StopObserver, StraceModes, clock};
use crate::notice::notice;
use crate::select::Outcome;
use crate::wire::{CallBody, Content, Head, flag, kind};

const ERESTARTSYS: i64 = 512;
const ERESTARTNOHAND: i64 = 514;
const ERESTART_RESTARTBLOCK: i64 = 516;

/// What a syscall does that the tracer itself must know of.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    /// By its exit, the stack that made the call is gone.
    LeavesStack,
    MayChangeRoot,
    MayAddFilter,
    MakesRing,
}

fn name_of(registers: &Registers) -> &'static str {
    syscall(registers.abi, registers.nr).map_or("", |syscall| syscall.name())
}

#[inline]
fn effect_of(abi: Abi, nr: i32) -> Effect {
    match syscall(abi, nr).map_or("", |syscall| syscall.name()) {
        "execve" | "execveat" | "exit" | "exit_group" | "sigreturn" | "rt_sigreturn" => {
            Effect::LeavesStack
        }
        "chroot" | "fchroot" | "pivot_root" | "setns" | "unshare" => Effect::MayChangeRoot,
        "seccomp" | "prctl" => Effect::MayAddFilter,
        "io_uring_setup" => Effect::MakesRing,
        _ => Effect::None,
    }
}

/// If the call installs a seccomp filter, says whether it gives that to every thread of the process.
#[inline]
pub fn installs_filter(registers: &Registers) -> Option<bool> {
    const BY_PRCTL: u32 = libc::PR_SET_SECCOMP as u32;
    let [operation, flags, program, ..] = registers.args;
    match operation as u32 {
        // Libraries pass no program to find out what the kernel supports.
        _ if program == 0 => None,
        BY_PRCTL if name_of(registers) == "prctl" => Some(false),
        libc::SECCOMP_SET_MODE_FILTER if name_of(registers) == "seccomp" => {
            Some(flags & libc::SECCOMP_FILTER_FLAG_TSYNC != 0)
        }
        _ => None,
    }
}

/// Says once that a call has begun work which only BPF can follow.
#[inline]
fn mention_operations(registers: &Registers, is_selected: bool, ret: i64) {
    static ONCE: Once = Once::new();
    let begins_operations = match name_of(registers) {
        "io_uring_setup" | "io_uring_enter" => ret >= 0,
        "connect" => is_selected && ret == -i64::from(libc::EINPROGRESS),
        _ => false,
    };
    if begins_operations {
        ONCE.call_once(|| {
            notice("ptrace cannot see io_uring's requests, or how a non-blocking connect ends; BPF can")
        });
    }
}

/// A 32-bit call's result, with errors as under any other ABI.
fn widen(ret: i64, abi: Abi) -> i64 {
    match ret as i32 {
        _ if abi.word() == 8 => ret,
        error @ -4095..=-1 => error.into(),
        value => (value as u32).into(),
    }
}

pub struct Calls {
    pub content: Content,
    pub plans: Plans,
    pub outbox: Outbox,
    pub observers: Vec<Box<dyn StopObserver>>,
    pub describer: Describer,
    pub injector: Injector,
    pub delays: Delays,
    pub names: Names,
    /// The ids of the tasks in other PID namespaces, by their namespace and the id that they have there.
    pub outer_ids: FxHashMap<(u32, u32), u32>,
    pub own_pid_ns: u32,
    pub modes: StraceModes,
    pub has_sent_start: bool,
    /// Some task may have another root now, so what the describer knows of roots is out of date.
    pub roots_changed: bool,
}

impl Calls {
    /// Whether the tracer has to see calls of this number.
    #[inline]
    pub fn must_see(&self, abi: Abi, nr: i32) -> bool {
        self.plans.slot(abi, nr).flags & plan_flag::SELECTED != 0
            || matches!(
                effect_of(abi, nr),
                Effect::MayChangeRoot | Effect::MayAddFilter
            )
            || (self.content.operations && effect_of(abi, nr) == Effect::MakesRing)
            || self.injector.watches(abi, nr)
            || self
                .observers
                .iter()
                .any(|observer| observer.watches(abi, nr))
    }

    pub fn read_name(&mut self, task: &mut Task) {
        task.name = self.names.of(task.tid).unwrap_or(task.name);
    }

    #[inline]
    pub fn enter(&mut self, task: &mut Task, registers: Registers) {
        if let Some(call) = &mut task.call {
            let is_the_same =
                call.registers.nr == registers.nr || name_of(&registers) == "restart_syscall";
            if is_the_same && std::mem::take(&mut call.is_restarting) {
                call.broken_off_with = None;
                return;
            }
            self.break_off(task);
        }
        if registers.args[0] & libc::CLONE_UNTRACED as u64 != 0 && name_of(&registers) == "clone" {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                notice(format_args!(
                    "{} makes a task with CLONE_UNTRACED, which ptrace cannot follow",
                    task.tid
                ))
            });
        }
        if (task.is_launching && name_of(&registers) != "execve")
            || !self.must_see(registers.abi, registers.nr)
        {
            return;
        }
        self.begin(task, registers, 0, 0);
        let time = clock::now();
        if self.injector.watches(registers.abi, registers.nr) && !task.is_launching {
            match self.injector.apply(task, &mut self.describer) {
                Some(nanos) => self.delays.hold(task.tid, nanos),
                None => inject::skip_if_chosen(task),
            }
        }
        let Some(call) = task.call.as_mut().filter(|call| call.is_selected) else {
            return;
        };
        call.entry_time = time;
        if self.modes.measures_cpu_time {
            call.cpu_time_before = procfs::cpu_time(task.tid);
        }
        if !std::mem::replace(&mut self.has_sent_start, true) {
            self.outbox.push(
                Head {
                    kind: kind::START,
                    time,
                    ..Head::default()
                },
                &[],
            );
        }
        for observer in &mut self.observers {
            observer.call_entered(&task.head(kind::CALL, 0, time));
        }
        // The stack of the exec that launches the command is rtrace's own.
        if !self.observers.is_empty()
            && !task.is_launching
            && effect_of(registers.abi, registers.nr) == Effect::LeavesStack
        {
            self.observe(&task.head(kind::CALL, 0, time));
        }
    }

    /// `skipped` is for the entry's steps that can no longer be trusted.
    fn begin(&mut self, task: &mut Task, mut registers: Registers, flags: u16, skipped: u8) {
        let slot = self.plans.slot(registers.abi, registers.nr);
        let is_selected = slot.flags & plan_flag::SELECTED != 0;
        if slot.flags & plan_flag::TAKES_STACK != 0 {
            registers.args[0] = registers.stack_pointer;
        }
        task.call = Some(OpenCall {
            registers,
            is_selected,
            entry_time: 0,
            flags,
            is_shown: false,
            is_restarting: false,
            broken_off_with: None,
            injected_result: None,
            exit_delay: None,
            cpu_time_before: None,
        });
        task.captured.begin(&registers.args);
        self.run(task, slot.entry, When::Entry, skipped);
    }

    #[inline]
    fn run(&mut self, task: &mut Task, first: u16, when: When, skipped: u8) {
        if first == 0 {
            return;
        }
        let (pid_ns, outer_ids) = (task.inner.pid_ns, &self.outer_ids);
        let is_own_namespace = pid_ns == self.own_pid_ns;
        let task_name = |id: u32| -> Option<Name> {
            procfs::name_of(if is_own_namespace {
                id
            } else {
                *outer_ids.get(&(pid_ns, id))?
            })
        };
        Run {
            steps: &self.plans.steps,
            describer: &mut self.describer,
            describe_all: self.content.describe_all,
            task_name: &task_name,
            pid: task.pid,
            tid: task.tid,
            pid_ns,
            when,
            skipped,
            captured: &mut task.captured,
        }
        .start_at(first);
    }

    fn observe(&mut self, head: &Head) {
        for observer in &mut self.observers {
            observer.before_record(head, &mut self.outbox.batch);
        }
    }

    #[inline]
    pub fn exit(&mut self, task: &mut Task, ret: i64) {
        let Some(mut call) = task.call.take() else {
            return;
        };
        let (time, Registers { abi, nr, args, .. }) = (clock::now(), call.registers);
        if let Some(nanos) = call.exit_delay {
            self.delays.hold(task.tid, nanos);
        }
        if let Some(before) = call.cpu_time_before
            && let Some(after) = procfs::cpu_time(task.tid)
        {
            call.entry_time = call
                .entry_time
                .max(time.saturating_sub(after.saturating_sub(before)));
        } else if self.modes.measures_cpu_time && call.flags & flag::NO_ENTRY != 0 {
            call.entry_time = time;
        }
        let injected = call
            .injected_result
            .filter(|&result| registers::set_result(task.tid, result).is_ok());
        let ret = injected.unwrap_or(ret);
        let (ret, effect) = (widen(ret, abi), effect_of(abi, nr));
        if task.inherited.has_own_filter
            && ret == widen(registers::result_of_trapped(&call.registers), abi)
            && requests::has_sigsys_pending(task.tid)
        {
            return self.deliver(task, &call, None, time);
        }
        if self.content.operations {
            mention_operations(&call.registers, call.is_selected, ret);
        }
        self.roots_changed |= effect == Effect::MayChangeRoot && ret == 0;
        if call.is_selected && self.passes(&call, Some(ret), time) {
            task.captured.set_result(ret);
            // After an exec or a sigreturn, the old memory says nothing.
            if effect != Effect::LeavesStack {
                let skipped = if (-4095..0).contains(&ret) {
                    Step::IF_OK
                } else {
                    0
                };
                self.run(task, self.plans.slot(abi, nr).exit, When::Exit, skipped);
                self.observe(&task.head(kind::CALL, 0, time));
            }
        }
        self.deliver(task, &call, Some(ret), time);
        for observer in self
            .observers
            .iter_mut()
            .filter(|observer| injected.is_none() && observer.watches(abi, nr))
        {
            let head = task.head(kind::CALL, 0, time);
            observer.after_call(&head, (abi, nr, &args), ret, &mut self.outbox.batch);
        }
    }

    /// Ends a call that the thread has left with no stop at its exit.
    pub fn break_off(&mut self, task: &mut Task) {
        if let Some(call) = task.call.take() {
            self.deliver(task, &call, call.broken_off_with, clock::now());
        }
    }

    /// Ends the call of a thread that is dying in it. `can_be_read` says that the thread is still there.
    pub fn end_without_return(&mut self, task: &mut Task, can_be_read: bool) {
        let Some(call) = task.call.take() else { return };
        let time = clock::now();
        let has_stack = effect_of(call.registers.abi, call.registers.nr) == Effect::LeavesStack;
        if can_be_read && !has_stack && call.is_selected && self.passes(&call, None, time) {
            self.observe(&task.head(kind::CALL, 0, time));
        }
        self.deliver(task, &call, None, time);
    }

    #[inline]
    fn passes(&self, call: &OpenCall, ret: Option<i64>, time: u64) -> bool {
        let errno = ret
            .filter(|ret| (-4095..0).contains(ret))
            .map(|ret| -ret as u16);
        time.saturating_sub(call.entry_time) >= self.content.min_duration
            && match &self.content.outcome {
                Outcome::Any => true,
                Outcome::Failure => errno.is_some(),
                Outcome::Success => ret.is_some() && errno.is_none(),
                Outcome::Errnos(errnos) => errno.is_some_and(|errno| errnos.contains(&errno)),
            }
    }

    #[inline]
    fn deliver(&mut self, task: &mut Task, call: &OpenCall, ret: Option<i64>, time: u64) {
        if call.is_selected && self.passes(call, ret, time) {
            self.read_name(task);
            if self.content.cgroups
                && let Some(path) = procfs::cgroup(task.tid)
            {
                task.captured.add_cgroup(&path);
            }
            let flags = call.flags | if ret.is_none() { flag::NO_RETURN } else { 0 };
            push_call(
                task.head(kind::CALL, flags, time),
                task,
                call,
                ret,
                &mut self.outbox,
            );
        }
        task.seq = task.seq.wrapping_add(1);
    }

    /// Sends the thread's call as one in progress.
    pub fn show_in_progress(&mut self, task: &mut Task) {
        self.read_name(task);
        if let Some(call) = task.call.as_ref().filter(|call| call.is_selected) {
            let head = task.head(kind::PENDING, call.flags, clock::now());
            self.observe(&head);
            push_call(head, task, call, None, &mut self.outbox);
        }
        task.call.iter_mut().for_each(|call| call.is_shown = true);
    }

    /// At a thread's first stop: takes up the call that the attach has broken off, if it was in one.
    pub fn take_up_blocked_call(&mut self, task: &mut Task) {
        let Ok(SyscallInfo::Outside(abi)) = requests::syscall_info(task.tid) else {
            return;
        };
        let Some(BrokenCall { registers, result }) = task.interruption.broken_call(task.tid, abi)
        else {
            return;
        };
        let mut ret = result.map(|ret| widen(ret, abi));
        // Some calls, such as epoll_wait, are never restarted by the kernel, and the program would see an
        // EINTR that only rtrace caused. A close that fails has still closed its descriptor.
        if ret == Some(-i64::from(libc::EINTR))
            && !task.is_stopped
            && name_of(&registers) != "close"
            && task.interruption.restart(task.tid).is_ok()
        {
            ret = Some(-ERESTARTNOHAND);
        }
        let restarts = ret.is_none_or(|ret| (-ERESTART_RESTARTBLOCK..=-ERESTARTSYS).contains(&ret));
        if task.inherited.is_muted || !restarts {
            return;
        }
        self.begin(task, registers, flag::NO_ENTRY, 0);
        // With no entry time, the record says that it is not known how long the call has lasted.
        task.call
            .iter_mut()
            .for_each(|call| call.flags |= flag::SNAPSHOT);
        self.show_in_progress(task);
        if let Some(call) = &mut task.call {
            (call.flags, call.entry_time) = (flag::NO_ENTRY, clock::now());
            (call.is_restarting, call.broken_off_with) = (true, ret);
        }
    }
}

#[inline]
fn push_call(head: Head, task: &Task, call: &OpenCall, ret: Option<i64>, outbox: &mut Outbox) {
    let body = CallBody {
        entry_time: call.entry_time,
        ret: ret.unwrap_or(0),
        args: call.registers.args,
        nr: call.registers.nr,
        abi: call.registers.abi.code(),
        parts: 0,
    };
    outbox.push(head, &[bytes_of(&body), &task.captured.arguments]);
}
