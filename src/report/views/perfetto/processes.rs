//! A span for the life of each process, named by its command line.

use std::io;

use super::Perfetto;
use crate::report::views::View;
use crate::report::write::buffer::Output;
use crate::report::write::text::Append;
use crate::timeline::{Event, Stamp};

impl Perfetto {
    /// A process may start long before the first selected call, and the timeline then starts with it.
    pub(super) fn follow_processes(&mut self, event: &Event) {
        let Some(processes) = &mut self.processes else {
            return;
        };
        processes.pass_over(event);
        if let Event::Task {
            stamp,
            existing: false,
            ..
        }
        | Event::Exec {
            stamp,
            existing: false,
            ..
        } = event
            && !self.has_events.get()
        {
            let start = self.clock.start.get_or_insert(stamp.time);
            *start = stamp.time.min(*start);
        }
    }

    pub(super) fn write_processes(&mut self, output: &mut Output) -> io::Result<()> {
        let processes = self.processes.take().unwrap_or_default();
        for (index, life) in processes.lifetimes().enumerate() {
            // `-D` or a switch has hidden all of it.
            if life.end().is_some() && self.clock.since_start(life.end()).is_none() {
                continue;
            }
            let stamp = Stamp {
                pid: life.pid(),
                tid: life.pid(),
                comm: life.comm(),
                time: 0,
            };
            let (title, out) = (life.title(), &mut output.buffer);
            self.name(&stamp, "process_name", out);
            let edges = [("b", life.start().or(Some(0))), ("e", life.end())];
            for (phase, time) in edges {
                let Some(time) = time else { continue };
                self.add(phase, &stamp, time, out, |object| {
                    object.member("cat").text("process");
                    (object.member("id")).word(|out| _ = out.text("process ").number(index));
                    object.member("name").text(&title);
                    if phase == "b" {
                        (object.member("args")).object(|args| life.write_members(args));
                    }
                });
            }
            output.write_if_full()?;
        }
        Ok(())
    }
}
