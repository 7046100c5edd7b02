//! Names that came after their frames, because a JVM writes its perf map only as it exits.

use rustc_hash::FxHashMap;

use crate::wire::frames::{Frame, frames};
use crate::wire::{Record, push_blob};

/// A recording is untrusted, so names past this many bytes are left out.
const MAX_BYTES: usize = 64 << 20;
/// A stack grows by no more than this, however many frames share a long name.
const MAX_GROWTH: usize = 1 << 20;
/// About what a name takes in the map, besides its text.
const ENTRY_BYTES: usize = 64;

/// Each is a blob of one frame, under its `late_id`.
#[derive(Default)]
pub struct LateNames {
    by_id: FxHashMap<u32, Box<[u8]>>,
    bytes: usize,
}

impl LateNames {
    /// Takes a record of the kind `LATE_NAMES`.
    pub fn add(&mut self, record: &Record) {
        for frame in frames(record.blob().unwrap_or_default()) {
            if frame.late_id != 0 && self.bytes < MAX_BYTES {
                self.by_id.entry(frame.late_id).or_insert_with(|| {
                    let mut blob = Vec::new();
                    Frame {
                        late_id: 0,
                        ..frame
                    }
                    .push(&mut blob);
                    self.bytes += ENTRY_BYTES + blob.len();
                    blob.into()
                });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, late_id: u32) -> Option<Frame<'_>> {
        frames(self.by_id.get(&late_id)?).next()
    }

    /// Appends the frames of `blob`, with their names as far as those are known.
    pub fn name_frames(&self, blob: &[u8], out: &mut Vec<u8>) {
        let limit = out.len() + blob.len() + MAX_GROWTH;
        for frame in frames(blob) {
            let named = self.get(frame.late_id).filter(|_| out.len() < limit);
            let named = named.unwrap_or(frame);
            // A sure name does not make the way to its frame sure.
            let guessed = named.guessed || frame.guessed;
            Frame { guessed, ..named }.push(out);
        }
    }

    /// A copy of a record of the kind `FRAMES`, with its names.
    pub fn name_record(&self, record: &Record) -> Option<Vec<u8>> {
        let (mut blob, mut named) = (Vec::new(), Vec::new());
        self.name_frames(record.blob()?, &mut blob);
        push_blob(&mut named, record.head, record.head.kind, &blob);
        Some(named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::frames::FrameKind;

    #[test]
    fn a_frame_that_was_guessed_stays_so_under_a_sure_name() {
        let blob = |function: &[u8], late_id, guessed| {
            let (frame, mut blob) = (Frame::unknown(FrameKind::Jit), Vec::new());
            Frame {
                function,
                late_id,
                guessed,
                ..frame
            }
            .push(&mut blob);
            blob
        };
        let mut names = LateNames::default();
        names.by_id.insert(1, blob(b"Interpreter", 0, false).into());
        for guessed in [false, true] {
            let mut named = Vec::new();
            names.name_frames(&blob(b"", 1, guessed), &mut named);
            assert_eq!(named, blob(b"Interpreter", 0, guessed));
        }
    }
}
