//! `--leaks`: the descriptors that were opened during the trace and never closed.
//!
//! The tables follow every call. The filters only choose which openings can be reported.

mod groups;
mod pool;
mod print;

use std::io;

use rtrace_beauty::{FdChange, When, write_descriptor};

use super::{View, ViewKind};
use crate::report::Options;
use crate::report::late_names::LateNames;
use crate::report::needs::Needs;
use crate::report::write::buffer::Output;
use crate::report::write::loss::has_possible_loss;
use crate::timeline::descriptors::{DescriptorTables, MOST_DESCRIPTORS};
use crate::timeline::{CallEvent, Event, Via};
use crate::wire::{Loss, StreamInfo};
use groups::{Groups, Opener, Site};
use pool::Pool;
use print::Printer;

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.leaks,
    needs: |options| Needs {
        descriptor_tables: true,
        arguments: true,
        all_descriptors: true,
        stacks: options.stacks,
        ..Needs::default()
    },
    start: |options, info, _| Box::new(Leaks::new(options, info)),
};

struct Leaks {
    options: Options,
    info: StreamInfo,
    tables: DescriptorTables<Opener>,
    groups: Groups,
    sites: Pool<Site>,
    targets: Pool<Vec<u8>>,
    has_used_io_uring: bool,
}

impl Leaks {
    fn new(options: &Options, info: &StreamInfo) -> Leaks {
        Leaks {
            options: options.clone(),
            info: info.clone(),
            tables: DescriptorTables::default(),
            groups: Groups::new(options.verbose),
            sites: Pool::new(|site| site.frames.len()),
            targets: Pool::new(Vec::capacity),
            has_used_io_uring: false,
        }
    }

    fn follow(&mut self, event: &Event, is_selected: bool) {
        let mut label = |call: &CallEvent, change| {
            let name = call.call.syscall()?.name();
            self.has_used_io_uring |= name == "io_uring_setup";
            let fd = match change {
                // A standard stream that was redirected is meant to stay open.
                FdChange::Opened { fd, .. } | FdChange::Duplicated { fd: fd @ 3.., .. } => fd,
                _ => return None,
            };
            if !is_selected {
                return None;
            }
            let site = Site {
                name,
                is_request: call.operation.is_some_and(|it| it.via == Via::IoUring),
                frames: (call.frames.filter(|_| self.options.stacks))
                    .unwrap_or_default()
                    .into(),
            };
            let mut target = Vec::new();
            if let Some(descriptor) = call.call.snapshot.descriptor(When::Exit, fd as i32) {
                write_descriptor(descriptor, &mut target);
            }
            Some(Opener {
                site: self.sites.share(site)?,
                pid: call.stamp.pid,
                comm: call.stamp.comm.into(),
                target: self.targets.share(target)?,
            })
        };
        (self.tables).follow(event, &mut label, &mut |leak| self.groups.add(&leak));
    }

    /// The reasons why the answer may be wrong.
    fn doubts(&self, loss: &Loss) -> Vec<String> {
        let lost = loss.calls.saturating_add(loss.operations);
        let unknown = self.tables.unknown_changes();
        let doubts = [
            (lost > 0, format!("{lost} calls or operations were lost")),
            (
                has_possible_loss(loss),
                "forks, execs, exits or calls may have been lost".into(),
            ),
            (
                unknown > 0,
                format!("what {unknown} calls did to descriptors was not captured"),
            ),
            (
                self.has_used_io_uring && !self.info.content.operations,
                "the requests of io_uring were not captured".into(),
            ),
            (
                self.options.last.is_some(),
                "--last leaves out what was opened before its window".into(),
            ),
            (
                self.tables.has_overflowed()
                    || self.groups.has_overflowed
                    || self.sites.has_overflowed
                    || self.targets.has_overflowed,
                format!(
                    "descriptors were left out, past the limit of {MOST_DESCRIPTORS} or of memory"
                ),
            ),
        ];
        let held = doubts.into_iter().filter(|doubt| doubt.0);
        held.map(|doubt| doubt.1).collect()
    }
}

impl View for Leaks {
    fn event(&mut self, event: &Event, _: &mut Vec<u8>) {
        self.follow(event, true);
    }

    fn pass_over(&mut self, event: &Event) {
        self.follow(event, false);
    }

    fn name_late(&mut self, names: &LateNames) {
        self.tables.finish(&mut |leak| self.groups.add(&leak));
        self.groups.merge_alike(names, &self.options);
    }

    fn finish(&mut self, loss: Loss, out: &mut Output) -> io::Result<()> {
        let printer = Printer {
            options: &self.options,
            style: self.options.style(&self.info).style,
            doubts: self.doubts(&loss),
        };
        printer.print(self.groups.sorted(), &loss, out)
    }
}
