//! What is kept of a thread from one record to the next.

use rtrace_beauty::call::Exec;
use rtrace_beauty::plan::CALL_BUDGET;

use super::snapshot::FdSlots;

/// Bytes that wait for the call with their number; a call that is lost or filtered never comes.
#[derive(Default)]
pub struct Waiting {
    seq: u32,
    count: u16,
    bytes: Vec<u8>,
}

impl Waiting {
    pub fn replace(&mut self, seq: u32, bytes: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(bytes);
        (self.seq, self.count) = (seq, 1);
    }

    /// Adds the piece numbered `index`, if all before it have come.
    pub fn append(&mut self, seq: u32, index: u16, bytes: &[u8]) {
        if index == 0 {
            self.replace(seq, bytes);
        } else if self.pieces(seq, index).is_some() && self.bytes.len() < 2 * CALL_BUDGET as usize {
            self.bytes.extend_from_slice(bytes);
            self.count = self.count.saturating_add(1);
        }
    }

    pub fn pieces(&self, seq: u32, count: u16) -> Option<&[u8]> {
        (self.seq == seq && self.count == count).then_some(&self.bytes)
    }

    pub fn get(&self, seq: u32) -> Option<&[u8]> {
        self.pieces(seq, 1)
    }
}

#[derive(Default)]
pub struct Thread {
    pub fds: FdSlots,
    pub parts: Waiting,
    pub frames: Waiting,
    pub why: Waiting,
    /// With the number of the call that did it.
    pub exec: Option<(u32, Exec)>,
    /// The number of the last call that ended.
    pub last_ended: Option<u32>,
    /// Of a leader whose process has ended, while its own exit is still on the way.
    pub group_status: Option<i32>,
}

impl Thread {
    pub fn has_ended(&self, seq: u32) -> bool {
        self.last_ended
            .is_some_and(|last| last.wrapping_sub(seq) as i32 >= 0)
    }
}
