//! The text that names a task, which seldom changes from one line to the next.

use rtrace_beauty::append::push_first;

use crate::timeline::Stamp;

/// Most texts are no longer, and a copy of a known size is no call.
const USUAL: usize = 64;

#[derive(Default)]
pub struct TaskText {
    ids: Option<(u32, u32)>,
    comm: Vec<u8>,
    /// It is padded to at least [`USUAL`] bytes.
    text: Vec<u8>,
    length: usize,
}

impl TaskText {
    /// Appends what `write` does, which must depend only on the task's ids and name.
    #[inline(always)]
    pub fn write(&mut self, stamp: &Stamp, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        if self.ids != Some((stamp.pid, stamp.tid)) || self.comm != stamp.comm {
            self.renew(stamp, write);
        }
        match self.text.first_chunk::<USUAL>() {
            Some(text) if self.length <= USUAL => push_first(out, text, self.length),
            _ => out.extend_from_slice(&self.text[..self.length]),
        }
    }

    #[inline(never)]
    fn renew(&mut self, stamp: &Stamp, write: impl FnOnce(&mut Vec<u8>)) {
        self.ids = Some((stamp.pid, stamp.tid));
        stamp.comm.clone_into(&mut self.comm);
        self.text.clear();
        write(&mut self.text);
        self.length = self.text.len();
        self.text.extend_from_slice(&[0; USUAL]);
    }
}
