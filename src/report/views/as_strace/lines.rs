//! The lines that strace prints, and its messages about attaching and detaching.

use std::fmt::Display;
use std::io;

use rtrace_beauty::{
    SpelledStyle, signal_name, syscall, write_call, write_result, write_signal_on,
};
use rustc_hash::FxHashMap;

use super::dump::write_dump;
use super::files::Files;
use super::forks_first::reorder;
use super::mode::Mode;
use super::prefix::{Prefix, Subject, write_duration};
use crate::arch::NATIVE;
use crate::notice::{notice, notice_line};
use crate::report::needs::Needs;
use crate::report::views::signals_and_exits::signal_number;
use crate::report::views::unfinished::Unfinished;
use crate::report::views::{View, ViewKind};
use crate::report::write::buffer::Output;
use crate::report::write::call::write_injection;
use crate::report::write::clock::Clock;
use crate::report::write::loss::loss_lines;
use crate::report::write::stack::Stack;
use crate::report::write::status::Status;
use crate::report::write::text::Append;
use crate::report::{Frames, Options, strace};
use crate::select::Signals;
use crate::timeline::{CallEvent, Event, Stamp};
use crate::wire::{Loss, StreamInfo};

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.strace.is_some(),
    needs: |options| {
        if options.shows_calls() {
            Needs::of_whole_calls(options)
        } else {
            Needs::default()
        }
    },
    start: |options, info, _| reorder(Box::new(Lines::new(options, info)), options),
};

const ERESTART_RESTARTBLOCK: u16 = 516;
/// A call in progress that is younger than this, in nanoseconds, was met by the end of the trace.
const BLOCKED_AFTER: u64 = 100_000_000;

struct Lines {
    options: strace::Options,
    style: SpelledStyle,
    signals: Signals,
    stack_limit: Option<usize>,
    follows: bool,
    /// Until `--syscall-limit` is reached.
    calls_left: u64,
    prefix: Prefix,
    threads: FxHashMap<u32, Thread>,
    /// Each with its thread's id.
    unfinished: Unfinished<u32>,
    files: Option<Files>,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    /// That of its latest call.
    number: i32,
    mode: Mode,
    /// The call that `restart_syscall` would resume.
    interrupted: Option<&'static str>,
    /// Its current call has been printed as blocked.
    is_shown_blocked: bool,
    /// The signal that has stopped it, and when. Its line waits for the call that the stop broke off.
    untold_stop: Option<(i32, u64)>,
}

impl Lines {
    fn new(options: &Options, info: &StreamInfo) -> Lines {
        let strace = options.strace.as_deref().cloned().unwrap_or_default();
        Lines {
            style: options.style(info),
            signals: options.signals.unwrap_or(Signals::ALL),
            stack_limit: options.stack_limit(),
            follows: options.children,
            calls_left: options.max_events.unwrap_or(u64::MAX),
            prefix: Prefix::new(Clock::new(info.clock_offset)),
            threads: FxHashMap::default(),
            unfinished: Unfinished::default(),
            files: strace.separate_files.clone().map(Files::new),
            options: strace,
        }
    }

    fn message(&self, text: impl Display, out: &mut Vec<u8>) {
        if self.options.to_stderr {
            out.text(&notice_line(text));
        } else {
            notice(text);
        }
    }

    #[inline]
    fn write_prefix(&mut self, tid: u32, time: u64, number: i32, out: &mut Vec<u8>) {
        let has_company = self.threads.len() > 1 && self.files.is_none();
        let subject = Subject {
            tid,
            time,
            number,
            has_company,
        };
        self.prefix.write(subject, &self.options, out);
    }

    /// Under `-ff`, moves what `out` holds from `start` on to the thread's own file.
    #[inline]
    fn route(&mut self, tid: u32, start: usize, out: &mut Vec<u8>) {
        if let Some(files) = &mut self.files {
            files.add(tid, &out[start..]);
            out.truncate(start);
        }
    }

