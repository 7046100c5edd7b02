//! JSON Lines: an object for each event.

use rtrace_beauty::abi::Abi;
use rtrace_beauty::json::{self, Object, Value};
use rtrace_beauty::{SpelledStyle, write_signal_on};

use super::signals_and_exits::choose_for;
use super::{View, ViewKind, sorted};
use crate::report::needs::Needs;
use crate::report::write::call::{json_type, write_call_members, write_task_members};
use crate::report::write::clock::{Clock, duration};
use crate::report::write::kernel_event::{type_of, write_event_members};
use crate::report::write::loss::loss_objects;
use crate::report::write::status::Status;
use crate::report::write::task_text::TaskText;
use crate::report::{Format, Options};
use crate::timeline::{CallEvent, Event};

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.shows_calls() && options.format == Format::Json,
    needs: Needs::of_whole_calls,
    start: |options, info, _| {
        let view = JsonLines {
            style: options.style(info),
            clock: Clock::new(info.clock_offset),
            machine: info.signal_abi(),
            options: options.clone(),
            last_task: TaskText::default(),
        };
        choose_for(sorted::if_asked(Box::new(view), options), options)
    },
};

struct JsonLines {
    style: SpelledStyle,
    clock: Clock,
    machine: Abi,
    options: Options,
    last_task: TaskText,
}

impl JsonLines {
    #[inline(always)]
    fn write_first_members(&self, kind: &'static str, time: Option<u64>, object: &mut Object) {
        object.member("type").name(kind);
        object
            .member("time_ns")
            .nullable(self.clock.since_start(time), Value::unsigned);
        if self.options.wall_clock {
            let nanos = time.map(|time| self.clock.unix_nanos(time));
            object.member("unix_ns").nullable(nanos, Value::number);
        }
    }

    fn call(&mut self, event: &CallEvent, object: &mut Object) {
        self.write_first_members(json_type(event), event.entry_time, object);
        object
            .member("duration_ns")
            .nullable(duration(event), Value::unsigned);
        object.members(|out| {
            self.last_task.write(&event.stamp, out, |out| {
                write_task_members(&event.stamp, &mut Object::bare(out));
            });
        });
        write_call_members(event, &self.options, &self.style, object);
    }
}

impl View for JsonLines {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        match event {
            Event::Call(call) => json::line(out, |object| self.call(call, object)),
            Event::Kernel(event) => json::line(out, |object| {
                self.write_first_members(type_of(event), Some(event.stamp.time), object);
                write_task_members(&event.stamp, object);
                write_event_members(event, &self.options, &self.style, object);
            }),
            Event::Start { time } => self.clock.start = Some(*time),
            Event::Signal { stamp, info } => json::line(out, |object| {
                self.write_first_members("signal", Some(stamp.time), object);
                write_task_members(stamp, object);
                object.members(|out| write_signal_on(self.machine, info, &self.style, out));
            }),
            Event::Exit {
                stamp,
                status,
                whole_process,
            } => json::line(out, |object| {
                self.write_first_members("exit", Some(stamp.time), object);
                write_task_members(stamp, object);
                Status(*status).write_members(object);
                object.member("whole_process").boolean(*whole_process);
            }),
            Event::Lost(loss) => loss_objects(loss, out),
            Event::Task { .. }
            | Event::Exec { .. }
            | Event::Tally { .. }
            | Event::RunTime { .. }
            | Event::Stopped(_)
            | Event::StoppedBy { .. } => {}
        }
    }
}
