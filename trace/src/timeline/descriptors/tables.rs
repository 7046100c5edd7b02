//! The tables themselves, and which tasks use each.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rtrace_beauty::FdChange;
use rustc_hash::FxHashMap;

use crate::timeline::Stamp;

/// In all tables together, copies included.
pub const MOST_DESCRIPTORS: usize = 4 << 20;
/// The kernel's own limit on ids.
const MOST_TASKS: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct TaskId {
    pub pid: u32,
    pub tid: u32,
}

impl From<&Stamp<'_>> for TaskId {
    fn from(&Stamp { pid, tid, .. }: &Stamp) -> Self {
        TaskId { pid, tid }
    }
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub maker: TaskId,
    pub shares_table: bool,
}

impl Origin {
    /// A thread shares its process's table, and a process copies its parent's.
    pub fn usual(task: TaskId, parent_pid: u32) -> Origin {
        let shares_table = task.tid != task.pid;
        let pid = if shares_table { task.pid } else { parent_pid };
        Origin {
            maker: TaskId { pid, tid: pid },
            shares_table,
        }
    }
}

/// A descriptor that was never closed. Each is told once, however many tables have a copy.
pub struct LeftOpen<'a, Label> {
    pub fd: u32,
    pub opened_at: u64,
    pub label: &'a Label,
    /// If its opener did close it: the id and the name of a running process that has inherited it.
    pub heir: Option<(u32, &'a [u8])>,
}

struct Opening<Label> {
    label: Label,
    time: u64,
    tid: u32,
    is_told: Cell<bool>,
}

struct Slot<Label> {
    opening: Rc<Opening<Label>>,
    closes_on_exec: bool,
    is_inherited: bool,
}

impl<Label> Slot<Label> {
    fn tell(&self, fd: u32, heir: Option<(u32, &[u8])>, to: &mut dyn FnMut(LeftOpen<Label>)) {
        if !self.opening.is_told.replace(true) {
            to(LeftOpen {
                fd,
                opened_at: self.opening.time,
                label: &self.opening.label,
                heir,
            });
        }
    }
}

type Slots<Label> = BTreeMap<u32, Slot<Label>>;

struct Table<Label> {
    slots: Slots<Label>,
    users: usize,
}

type TableId = u64;

#[derive(Default)]
struct Process {
    comm: Box<[u8]>,
    threads: BTreeMap<u32, TableId>,
}

pub struct Tables<Label> {
    processes: BTreeMap<u32, Process>,
    tables: FxHashMap<TableId, Table<Label>>,
    next_id: TableId,
    descriptors: usize,
    tasks: usize,
    pub has_overflowed: bool,
}

impl<Label> Default for Tables<Label> {
    fn default() -> Self {
        Tables {
            processes: BTreeMap::new(),
            tables: FxHashMap::default(),
            next_id: 0,
            descriptors: 0,
            tasks: 0,
            has_overflowed: false,
        }
    }
}

impl<Label> Tables<Label> {
    /// A thread that is not known has the table of another in its process.
    fn id_of(&self, task: TaskId) -> Option<TableId> {
        let threads = &self.processes.get(&task.pid)?.threads;
        threads.get(&task.tid).or(threads.values().next()).copied()
    }

    fn add_table(&mut self, slots: Slots<Label>) -> TableId {
        self.next_id += 1;
        self.descriptors += slots.len();
        self.tables.insert(self.next_id, Table { slots, users: 0 });
        self.next_id
    }

    /// The copy counts as inherited, but for what the thread `heir` had opened itself.
    fn copy_table(&mut self, id: Option<TableId>, heir: Option<u32>) -> TableId {
        let slots = id.map(|id| &self.tables[&id].slots);
        let fits = self.descriptors + slots.map_or(0, Slots::len) <= MOST_DESCRIPTORS;
        self.has_overflowed |= !fits;
        let copy = |(&fd, slot): (&u32, &Slot<Label>)| {
            let copy = Slot {
                opening: slot.opening.clone(),
                closes_on_exec: slot.closes_on_exec,
                is_inherited: slot.is_inherited || heir != Some(slot.opening.tid),
            };
            (fd, copy)
        };
        let slots = slots
            .filter(|_| fits)
            .into_iter()
            .flatten()
            .map(copy)
            .collect();
        self.add_table(slots)
    }