    /// Prints a line that is no call.
    fn line(
        &mut self,
        tid: u32,
        time: u64,
        out: &mut Vec<u8>,
        text: impl FnOnce(&SpelledStyle, &mut Vec<u8>),
    ) {
        if self.options.shows_calls {
            let start = out.len();
            let number = self.threads.get(&tid).map_or(0, |thread| thread.number);
            self.write_prefix(tid, time, number, out);
            text(&self.style, out);
            out.text("\n");
            self.route(tid, start, out);
        }
    }

    fn call(&mut self, event: &CallEvent, out: &mut Vec<u8>) {
        let (call, tid) = (&event.call, event.stamp.tid);
        let time = event
            .entry_time
            .unwrap_or(event.stamp.time.saturating_sub(event.known_time));
        let thread = self.threads.entry(tid).or_default();
        let name = syscall(call.abi, call.nr).map(|syscall| syscall.name());
        let resumed =
            (name == Some("restart_syscall")).then(|| thread.interrupted.unwrap_or("system call"));
        let was_shown = std::mem::replace(&mut thread.is_shown_blocked, event.in_progress);
        let mode = Mode::of(call);
        let changes_abi = std::mem::replace(&mut thread.mode, mode) != mode;
        let untold_stop = thread.untold_stop;
        if !event.in_progress {
            thread.interrupted = name.filter(|_| call.errno() == Some(ERESTART_RESTARTBLOCK));
            self.calls_left = self.calls_left.saturating_sub(1);
        }
        if untold_stop.is_some_and(|(_, stopped)| time > stopped) {
            self.tell_stop(tid, out);
        }
        if changes_abi && !self.options.quiet.personality {
            self.line(tid, time, out, |_, out| {
                out.text("[ Process PID=").number(tid).text(" runs in ");
                out.text(mode.name()).text(" mode. ]");
            });
        }

        let start = out.len();
        self.write_prefix(tid, time, call.nr, out);
        match resumed {
            Some(name) => {
                _ = out
                    .text("restart_syscall(<... resuming interrupted ")
                    .text(name)
                    .text(" ...>)")
            }
            None => write_call(call, &self.style, out),
        }
        if event.in_progress {
            // As in strace, the list of arguments stays open.
            out.pop();
            self.unfinished.keep(&event.stamp, &out[start..], tid);
            let has_blocked = event.entry_time.is_none() || event.known_time >= BLOCKED_AFTER;
            if !self.options.shows_blocked_calls || was_shown || !has_blocked {
                return out.truncate(start);
            }
            out.text(" <unfinished ...>\n");
        } else {
            self.write_ending(event, start, out);
        }
        if let Some(stack) = Stack::of(event, self.stack_limit) {
            stack.write_lines(Frames::All, " > ", &self.style, out);
        }
        self.route(tid, start, out);
        if self.options.shows_numbers {
            self.threads.entry(tid).or_default().number = call.nr;
        }
        if untold_stop.is_some() {
            self.tell_stop(tid, out);
        }
    }

    /// Ends the line that begins at `start`.
    #[inline]
    fn write_ending(&self, event: &CallEvent, start: usize, out: &mut Vec<u8>) {
        out.pad_to(start + self.options.result_column).text("= ");
        write_result(&event.call, &self.style, out);
        write_injection(event, out);
        if let Some(precision) = self.options.durations.filter(|_| event.call.ret.is_some()) {
            write_duration(event.known_time, precision, out);
        }
        out.text("\n");
        if self.options.dumps_data() {
            write_dump(&event.call, &self.options, out);
        }
    }

    fn stop(&mut self, stamp: &Stamp, signal: i32, whole_process: bool, out: &mut Vec<u8>) {
        for (&tid, thread) in &mut self.threads {
            if tid == stamp.tid || (whole_process && thread.pid == stamp.pid) {
                thread.untold_stop = Some((signal, stamp.time));
            }
        }
        self.tell_stop(stamp.tid, out);
    }

    fn tell_stop(&mut self, tid: u32, out: &mut Vec<u8>) {
        let stop = self
            .threads
            .get_mut(&tid)
            .and_then(|thread| thread.untold_stop.take());
        if let Some((signal, time)) = stop.filter(|&(signal, _)| self.signals.contains(signal)) {
            let name = signal_name(signal).unwrap_or_default();
            self.line(tid, time, out, |_, out| {
                _ = out.text("--- stopped by ").text(name).text(" ---")
            });
        }
    }

