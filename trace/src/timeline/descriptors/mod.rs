//! One table of descriptors for each process, kept only for a view that asks for it.
//!
//! A table holds the descriptors that were opened during the trace, each under a label that the view
//! gave it. Changes wait in a queue before they are made. A new task comes before the `clone` that says
//! whether it shares its maker's table, and so can the task's own calls.

mod tables;

use std::collections::{BTreeMap, VecDeque};

use rtrace_beauty::{FdChange, When, fd_changes};
use rustc_hash::FxHashMap;

use super::{CallEvent, Event, Stamp};
pub use tables::{LeftOpen, MOST_DESCRIPTORS};
use tables::{Origin, Tables, TaskId};

/// How many changes wait. A task whose `clone` comes later than this shares only if it is a thread.
const WAITING_STEPS: usize = 16384;

enum Action<Label> {
    Start {
        parent_pid: u32,
        comm: Box<[u8]>,
        existing: bool,
    },
    /// A descriptor with no label is not kept, but it still takes the place of the one before it.
    Open {
        fd: u32,
        closes_on_exec: bool,
        label: Option<Label>,
    },
    Change(FdChange),
    Exec {
        old_tid: u32,
        comm: Box<[u8]>,
    },
    Exit {
        whole_process: bool,
    },
}

struct Step<Label> {
    task: TaskId,
    /// For an opening it is the call's end, and for other changes the call's entry.
    time: u64,
    action: Action<Label>,
}

/// A new task's time and id.
type Birth = (u64, u32);

pub struct DescriptorTables<Label> {
    waiting: VecDeque<Step<Label>>,
    /// The waiting tasks whose `clone` has not come: the parent of each, and whether it is a thread.
    unexplained: BTreeMap<Birth, (u32, bool)>,
    origins: FxHashMap<Birth, Origin>,
    tables: Tables<Label>,
    unknown_changes: u64,
}

impl<Label> Default for DescriptorTables<Label> {
    fn default() -> Self {
        DescriptorTables {
            waiting: VecDeque::new(),
            unexplained: BTreeMap::new(),
            origins: FxHashMap::default(),
            tables: Tables::default(),
            unknown_changes: 0,
        }
    }
}

impl<Label> DescriptorTables<Label> {
    /// `label` is given each call that opens or duplicates, with that change. `left_open` hears of the
    /// descriptors that a process has ended without closing.
    pub fn follow(
        &mut self,
        event: &Event,
        label: &mut dyn FnMut(&CallEvent, FdChange) -> Option<Label>,
        left_open: &mut dyn FnMut(LeftOpen<Label>),
    ) {
        match *event {
            Event::Call(ref call) => self.call(call, label),
            Event::Task {
                ref stamp,
                parent_pid,
                existing,
            } => {
                if !existing {
                    let birth = (stamp.time, stamp.tid);
                    (self.unexplained).insert(birth, (parent_pid, stamp.tid != stamp.pid));
                }
                let start = Action::Start {
                    parent_pid,
                    comm: stamp.comm.into(),
                    existing,
                };
                self.waiting.push_back(step(stamp, stamp.time, start));
            }
            Event::Exec {
                ref stamp,
                old_tid,
                existing: false,
                ..
            } => {
                let comm = stamp.comm.into();
                let exec = Action::Exec { old_tid, comm };
                self.waiting.push_back(step(stamp, stamp.time, exec));
            }
            Event::Exit {
                ref stamp,
                whole_process,
                ..
            } => {
                let exit = Action::Exit { whole_process };
                self.waiting.push_back(step(stamp, stamp.time, exit));
            }
            _ => {}
        }
        self.take_steps(WAITING_STEPS, left_open);
    }

    /// Tells of all that is still open at the end of the trace.
    pub fn finish(&mut self, left_open: &mut dyn FnMut(LeftOpen<Label>)) {
        self.take_steps(0, left_open);
        self.tables.finish(left_open);
    }

    /// How many calls changed a table in a way that was not captured.
    pub fn unknown_changes(&self) -> u64 {
        self.unknown_changes
    }

