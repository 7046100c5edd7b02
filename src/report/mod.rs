//! Turns records into output: each passes the timeline and the filters, and then goes to the views.

pub mod diff;
mod excerpt;
mod filter;
mod late_names;
mod needs;
mod options;
mod recorded;
pub mod strace;
#[cfg(test)]
mod tests;
mod views;
pub mod write;

use std::io::Write;

use anyhow::{Result, ensure};

use crate::notice::notice;
use crate::select::Patterns;
use crate::timeline::{Event, THREAD_MEMORY, Timeline};
use crate::wire::{Loss, Record, StreamInfo, kind, records};
pub use excerpt::{Excerpt, Last, Match};
use filter::Filter;
pub use filter::{BadFilter, Expression};
use late_names::LateNames;
use needs::Needs;
pub use needs::{content, content_for_recording, counts_suffice};
pub use options::*;
pub use recorded::options_for_recording;
use views::View;
use write::buffer::Output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    More,
    /// `--max-events` has been reached, or `--until` has matched.
    Enough,
}

/// Finds what is wrong with `options` themselves, as opposed to the stream or the output.
pub fn check(options: &Options) -> Result<()> {
    ensure!(
        !matches!(options.format, Format::Perfetto | Format::Folded)
            || (options.summary.is_none() && !options.tree),
        "summaries and --tree come as text or with --json, not in the perfetto or folded format"
    );
    ensure!(
        !options.wakers || options.shows_calls(),
        "--wakers adds to the line of each call, and this report has no such lines; try -S"
    );
    let events = &options.events;
    ensure!(
        options.can_show_kernel_events()
            || !(events.tracepoints.names_any() || events.faults.is_some()),
        "tracepoints and page faults come in the perf, json and perfetto formats only, and not with --tree alone"
    );
    ensure!(
        !events.run_times || !matches!(options.format, Format::Perfetto | Format::Folded),
        "--sched comes as text or with --json, not in the perfetto or folded format"
    );
    ensure!(
        options.sort_window.is_none()
            || (options.shows_calls()
                && !matches!(options.format, Format::Perfetto | Format::Folded)),
        "--sort-events sorts the lines of the perf, strace and json formats, and this output has none"
    );
    Patterns::new(&options.paths).map(drop)
}

/// Gives its argument every record of the stream, from the start.
pub type ReadAgain = Box<dyn FnOnce(&mut dyn FnMut(&Record))>;

pub struct Report {
    timeline: Timeline,
    filter: Filter,
    views: Vec<Box<dyn View>>,
    out: Output,
    loss: Loss,
    late_names: LateNames,
    read_again: Option<ReadAgain>,
    /// `late_names` has those of the whole stream, so frames are named as they come.
    has_read_ahead: bool,
    /// Lines are printed with their stacks, and the user has not heard that names came too late.
    must_explain_late_names: bool,
    shows_stacks: bool,
}

impl Report {
    pub fn new(options: &Options, info: &StreamInfo, out: Box<dyn Write>) -> Result<Report> {
        check(options)?;
        let mut out = Output::new(out);
        Ok(Report {
            timeline: Timeline::new(info),
            filter: Filter::new(options, info)?,
            views: views::chosen(options)
                .map(|view| (view.start)(options, info, &mut out.buffer))
                .collect(),
            out,
            loss: Loss::default(),
            late_names: LateNames::default(),
            read_again: None,
            has_read_ahead: false,
            must_explain_late_names: options.shows_calls() && options.stacks,
            shows_stacks: Needs::of(options).stacks,
        })
    }

    /// Lets each line have the names that come later in the stream.
    pub fn may_read_again(&mut self, read_again: ReadAgain) {
        self.read_again = Some(read_again);
    }

    #[cold]
    fn take_late_names(&mut self, record: &Record) {
        if !self.shows_stacks || self.has_read_ahead {
            return;
        }
        if let Some(read_again) = self.read_again.take() {
            self.has_read_ahead = true;
            return read_again(&mut |record| {
                if record.head.kind == kind::LATE_NAMES {
                    self.late_names.add(record);
                }
            });
        }
        self.late_names.add(record);
        if !self.late_names.is_empty() && std::mem::take(&mut self.must_explain_late_names) {
            notice(
                "the JVM named its methods only as it exited, too late for these lines; \
                 use --record FILE and then -i FILE, or --by stack",
            );
        }
    }

    /// Takes whole records. A failure to write comes back as an [`std::io::Error`].
    pub fn push(&mut self, batch: &[u8]) -> Result<Flow> {
        let had_forgotten_threads = self.timeline.has_forgotten_threads();
        for record in records(batch) {
            if self.filter.has_enough() {
                break;
            }
            let mut record = record?;
            let named;
            if record.head.kind == kind::LATE_NAMES {
                self.take_late_names(&record);
            } else if self.has_read_ahead && record.head.kind == kind::FRAMES {
                named = self.late_names.name_record(&record);
                record.bytes = named.as_deref().unwrap_or(record.bytes);
            }
            if !self.filter.admits(&record) {
                continue;
            }
            self.timeline.push(&record, &mut |event: &Event| {
                if let Event::Lost(more) = event {
                    self.loss = self.loss.combine(*more, u64::saturating_add);
                }
                if self.filter.passes(event) {
                    for view in &mut self.views {
                        view.event(event, &mut self.out.buffer);
                    }
                } else {
                    self.views.iter_mut().for_each(|view| view.pass_over(event));
                }
                Ok(self.out.write_if_full()?)
            })?;
        }
        if self.timeline.has_forgotten_threads() && !had_forgotten_threads {
            notice(format_args!(
                "the {} MiB kept for threads is full, so the largest are forgotten: their calls may \
                 lack paths, long arguments or stacks, and their exits may be missing",
                THREAD_MEMORY >> 20
            ));
        }
        Ok(if self.filter.has_enough() {
            Flow::Enough
        } else {
            Flow::More
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.views
            .iter_mut()
            .try_for_each(|view| view.flush(&mut self.out.buffer))?;
        Ok(self.out.flush()?)
    }

    pub(crate) fn swap_output(&mut self, other: &mut Box<dyn Write>) {
        self.out.swap(other);
    }

    /// Prints what had to wait for the end, and returns the total loss.
    pub fn finish(mut self) -> Result<Loss> {
        for view in &mut self.views {
            view.name_late(&self.late_names);
            view.finish(self.loss, &mut self.out)?;
        }
        self.flush()?;
        self.filter.finish();
        Ok(self.loss)
    }
}
