//! The calls that were seen in progress and have not ended since.

use std::collections::BTreeMap;

use crate::timeline::{Event, Stamp};

/// What a view keeps of each, by pid and tid.
#[derive(Default)]
pub struct Unfinished<T>(BTreeMap<(u32, u32), T>);

impl<T> Unfinished<T> {
    pub fn keep(&mut self, stamp: &Stamp, value: T) {
        self.0.insert((stamp.pid, stamp.tid), value);
    }

    /// Forgets the calls that `event` shows to have ended.
    #[inline]
    pub fn update(&mut self, event: &Event) {
        match event {
            _ if self.0.is_empty() => {}
            Event::Call(call) => _ = self.0.remove(&(call.stamp.pid, call.stamp.tid)),
            Event::Exit { stamp, .. } => _ = self.0.remove(&(stamp.pid, stamp.tid)),
            // The thread that execs may return under another id.
            Event::Exec {
                stamp,
                existing: false,
                ..
            } => self.0.retain(|&(pid, _), _| pid != stamp.pid),
            _ => {}
        }
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.values()
    }
}