    fn start_thread(&mut self, stamp: &Stamp, existing: bool, out: &mut Vec<u8>) {
        let pid = stamp.pid;
        self.threads.insert(
            stamp.tid,
            Thread {
                pid,
                ..Thread::default()
            },
        );
        self.route(stamp.tid, out.len(), out);
        if !existing && !self.options.quiet.attach {
            self.message(format_args!("Process {} attached", stamp.tid), out);
        }
    }

    fn end_thread(&mut self, stamp: &Stamp, status: i32, out: &mut Vec<u8>) {
        // Without -f, the command's exit comes a second time, in case the source has missed it.
        if !self.follows && !self.threads.contains_key(&stamp.tid) {
            return;
        }
        self.tell_stop(stamp.tid, out);
        let is_shown = if libc::WIFSIGNALED(status) {
            self.signals.contains(libc::WTERMSIG(status))
        } else {
            !self.options.quiet.exit
        };
        if is_shown {
            self.line(stamp.tid, stamp.time, out, |_, out| {
                Status(status).write_text(out.text("+++ "));
                out.text(" +++");
            });
        }
        self.threads.remove(&stamp.tid);
    }

    /// The thread `old_tid` has taken over its leader's id by an exec.
    fn supersede(&mut self, stamp: &Stamp, old_tid: u32, out: &mut Vec<u8>) {
        let thread = self.threads.remove(&old_tid).unwrap_or_default();
        self.threads.insert(stamp.tid, thread);
        if !self.options.quiet.superseded {
            self.line(stamp.tid, stamp.time, out, |_, out| {
                out.text("+++ superseded by execve in pid ")
                    .number(old_tid)
                    .text(" +++");
            });
        }
    }
}

impl View for Lines {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        self.unfinished.update(event);
        match *event {
            Event::Call(ref call) if self.options.shows_calls => self.call(call, out),
            Event::Call(ref call) => {
                self.calls_left = self.calls_left.saturating_sub((!call.in_progress).into())
            }
            Event::Signal { ref stamp, info } => {
                self.tell_stop(stamp.tid, out);
                if self.signals.contains(signal_number(info)) {
                    self.line(stamp.tid, stamp.time, out, |style, out| {
                        write_signal_on(NATIVE, info, style, out.text("--- "));
                        out.text(" ---");
                    });
                }
            }
            Event::StoppedBy {
                ref stamp,
                signal,
                whole_process,
            } => self.stop(stamp, signal, whole_process, out),
            Event::Task {
                ref stamp,
                existing,
                ..
            } => self.start_thread(stamp, existing, out),
            Event::Exec {
                ref stamp, old_tid, ..
            } if old_tid != stamp.tid => self.supersede(stamp, old_tid, out),
            Event::Exit {
                ref stamp, status, ..
            } => self.end_thread(stamp, status, out),
            Event::Lost(ref loss) => loss_lines(loss, out),
            _ => {}
        }
    }

    fn pass_over(&mut self, event: &Event) {
        self.unfinished.update(event);
    }

    fn flush(&mut self, _out: &mut Vec<u8>) -> io::Result<()> {
        self.files.as_mut().map_or(Ok(()), Files::flush)
    }

    fn finish(&mut self, _loss: Loss, out: &mut Output) -> io::Result<()> {
        let mut living: Vec<u32> = self.threads.keys().copied().collect();
        living.sort_unstable();
        living
            .iter()
            .for_each(|&tid| self.tell_stop(tid, &mut out.buffer));
        let unfinished = std::mem::take(&mut self.unfinished);
        for (text, tid) in unfinished.values() {
            let start = out.buffer.len();
            out.buffer.extend_from_slice(text);
            self.route(*tid, start, out.buffer.text(" <detached ...>\n"));
            out.write_if_full()?;
        }
        loss_lines(&unfinished.loss(), &mut out.buffer);
        if !self.options.quiet.attach {
            if self.calls_left == 0 {
                self.message(
                    "System call limit has been reached, detaching tracees",
                    &mut out.buffer,
                );
            }
            for tid in living {
                self.message(format_args!("Process {tid} detached"), &mut out.buffer);
            }
        }
        Ok(())
    }
}
