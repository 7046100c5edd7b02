//! Trace Event JSON, which Perfetto's viewer opens: a track for each thread, a slice for each call.

mod processes;
mod wakeups;

use std::cell::Cell;
use std::io;

use rtrace_beauty::abi::Abi;
use rtrace_beauty::json::{self, Object};
use rtrace_beauty::{SpelledStyle, Style, write_signal_on};
use rustc_hash::FxHashMap;

use super::signals_and_exits::choose_for;
use super::tree::Tree;
use super::unfinished::Unfinished;
use super::{View, ViewKind};
use crate::report::needs::Needs;
use crate::report::write::buffer::Output;
use crate::report::write::call::{row_name, syscall_name, write_call_members};
use crate::report::write::clock::{Clock, elapsed};
use crate::report::write::kernel_event::{type_of, write_event_members};
use crate::report::write::loss::{lost_kernel_events, write_possible_loss_members};
use crate::report::write::status::Status;
use crate::report::write::text::Append;
use crate::report::{Format, Options};
use crate::timeline::{CallEvent, Event, KernelEvent, Stamp};
use crate::wire::{Loss, StreamInfo};

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.format == Format::Perfetto,
    needs: |options| Needs {
        total_times: true,
        ..Needs::of_whole_calls(options)
    },
    start: |options, info, out| {
        let view = Perfetto::new(options, info, out);
        choose_for(Box::new(view), options)
    },
};

/// The file is one object that stays open while the trace lasts. Every later event starts with its comma, so that each line is whole when it is written.
const OPENING: &str = concat!(
    "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n",
    "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":0,\"tid\":0,\"args\":{\"name\":\"rtrace\"}}\n"
);

/// Past this the names are forgotten, and each track is named again at its next event.
const MAX_NAMES: usize = 100_000;

pub struct Perfetto {
    options: Options,
    style: SpelledStyle,
    clock: Clock,
    machine: Abi,
    /// The time of the last call, which is where a loss is shown.
    latest: u64,
    /// The names that tracks were last given, by tid.
    names: FxHashMap<u32, Vec<u8>>,
    /// Slices of calls in progress.
    unfinished: Unfinished<()>,
    /// `None` for a recording from before CPU times were taken, which prints as it always did.
    processes: Option<Tree>,
    /// How many have been drawn.
    arrows: u64,
    /// The start of the timeline can no longer move.
    has_events: Cell<bool>,
}

impl Perfetto {
    pub fn new(options: &Options, info: &StreamInfo, out: &mut Vec<u8>) -> Perfetto {
        out.text(OPENING);
        Perfetto {
            options: options.clone(),
            style: options.style(info),
            clock: Clock::new(info.clock_offset),
            machine: info.signal_abi(),
            latest: 0,
            names: FxHashMap::default(),
            unfinished: Unfinished::default(),
            processes: (info.content.total_times).then(|| Tree::new(Style::default(), false, info)),
            arrows: 0,
            has_events: Cell::new(false),
        }
    }

    /// Since the first selected entry, or a signal, exit or return that came before it.
    fn nanos(&self, time: u64) -> u64 {
        self.clock.since_start(Some(time)).unwrap_or(0)
    }

