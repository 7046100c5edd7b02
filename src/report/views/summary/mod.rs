//! Counts and times, grouped by thread, syscall, path, errno, stack or cgroup.

mod columns;
mod json;
mod keys;
mod stats;
mod table;
mod text;

use std::cmp::Reverse;
use std::io;

use rtrace_beauty::{Dialect, Style};
use rustc_hash::FxHashMap;

use super::unfinished::Unfinished;
use super::{View, ViewKind};
use crate::notice::notice;
use crate::report::late_names::LateNames;
use crate::report::needs::Needs;
use crate::report::write::buffer::Output;
use crate::report::write::screen::TerminalWidth;
use crate::report::{Frames, GroupBy, Options, SummaryOptions};
use crate::timeline::{CallEvent, Event, KernelEvent, KernelEventKind, Stamp};
use crate::wire::tally::Tally;
use crate::wire::{Loss, until_nul};
use keys::{Keys, Label, Section};
use stats::Stats;
pub(super) use table::Table;

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.summary.is_some(),
    needs: |options| Needs {
        counts: true,
        paths: options.groups_by(GroupBy::Path),
        all_descriptors: options.describe_fds && options.groups_by(GroupBy::Path),
        stacks: options.groups_by(GroupBy::Stack),
        cgroups: options.groups_by(GroupBy::Cgroup),
        ..Needs::default()
    },
    start: |options, info, _| {
        let summary = options.summary.unwrap_or_default();
        Box::new(Summary::new(summary, options, options.style(info).style))
    },
};

pub struct Summary {
    options: SummaryOptions,
    frames: Frames,
    terminal: Option<TerminalWidth>,
    style: Style,
    keys: Keys,
    table: Table,
    calls: u64,
    errors: u64,
    tracepoints: u64,
    page_faults: u64,
    /// Of the longest name of a tracepoint that has a row.
    widest_name: usize,
    unfinished: Unfinished<()>,
    unfinished_operations: usize,
    /// By pid and tid, for the threads that have rows.
    threads: FxHashMap<(u32, u32), Thread>,
}

#[derive(Default)]
struct Thread {
    /// Its latest.
    comm: Vec<u8>,
    /// When it had that name.
    named_at: u64,
    calls: u64,
    /// Tracepoints and page faults.
    events: u64,
}

impl Thread {
    fn name(&mut self, stamp: &Stamp) {
        stamp.comm.clone_into(&mut self.comm);
        self.named_at = stamp.time;
    }
}

type Row<'a> = (Label<'a>, &'a Stats);

impl Summary {
    pub fn new(summary: SummaryOptions, options: &Options, style: Style) -> Summary {
        Summary {
            options: summary,
            frames: options.frames,
            terminal: options.terminal,
            style,
            keys: Keys::new(summary.by, options),
            table: Table::default(),
            calls: 0,
            errors: 0,
            tracepoints: 0,
            page_faults: 0,
            widest_name: 0,
            unfinished: Unfinished::default(),
            unfinished_operations: 0,
            threads: FxHashMap::default(),
        }
    }

    fn in_progress(&self) -> usize {
        self.unfinished.values().len() + self.unfinished_operations
    }

    fn count_calls(&mut self, event: &CallEvent, tally: Option<&Tally>) {
        let (calls, stamp) = (tally.map_or(1, |it| it.calls.into()), &event.stamp);
        self.calls += calls;
        self.errors += event.call.errno().map_or(0, |_| calls);
        let overflow = self.table.overflow.calls;
        self.keys.count(event, tally, &mut self.table);
        if self.options.by == GroupBy::Thread && self.table.overflow.calls == overflow {
            let thread = self.threads.entry((stamp.pid, stamp.tid)).or_default();
            thread.calls += calls;
            // A tally may come after calls that were made later.
            if stamp.time >= thread.named_at {
                thread.name(stamp);
            }
        }
    }

