//! All the threads that the timeline knows, in bounded memory.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::thread::Thread;

/// A thread takes about half a KiB, and more for its descriptors' paths and its call in progress.
pub const THREAD_MEMORY: usize = 256 << 20;

#[derive(Default)]
pub struct Threads {
    by_tid: FxHashMap<u32, Box<Thread>>,
    /// The sum of their sizes.
    bytes: usize,
}

impl Threads {
    /// Lets `change` work on a thread, which is made if it is not known.
    #[inline]
    pub fn change<T>(&mut self, tid: u32, change: impl FnOnce(&mut Thread) -> T) -> T {
        let thread = self.by_tid.entry(tid).or_insert_with(|| {
            let thread = Box::<Thread>::default();
            self.bytes += thread.size();
            thread
        });
        self.bytes -= thread.size();
        let result = change(thread);
        self.bytes += thread.size();
        result
    }

    pub fn get(&self, tid: u32) -> Option<&Thread> {
        self.by_tid.get(&tid).map(Box::as_ref)
    }

    pub fn insert(&mut self, tid: u32, thread: Thread) {
        self.change(tid, |old| *old = thread);
    }

    pub fn remove(&mut self, tid: u32) -> Option<Thread> {
        let thread = self.by_tid.remove(&tid)?;
        self.bytes -= thread.size();
        Some(*thread)
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.bytes > THREAD_MEMORY
    }

    /// Forgets the largest threads, and returns how many. It frees a quarter of the room, so that
    /// it runs seldom.
    pub fn make_room(&mut self) -> u64 {
        let sizes = self.by_tid.iter().map(|(&tid, each)| (each.size(), tid));
        let mut sizes: Vec<_> = sizes.collect();
        sizes.sort_unstable_by_key(|&entry| Reverse(entry));
        let mut forgotten = 0;
        for (_, tid) in sizes {
            if self.bytes <= THREAD_MEMORY / 4 * 3 {
                break;
            }
            self.remove(tid);
            forgotten += 1;
        }
        forgotten
    }
}
