//! All that one snapshot has read, so that nothing is read once for each thread that waits for it.

use rustc_hash::FxHashMap;

use super::descriptors::Descriptors;
use super::locks::Locks;
use super::model::Blocked;
use super::processes::Processes;
use super::procfs::Task;
use super::sleep_time::CpuClocks;
use super::sockets::Sockets;
use crate::stacks::Variables;

/// The module of each kind of wait adds its own methods.
#[derive(Default)]
pub struct Survey {
    pub processes: Processes,
    pub descriptors: Descriptors,
    pub locks: Locks,
    pub sockets: Sockets,
    pub variables: Variables,
    pub clocks: CpuClocks,
    /// By process and by all that decides them, the waits of threads that were looked at before.
    known: FxHashMap<(u32, &'static str, [u64; 3]), Blocked>,
}

impl Survey {
    /// What `find` gives, unless another thread of the process has had the same `name` and `key`.
    pub fn once(
        &mut self,
        task: Task,
        (name, key): (&'static str, [u64; 3]),
        find: impl FnOnce(&mut Self) -> Option<Blocked>,
    ) -> Option<Blocked> {
        if let Some(known) = self.known.get(&(task.pid, name, key)) {
            return Some(known.clone());
        }
        let found = find(self)?;
        self.known.insert((task.pid, name, key), found.clone());
        Some(found)
    }
}
