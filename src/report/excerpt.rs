//! The part of a stream that `--last` and `--until` choose. It is cut from the records, so it can be
//! printed or recorded like any other stream.

use std::time::Duration;

use anyhow::Result;
use regex::bytes::Regex;

use super::Options;
use super::filter::Filter;
use crate::notice::notice;
use crate::timeline::{Event, Timeline};
use crate::wire::recording::Window;
use crate::wire::{Loss, StreamInfo, records};

#[derive(Clone, Copy, Debug)]
pub struct Last {
    pub nanos: u64,
    /// The most bytes that are kept, after compression.
    pub limit: usize,
}

/// The event that `--until` matched.
#[derive(Clone, Copy)]
pub struct Match {
    pub pid: u32,
    pub time: u64,
    /// All that was lost before it.
    pub loss: Loss,
}

struct Until {
    timeline: Timeline,
    filter: Filter,
    loss: Loss,
    found: Option<Match>,
}

impl Until {
    /// It sees what the kernel would send to a live trace, whatever the later filters show of that.
    fn new(regex: &Regex, options: &Options, info: &StreamInfo) -> Result<Until> {
        let options = Options {
            grep: Some(regex.clone()),
            paths: Vec::new(),
            expression: None,
            min_stack: 0,
            window: None,
            max_events: None,
            ..options.clone()
        };
        Ok(Until {
            timeline: Timeline::new(info),
            filter: Filter::new(&options, info)?,
            loss: Loss::default(),
            found: None,
        })
    }

    /// The records of `batch` up to the one that matches, or all of them.
    fn cut<'a>(&mut self, batch: &'a [u8]) -> Result<&'a [u8]> {
        let mut end = 0;
        for record in records(batch) {
            if self.found.is_some() {
                break;
            }
            let record = record?;
            end += record.bytes.len();
            if !self.filter.admits(&record) {
                continue;
            }
            self.timeline.push(&record, &mut |event: &Event| {
                let stamp = match event {
                    Event::Call(call) if !call.in_progress => &call.stamp,
                    Event::Kernel(event) => &event.stamp,
                    Event::Lost(more) => {
                        self.loss = self.loss.combine(*more, u64::saturating_add);
                        return Ok(());
                    }
                    _ => return Ok(()),
                };
                if self.filter.passes(event) {
                    self.found.get_or_insert(Match {
                        pid: stamp.pid,
                        time: stamp.time,
                        loss: self.loss,
                    });
                }
                Ok(())
            })?;
        }
        Ok(&batch[..end])
    }
}

pub struct Excerpt {
    until: Option<Until>,
    window: Option<Window>,
}

impl Excerpt {
    /// Without either flag it lets everything through.
    pub fn new(options: &Options, info: &StreamInfo) -> Result<Excerpt> {
        let until = |regex| Until::new(regex, options, info);
        let window = |last: Last| Window::new(last.nanos, last.limit);
        Ok(Excerpt {
            until: options.until.as_ref().map(until).transpose()?,
            window: options.last.map(window).transpose()?,
        })
    }

    /// Takes whole records, and returns those that go on at once.
    pub fn take<'a>(&mut self, mut batch: &'a [u8]) -> Result<&'a [u8]> {
        if let Some(until) = &mut self.until {
            batch = until.cut(batch)?;
        }
        if let Some(window) = &mut self.window {
            window.push(std::mem::take(&mut batch))?;
        }
        Ok(batch)
    }

    /// Once there is one, the excerpt takes nothing more.
    pub fn found(&self) -> Option<Match> {
        self.until.as_ref()?.found
    }

    /// Gives `each` the records that were held back, and says what they lack.
    pub fn give(&mut self, each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Some(window) = &mut self.window else {
            return Ok(());
        };
        window.read(each)?;
        if let Some(nanos) = window.shortened_to() {
            notice(format_args!(
                "only the last {:.1?} fitted in memory; raise --last-limit, or select less with -e",
                Duration::from_nanos(nanos)
            ));
        }
        if window.has_forgotten() {
            notice(
                "--last had too many threads or pending operations to remember: \
                 calls may lack paths, and exits and operations may be missing",
            );
        }
        Ok(())
    }

    /// What has been given will not be given again.
    pub fn forget_given(&mut self) -> Result<()> {
        self.window.as_mut().map_or(Ok(()), Window::clear)
    }

    pub fn mention_if_unmatched(&self) {
        if self.until.is_some() && self.found().is_none() {
            notice("no call matched --until");
        }
    }
}