    fn has_room_for_a_task(&mut self) -> bool {
        self.has_overflowed |= self.tasks >= MOST_TASKS;
        self.tasks < MOST_TASKS
    }

    fn join(&mut self, task: TaskId, id: TableId, left_open: &mut dyn FnMut(LeftOpen<Label>)) {
        self.tasks += 1;
        self.tables.entry(id).and_modify(|table| table.users += 1);
        let threads = &mut self.processes.entry(task.pid).or_default().threads;
        if let Some(former) = threads.insert(task.tid, id) {
            self.leave(former, left_open);
        }
    }

    /// What a table had inherited goes with it unremarked: a child need not close its parent's files.
    fn leave(&mut self, id: TableId, left_open: &mut dyn FnMut(LeftOpen<Label>)) {
        self.tasks -= 1;
        self.tables.entry(id).and_modify(|table| table.users -= 1);
        if self.tables[&id].users == 0
            && let Some(table) = self.tables.remove(&id)
        {
            self.descriptors -= table.slots.len();
            for (&fd, slot) in table.slots.iter().filter(|it| !it.1.is_inherited) {
                slot.tell(fd, None, left_open);
            }
        }
    }

    /// `origin` is `None` for a task that was found running.
    pub fn start(
        &mut self,
        task: TaskId,
        origin: Option<Origin>,
        comm: Box<[u8]>,
        left_open: &mut dyn FnMut(LeftOpen<Label>),
    ) {
        if origin.is_some() && task.tid == task.pid {
            // The id's last owner may have had its exit lost.
            self.exit(task, true, left_open);
        }
        if !self.has_room_for_a_task() {
            return;
        }
        let id = match self.id_of(origin.map_or(task, |origin| origin.maker)) {
            Some(id) if origin.is_none_or(|origin| origin.shares_table) => id,
            id => self.copy_table(id, None),
        };
        self.join(task, id, left_open);
        if task.tid == task.pid {
            self.processes.entry(task.pid).or_default().comm = comm;
        }
    }

    pub fn open(
        &mut self,
        task: TaskId,
        time: u64,
        fd: u32,
        closes_on_exec: bool,
        label: Option<Label>,
    ) {
        if self.id_of(task).is_none() {
            self.start(task, None, Box::default(), &mut |_| ());
        }
        let Some(table) = self.id_of(task).and_then(|id| self.tables.get_mut(&id)) else {
            return;
        };
        // The calls of different threads may come out of order, and the number's last owner counts.
        if table
            .slots
            .get(&fd)
            .is_some_and(|it| it.opening.time > time)
        {
            return;
        }
        self.descriptors -= usize::from(table.slots.remove(&fd).is_some());
        let Some(label) = label else { return };
        if self.descriptors >= MOST_DESCRIPTORS {
            self.has_overflowed = true;
            return;
        }
        let opening = Opening {
            label,
            time,
            tid: task.tid,
            is_told: Cell::new(false),
        };
        let slot = Slot {
            opening: Rc::new(opening),
            closes_on_exec,
            is_inherited: false,
        };
        table.slots.insert(fd, slot);
        self.descriptors += 1;
    }

    /// One thread can get a number before another has returned from closing it. So a call changes only
    /// the descriptors whose opening had ended by `entry_time`.
    pub fn change(&mut self, task: TaskId, entry_time: u64, change: FdChange) {
        let Some(table) = self.id_of(task).and_then(|id| self.tables.get_mut(&id)) else {
            return;
        };
        let was_open = |slot: &Slot<Label>| slot.opening.time <= entry_time;
        match change {
            FdChange::Closed { first, last } if first <= last => {
                let closed = (table.slots).extract_if(first..=last, |_, slot| was_open(slot));
                self.descriptors -= closed.count();
            }
            FdChange::Marked {
                first,
                last,
                closes_on_exec,
            } if first <= last => {
                let slots = table.slots.range_mut(first..=last).map(|it| it.1);
                (slots.filter(|slot| was_open(slot)))
                    .for_each(|it| it.closes_on_exec = closes_on_exec);
            }
            FdChange::Unshared => self.unshare(task),
            _ => {}
        }
    }

    fn unshare(&mut self, task: TaskId) {
        let id = self.id_of(task);
        if id.is_some_and(|id| self.tables[&id].users > 1) && self.has_room_for_a_task() {
            let copy = self.copy_table(id, Some(task.tid));
            // The old table has other users, so it does not end here.
            self.join(task, copy, &mut |_| ());
        }
    }

