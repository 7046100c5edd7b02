//! JSON Lines: an object for each event.

use rtrace_beauty::{Abi, Style, write_signal};

use super::clock::{Clock, duration};
use super::spell::{
    Spell, Status, boolean, has_possible_loss, json_possible_loss, json_task, whole_call,
};
use super::stack::Stack;
use super::why::write_why;
use super::{Options, View};
use crate::timeline::{CallEvent, Event};
use crate::wire::Loss;

pub struct JsonLines {
    style: Style,
    clock: Clock,
    options: Options,
}

impl JsonLines {
    pub fn new(options: &Options, style: Style, clock: Clock) -> JsonLines {
        JsonLines {
            style,
            clock,
            options: options.clone(),
        }
    }

    fn open(&self, kind: &str, time: Option<u64>, out: &mut Vec<u8>) {
        out.text("{\"type\":\"").text(kind);
        out.text("\",\"time_ns\":")
            .nullable(self.clock.since_start(time));
        if self.options.wall_clock {
            out.text(",\"unix_ns\":");
            out.nullable(time.map(|time| self.clock.unix_nanos(time)));
        }
    }

    fn call(&self, event: &CallEvent, out: &mut Vec<u8>) {
        let kind = if event.in_progress {
            "in_progress"
        } else {
            "syscall"
        };
        self.open(kind, event.entry_time, out);
        out.text(",\"duration_ns\":").nullable(duration(event));
        json_task(&event.stamp, &self.style, out);
        write_call_members(event, &self.options, &self.style, out.text(","));
        out.text("}\n");
    }
}

impl View for JsonLines {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        match event {
            Event::Call(call) => self.call(call, out),
            Event::Start { time } => self.clock.start = Some(*time),
            Event::Signal { stamp, info } => {
                self.open("signal", Some(stamp.time), out);
                json_task(stamp, &self.style, out);
                write_signal(info, &self.style, out.text(","));
                out.text("}\n");
            }
            Event::Exit {
                stamp,
                status,
                whole_process,
            } => {
                self.open("exit", Some(stamp.time), out);
                json_task(stamp, &self.style, out);
                Status(*status).write_json(out.text(","));
                out.text(",\"whole_process\":")
                    .text(boolean(*whole_process))
                    .text("}\n");
            }
            Event::Lost(loss) => write_loss(loss, out),
            Event::Task { .. } | Event::Exec { .. } | Event::Stopped(_) => {}
        }
    }
}

/// All that is known of a call but its times and its task.
pub fn write_call_members(event: &CallEvent, options: &Options, style: &Style, out: &mut Vec<u8>) {
    whole_call(&event.call, style, out);
    if event.call.abi == Abi::I386 {
        out.text(",\"abi\":\"i386\"");
    }
    if let Some(stack) = Stack::of(event, options.stack_limit()) {
        stack.write_json(style, out);
    }
    write_why(event, options, style, out);
}

pub fn write_loss(loss: &Loss, out: &mut Vec<u8>) {
    if loss.calls > 0 {
        out.text("{\"type\":\"lost\",\"calls\":")
            .number(loss.calls)
            .text("}\n");
    }
    if has_possible_loss(loss) {
        json_possible_loss(loss, out.text("{\"type\":\"possible_loss\""));
        out.text("}\n");
    }
}
