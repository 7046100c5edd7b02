//! The tree as a table, or as JSON Lines.

use std::io::{self, Write};

use rtrace_beauty::Dialect;
use rtrace_beauty::json::{self, Object, Value};

use super::{Command, Process, Tree};
use crate::report::write::buffer::Output;
use crate::report::write::loss::{loss_lines, loss_objects};
use crate::report::write::text::Append;
use crate::wire::Loss;

const MAX_INDENT: usize = 64;

impl Command {
    fn words(&self) -> impl Iterator<Item = &[u8]> {
        let words = self.argv.split_inclusive(|&byte| byte == 0);
        words.map(|word| word.strip_suffix(&[0]).unwrap_or(word))
    }
}

impl Process {
    fn wall_time(&self) -> Option<u64> {
        Some(self.end?.0.saturating_sub(self.start?))
    }

    /// Only a whole life is sure to have shown the end of every thread.
    fn cpu_time(&self) -> Option<u64> {
        self.wall_time().and(self.total_time)
    }
}

impl Tree {
    pub(super) fn print(&self, loss: &Loss, output: &mut Output) -> io::Result<()> {
        let is_json = self.style.dialect == Dialect::Json;
        if !is_json {
            let out = output.buffer.text("\n start (ms)   wall (ms)");
            out.text(if self.has_cpu_times {
                "    cpu (ms)"
            } else {
                ""
            });
            out.text("      pid  status    command\n");
        }
        for (depth, process) in self.walk() {
            if is_json {
                json::line(&mut output.buffer, |object| {
                    self.write_members(depth, process, object)
                });
            } else {
                self.write_row(depth, process, &mut output.buffer)?;
            }
            output.write_if_full()?;
        }
        let out = &mut output.buffer;
        match (self.left_out, is_json) {
            (0, _) => {}
            (count, true) => json::line(out, |object| {
                object.member("type").text("tree_overflow");
                object.member("processes").number(count);
            }),
            (count, false) => writeln!(out, "{count} later processes did not fit in the tree")?,
        }
        match (self.tells_loss, is_json) {
            (false, _) => {}
            (true, true) => loss_objects(loss, out),
            (true, false) => loss_lines(loss, out),
        }
        Ok(())
    }

    fn start(&self, process: &Process) -> Option<u64> {
        Some(process.start? - self.origin)
    }

    fn write_row(&self, depth: usize, process: &Process, out: &mut Vec<u8>) -> io::Result<()> {
        let times = [self.start(process), process.wall_time()].into_iter();
        for nanos in times.chain(self.has_cpu_times.then(|| process.cpu_time())) {
            match nanos {
                Some(nanos) => out.millis(nanos, 11).text(" "),
                None => out.spaces(10).text("? "),
            };
        }
        write!(out, "{:8}  ", process.pid)?;
        let status = out.len();
        match process.end {
            Some((_, status)) => status.write_word(out),
            None if process.is_stopped => _ = out.text("stopped"),
            None => _ = out.text("running"),
        }
        out.pad_to(status + 10).spaces(2 * depth.min(MAX_INDENT));
        if process.commands.is_empty() {
            out.text("[").escaped(&process.comm, &self.style).text("]");
        }
        for (index, command) in process.commands.iter().enumerate() {
            self.write_command(command, out.text(if index == 0 { "" } else { " => " }));
        }
        writeln!(out)
    }

    pub(super) fn write_command(&self, command: &Command, out: &mut Vec<u8>) {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte);
        for (index, word) in command.words().enumerate() {
            let quote = if !word.is_empty() && word.iter().all(is_plain) {
                ""
            } else {
                "\""
            };
            out.spaces(index.min(1))
                .text(quote)
                .escaped(word, &self.style)
                .text(quote);
        }
        if command.is_cut {
            out.text("...");
        }
    }

    fn write_members(&self, depth: usize, process: &Process, object: &mut Object) {
        object.member("type").text("process");
        object.member("pid").number(process.pid);
        let parent = Some(process.parent_pid).filter(|&pid| pid != 0);
        object.member("ppid").nullable(parent, Value::number);
        object.member("depth").number(depth);
        object.member("comm").bytes(&process.comm);
        object
            .member("time_ns")
            .nullable(self.start(process), Value::number);
        object
            .member("duration_ns")
            .nullable(process.wall_time(), Value::number);
        self.write_history(process, object);
    }

    /// The members that say what it ran, and how it ended.
    pub(super) fn write_history(&self, process: &Process, object: &mut Object) {
        if self.has_cpu_times {
            (object.member("cpu_ns")).nullable(process.cpu_time(), Value::number);
        }
        object.member("running").boolean(process.end.is_none());
        match process.end {
            Some((_, status)) => status.write_members(object),
            None => object.member("status").null(),
        }
        if process.is_stopped && process.end.is_none() {
            object.member("stopped").boolean(true);
        }
        object
            .member("commands")
            .array(&process.commands, |value, command| {
                value.object(|object| {
                    object
                        .member("argv")
                        .array(command.words(), |value, word| value.bytes(word));
                    object.member("cut").boolean(command.is_cut);
                });
            });
    }
}
