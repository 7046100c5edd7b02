//! Writing on another thread, since a replay or a backlog would spend a third of its time in `write`.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread;

use anyhow::Result;

use crate::worker::Worker;

const BUFFERS_IN_FLIGHT: usize = 4;

struct Handover {
    full: SyncSender<Vec<u8>>,
    empty: Receiver<Vec<u8>>,
    used: bool,
}

impl Write for Handover {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut buffer = self.empty.try_recv().unwrap_or_default();
        self.used = true;
        buffer.clear();
        buffer.extend_from_slice(bytes);
        self.full
            .send(buffer)
            .map_err(|_| io::Error::other("the writer has failed"))?;
        Ok(bytes.len())
    }

    /// The writer flushes after every buffer, so an empty one asks for just that.
    fn flush(&mut self) -> io::Result<()> {
        if self.used {
            Ok(())
        } else {
            self.write(&[]).map(drop)
        }
    }
}

/// Runs `produce`, which must drop the writer that it gets, and returns once all is in `out`.
pub fn write_in_background<T>(
    mut out: impl Write + Send,
    produce: impl FnOnce(Box<dyn Write>) -> Result<T>,
) -> Result<T> {
    let (full, to_write) = sync_channel::<Vec<u8>>(BUFFERS_IN_FLIGHT);
    let (written, empty) = channel();
    thread::scope(|scope| {
        let writer = Worker::start(scope, move || {
            for buffer in to_write {
                out.write_all(&buffer)?;
                out.flush()?;
                // Once the producer has gone, nobody wants it back.
                let _ = written.send(buffer);
            }
            io::Result::Ok(())
        })?;
        let produced = produce(Box::new(Handover {
            full,
            empty,
            used: false,
        }));
        // The writer's error is the cause of the producer's.
        writer.join()?;
        produced
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_to_100(mut out: Box<dyn Write>) -> Result<()> {
        (0..100).try_for_each(|number| Ok(out.write_all(&[number])?))
    }

    #[test]
    fn everything_arrives_in_order() {
        let mut out = Vec::new();
        write_in_background(&mut out, count_to_100).unwrap();
        assert_eq!(out, (0..100).collect::<Vec<u8>>());
    }

    #[test]
    fn a_failure_of_the_very_last_write_is_reported() {
        let error = write_in_background(&mut [0u8; 99][..], count_to_100).unwrap_err();
        assert_eq!(
            error.downcast::<io::Error>().unwrap().kind(),
            io::ErrorKind::WriteZero
        );
    }
}
