//! Notices that a mapped file has been written over.
//!
//! `stat` cannot tell. A writer may restore the file's size and time, and the time of its last
//! change also moves when it is merely renamed, linked or deleted. An inotify watch sees only
//! writes, and does not open the file.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use rustc_hash::FxHashMap;

use super::Located;
use crate::capture::clock::now;

const NEVER_WRITTEN: u64 = u64::MAX;

/// Watches on one file share a descriptor. Each has the `intact_until` of its `Watch`.
type Watches = FxHashMap<WatchDescriptor, Vec<Weak<AtomicU64>>>;

pub(in crate::stacks) struct Writes {
    inotify: Inotify,
    /// Every write before this time has been noted.
    read_until: AtomicU64,
    watches: Mutex<Watches>,
}

impl Writes {
    pub(in crate::stacks) fn new() -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?,
            read_until: now().into(),
            watches: Mutex::default(),
        }))
    }

    pub(super) fn watch(self: &Arc<Self>, file: &Located) -> Option<Watch> {
        let mut watches = self.watches.lock().ok()?;
        self.read_events(&mut watches);
        let flags = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_ONESHOT;
        let descriptor = self.inotify.add_watch(file.link().as_str(), flags).ok()?;
        let intact_until = Arc::new(AtomicU64::new(NEVER_WRITTEN));
        let sharers = watches.entry(descriptor).or_default();
        sharers.push(Arc::downgrade(&intact_until));
        Some(Watch {
            writes: self.clone(),
            descriptor,
            intact_until,
        })
    }

    /// An event has no time, so a write may have come at any time since the last reading.
    fn read_events(&self, watches: &mut Watches) {
        let (last_reading, this_reading) = (self.read_until.load(SeqCst), now());
        let note_write = |sharers: &Vec<Weak<AtomicU64>>| {
            for intact_until in sharers.iter().filter_map(Weak::upgrade) {
                intact_until.fetch_min(last_reading, SeqCst);
            }
        };
        for event in std::iter::from_fn(|| self.inotify.read_events().ok()).flatten() {
            if event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW) {
                watches.values().for_each(note_write);
            } else if event.mask.contains(AddWatchFlags::IN_MODIFY) {
                watches.remove(&event.wd).iter().for_each(note_write);
            }
        }
        self.read_until.store(this_reading, SeqCst);
    }
}

pub(super) struct Watch {
    writes: Arc<Writes>,
    descriptor: WatchDescriptor,
    intact_until: Arc<AtomicU64>,
}

impl Watch {
    /// Whether it is certain that nothing had written to the file by `time`, which is in the past.
    pub(super) fn was_intact_at(&self, time: u64) -> bool {
        if time > self.writes.read_until.load(SeqCst)
            && let Ok(mut watches) = self.writes.watches.lock()
        {
            self.writes.read_events(&mut watches);
        }
        time <= self.intact_until.load(SeqCst)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Ok(mut watches) = self.writes.watches.lock()
            && let Some(sharers) = watches.get_mut(&self.descriptor)
        {
            sharers.retain(|sharer| sharer.as_ptr() != Arc::as_ptr(&self.intact_until));
            if sharers.is_empty() {
                watches.remove(&self.descriptor);
                // It fails only if a write has just ended the watch.
                let _ = self.writes.inotify.rm_watch(self.descriptor);
            }
        }
    }
}
