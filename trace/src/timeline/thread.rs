//! What is kept of a thread from one record to the next.

use rtrace_beauty::call::Exec;
use rtrace_beauty::plan::CALL_BUDGET;

use super::snapshot::FdSlots;
use crate::wire::{Head, Malformed};

/// Well above what the kernel captures of one call.
pub const MAX_ARGUMENTS: usize = 2 * CALL_BUDGET as usize;
const MAX_SHOWINGS: u8 = 16;
/// A buffer of up to this size is kept for the thread's next call.
const SPARE_BUFFER: usize = 16 << 10;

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
        } else if self.pieces(seq, index).is_some() && self.bytes.len() < MAX_ARGUMENTS {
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

    /// Gives up the bytes if they are of the call `seq`, which has ended.
    #[inline]
    pub fn release(&mut self, seq: u32) {
        if self.count != 0 && self.seq == seq {
            self.count = 0;
            if self.bytes.capacity() > SPARE_BUFFER {
                self.bytes = Vec::new();
            }
        }
    }
}

/// A successful exec, which waits for the call that did it.
pub struct DoneExec {
    pub seq: u32,
    pub time: u64,
    pub exec: Exec,
}

#[derive(Default)]
pub struct Thread {
    pub fds: FdSlots,
    pub parts: Waiting,
    pub frames: Waiting,
    pub why: Waiting,
    pub exec: Option<DoneExec>,
    /// The number of the last call that ended.
    pub last_ended: Option<u32>,
    /// The number of the call that was last shown in progress, and how often it was.
    pub showings: (u32, u8),
    /// Of a leader whose process has ended, while its own exit is still on the way.
    pub group_status: Option<i32>,
    /// Of a leader whose other threads live on: its exit and its status.
    pub exited: Option<(Head, i32)>,
}

impl Thread {
    /// About how much memory it takes, with its place in the table.
    #[inline]
    pub fn size(&self) -> usize {
        const OVERHEAD: usize = 64;
        let buffers = [&self.parts, &self.frames, &self.why].map(|each| each.bytes.capacity());
        let exec = self.exec.as_ref();
        size_of::<Thread>()
            + OVERHEAD
            + self.fds.size()
            + buffers.iter().sum::<usize>()
            + exec.map_or(0, |done| done.exec.filename.len() + done.exec.argv.len())
    }

    /// Lets go of all that waited for the call `seq`.
    #[inline]
    pub fn end_call(&mut self, seq: u32) {
        self.last_ended = Some(seq);
        self.parts.release(seq);
        self.frames.release(seq);
        self.why.release(seq);
        self.exec = None;
    }

    /// The kernel shows a call in progress three times at most. A recording that did so without end
    /// would have one large stack printed again for every few bytes of its own.
    pub fn count_showing(&mut self, seq: u32) -> Result<(), Malformed> {
        let before = if self.showings.0 == seq {
            self.showings.1
        } else {
            0
        };
        self.showings = (seq, before.saturating_add(1));
        (before < MAX_SHOWINGS).then_some(()).ok_or(Malformed)
    }

    pub fn has_ended(&self, seq: u32) -> bool {
        self.last_ended
            .is_some_and(|last| last.wrapping_sub(seq) as i32 >= 0)
    }
}
