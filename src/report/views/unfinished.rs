//! The calls that were seen in progress and have not ended since, in bounded memory.

use std::collections::BTreeMap;

use crate::timeline::{Event, Stamp};
use crate::wire::Loss;

const MAX_BYTES: usize = 64 << 20;
/// About what a call takes in the map, besides its text.
const ENTRY_BYTES: usize = 96;

type PidAndTid = (u32, u32);

/// What a view keeps of each: some text, and a value of its own.
#[derive(Default)]
pub struct Unfinished<T> {
    calls: BTreeMap<PidAndTid, (Box<[u8]>, T)>,
    bytes: usize,
    left_out: u64,
}

impl<T> Unfinished<T> {
    pub fn keep(&mut self, stamp: &Stamp, text: &[u8], value: T) {
        let ids = (stamp.pid, stamp.tid);
        self.forget(ids);
        if self.bytes + ENTRY_BYTES + text.len() > MAX_BYTES {
            self.left_out += 1;
            return;
        }
        self.bytes += ENTRY_BYTES + text.len();
        self.calls.insert(ids, (text.into(), value));
    }

    fn forget(&mut self, ids: (u32, u32)) {
        if let Some((text, _)) = self.calls.remove(&ids) {
            self.bytes -= ENTRY_BYTES + text.len();
        }
    }

    /// Forgets the calls that `event` shows to have ended.
    #[inline]
    pub fn update(&mut self, event: &Event) {
        match event {
            _ if self.calls.is_empty() => {}
            Event::Call(call) if call.operation.is_none() => {
                self.forget((call.stamp.pid, call.stamp.tid))
            }
            Event::Exit { stamp, .. } => self.forget((stamp.pid, stamp.tid)),
            // The thread that execs may return under another id.
            Event::Exec {
                stamp,
                existing: false,
                ..
            } => {
                let process = (stamp.pid, 0)..=(stamp.pid, u32::MAX);
                while let Some((&ids, _)) = self.calls.range(process.clone()).next() {
                    self.forget(ids);
                }
            }
            _ => {}
        }
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &(Box<[u8]>, T)> {
        self.calls.values()
    }

    /// The calls that did not fit. Those of them that have since returned were reported then.
    pub fn loss(&self) -> Loss {
        Loss {
            events: self.left_out,
            ..Loss::default()
        }
    }
}