    fn calls_by_cgroup(&self) -> FxHashMap<&[u8], u64> {
        let mut calls = FxHashMap::default();
        if self.options.by == GroupBy::Cgroup {
            for (key, stats) in self.table.rows() {
                *calls.entry(until_nul(key)).or_default() += stats.calls;
            }
        }
        calls
    }

    fn count_kernel_event(&mut self, event: &KernelEvent) {
        match event.kind {
            KernelEventKind::Tracepoint(..) => self.tracepoints += 1,
            KernelEventKind::PageFault(_) => self.page_faults += 1,
        }
        let overflow = self.table.overflow.calls;
        if !self.keys.count_kernel_event(event, &mut self.table) {
            return;
        }
        self.widest_name = self.widest_name.max(event.name().len());
        if self.options.by == GroupBy::Thread && self.table.overflow.calls == overflow {
            let thread = self
                .threads
                .entry((event.stamp.pid, event.stamp.tid))
                .or_default();
            thread.events += 1;
            thread.name(&event.stamp);
        }
    }

    /// The weightiest first, and those of a section together.
    fn rows(&self) -> Vec<Row<'_>> {
        let cgroups = self.calls_by_cgroup();
        let rows = self.table.rows().into_iter();
        let mut rows: Vec<Row> = rows
            .map(|(key, stats)| (Label::of(self.options.by, key), stats))
            .collect();
        rows.sort_by_cached_key(|(label, stats)| {
            let weight = match *label {
                Label::Thread { pid, tid, .. } => {
                    let thread = &self.threads[&(pid, tid)];
                    [thread.calls + thread.events, 0]
                }
                Label::Cgroup { path, .. } => [cgroups[path], 0],
                Label::Errno(_) => [stats.calls, 0],
                _ if self.options.by == GroupBy::Path => [stats.read, stats.written],
                _ => Default::default(),
            };
            (Reverse(weight), label.section(), Reverse(stats.times.total))
        });
        if let Some(most) = self.options.max_rows {
            let mut counts = FxHashMap::<Section, usize>::default();
            rows.retain(|(label, _)| {
                let count = counts.entry(label.section()).or_default();
                *count += 1;
                *count <= most
            });
        }
        if self.table.overflow.calls > 0 {
            rows.push((Label::Overflow, &self.table.overflow));
        }
        rows
    }
}

impl View for Summary {
    fn event(&mut self, event: &Event, _: &mut Vec<u8>) {
        self.unfinished.update(event);
        let event = match event {
            Event::Call(event) => event,
            Event::Tally { like, tally } => return self.count_calls(like, Some(tally)),
            Event::Kernel(event) => return self.count_kernel_event(event),
            _ => return,
        };
        if event.in_progress && event.operation.is_some() {
            self.unfinished_operations += 1;
            return;
        }
        if event.in_progress {
            return self.unfinished.keep(&event.stamp, &[], ());
        }
        self.count_calls(event, None);
    }

    fn pass_over(&mut self, event: &Event) {
        self.unfinished.update(event);
    }

    fn name_late(&mut self, names: &LateNames) {
        if self.options.by == GroupBy::Stack && !names.is_empty() {
            for (key, stats) in self.table.take_rows() {
                if let Label::Stack { name, stack } = Label::of(GroupBy::Stack, &key) {
                    let mut key = [name, b"\0"].concat();
                    names.name_frames(stack.blob, &mut key);
                    self.table.row(&key).merge(stats);
                }
            }
        }
    }

    fn finish(&mut self, loss: Loss, out: &mut Output) -> io::Result<()> {
        let loss = Loss {
            events: loss.events.saturating_add(self.unfinished.loss().events),
            ..loss
        };
        if self.table.lacks_detail() {
            notice("the summary's memory for detail is full: some rows lack percentiles or errnos");
        }
        match self.style.dialect {
            Dialect::Json => self.write_json(&loss, out),
            Dialect::Perf | Dialect::Strace => self.write_text(&loss, out),
        }
    }
}