    /// Appends one event, whose further members `write` gives.
    fn add(
        &self,
        phase: &str,
        stamp: &Stamp,
        time: u64,
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Object),
    ) {
        self.has_events.set(true);
        json::line(out.text(","), |object| {
            object.member("ph").text(phase);
            object.member("pid").number(stamp.pid);
            object.member("tid").number(stamp.tid);
            object
                .member("ts")
                .with(|out| _ = out.thousandths(self.nanos(time), 0));
            write(object);
        });
    }

    fn name_track(&mut self, stamp: &Stamp, out: &mut Vec<u8>) {
        if self
            .names
            .get(&stamp.tid)
            .is_some_and(|name| name == stamp.comm)
        {
            return;
        }
        if self.names.len() == MAX_NAMES {
            self.names.clear();
        }
        self.names.insert(stamp.tid, stamp.comm.to_vec());
        if stamp.pid == stamp.tid {
            self.name(stamp, "process_name", out);
        }
        self.name(stamp, "thread_name", out);
    }

    fn name(&self, stamp: &Stamp, track: &str, out: &mut Vec<u8>) {
        let name = String::from_utf8_lossy(stamp.comm);
        self.add("M", stamp, 0, out, |object| {
            object.member("name").text(track);
            object
                .member("args")
                .object(|args| args.member("name").text(&name));
        });
    }

    fn slice(&self, event: &CallEvent, out: &mut Vec<u8>) {
        let stamp = &event.stamp;
        let phase = if event.in_progress {
            "B"
        } else if event.entry_time.is_some() {
            "X"
        } else {
            "i"
        };
        let start = match event.entry_time {
            None if event.in_progress => stamp.time - event.known_time,
            entry => entry.unwrap_or(stamp.time),
        };
        self.add(phase, stamp, start, out, |object| {
            if let Some(nanos) = elapsed(event).filter(|_| !event.in_progress) {
                object
                    .member("dur")
                    .with(|out| _ = out.thousandths(nanos, 0));
            }
            object.member("cat").text("syscall");
            object
                .member("name")
                .word(|out| syscall_name(&event.call, out));
            object
                .member("args")
                .object(|args| write_call_members(event, &self.options, &self.style, args));
        });
    }

    /// A thread's operations overlap, so each is an asynchronous span and no slice.
    fn span(&self, event: &CallEvent, id: u32, out: &mut Vec<u8>) {
        let end = event.stamp.time;
        let edges = [("b", event.entry_time.unwrap_or(end)), ("e", end)];
        for (phase, time) in edges
            .into_iter()
            .take(if event.in_progress { 1 } else { 2 })
        {
            self.add(phase, &event.stamp, time, out, |object| {
                object.member("cat").text("operation");
                // The completions of a multishot request share its id, but not their time.
                object
                    .member("id")
                    .word(|out| _ = out.number(id).text("@").number(end));
                object.member("name").word(|out| row_name(event, out));
                if phase == "b" {
                    let (options, style) = (&self.options, &self.style);
                    (object.member("args"))
                        .object(|args| write_call_members(event, options, style, args));
                }
            });
        }
    }

    fn instant(
        &mut self,
        name: &str,
        stamp: &Stamp,
        out: &mut Vec<u8>,
        write_args: impl FnOnce(&SpelledStyle, &mut Object),
    ) {
        self.clock.start.get_or_insert(stamp.time);
        self.name_track(stamp, out);
        self.add("i", stamp, stamp.time, out, |object| {
            object.member("name").text(name);
            object
                .member("args")
                .object(|args| write_args(&self.style, args));
        });
    }

    fn kernel_event(&mut self, event: &KernelEvent, out: &mut Vec<u8>) {
        let stamp = &event.stamp;
        self.clock.start.get_or_insert(stamp.time);
        self.name_track(stamp, out);
        self.latest = stamp.time;
        self.add("i", stamp, stamp.time, out, |object| {
            object.member("cat").text(type_of(event));
            object.member("name").text(event.name());
            object
                .member("args")
                .object(|args| write_event_members(event, &self.options, &self.style, args));
        });
    }

    fn call(&mut self, event: &CallEvent, out: &mut Vec<u8>) {
        self.clock
            .start
            .get_or_insert(event.entry_time.unwrap_or(event.stamp.time));
        self.name_track(&event.stamp, out);
        self.latest = event.stamp.time;
        if let Some(operation) = event.operation {
            self.span(event, operation.id, out);
        } else if event.in_progress {
            let mut slice = Vec::new();
            self.slice(event, &mut slice);
            self.unfinished.keep(&event.stamp, &slice, ());
        } else {
            self.slice(event, out);
            if let Some(wakeup) = event.wakeup {
                self.wakeup(event, wakeup, out);
            }
        }
    }
}

impl View for Perfetto {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        self.follow_processes(event);
        self.unfinished.update(event);
        match event {
            Event::Call(call) => self.call(call, out),
            Event::Kernel(event) => self.kernel_event(event, out),
            Event::Start { time } => _ = self.clock.start.get_or_insert(*time),
            Event::Signal { stamp, info } => {
                let machine = self.machine;
                self.instant("signal", stamp, out, |style, args| {
                    args.members(|out| write_signal_on(machine, info, style, out));
                });
            }
            Event::Exit { stamp, status, .. } => {
                self.instant("exit", stamp, out, |_, args| {
                    Status(*status).write_members(args)
                });
                self.names.remove(&stamp.tid);
            }
            Event::Lost(loss) => {
                let nobody = Stamp {
                    pid: 0,
                    tid: 0,
                    comm: b"",
                    time: 0,
                };
                self.add("i", &nobody, self.latest, out, |object| {
                    object.member("s").text("g");
                    object.member("name").text("LOST");
                    object.member("args").object(|args| {
                        args.member("calls").number(loss.calls);
                        if loss.operations > 0 {
                            args.member("operations").number(loss.operations);
                        }
                        for (count, member, _) in lost_kernel_events(loss) {
                            args.member(member).number(count);
                        }
                        write_possible_loss_members(loss, args);
                    });
                });
            }
            Event::Task { .. }
            | Event::Exec { .. }
            | Event::Tally { .. }
            | Event::RunTime { .. }
            | Event::Stopped(_)
            | Event::StoppedBy { .. } => {}
        }
    }

    fn pass_over(&mut self, event: &Event) {
        if let Some(processes) = &mut self.processes {
            processes.pass_over(event);
        }
        self.unfinished.update(event);
        if let Event::Exit { stamp, .. } = event {
            self.names.remove(&stamp.tid);
        }
    }

    fn finish(&mut self, _: Loss, output: &mut Output) -> io::Result<()> {
        let tasks = self.processes.as_ref().map_or(0, Tree::left_out);
        self.write_processes(output)?;
        for (slice, ()) in self.unfinished.values() {
            output.buffer.extend_from_slice(slice);
            output.write_if_full()?;
        }
        let loss = Loss {
            tasks,
            ..self.unfinished.loss()
        };
        if loss != Loss::default() {
            self.event(&Event::Lost(loss), &mut output.buffer);
        }
        output.buffer.text("]}\n");
        Ok(())
    }
}
