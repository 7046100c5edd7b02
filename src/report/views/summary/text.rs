//! A summary as tables, in perf's columns and a few more.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::columns::{COLUMNS, Cells, Layout, cells};
use super::{Label, Row, Section, Stats, Summary};
use crate::report::GroupBy;
use crate::report::write::buffer::Output;
use crate::report::write::call::errno_word;
use crate::report::write::loss::loss_lines;
use crate::report::write::screen::columns;
use crate::report::write::text::Append;
use crate::wire::Loss;

const NAME_WIDTH: usize = 22;
const OVERFLOW: &str = "(rows that did not fit)";
const UNDER_A_ROW: &str = "            ";

impl Summary {
    pub(super) fn write_text(&self, loss: &Loss, output: &mut Output) -> io::Result<()> {
        output.buffer.text("\n Summary of events:\n");
        let (mut section, cgroups) = (None, self.calls_by_cgroup());
        let rows = self.rows();
        let layout = self.layout(&rows);
        for (label, stats) in rows {
            let out = &mut output.buffer;
            if section.replace(label.section()) != Some(label.section()) {
                self.write_title(label.section(), &cgroups, out)?;
                self.write_heading(&layout, out)?;
            }
            self.write_row(&label, stats, &layout, out)?;
            output.write_if_full()?;
        }
        let out = &mut output.buffer;
        write!(out, "\n {} calls, {} errors", self.calls, self.errors)?;
        for (count, wording) in [
            (self.tracepoints, "tracepoint hits"),
            (self.page_faults, "page faults"),
        ] {
            if count > 0 {
                write!(out, ", {count} {wording}")?;
            }
        }
        out.text("\n");
        if let count @ 1.. = self.in_progress() {
            writeln!(out, " not counted: {count} still in progress")?;
        }
        loss_lines(loss, out);
        Ok(())
    }

    fn write_title(
        &self,
        section: Section,
        cgroups: &FxHashMap<&[u8], u64>,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (calls, events) = match section {
            Section::Thread { tid, pid } => {
                let thread = &self.threads[&(pid, tid)];
                out.text("\n ").escaped(&thread.comm, &self.style);
                write!(out, " ({tid})")?;
                (thread.calls, thread.events)
            }
            Section::Cgroup(path) => {
                let shown = if path.is_empty() { b"(unknown)" } else { path };
                out.text("\n cgroup ").escaped(shown, &self.style);
                (cgroups[path], 0)
            }
            Section::Whole => return Ok(()),
        };
        let all = match section {
            Section::Thread { .. } => self.calls + self.tracepoints + self.page_faults,
            _ => self.calls,
        };
        let share = 100.0 * (calls + events) as f64 / all as f64;
        write!(out, ", {calls} calls")?;
        if events > 0 {
            write!(out, ", {events} events")?;
        }
        writeln!(out, ", {share:.1}%")
    }

    fn write_heading(&self, layout: &Layout, out: &mut Vec<u8>) -> io::Result<()> {
        let heading = match self.options.by {
            GroupBy::Path => "path",
            GroupBy::Errno => "errno",
            GroupBy::Thread | GroupBy::Syscall | GroupBy::Stack | GroupBy::Cgroup => "syscall",
        };
        self.write_line(
            heading,
            COLUMNS.map(|column| column.heading.into()),
            layout,
            out.text("\n"),
        )?;
        self.write_line("", COLUMNS.map(|column| column.unit.into()), layout, out)?;
        self.write_line(
            &"-".repeat(layout.key_width),
            layout.widths.map(|width| "-".repeat(width.unwrap_or(0))),
            layout,
            out,
        )
    }

    fn layout(&self, rows: &[Row]) -> Layout {
        let by_path = self.options.by == GroupBy::Path;
        let usual = Layout::usual(NAME_WIDTH.max(self.widest_name), by_path);
        let Some(screen) = self.terminal.and_then(|width| width()) else {
            return usual;
        };
        let measure = |label| columns(&self.key_text(label));
        usual.fit(
            screen,
            rows.iter().map(|(label, stats)| (measure(label), *stats)),
        )
    }

    fn key_text(&self, label: &Label) -> Vec<u8> {
        let mut name = Vec::new();
        match *label {
            Label::Overflow => name.text(OVERFLOW),
            Label::Errno([]) => name.text("(none)"),
            Label::Thread { name: word, .. }
            | Label::Cgroup { name: word, .. }
            | Label::Stack { name: word, .. }
            | Label::Syscall(word)
            | Label::Path(word)
            | Label::Errno(word) => name.escaped(word, &self.style),
        };
        name
    }

    fn write_row(
        &self,
        label: &Label,
        stats: &Stats,
        layout: &Layout,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let name = self.key_text(label);
        self.write_line(&String::from_utf8_lossy(&name), cells(stats), layout, out)?;
        if self.options.errnos && self.options.by != GroupBy::Errno {
            let mut errnos = stats.errnos.0.clone();
            errnos.sort_by_key(|entry| Reverse(entry.1));
            for (errno, count) in errnos {
                errno_word(errno, out.text(UNDER_A_ROW));
                out.text(": ").number(count).text("\n");
            }
            if let count @ 1.. = stats.unlisted_errors() {
                writeln!(out, "{UNDER_A_ROW}(errnos that did not fit): {count}")?;
            }
        }
        if let Label::Stack { stack, .. } = label {
            stack.write_lines(self.frames, UNDER_A_ROW, &self.style, out);
        }
        Ok(())
    }

    /// A path may be of any length, so it comes last.
    fn write_line(
        &self,
        name: &str,
        cells: Cells,
        layout: &Layout,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let by_path = self.options.by == GroupBy::Path;
        if !by_path {
            write!(out, "   {name:0$}", layout.key_width)?;
        }
        for (cell, width) in cells.iter().zip(layout.widths) {
            if let Some(width) = width {
                write!(out, " {cell:>width$}")?;
            }
        }
        if by_path && !name.is_empty() {
            out.text("  ").text(name);
        }
        writeln!(out)
    }
}