    /// The thread that was `old_tid` is now `task`, and the only one of its process.
    pub fn exec(
        &mut self,
        task: TaskId,
        old_tid: u32,
        comm: Box<[u8]>,
        left_open: &mut dyn FnMut(LeftOpen<Label>),
    ) {
        let Some(id) = self.id_of(TaskId {
            tid: old_tid,
            ..task
        }) else {
            return;
        };
        let threads = BTreeMap::new();
        let former = self.processes.insert(task.pid, Process { comm, threads });
        self.join(task, id, left_open);
        for id in former.unwrap_or_default().threads.into_values() {
            self.leave(id, left_open);
        }
        self.unshare(task);
        if let Some(table) = self.id_of(task).and_then(|id| self.tables.get_mut(&id)) {
            self.descriptors -= table
                .slots
                .extract_if(.., |_, it| it.closes_on_exec)
                .count();
        }
    }

    pub fn exit(
        &mut self,
        task: TaskId,
        whole_process: bool,
        left_open: &mut dyn FnMut(LeftOpen<Label>),
    ) {
        let Some(process) = self.processes.get_mut(&task.pid) else {
            return;
        };
        let ended = if whole_process {
            std::mem::take(&mut process.threads)
        } else {
            let own = process.threads.remove_entry(&task.tid);
            own.into_iter().collect()
        };
        if process.threads.is_empty() {
            self.processes.remove(&task.pid);
        }
        ended.into_values().for_each(|id| self.leave(id, left_open));
    }

    /// The openers go first, so that an heir is named only for what it alone still holds.
    pub fn finish(&mut self, left_open: &mut dyn FnMut(LeftOpen<Label>)) {
        let mut running = Vec::new();
        for (&pid, process) in &self.processes {
            let tables = process
                .threads
                .values()
                .filter_map(|id| self.tables.remove(id));
            running.extend(tables.map(|table| (pid, &*process.comm, table)));
        }
        for is_inherited in [false, true] {
            for (pid, comm, table) in &running {
                for (&fd, slot) in
                    (table.slots.iter()).filter(|it| it.1.is_inherited == is_inherited)
                {
                    slot.tell(fd, is_inherited.then_some((*pid, *comm)), left_open);
                }
            }
        }
        self.processes.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left_open(mut tables: Tables<&'static str>) -> Vec<(&'static str, Option<u32>)> {
        let mut all = Vec::new();
        tables.finish(&mut |it| all.push((*it.label, it.heir.map(|heir| heir.0))));
        all
    }

    const CLOSE: FdChange = FdChange::Closed { first: 3, last: 3 };

    #[test]
    fn a_close_that_ends_late_spares_the_next_owner_of_its_number() {
        let (mut tables, thread) = (Tables::default(), |tid| TaskId { pid: 1, tid });
        tables.open(thread(1), 10, 3, false, Some("first"));
        tables.open(thread(2), 30, 3, false, Some("second"));
        tables.change(thread(1), 20, CLOSE);
        assert_eq!(left_open(tables), [("second", None)]);
    }

    #[test]
    fn an_opening_that_comes_late_spares_the_next_owner_of_its_number() {
        let (mut tables, thread) = (Tables::default(), |tid| TaskId { pid: 1, tid });
        tables.open(thread(2), 30, 3, false, Some("second"));
        tables.open(thread(1), 10, 3, false, Some("first"));
        tables.change(thread(1), 20, CLOSE);
        assert_eq!(left_open(tables), [("second", None)]);
    }

    #[test]
    fn an_inherited_copy_counts_only_while_its_heir_runs() {
        for has_ended in [false, true] {
            let [parent, child] = [1, 2].map(|pid| TaskId { pid, tid: pid });
            let mut tables = Tables::default();
            tables.open(parent, 10, 3, false, Some("pipe"));
            tables.start(
                child,
                Some(Origin::usual(child, 1)),
                Box::default(),
                &mut |_| panic!(),
            );
            tables.change(parent, 20, CLOSE);
            if has_ended {
                tables.exit(child, true, &mut |_| panic!());
            }
            let expected = (!has_ended).then_some(("pipe", Some(2)));
            assert_eq!(left_open(tables), Vec::from_iter(expected));
        }
    }
}
