//! The perf and strace formats: a line for each event.

use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Dialect, SpelledStyle, write_call, write_result, write_signal_on};

use super::signals_and_exits::choose_for;
use super::{View, ViewKind, sorted};
use crate::report::needs::Needs;
use crate::report::write::call::{write_injection, write_via};
use crate::report::write::clock::{Clock, Millis, duration};
use crate::report::write::kernel_event::{stack_of, write_event};
use crate::report::write::loss::loss_lines;
use crate::report::write::screen::{Parts, Screen, TerminalWidth};
use crate::report::write::stack::Stack;
use crate::report::write::status::Status;
use crate::report::write::task_text::TaskText;
use crate::report::write::text::Append;
use crate::report::write::waker::write_waker;
use crate::report::write::why::write_why_lines;
use crate::report::{Format, Options};
use crate::select::Selection;
use crate::timeline::{CallEvent, Event, Stamp};
use crate::wire::StreamInfo;

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| {
        options.shows_calls()
            && options.strace.is_none()
            && matches!(options.format, Format::Perf | Format::Strace)
    },
    needs: |options| Needs {
        sockets: terminal(options).is_some(),
        ..Needs::of_whole_calls(options)
    },
    start: |options, info, _| {
        let lines = Lines::new(options, info);
        choose_for(sorted::if_asked(Box::new(lines), options), options)
    },
};

/// Where `=` stands, counted from the call's name.
const PERF_RESULT_COLUMN: usize = 70;
/// The same, counted from the start of the line.
const STRACE_RESULT_COLUMN: usize = 40;
const PERF_FRAME_INDENT: &str = "            ";

/// The strace format is the same everywhere.
fn terminal(options: &Options) -> Option<TerminalWidth> {
    options.terminal.filter(|_| options.format == Format::Perf)
}

pub struct Lines {
    style: SpelledStyle,
    clock: Clock,
    machine: Abi,
    options: Options,
    /// False in a trace of tracepoints alone, as in perf.
    has_durations: bool,
    screen: Option<Screen>,
    last_task: TaskText,
    start: Millis<10>,
    duration: Millis<6>,
}

impl Lines {
    pub fn new(options: &Options, info: &StreamInfo) -> Lines {
        let mut style = options.style(info);
        style.spelling.describes_sockets = terminal(options).is_some();
        Lines {
            style,
            clock: Clock::new(info.clock_offset),
            machine: info.signal_abi(),
            options: options.clone(),
            has_durations: options.selection != Selection::NONE
                || options.events.faults.is_some_and(|faults| faults.any())
                || info.content.events.tracepoints.is_empty(),
            screen: terminal(options).map(Screen::new),
            last_task: TaskText::default(),
            start: Millis::new(),
            duration: Millis::new(),
        }
    }

    fn is_strace(&self) -> bool {
        self.style.dialect == Dialect::Strace
    }

    fn prefix(&mut self, stamp: &Stamp, time: Option<u64>, took: Option<u64>, out: &mut Vec<u8>) {
        if self.is_strace() {
            return self.strace_prefix(stamp, time, out);
        }
        if self.options.wall_clock {
            self.clock.write_time_of_day(time, out);
        } else if let Some(time) = self.clock.since_start(time) {
            self.start.write(time, out);
        } else {
            out.text("         ?");
        }
        match took {
            Some(nanos) => {
                self.duration.write(nanos, out.text(" ("));
                out.text(" ms): ")
            }
            None if !self.has_durations => out.text(" "),
            None => out.text(" (         ): "),
        };
        self.last_task.write(stamp, out, |out| {
            out.escaped(stamp.comm, &self.style).text("/");
            out.number(stamp.tid).text(" ");
        });
    }

    fn strace_prefix(&mut self, stamp: &Stamp, time: Option<u64>, out: &mut Vec<u8>) {
        if self.options.children {
            let end = out.len() + 6;
            out.number(stamp.tid).pad_to(end);
        }
        if self.options.wall_clock {
            self.clock.write_time_of_day(time, out);
            out.text(" ");
        }
    }

    #[inline]
    fn end_line(&self, parts: Parts, out: &mut Vec<u8>) {
        if let Some(screen) = &self.screen {
            screen.fit(parts, out);
        }
        out.text("\n");
    }

    /// Writes the line of an event that is no call.
    fn other(&mut self, stamp: &Stamp, out: &mut Vec<u8>, write: impl FnOnce(&Self, &mut Vec<u8>)) {
        let line = out.len();
        self.prefix(stamp, Some(stamp.time), None, out);
        let (name, result) = (out.len(), None);
        write(self, out);
        self.end_line(Parts { line, name, result }, out);
    }

    fn call(&mut self, event: &CallEvent, out: &mut Vec<u8>) {
        let line = out.len();
        self.prefix(&event.stamp, event.entry_time, duration(event), out);
        let name = out.len();
        write_via(event, out);
        write_call(&event.call, &self.style, out);
        let end = out.len();
        if event.in_progress {
            out.text(" ...");
        } else {
            let result = match (self.is_strace(), self.style.color) {
                (true, _) => line + STRACE_RESULT_COLUMN,
                (false, false) => name + PERF_RESULT_COLUMN,
                (false, true) => name + PERF_RESULT_COLUMN + color_bytes(&out[name..]),
            };
            write_result(&event.call, &self.style, out.pad_to(result).text("= "));
        }
        write_injection(event, out);
        write_waker(event, &self.style, out);
        let result = (!event.in_progress).then_some((end, PERF_RESULT_COLUMN));
        self.end_line(Parts { line, name, result }, out);
        if let Some(stack) = Stack::of(event, self.options.stack_limit()) {
            let indent = if self.is_strace() {
                " > "
            } else {
                PERF_FRAME_INDENT
            };
            stack.write_lines(self.options.frames, indent, &self.style, out);
        }
        write_why_lines(event, &self.options, out);
    }
}

impl View for Lines {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        match event {
            Event::Call(call) => self.call(call, out),
            Event::Kernel(event) => {
                self.other(&event.stamp, out, |this, out| {
                    write_event(event, &this.style, out)
                });
                if let Some(stack) = stack_of(event, self.options.stack_limit()) {
                    stack.write_lines(self.options.frames, PERF_FRAME_INDENT, &self.style, out);
                }
            }
            Event::Start { time } => self.clock.start = Some(*time),
            Event::Signal { stamp, info } => self.other(stamp, out, |this, out| {
                write_signal_on(this.machine, info, &this.style, out.text("--- "));
                out.text(" ---");
            }),
            Event::Exit {
                stamp,
                status,
                whole_process,
            } if *whole_process || self.is_strace() => {
                self.prefix(stamp, Some(stamp.time), None, out);
                Status(*status).write_text(out.text("+++ "));
                out.text(" +++\n");
            }
            Event::Lost(loss) => loss_lines(loss, out),
            Event::Exit { .. }
            | Event::Task { .. }
            | Event::Exec { .. }
            | Event::Tally { .. }
            | Event::RunTime { .. }
            | Event::Stopped(_)
            | Event::StoppedBy { .. } => {}
        }
    }

    fn flush(&mut self, _: &mut Vec<u8>) -> std::io::Result<()> {
        self.screen.iter_mut().for_each(Screen::measure_again);
        Ok(())
    }
}

/// How many bytes of `text` are colour codes, which take no room on the screen.
fn color_bytes(text: &[u8]) -> usize {
    let codes = text.split(|&byte| byte == 0x1b).skip(1);
    codes
        .filter_map(|code| Some(code.iter().position(|&byte| byte == b'm')? + 2))
        .sum()
}
