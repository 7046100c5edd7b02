//! A summary as JSON Lines: an object for each row, and one for the whole.

use std::io;

use clap::ValueEnum;

use super::{Label, Stats, Summary};
use crate::report::GroupBy;
use crate::report::json::write_loss;
use crate::report::output::Output;
use crate::report::spell::{Spell, boolean, errno_word, has_possible_loss, json_task};
use crate::timeline::Stamp;
use crate::wire::Loss;

impl Summary {
    pub(super) fn write_json(&self, loss: &Loss, output: &mut Output) -> io::Result<()> {
        if !self.options.with_trace {
            write_loss(loss, &mut output.buffer);
        }
        let by = self.options.by.to_possible_value().unwrap_or_default();
        for (label, stats) in self.rows() {
            let out = &mut output.buffer;
            out.text("{\"type\":\"summary\",\"by\":\"")
                .text(by.get_name())
                .text("\"");
            self.write_label(&label, out);
            write_figures(stats, out);
            if self.options.by == GroupBy::Path {
                out.text(",\"bytes_read\":").number(stats.read);
                out.text(",\"bytes_written\":").number(stats.written);
            }
            out.text("}\n");
            output.write_if_full()?;
        }
        let out = &mut output.buffer;
        out.text("{\"type\":\"total\",\"calls\":")
            .number(self.calls);
        out.text(",\"errors\":").number(self.errors);
        out.text(",\"in_progress\":")
            .number(self.unfinished.values().len());
        out.text(",\"lost_calls\":").number(loss.calls);
        out.text(",\"possible_loss\":")
            .text(boolean(has_possible_loss(loss)))
            .text("}\n");
        Ok(())
    }

    fn write_label(&self, label: &Label, out: &mut Vec<u8>) {
        let style = &self.style;
        match *label {
            Label::Thread { pid, tid, name } => {
                let comm = &self.threads[&(pid, tid)].comm;
                json_task(
                    &Stamp {
                        pid,
                        tid,
                        comm,
                        time: 0,
                    },
                    style,
                    out,
                );
                out.text(",\"name\":").escaped(name, style)
            }
            Label::Stack { name, stack } => {
                stack.write_json(style, out);
                out.text(",\"name\":").escaped(name, style)
            }
            Label::Syscall(name) => out.text(",\"name\":").escaped(name, style),
            Label::Path(path) => out.text(",\"path\":").escaped(path, style),
            Label::Errno([]) => out.text(",\"errno\":null"),
            Label::Errno(name) => out.text(",\"errno\":").escaped(name, style),
            Label::Overflow => out.text(",\"overflow\":true"),
        };
    }
}

fn write_figures(stats: &Stats, out: &mut Vec<u8>) {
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
        out.text(",\"").text(member).text("\":").nullable(figure);
    }
    out.text(",\"errnos\":{");
    for (index, &(errno, count)) in stats.errnos.0.iter().enumerate() {
        errno_word(errno, out.text(if index == 0 { "\"" } else { ",\"" }));
        out.text("\":").number(count);
    }
    out.text("}");
    if let count @ 1.. = stats.unlisted_errors() {
        out.text(",\"unlisted_errors\":").number(count);
    }
}
