//! What takes the records of a live trace: a report, or a recording.

use std::io::Write;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::Result;

use super::excerpt::Excerpting;
use crate::output::{Output, is_pipe};
use crate::process::signals;
use crate::report::{Flow, Options, Report};
use crate::wire::{Loss, StreamInfo, recording};

/// How long a recording's reader gets to die of a signal that it shared with rtrace.
const READERS_END: Duration = Duration::from_millis(50);

/// A consumer that has not touched the output yet.
pub enum Prepared {
    Report(Box<Report>),
    Recording(Output, Box<StreamInfo>),
}

impl Prepared {
    /// With no `report`, it records.
    pub fn new(report: Option<&Options>, info: StreamInfo, output: Output) -> Result<Prepared> {
        Ok(match report {
            Some(options) => {
                Prepared::Report(Box::new(Report::new(options, &info, Box::new(output))?))
            }
            None => Prepared::Recording(output, Box::new(info)),
        })
    }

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
    /// Under `--last` or `--until`, this stands before one of the others.
    Excerpt(Box<Excerpting>),
    Report(Box<Report>),
    Recording(Box<recording::Writer<Output>>),
}

impl Consumer {
    pub fn push(&mut self, batch: &[u8]) -> Result<Flow> {
        match self {
            Consumer::Excerpt(excerpt) => excerpt.push(batch),
            Consumer::Report(report) => report.push(batch),
            Consumer::Recording(writer) => Ok(writer.push(batch).map(|()| Flow::More)?),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        match self {
            Consumer::Excerpt(excerpt) => excerpt.flush(),
            Consumer::Report(report) => report.flush(),
            Consumer::Recording(writer) => Ok(writer.flush()?),
        }
    }

    /// Only a report does this; the others keep their output.
    pub fn swap_output(&mut self, other: &mut Box<dyn Write>) {
        if let Consumer::Report(report) = self {
            report.swap_output(other);
        }
    }

    /// Returns the loss that matters to the output: a report may have ended before the stream.
    pub fn finish(self, captured_loss: Loss, output: BorrowedFd) -> Result<Loss> {
        match self {
            Consumer::Excerpt(excerpt) => excerpt.finish(captured_loss, output),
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
