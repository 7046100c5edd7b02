//! Leaving the child processes out of a recording, for `--no-inherit`.

use rustc_hash::FxHashMap;

use crate::wire::{Record, TaskBody, flag, kind};

/// The kernel gives no higher id, so a crafted recording cannot grow a [`Lineage`] past this.
const PID_MAX_LIMIT: u32 = 1 << 22;

/// For the last process with each pid, whether it descends from another that is traced.
#[derive(Default)]
pub struct Lineage(FxHashMap<u32, bool>);

impl Lineage {
    pub fn is_of_child(&mut self, record: &Record) -> bool {
        let head = &record.head;
        if head.kind == kind::TASK
            && head.pid == head.tid
            && head.pid < PID_MAX_LIMIT
            && !head.has(flag::STOPPED)
            && let Some((task, _)) = record.body::<TaskBody>()
        {
            let is_child = !head.has(flag::SNAPSHOT) || self.0.contains_key(&task.parent_pid);
            self.0.insert(head.pid, is_child);
        }
        !matches!(head.kind, kind::START | kind::LOST) && self.0.get(&head.pid) == Some(&true)
    }
}