    /// Whether descriptors were left out, because the tables held [`MOST_DESCRIPTORS`].
    pub fn has_overflowed(&self) -> bool {
        self.tables.has_overflowed
    }

    fn call(
        &mut self,
        event: &CallEvent,
        label: &mut dyn FnMut(&CallEvent, FdChange) -> Option<Label>,
    ) {
        if event.is_injected || (event.in_progress && event.operation.is_some()) {
            return;
        }
        let (stamp, snapshot) = (&event.stamp, event.call.snapshot);
        let is_registered = event.operation.is_some_and(|it| it.has_registered_file);
        let entry_time = event.entry_time.unwrap_or(0);
        fd_changes(&event.call, &mut |change| match change {
            // The number is an index among the ring's own files.
            FdChange::Closed { .. } if is_registered => {}
            FdChange::Opened { fd, .. }
                if is_registered && snapshot.descriptor(When::Exit, fd as i32).is_none() => {}
            FdChange::Opened { fd, closes_on_exec }
            | FdChange::Duplicated { fd, closes_on_exec } => {
                let open = Action::Open {
                    fd,
                    closes_on_exec,
                    label: label(event, change),
                };
                self.waiting.push_back(step(stamp, stamp.time, open));
            }
            // A request that posts no completion is known of late, even after its process has ended.
            FdChange::Closed { .. } if event.operation.is_some() && event.call.ret.is_none() => {
                let earlier = self.waiting.iter().rposition(|it| it.time <= entry_time);
                let close = step(stamp, entry_time, Action::Change(change));
                self.waiting.insert(earlier.map_or(0, |it| it + 1), close);
            }
            FdChange::Cloned { .. } if event.in_progress => {}
            FdChange::Cloned {
                is_thread,
                shares_table,
            } => self.explain_birth(event, is_thread, shares_table),
            FdChange::Unknown => self.unknown_changes += 1,
            _ => (self.waiting).push_back(step(stamp, entry_time, Action::Change(change))),
        });
    }

    /// The call's result is an id in the caller's own PID namespace, so it may not name the task.
    fn explain_birth(&mut self, event: &CallEvent, is_thread: bool, shares_table: bool) {
        let stamp = &event.stamp;
        let since = event.entry_time.unwrap_or(0).min(stamp.time);
        let during = self.unexplained.range((since, 0)..=(stamp.time, u32::MAX));
        let likeness = |(&birth, &made): (&Birth, &(u32, bool))| {
            let is_named = event.call.ret == Some(birth.1.into());
            (made == (stamp.pid, is_thread), is_named, birth)
        };
        let best = during.map(likeness).filter(|it| it.0 || it.1).max();
        if let Some((.., birth)) = best {
            self.unexplained.remove(&birth);
            let origin = Origin {
                maker: TaskId::from(stamp),
                shares_table,
            };
            self.origins.insert(birth, origin);
        }
    }

    fn take_steps(&mut self, keep: usize, left_open: &mut dyn FnMut(LeftOpen<Label>)) {
        while self.waiting.len() > keep
            && let Some(Step { task, time, action }) = self.waiting.pop_front()
        {
            match action {
                Action::Start {
                    parent_pid,
                    comm,
                    existing,
                } => {
                    self.unexplained.remove(&(time, task.tid));
                    let usual = Origin::usual(task, parent_pid);
                    let origin = self.origins.remove(&(time, task.tid)).unwrap_or(usual);
                    let origin = (!existing).then_some(origin);
                    self.tables.start(task, origin, comm, left_open);
                }
                Action::Open {
                    fd,
                    closes_on_exec,
                    label,
                } => self.tables.open(task, time, fd, closes_on_exec, label),
                Action::Change(change) => self.tables.change(task, time, change),
                Action::Exec { old_tid, comm } => self.tables.exec(task, old_tid, comm, left_open),
                Action::Exit { whole_process } => self.tables.exit(task, whole_process, left_open),
            }
        }
    }
}

fn step<Label>(stamp: &Stamp, time: u64, action: Action<Label>) -> Step<Label> {
    Step {
        task: stamp.into(),
        time,
        action,
    }
}
