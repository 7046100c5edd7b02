//! The processes of rtrace's PID namespace. Each fact is read once, when it is first needed.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use bytemuck::Pod;
use rtrace_beauty::abi::Abi;
use rustc_hash::FxHashMap;

use super::model::State;
use super::procfs::{Stat, Task, numbers_in};
use crate::arch::NATIVE;

#[derive(Default)]
pub struct Processes {
    all: OnceCell<Rc<BTreeMap<u32, Stat>>>,
    children: OnceCell<FxHashMap<u32, Vec<u32>>>,
    tids: FxHashMap<u32, Rc<[u32]>>,
    abis: FxHashMap<u32, Abi>,
    depths: FxHashMap<u32, usize>,
    /// For each process, its threads by the ids that they have in its own namespace.
    inner_tids: FxHashMap<u32, FxHashMap<u32, u32>>,
    /// The memory that was read last. Keeping them all open would use up descriptors.
    memory: Option<(u32, File)>,
}

impl Processes {
    /// Kernel threads are left out.
    pub fn all(&self) -> Rc<BTreeMap<u32, Stat>> {
        let list = || {
            let pids = numbers_in("/proc").unwrap_or_default().into_iter();
            let stats = pids.filter_map(|pid| Some((pid, Task::leader(pid).stat()?)));
            Rc::new(stats.filter(|(_, stat)| !stat.is_of_kernel).collect())
        };
        self.all.get_or_init(list).clone()
    }

    pub fn children(&self, pid: u32) -> &[u32] {
        let by_parent = self.children.get_or_init(|| {
            let mut by_parent = FxHashMap::<_, Vec<_>>::default();
            for (&pid, stat) in self.all().iter() {
                by_parent.entry(stat.parent).or_default().push(pid);
            }
            by_parent
        });
        by_parent.get(&pid).map_or(&[], |children| children)
    }

    /// A first thread that has exited is left out, unless it is the only one.
    pub fn tids(&mut self, pid: u32) -> Rc<[u32]> {
        let list = || {
            let mut tids = numbers_in(&format!("/proc/{pid}/task")).unwrap_or_default();
            let has_exited = |stat: Stat| stat.state == State::Exited;
            if tids.len() > 1 && Task::leader(pid).stat().is_some_and(has_exited) {
                tids.retain(|&tid| tid != pid);
            }
            tids.into()
        };
        self.tids.entry(pid).or_insert_with(list).clone()
    }

    /// A thread that still has the process's memory and descriptors, if any has.
    pub fn live_thread(&mut self, pid: u32) -> Task {
        let tid = match self.all().get(&pid) {
            Some(stat) if stat.state == State::Exited => self.tids(pid).first().copied(),
            _ => None,
        };
        Task {
            pid,
            tid: tid.unwrap_or(pid),
        }
    }

    pub fn abi(&mut self, task: Task) -> Abi {
        *self.abis.entry(task.pid).or_insert_with(|| {
            // The vector starts with a small number, and then an address. They fit in 8 bytes only with 32-bit words.
            let vector = task.read("auxv").unwrap_or_default();
            let is_32_bit = vector.get(4..8).is_some_and(|half| half != [0; 4]);
            let compatible = NATIVE.on_same_kernel().find(|abi| !abi.is_native());
            compatible.filter(|_| is_32_bit).unwrap_or(NATIVE)
        })
    }

    /// How far its PID namespace is nested in rtrace's.
    pub fn depth(&mut self, task: Task) -> usize {
        let count = || task.ids("NSpid:").len().saturating_sub(1);
        *self.depths.entry(task.pid).or_insert_with(count)
    }

    /// The thread of the process of `task` that has the id `inner` in that process's namespace.
    pub fn sibling(&mut self, task: Task, inner: u32) -> Option<Task> {
        let (pid, tids) = (task.pid, self.tids(task.pid));
        if self.depth(task) == 0 {
            // The list of a process that is starting threads may be out of date.
            let sibling = Task { pid, tid: inner };
            let is_alive = |stat: Stat| stat.state != State::Exited;
            let exists = tids.binary_search(&inner).is_ok() || sibling.stat().is_some_and(is_alive);
            return exists.then_some(sibling);
        }
        let by_inner = self.inner_tids.entry(pid).or_insert_with(|| {
            let with_inner = |&tid: &u32| Some((Task { pid, tid }.ids("NSpid:").pop()?, tid));
            tids.iter().filter_map(with_inner).collect()
        });
        by_inner.get(&inner).map(|&tid| Task { pid, tid })
    }

    /// The same, among all the processes of that namespace.
    pub fn neighbour(&mut self, task: Task, inner: u32) -> Option<Task> {
        if self.depth(task) == 0 {
            return Task::with_id(inner);
        }
        let namespace = task.namespace("pid")?;
        self.all().keys().find_map(|&pid| {
            let other = self.live_thread(pid);
            (other.namespace("pid")? == namespace).then(|| self.sibling(other, inner))?
        })
    }

    /// Fills as much of `buffer` as can be read. Unlike `process_vm_readv`, this does not wait for a
    /// page that userfaultfd serves, whose server may be among the threads that hang.
    pub fn read_memory(&mut self, task: Task, address: u64, buffer: &mut [u8]) -> usize {
        if self.memory.as_ref().is_none_or(|(pid, _)| *pid != task.pid) {
            self.memory = File::open(task.path("mem")).ok().map(|it| (task.pid, it));
        }
        let read = |(_, file): &(u32, File)| file.read_at(buffer, NATIVE.untagged(address)).ok();
        self.memory.as_ref().and_then(read).unwrap_or(0)
    }

    /// The caller bounds `count`.
    pub fn array<T: Pod>(&mut self, task: Task, address: u64, count: usize) -> Option<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        let bytes = bytemuck::cast_slice_mut(&mut values);
        (self.read_memory(task, address, bytes) == bytes.len()).then_some(values)
    }

    pub fn value<T: Pod>(&mut self, task: Task, address: u64) -> Option<T> {
        self.array(task, address, 1)?.pop()
    }
}
