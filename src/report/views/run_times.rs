//! `--sched`: how long each thread was on a CPU, by the scheduler's own account.

use std::cmp::Reverse;
use std::io;

use rtrace_beauty::{Dialect, Style, json};
use rustc_hash::FxHashMap;

use super::{View, ViewKind};
use crate::notice::notice;
use crate::report::needs::Needs;
use crate::report::write::buffer::Output;
use crate::report::write::call::write_task_members;
use crate::report::write::text::Append;
use crate::timeline::{Event, Stamp};
use crate::wire::Loss;

const MAX_THREADS: usize = 200_000;

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.events.run_times,
    // The trace then waits for the last slice of each task that has exited.
    needs: |_| Needs {
        total_times: true,
        ..Needs::default()
    },
    start: |options, info, _| {
        Box::new(RunTimes {
            style: options.style(info).style,
            threads: FxHashMap::default(),
            is_full: false,
        })
    },
};

struct RunTimes {
    style: Style,
    /// By pid and tid: the latest name, and the nanoseconds.
    threads: FxHashMap<(u32, u32), (Vec<u8>, u64)>,
    is_full: bool,
}

impl View for RunTimes {
    fn event(&mut self, event: &Event, _: &mut Vec<u8>) {
        let Event::RunTime {
            stamp,
            nanos,
            is_of_total: false,
        } = event
        else {
            return;
        };
        let ids = (stamp.pid, stamp.tid);
        if self.threads.len() == MAX_THREADS && !self.threads.contains_key(&ids) {
            self.is_full = true;
            return;
        }
        let (comm, total) = self.threads.entry(ids).or_default();
        stamp.comm.clone_into(comm);
        *total = total.saturating_add(*nanos);
    }

    fn finish(&mut self, _: Loss, output: &mut Output) -> io::Result<()> {
        if self.is_full {
            notice(format_args!(
                "--sched shows only the first {MAX_THREADS} threads"
            ));
        }
        let mut threads = Vec::from_iter(&self.threads);
        threads.sort_unstable_by_key(|(ids, (_, nanos))| (Reverse(*nanos), **ids));
        let is_json = self.style.dialect == Dialect::Json;
        if !is_json {
            output.buffer.text("\n Time on a CPU:\n\n");
        }
        for (&(pid, tid), (comm, nanos)) in threads {
            let out = &mut output.buffer;
            if is_json {
                json::line(out, |object| {
                    object.member("type").text("run_time");
                    write_task_members(
                        &Stamp {
                            pid,
                            tid,
                            comm,
                            time: 0,
                        },
                        object,
                    );
                    object.member("run_ns").number(*nanos);
                });
            } else {
                out.text(" ")
                    .escaped(comm, &self.style)
                    .text(" (")
                    .number(tid);
                out.text("), ").millis(*nanos, 0).text(" msec\n");
            }
            output.write_if_full()?;
        }
        Ok(())
    }
}
