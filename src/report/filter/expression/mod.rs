//! `--filter`: an expression on the members that JSON shows, such as `fd == 3 && count > 4096`.

mod member;
mod names;
mod syntax;
#[cfg(test)]
mod tests;

use std::cell::{Cell, OnceCell};

use anyhow::{Result, anyhow};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Layouts, Shape, errno_name, visit_arguments, visit_result};

use crate::notice::notice;
use crate::report::Options;
use crate::report::needs::Needs;
use crate::report::write::call::{json_type, syscall_name};
use crate::report::write::clock::{Clock, duration};
use crate::report::write::stack::{Stack, kind_name};
use crate::timeline::{CallEvent, KernelEvent, KernelEventKind, Stamp, Via};
use crate::wire::StreamInfo;
use crate::wire::frames::{Frame, FrameKind};
use crate::wire::kernel_events::KernelEvents;
use member::{Collector, Member};
use names::{Bound, Names, Own};
use syntax::{Comparison, Logic, Test};

/// An expression whose names may mean nothing to the events that it is given.
#[derive(Clone, Debug)]
pub struct Expression(Logic<Comparison>);

/// What the user asked for makes no sense, which shows only once a stream's events are known.
#[derive(Debug, thiserror::Error)]
#[error("--filter: {0:#}")]
pub struct BadFilter(anyhow::Error);

impl Expression {
    /// One that holds if all of `texts` do. `None` if there are none.
    pub fn parse(texts: &[String]) -> Result<Option<Expression>> {
        let parts: Result<Vec<_>> = texts.iter().map(|text| syntax::parse(text)).collect();
        let parts = parts.map_err(|error| anyhow!(BadFilter(error)))?;
        Ok((!parts.is_empty()).then(|| Expression(Logic::All(parts))))
    }

    pub fn needs(&self) -> Needs {
        let comparisons = self.0.comparisons();
        let compares_text = |comparison: &&Comparison| match &comparison.test {
            Test::Equals(literals) | Test::Differs(literals) => {
                literals.iter().any(|literal| literal.number.is_none())
            }
            Test::Matches(_) => true,
            Test::Has(_) | Test::Within(_) => false,
        };
        let names_descriptor = |comparison: &&&Comparison| {
            let mut steps = comparison.steps.iter();
            steps.any(|step| step.contains("fd") || ["fildes", "ret"].contains(&&**step))
        };
        Needs {
            arguments: true,
            // A descriptor is compared with text by its description.
            all_descriptors: comparisons
                .iter()
                .filter(names_descriptor)
                .any(compares_text),
            stacks: comparisons.iter().any(|it| it.steps[0] == "stack"),
            ..Needs::default()
        }
    }

    /// Looks its names up among `events`, and the calls that `options` select on `machine`.
    pub fn check(&self, options: &Options, machine: Abi, events: &KernelEvents) -> Result<()> {
        self.bind(&Names::new(options, machine, events)).map(drop)
    }

    fn bind(&self, names: &Names) -> Result<Logic<Watched>> {
        let bound = self.0.try_map(&mut |comparison| {
            Ok(Watched {
                bound: names.bind(comparison)?,
                met_outer: Cell::new(false),
                met_inner: Cell::new(false),
            })
        });
        bound.map_err(|error| anyhow!(BadFilter(error)))
    }
}

/// A struct's fields depend on what is in it, so only the events can show that a name is wrong.
struct Watched {
    bound: Bound,
    met_outer: Cell<bool>,
    met_inner: Cell<bool>,
}

pub struct Matcher {
    logic: Logic<Watched>,
    /// The names of the arguments that are compared.
    arguments: Vec<String>,
    keeps_mentions: bool,
    strsize: u32,
    max_stack: usize,
    layouts: Layouts,
    pub clock: Clock,
}

impl Matcher {
    pub fn new(expression: &Expression, options: &Options, info: &StreamInfo) -> Result<Matcher> {
        let names = Names::new(options, info.signal_abi(), &info.content.events);
        let logic = expression.bind(&names)?;
        let bound = || logic.comparisons().into_iter().map(|it| &it.bound);
        let arguments = bound().filter(|it| it.own.is_none());
        Ok(Matcher {
            arguments: arguments.map(|it| it.steps[0].clone()).collect(),
            keeps_mentions: bound().any(|it| matches!(it.own, Some(Own::Fds | Own::Pids))),
            logic,
            strsize: options.strsize(),
            max_stack: options.max_stack,
            layouts: info.layouts.clone(),
            clock: Clock::new(info.clock_offset),
        })
    }

    pub fn matches_call(&self, event: &CallEvent) -> bool {
        let decoded = OnceCell::new();
        let decoded = || decoded.get_or_init(|| self.decode(event));
        let own = |own| match own {
            Own::Fds => Some(Member::Group(Shape::Record, decoded().fds.clone())),
            Own::Pids => Some(Member::Group(Shape::Record, decoded().pids.clone())),
            _ => self.of_call(own, event),
        };
        self.holds(own, || &decoded().members)
    }

    pub fn matches_kernel_event(&self, event: &KernelEvent) -> bool {
        let mut fields = Collector::new(&self.arguments, self.keeps_mentions);
        event.visit_fields(&mut fields);
        let own = |own| match (own, &event.kind) {
            (Own::Type, KernelEventKind::Tracepoint(..)) => {
                Some(Member::constant("tracepoint", None))
            }
            (Own::Type, KernelEventKind::PageFault(_)) => {
                Some(Member::constant("page_fault", None))
            }
            (Own::Name, _) => Some(Member::constant(event.name(), None)),
            (Own::Pids, _) => Some(Member::Group(Shape::Record, fields.pids.clone())),
            _ => self.of_any(own, &event.stamp, Some(event.stamp.time), event.frames),
        };
        self.holds(own, || &fields.members)
    }

