//! `--last` and `--until` in a live trace: SIGUSR1, `--stop`, and an output that is written several times.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::consumer::{Consumer, Prepared};
use crate::capture::clock;
use crate::cli::LiveExcerpt;
use crate::notice::notice;
use crate::output::{Destination, Output};
use crate::process::{signals, stop_process};
use crate::report::{Excerpt, Flow, Format, Match, Options};
use crate::wire::{Loss, StreamInfo};

/// Stands before a report or a recording, and makes a new one after each SIGUSR1.
pub struct Excerpting {
    excerpt: Excerpt,
    stops: bool,
    has_stopped_target: bool,
    /// `None` when recording.
    report: Option<Options>,
    info: StreamInfo,
    destination: Destination,
    /// A copy of the first output, so that lines can be added to it.
    output: Output,
    /// `None` before it has begun, and after SIGUSR1 has used it up.
    consumer: Option<Consumer>,
}

impl Excerpting {
    pub fn new(
        asked: &LiveExcerpt,
        report: Option<&Options>,
        info: &StreamInfo,
        destination: &Destination,
        output: &Output,
    ) -> Result<Excerpting> {
        Ok(Excerpting {
            excerpt: Excerpt::new(report.unwrap_or(&asked.options), info)?,
            stops: asked.stops,
            has_stopped_target: false,
            report: report.cloned(),
            info: info.clone(),
            destination: destination.clone(),
            output: output.duplicate()?,
            consumer: None,
        })
    }

    pub fn before(mut self, consumer: Consumer) -> Consumer {
        self.consumer = Some(consumer);
        Consumer::Excerpt(Box::new(self))
    }

    pub fn push(&mut self, batch: &[u8]) -> Result<Flow> {
        let passed = self.excerpt.take(batch)?;
        let found = self.excerpt.found();
        // Before anything is written, since the output may block.
        if let Some(found) = found.filter(|_| self.stops) {
            self.has_stopped_target = stop(found);
        }
        let flow = match &mut self.consumer {
            Some(consumer) => consumer.push(passed)?,
            None => Flow::More,
        };
        Ok(found.map_or(flow, |_| Flow::Enough))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.consumer.as_mut().map_or(Ok(()), Consumer::flush)
    }

    pub fn has_stopped_target(&self) -> bool {
        self.has_stopped_target
    }

    /// Writes the window if SIGUSR1 has asked for it.
    pub fn answer_signal(&mut self) -> Result<()> {
        if !signals::take_request_for_window() {
            return Ok(());
        }
        if !self.is_appended() && self.own_file().is_none() {
            notice(
                "SIGUSR1 is ignored, since a recording or a Perfetto trace can be written more than once only to a regular file",
            );
            return Ok(());
        }
        let output = self.output.as_fd().try_clone_to_owned()?;
        self.write_window(Loss::default(), output.as_fd())?;
        if self.is_appended() {
            self.excerpt.forget_given()?;
        }
        notice(format_args!(
            "wrote the window to {}, and tracing goes on",
            self.destination
        ));
        Ok(())
    }

    /// Returns the loss of the whole run, since a call that was lost may have been the one to match.
    pub fn finish(mut self, captured_loss: Loss, output: BorrowedFd) -> Result<Loss> {
        self.write_window(captured_loss, output)?;
        self.excerpt.mention_if_unmatched();
        Ok(self.excerpt.found().map_or(captured_loss, |it| it.loss))
    }

    fn write_window(&mut self, loss: Loss, output: BorrowedFd) -> Result<()> {
        let mut consumer = self.consumer.take().map_or_else(|| self.reopen(), Ok)?;
        self.excerpt.give(|batch| consumer.push(batch).map(drop))?;
        consumer.finish(loss, output).map(drop)
    }

    /// Lines can follow other lines, but a recording or a Perfetto trace needs a file to itself.
    fn is_appended(&self) -> bool {
        (self.report.as_ref()).is_some_and(|report| report.format != Format::Perfetto)
    }

    /// A link, such as /dev/stdout, is not rtrace's to rename.
    fn own_file(&self) -> Option<&Path> {
        match &self.destination {
            Destination::File(path) if !path.is_symlink() && self.output.is_regular_file() => {
                Some(path)
            }
            _ => None,
        }
    }

    fn reopen(&self) -> Result<Consumer> {
        let output = match self.own_file().filter(|_| !self.is_appended()) {
            Some(path) => {
                set_aside(path)?;
                self.destination.open()?
            }
            None => self.output.duplicate()?,
        };
        Prepared::new(self.report.as_ref(), self.info.clone(), output)?.begin()
    }
}

/// Renames `FILE` to the first of `FILE.1`, `FILE.2` and so on that is free, unless the user has moved it.
fn set_aside(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let numbered = |number: u32| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{number}"));
        PathBuf::from(name)
    };
    let mut names = (1..u32::MAX).map(numbered);
    let free = names.find(|name| name.symlink_metadata().is_err());
    let free = free.context("there is no free name for the earlier window")?;
    fs::rename(path, &free)
        .with_context(|| format!("cannot rename {} to {}", path.display(), free.display()))?;
    notice(format_args!(
        "the earlier window is now in {}",
        free.display()
    ));
    Ok(())
}

fn stop(Match { pid, time, .. }: Match) -> bool {
    let age = || Duration::from_nanos(clock::now().saturating_sub(time));
    let stopped = stop_process(pid, age());
    match &stopped {
        Ok(()) => notice(format_args!(
            "process {pid} was sent SIGSTOP {:.1?} after the call, and ran on until then. \
             Resume it with `kill -CONT {pid}`, or debug it with `gdb -p {pid}`.",
            age()
        )),
        Err(error) => notice(format_args!("cannot stop process {pid}: {error}")),
    }
    stopped.is_ok()
}
