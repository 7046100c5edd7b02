//! The public way to read a recording.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rtrace_beauty::abi::Abi;

use crate::event::Event;
use crate::timeline::{self, Timeline};
use crate::wire::recording::{ReadError, Reader};
use crate::wire::{StreamInfo, records};

/// A recording of any format version, which is read once from its start to its end.
pub struct Recording<R = File> {
    reader: Reader<R>,
    info: StreamInfo,
    timeline: Timeline,
}

impl Recording {
    pub fn open(path: impl AsRef<Path>) -> Result<Recording, ReadError> {
        Recording::new(File::open(path).map_err(ReadError::Io)?)
    }
}

impl<R: Read> Recording<R> {
    /// Reads the header. `input` may be a pipe.
    pub fn new(input: R) -> Result<Recording<R>, ReadError> {
        let (reader, info) = Reader::open(input)?;
        Ok(Recording {
            reader,
            timeline: Timeline::new(&info),
            info,
        })
    }

    /// The native ABI of the machine that made it, unless that is newer than this crate.
    pub fn machine(&self) -> Option<Abi> {
        self.info.machine
    }

    /// Passes over the records up to the next checkpoint without decoding them, and returns whether
    /// there was one. The events then start with the tasks that were running there. A recording of
    /// format version 1 has no checkpoints.
    pub fn skip_to_checkpoint(&mut self) -> Result<bool, ReadError> {
        self.timeline = Timeline::new(&self.info);
        self.reader.skip_to_checkpoint()
    }

    /// Gives `each` the remaining events in order. Of a cut or damaged recording it gives all that
    /// precedes the damage, and then returns the error.
    pub fn for_each(&mut self, mut each: impl FnMut(Event)) -> Result<(), ReadError> {
        let mut emit = |event: &timeline::Event| {
            Event::of(event, &self.info).map(&mut each);
            Ok(())
        };
        while let Some(batch) = self.reader.next_batch()? {
            let pushed =
                records(batch).try_for_each(|record| self.timeline.push(&record?, &mut emit));
            pushed.map_err(|_| self.reader.damaged())?;
        }
        Ok(())
    }

    /// How many records and sections have been left out so far, because a newer rtrace made them.
    pub fn left_out(&self) -> u64 {
        self.reader.left_out()
    }
}
