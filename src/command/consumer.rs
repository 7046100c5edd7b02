//! What takes the records of a live trace: a report, or a recording.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::Result;

use crate::output::{Output, is_pipe};
use crate::process::signals;
use crate::report::{Flow, Report};
use crate::wire::{Loss, StreamInfo, recording};

/// How long a recording's reader gets to die of a signal that it shared with rtrace.
const READERS_END: Duration = Duration::from_millis(50);

/// A consumer that has not touched the output yet.
pub enum Prepared {
    Report(Box<Report>),
    Recording(Output, Box<StreamInfo>),
}

impl Prepared {
    /// Empties a file that was there before.
    pub fn begin(self) -> Result<Consumer> {
        let mut consumer = match self {
            Prepared::Report(report) => Consumer::Report(report),
            Prepared::Recording(mut output, info) => {
                output.clear()?;
                Consumer::Recording(Box::new(recording::Writer::new(output, &info)?))
            }
        };
        consumer.flush().map(|()| consumer)
    }
}

pub enum Consumer {
    Report(Box<Report>),
    Recording(Box<recording::Writer<Output>>),
}

impl Consumer {
    pub fn push(&mut self, batch: &[u8]) -> Result<Flow> {
        match self {
            Consumer::Report(report) => report.push(batch),
            Consumer::Recording(writer) => Ok(writer.push(batch).map(|()| Flow::More)?),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        match self {
            Consumer::Report(report) => report.flush(),
            Consumer::Recording(writer) => Ok(writer.flush()?),
        }
    }

    /// Returns the loss that matters to the output: a report may have ended before the stream.
    pub fn finish(self, captured_loss: Loss, output: BorrowedFd) -> Result<Loss> {
        match self {
            Consumer::Report(report) => report.finish(),
            Consumer::Recording(mut writer) => {
                writer.flush()?;
                // The last write would succeed if it came just before the reader's death.
                if signals::asked_to_end() && is_pipe(output) {
                    std::thread::sleep(READERS_END);
                }
                Ok(writer.finish().map(|()| captured_loss)?)
            }
        }
    }
}
