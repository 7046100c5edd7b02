//! Moving a live trace's records from the spool, through the companions, to their consumer.

use std::io::Write;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::{Context, Result};

use super::consumer::Consumer;
use crate::capture::{Companion, Popped, Progress, Source};
use crate::notice::notice;
use crate::output::{Output, reader_has_gone, write_in_background};
use crate::report::Flow;
use crate::wire::records;

const IDLE: Duration = Duration::from_millis(100);

pub struct Pump<'a> {
    pub source: &'a dyn Source,
    pub companions: &'a mut [Box<dyn Companion>],
    pub output: BorrowedFd<'a>,
    /// A second way to the output, if that is a regular file that takes a report.
    pub report_file: Option<Output>,
    /// What follows when the report has all the calls that it wants.
    pub at_limit: Progress,
    pub mentions_descendants: bool,
}

impl Pump<'_> {
    pub fn run(&mut self, consumer: &mut Consumer) -> Result<Progress> {
        let (mut batch, mut rewritten) = (Vec::new(), Vec::new());
        let (spool, mut timeout) = (self.source.spool(), IDLE);
        loop {
            if let Some(file) = self.report_file.take_if(|_| spool.has_only_a_backlog()) {
                return self.print_backlog(consumer, file);
            }
            let popped = spool.pop(&mut batch, timeout);
            match popped.context("cannot read the spool's file")? {
                Popped::Closed => return Ok(self.progress().max(Progress::Done)),
                Popped::Idle => {
                    consumer.flush()?;
                    if reader_has_gone(self.output) {
                        return Ok(Progress::Done);
                    }
                    timeout = IDLE;
                }
                Popped::Batch => {
                    for companion in self.companions.iter_mut() {
                        rewritten.clear();
                        for record in records(&batch) {
                            companion.rewrite(&record?, &mut rewritten);
                        }
                        std::mem::swap(&mut batch, &mut rewritten);
                    }
                    if matches!(consumer.push(&batch)?, Flow::Enough) {
                        if matches!(consumer, Consumer::Excerpt(it) if it.has_stopped_target()) {
                            return Ok(Progress::LeaveTarget);
                        }
                        return Ok(self.progress().max(self.at_limit));
                    }
                    timeout = Duration::ZERO;
                }
            }
            if self.progress() != Progress::Tracing {
                return Ok(self.progress());
            }
            if let Consumer::Excerpt(excerpt) = consumer {
                excerpt.answer_signal()?;
            }
            if self.mentions_descendants && self.source.only_descendants_left() {
                consumer.flush()?;
                notice(
                    "the command has ended, but its descendants still run; following them until Ctrl-C",
                );
                self.mentions_descendants = false;
            }
        }
    }

    /// A second thread writes the file. While tracing went on, it would have taken a CPU from the target.
    fn print_backlog(&mut self, consumer: &mut Consumer, file: Output) -> Result<Progress> {
        let mut has_thread = false;
        let printed = write_in_background(file, |out| {
            has_thread = true;
            self.run(Redirected::new(consumer, out).consumer)
        });
        if has_thread {
            printed
        } else {
            self.run(consumer)
        }
    }

    fn progress(&self) -> Progress {
        let each = self.companions.iter().map(|it| it.progress());
        each.max().unwrap_or(Progress::Tracing)
    }
}

/// Takes the output away from the consumer again even in a panic, or its thread would wait for ever.
struct Redirected<'a> {
    consumer: &'a mut Consumer,
    other: Box<dyn Write>,
}

impl<'a> Redirected<'a> {
    fn new(consumer: &'a mut Consumer, mut other: Box<dyn Write>) -> Self {
        consumer.swap_output(&mut other);
        Redirected { consumer, other }
    }
}

impl Drop for Redirected<'_> {
    fn drop(&mut self) {
        self.consumer.swap_output(&mut self.other);
    }
}
