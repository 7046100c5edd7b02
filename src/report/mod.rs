//! Events to output: the filters, and a module for each format and report.

mod capture;
mod clock;
mod filter;
mod fuzz;
mod json;
mod lines;
mod options;
mod output;
mod paths;
mod perfetto;
mod replay;
mod signals_and_exits;
mod spell;
mod stack;
mod summary;
#[cfg(test)]
mod tests;
mod tree;
mod unfinished;
pub mod why;

use std::io::Write;

use anyhow::{Result, ensure};
use rtrace_beauty::{Dialect, Style};

use crate::notice::notice;
use crate::timeline::{Event, THREAD_MEMORY, Timeline};
use crate::wire::{Loss, StreamInfo, records};
pub use capture::{content, content_for_recording};
use clock::Clock;
use filter::Filter;
pub use fuzz::fuzz;
pub use options::*;
use output::Output;
pub use replay::replay;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    More,
    /// `--max-events` has been reached.
    Enough,
}

/// One form of output. It appends whole lines only.
trait View {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>);

    /// Takes an event that is not shown, which may end a call that was shown while in progress.
    fn pass_over(&mut self, _event: &Event) {}

    /// Says what could not be said before the end. `loss` is that of the whole stream.
    fn finish(&mut self, _loss: Loss, _out: &mut Output) -> std::io::Result<()> {
        Ok(())
    }
}

/// Finds what is wrong with `options` themselves, as opposed to the stream or the output.
pub fn check(options: &Options) -> Result<()> {
    ensure!(
        !matches!(options.format, Format::Perfetto | Format::Folded)
            || (options.summary.is_none() && !options.tree),
        "summaries and --tree come as text or with --json, not in the perfetto or folded format"
    );
    paths::Patterns::new(&options.paths).map(drop)
}

pub struct Report {
    timeline: Timeline,
    filter: Filter,
    views: Vec<Box<dyn View>>,
    out: Output,
    loss: Loss,
}

impl Report {
    pub fn new(options: &Options, info: &StreamInfo, out: Box<dyn Write>) -> Result<Report> {
        check(options)?;
        let mut out = Output::new(out);
        Ok(Report {
            timeline: Timeline::default(),
            filter: Filter::new(options, info)?,
            views: views(options, info, &mut out.buffer),
            out,
            loss: Loss::default(),
        })
    }

    /// Takes whole records. A failure to write comes back as an [`std::io::Error`].
    pub fn push(&mut self, batch: &[u8]) -> Result<Flow> {
        let had_forgotten_threads = self.timeline.has_forgotten_threads();
        for record in records(batch) {
            if self.filter.has_enough() {
                break;
            }
            let record = record?;
            if !self.filter.admits(&record) {
                continue;
            }
            self.timeline.push(&record, &mut |event: &Event| {
                if let Event::Lost(more) = event {
                    self.loss = add_loss(self.loss, *more);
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
        Ok(self.out.flush()?)
    }

    /// Prints what had to wait for the end, and returns the total loss.
    pub fn finish(mut self) -> Result<Loss> {
        for view in &mut self.views {
            view.finish(self.loss, &mut self.out)?;
        }
        self.flush()?;
        Ok(self.loss)
    }
}

fn views(options: &Options, info: &StreamInfo, out: &mut Vec<u8>) -> Vec<Box<dyn View>> {
    let style = || {
        style(
            options,
            info,
            match options.format {
                Format::Perf | Format::Folded => Dialect::Perf,
                Format::Strace => Dialect::Strace,
                Format::Json | Format::Perfetto => Dialect::Json,
            },
        )
    };
    let mut views: Vec<Box<dyn View>> = Vec::new();
    if options.format == Format::Folded {
        views.push(Box::new(summary::Folded::new(options, style())));
    } else if options.shows_calls() {
        let clock = Clock::new(info.clock_offset);
        let trace: Box<dyn View> = match options.format {
            Format::Json => Box::new(json::JsonLines::new(options, style(), clock)),
            Format::Perfetto => Box::new(perfetto::Perfetto::new(options, style(), clock, out)),
            _ => Box::new(lines::Lines::new(options, style(), clock)),
        };
        views.push(signals_and_exits::choose_for(trace, options));
    }
    if let Some(summary) = options.summary {
        views.push(Box::new(summary::Summary::new(summary, options, style())));
    }
    if options.tree {
        views.push(Box::new(tree::Tree::new(style(), views.is_empty())));
    }
    views
}

fn style(options: &Options, info: &StreamInfo, dialect: Dialect) -> Style {
    Style {
        dialect,
        color: options.color && dialect == Dialect::Perf,
        strsize: options.strsize(),
        show_zeros: options.show_zeros,
        show_prefix: options.show_prefix,
        describe_fds: options.describe_fds,
        layouts: info.layouts.clone(),
    }
}

fn add_loss(total: Loss, more: Loss) -> Loss {
    let [total, more]: [[u64; 4]; 2] = bytemuck::cast([total, more]);
    let sum: [u64; 4] = std::array::from_fn(|i| total[i].saturating_add(more[i]));
    bytemuck::cast(sum)
}
