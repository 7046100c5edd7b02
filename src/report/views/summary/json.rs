//! A summary as JSON Lines: an object for each row, and one for the whole.

use std::io;

use clap::ValueEnum;
use rtrace_beauty::json::{self, Object, Value};

use super::{Label, Stats, Summary};
use crate::report::GroupBy;
use crate::report::write::buffer::Output;
use crate::report::write::call::{errno_word, write_task_members};
use crate::report::write::loss::{has_possible_loss, loss_objects};
use crate::timeline::Stamp;
use crate::wire::Loss;

impl Summary {
    pub(super) fn write_json(&self, loss: &Loss, output: &mut Output) -> io::Result<()> {
        if !self.options.with_trace {
            loss_objects(loss, &mut output.buffer);
        }
        let by = self.options.by.to_possible_value().unwrap_or_default();
        for (label, stats) in self.rows() {
            json::line(&mut output.buffer, |object| {
                object.member("type").text("summary");
                object.member("by").text(by.get_name());
                self.write_label(&label, object);
                write_figures(stats, object);
                if self.options.by == GroupBy::Path {
                    object.member("bytes_read").number(stats.read);
                    object.member("bytes_written").number(stats.written);
                }
            });
            output.write_if_full()?;
        }
        json::line(&mut output.buffer, |object| {
            object.member("type").text("total");
            object.member("calls").number(self.calls);
            object.member("errors").number(self.errors);
            for (member, count) in [
                ("tracepoints", self.tracepoints),
                ("page_faults", self.page_faults),
            ] {
                if count > 0 {
                    object.member(member).number(count);
                }
            }
            object.member("in_progress").number(self.in_progress());
            object.member("lost_calls").number(loss.calls);
            if loss.operations > 0 {
                object.member("lost_operations").number(loss.operations);
            }
            object
                .member("possible_loss")
                .boolean(has_possible_loss(loss));
        });
        Ok(())
    }

    fn write_label(&self, label: &Label, object: &mut Object) {
        match *label {
            Label::Thread { pid, tid, name } => {
                let comm = &self.threads[&(pid, tid)].comm;
                write_task_members(
                    &Stamp {
                        pid,
                        tid,
                        comm,
                        time: 0,
                    },
                    object,
                );
                object.member("name").bytes(name);
            }
            Label::Stack { name, stack } => {
                stack.write_members(self.frames, object);
                object.member("name").bytes(name);
            }
            Label::Cgroup { path, name } => {
                let path = Some(path).filter(|path| !path.is_empty());
                object.member("cgroup").nullable(path, Value::bytes);
                object.member("name").bytes(name);
            }
            Label::Syscall(name) => object.member("name").bytes(name),
            Label::Path(path) => object.member("path").bytes(path),
            Label::Errno([]) => object.member("errno").null(),
            Label::Errno(name) => object.member("errno").bytes(name),
            Label::Overflow => object.member("overflow").boolean(true),
        }
    }
}

fn write_figures(stats: &Stats, object: &mut Object) {
    let times = &stats.times;
    for (member, figure) in [
        ("calls", Some(stats.calls)),
        ("errors", Some(stats.errors())),
        ("total_ns", Some(times.total)),
        ("min_ns", times.min()),
        ("avg_ns", times.mean()),
        ("max_ns", times.max()),
        (
            "stddev_ns",
            times.deviation().map(|nanos| nanos.round() as u64),
        ),
        ("p50_ns", times.percentile(50)),
        ("p99_ns", times.percentile(99)),
    ] {
        object.member(member).nullable(figure, Value::number);
    }
    object.member("errnos").object(|errnos| {
        for &(errno, count) in &stats.errnos.0 {
            errnos
                .member_named(|out| errno_word(errno, out))
                .number(count);
        }
    });
    if let count @ 1.. = stats.unlisted_errors() {
        object.member("unlisted_errors").number(count);
    }
}
