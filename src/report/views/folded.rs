//! Folded stacks, the input of flame graph tools: `comm;outer;inner;syscall MICROSECONDS`.

use std::io;

use rtrace_beauty::Style;

use super::summary::Table;
use super::unfinished::Unfinished;
use super::{View, ViewKind};
use crate::report::late_names::LateNames;
use crate::report::needs::Needs;
use crate::report::write::buffer::Output;
use crate::report::write::call::row_name;
use crate::report::write::folding::Entry;
use crate::report::write::stack::{Stack, write_guess_mark};
use crate::report::write::text::Append;
use crate::report::{Format, Frames, Options};
use crate::timeline::Event;
use crate::wire::Loss;
use crate::wire::frames::{Frame, FrameKind};

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.format == Format::Folded,
    needs: |_| Needs {
        calls: true,
        stacks: true,
        ..Needs::default()
    },
    start: |options, info, _| Box::new(Folded::new(options, options.style(info).style)),
};

pub struct Folded {
    style: Style,
    max_stack: usize,
    frames: Frames,
    table: Table,
    /// The rows whose frames may yet get names, each under `comm\0syscall\0frames`.
    waiting: Table,
    key: Vec<u8>,
    /// Keys, and times so far.
    unfinished: Unfinished<u64>,
}

impl Folded {
    pub fn new(options: &Options, style: Style) -> Folded {
        Folded {
            style,
            max_stack: options.max_stack,
            frames: options.frames,
            table: Table::default(),
            waiting: Table::default(),
            key: Vec::new(),
            unfinished: Unfinished::default(),
        }
    }

    /// Returns whether any frame may yet get a name.
    fn make_key(&mut self, comm: &[u8], syscall: impl FnOnce(&mut Vec<u8>), blob: &[u8]) -> bool {
        self.key.clear();
        self.prepend(|_, out| syscall(out));
        let stack = Stack {
            blob,
            max_frames: self.max_stack,
        };
        for entry in stack.entries(self.frames) {
            self.prepend(|style, out| match entry {
                Entry::Frame(frame) => write_name(&frame, style, out),
                Entry::Folded(run) => {
                    run.write_libraries(style, out.text("["));
                    write_guess_mark(run.guessed, out.text("]"));
                }
            });
        }
        self.prepend(|style, out| _ = out.escaped(comm, style));
        self.key.reverse();
        stack.frames().any(|frame| frame.late_id != 0)
    }

    /// Frames come innermost first, so the key is built back to front and then reversed.
    fn prepend(&mut self, write: impl FnOnce(&Style, &mut Vec<u8>)) {
        if !self.key.is_empty() {
            self.key.push(b';');
        }
        let start = self.key.len();
        write(&self.style, &mut self.key);
        let name = &mut self.key[start..];
        name.iter_mut()
            .filter(|byte| **byte == b';')
            .for_each(|byte| *byte = b':');
        name.reverse();
    }
}

/// With no line or offset, so that a function is one box.
fn write_name(frame: &Frame, style: &Style, out: &mut Vec<u8>) {
    let module = frame.module.rsplit(|&byte| byte == b'/').next();
    match (frame.kind, frame.function, module) {
        (FrameKind::Cut, ..) => out.text("[cut]"),
        (_, [], None | Some([])) => out.text("[unknown]"),
        (_, [], Some(module)) => out.text("[").escaped(module, style).text("]"),
        (_, function, _) => out.escaped(function, style),
    };
    write_guess_mark(frame.guessed, out);
}

impl View for Folded {
    fn event(&mut self, event: &Event, _: &mut Vec<u8>) {
        self.unfinished.update(event);
        let Event::Call(event) = event else { return };
        let (comm, blob) = (event.stamp.comm, event.frames.unwrap_or_default());
        let must_wait = self.make_key(comm, |out| row_name(event, out), blob);
        if event.in_progress && event.operation.is_none() {
            self.unfinished
                .keep(&event.stamp, &self.key, event.known_time);
        } else if must_wait {
            let mut key = [comm, b"\0"].concat();
            row_name(event, &mut key);
            key.text("\0").extend_from_slice(blob);
            self.waiting.row(&key).add_time(event.known_time);
        } else {
            self.table.row(&self.key).add_time(event.known_time);
        }
    }

    fn name_late(&mut self, names: &LateNames) {
        for (key, stats) in self.waiting.take_rows() {
            let mut parts = key.splitn(3, |&byte| byte == 0);
            let [comm, syscall, blob] = std::array::from_fn(|_| parts.next().unwrap_or_default());
            let mut named = Vec::new();
            names.name_frames(blob, &mut named);
            self.make_key(comm, |out| out.extend_from_slice(syscall), &named);
            self.table.row(&self.key).merge(stats);
        }
        self.table
            .overflow
            .merge(std::mem::take(&mut self.waiting.overflow));
    }

    fn pass_over(&mut self, event: &Event) {
        self.unfinished.update(event);
    }

    fn finish(&mut self, loss: Loss, output: &mut Output) -> io::Result<()> {
        for (key, nanos) in self.unfinished.values() {
            self.table.row(key).add_time(*nanos);
        }
        let overflow = (&b"[stacks that did not fit]"[..], &self.table.overflow);
        let rows = self.table.rows().into_iter().chain([overflow]);
        for (key, stats) in rows.filter(|row| row.1.calls > 0) {
            output.buffer.extend_from_slice(key);
            output
                .buffer
                .text(" ")
                .number(stats.times.total.div_ceil(1000).max(1))
                .text("\n");
            output.write_if_full()?;
        }
        if let count @ 1.. = self.unfinished.loss().events {
            let out = output.buffer.text("[").number(count);
            out.text(" calls in progress did not fit] 1\n");
        }
        for (count, what) in [(loss.calls, " calls"), (loss.operations, " operations")] {
            if count > 0 {
                let out = output.buffer.text("[LOST ").number(count);
                out.text(what).text("] 1\n");
            }
        }
        Ok(())
    }
}