    /// The arguments are decoded only if a comparison that is reached needs them.
    fn holds<'a>(
        &self,
        own: impl Fn(Own) -> Option<Member>,
        arguments: impl Fn() -> &'a [(String, Member)],
    ) -> bool {
        self.logic.holds(&mut |watched| {
            let (bound, mut found) = (&watched.bound, Vec::new());
            let own_member = bound.own.and_then(&own);
            let (outer, steps) = match (bound.own, bound.steps.split_first()) {
                (None, Some((first, steps))) => {
                    let mut all = arguments().iter();
                    let named = all.find(|(name, _)| name.eq_ignore_ascii_case(first));
                    (named.map(|(_, member)| member), steps)
                }
                _ => (own_member.as_ref(), &*bound.steps),
            };
            if let Some(outer) = outer {
                outer.find(steps, &mut found);
                watched.met_outer.set(true);
                watched.met_inner.update(|met| met || !found.is_empty());
            }
            bound.test.passes(&found)
        })
    }

    fn decode(&self, event: &CallEvent) -> Collector<'_> {
        let mut collector = Collector::new(&self.arguments, self.keeps_mentions);
        visit_arguments(&event.call, self.strsize, &self.layouts, &mut collector);
        if self.keeps_mentions {
            visit_result(&event.call, self.strsize, &self.layouts, &mut collector);
        }
        collector
    }

    fn of_call(&self, own: Own, event: &CallEvent) -> Option<Member> {
        let (call, operation) = (&event.call, event.operation);
        Some(match own {
            Own::Type => Member::constant(json_type(event), None),
            Own::Name => {
                let mut name = Vec::new();
                syscall_name(call, &mut name);
                Member::constant(&String::from_utf8_lossy(&name), None)
            }
            Own::Duration => Member::number(duration(event)?),
            Own::Ret if call.errno().is_some() => Member::number(-1),
            Own::Ret => {
                let unnamed = [String::new()];
                let mut collector = Collector::new(&unnamed, false);
                visit_result(call, self.strsize, &self.layouts, &mut collector);
                collector.members.pop()?.1
            }
            Own::Errno => match (call.errno()?, errno_name(call.errno()?)) {
                (errno, Some(name)) => Member::constant(name, Some(errno.into())),
                (errno, None) => Member::number(errno),
            },
            Own::Abi => Member::constant(call.abi.name(), None),
            Own::Injected => Member::boolean(event.is_injected || event.is_delayed),
            Own::Delayed => Member::boolean(event.is_delayed),
            Own::Via => Member::constant(operation?.via.name(), None),
            Own::UserData => {
                Member::number(operation.filter(|it| it.via == Via::IoUring)?.user_data)
            }
            Own::RegisteredFile => Member::boolean(operation?.has_registered_file),
            Own::Unfinished => Member::boolean(operation.and(Some(event.in_progress))?),
            _ => return self.of_any(own, &event.stamp, event.entry_time, event.frames),
        })
    }

    fn of_any(
        &self,
        own: Own,
        stamp: &Stamp,
        time: Option<u64>,
        frames: Option<&[u8]>,
    ) -> Option<Member> {
        Some(match own {
            Own::Time => Member::number(self.clock.since_start(time)?),
            Own::UnixTime => Member::number(self.clock.unix_nanos(time?)),
            Own::Pid => Member::number(stamp.pid),
            Own::Tid => Member::number(stamp.tid),
            Own::Comm => Member::text(stamp.comm),
            Own::Stack => {
                let stack = Stack {
                    blob: frames?,
                    max_frames: self.max_stack,
                };
                let frames = stack.frames().filter(|frame| frame.kind != FrameKind::Cut);
                let frames = frames.map(|frame| (String::new(), of_frame(&frame)));
                Member::Group(Shape::List, frames.collect())
            }
            _ => return None,
        })
    }

    /// Tells of each field that was looked for, and never found.
    pub fn finish(&self) {
        let mut watched = self.logic.comparisons();
        watched.sort_by_key(|it| &it.bound.name);
        for same in watched.chunk_by(|a, b| a.bound.name == b.bound.name) {
            if same.iter().any(|it| it.met_outer.get()) && !same.iter().any(|it| it.met_inner.get())
            {
                notice(format_args!(
                    "--filter: no event had '{}'; --json shows the members of each",
                    same[0].bound.name
                ));
            }
        }
    }
}

fn of_frame(frame: &Frame) -> Member {
    let text = |text: &[u8]| (!text.is_empty()).then(|| Member::text(text));
    let members = [
        ("kind", Some(Member::constant(kind_name(frame.kind), None))),
        ("function", text(frame.function)),
        ("file", text(frame.file)),
        ("module", text(frame.module)),
        (
            "line",
            (frame.line != 0).then(|| Member::number(frame.line)),
        ),
        (
            "offset",
            (frame.offset != 0).then(|| Member::number(frame.offset)),
        ),
        ("inlined", Some(Member::boolean(frame.inlined))),
        ("guessed", Some(Member::boolean(frame.guessed))),
    ];
    let known = members
        .into_iter()
        .filter_map(|(name, it)| Some((name.into(), it?)));
    Member::Group(Shape::Record, known.collect())
}
