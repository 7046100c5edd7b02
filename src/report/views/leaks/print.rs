//! The groups of leaks, as text and as JSON.

use std::io;

use rtrace_beauty::Style;
use rtrace_beauty::json::{self, Object, Value};

use super::groups::{Example, Group};
use crate::notice::notice;
use crate::report::write::buffer::Output;
use crate::report::write::loss::loss_objects;
use crate::report::write::stack::Stack;
use crate::report::write::text::Append;
use crate::report::{Format, Options};
use crate::wire::Loss;

const DOUBT: &str = "the list of leaks may be wrong";

pub struct Printer<'a> {
    pub options: &'a Options,
    pub style: Style,
    pub doubts: Vec<String>,
}

impl Printer<'_> {
    pub fn print(&self, groups: Vec<Group>, loss: &Loss, out: &mut Output) -> io::Result<()> {
        let is_json = self.options.format == Format::Json;
        if !is_json {
            self.write_heading(groups.iter().map(|it| it.count).sum(), &mut out.buffer);
        }
        for group in &groups {
            if is_json {
                json::line(&mut out.buffer, |object| self.write_members(group, object));
            } else {
                self.write_text(group, &mut out.buffer);
            }
            out.write_if_full()?;
        }
        if is_json {
            // The lines of calls and the summary tell of loss themselves.
            if !self.options.shows_calls() && self.options.summary.is_none() && !self.options.tree {
                loss_objects(loss, &mut out.buffer);
            }
            for doubt in &self.doubts {
                notice(format_args!("{DOUBT}: {doubt}"));
            }
        }
        Ok(())
    }

    fn stack<'a>(&self, group: &'a Group) -> Stack<'a> {
        Stack {
            blob: &group.site.frames,
            max_frames: self.options.max_stack,
        }
    }

    fn write_heading(&self, count: u64, out: &mut Vec<u8>) {
        if self.options.summary.is_some() || self.options.tree {
            out.text("\n");
        }
        match count {
            0 => out.text("No descriptor was opened and left open\n"),
            1 => out.text("1 descriptor was opened and never closed\n"),
            _ => out
                .number(count)
                .text(" descriptors were opened and never closed\n"),
        };
        for doubt in &self.doubts {
            out.text("WARNING: ")
                .text(DOUBT)
                .text(": ")
                .text(doubt)
                .text("\n");
        }
    }

    fn write_text(&self, group: &Group, out: &mut Vec<u8>) {
        let via = if group.site.is_request {
            "[io_uring] "
        } else {
            ""
        };
        out.text("\n").number(group.count).text(" from ").text(via);
        out.text(group.site.name).text("\n");
        (self.stack(group)).write_lines(self.options.frames, "      ", &self.style, out);
        for Example {
            fd, opener, heir, ..
        } in &group.examples
        {
            out.text("  ")
                .escaped(&opener.comm, &self.style)
                .text("/")
                .number(opener.pid);
            out.text(" fd ").number(*fd);
            if !opener.target.is_empty() {
                out.text("<").escaped(&opener.target, &self.style).text(">");
            }
            if let Some((pid, comm)) = heir {
                out.text(", inherited and still held by ")
                    .escaped(comm, &self.style);
                out.text("/").number(*pid);
            }
            out.text("\n");
        }
        if let more @ 1.. = group.count - group.examples.len() as u64 {
            out.text("  and ").number(more).text(" more\n");
        }
    }

    fn write_members(&self, group: &Group, object: &mut Object) {
        object.member("type").text("leak");
        object.member("count").number(group.count);
        object.member("name").text(group.site.name);
        if group.site.is_request {
            object.member("via").text("io_uring");
        }
        self.stack(group).write_members(self.options.frames, object);
        object
            .member("examples")
            .array(&group.examples, |value, example| {
                value.object(|object| write_example(example, object));
            });
        if !self.doubts.is_empty() {
            object.member("may_be_wrong").boolean(true);
        }
    }
}

fn write_example(
    Example {
        fd, opener, heir, ..
    }: &Example,
    object: &mut Object,
) {
    object.member("pid").number(opener.pid);
    object.member("comm").bytes(&opener.comm);
    object.member("fd").number(*fd);
    let target = Some(&opener.target[..]).filter(|target| !target.is_empty());
    object.member("target").nullable(target, Value::bytes);
    if let Some((pid, comm)) = heir {
        object.member("held_by").object(|object| {
            object.member("pid").number(*pid);
            object.member("comm").bytes(comm);
        });
    }
}
