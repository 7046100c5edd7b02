//! Which events reach the output.
//!
//! The kernel has already applied the selection, outcome and duration to a live stream, but not
//! those that a replay adds.

mod expression;
mod lineage;
mod window;

use anyhow::Result;
use regex::bytes::Regex;
use rtrace_beauty::abi::Call;
use rtrace_beauty::{Dialect, SpelledStyle, Style};

use super::needs::Needs;
use super::write::call::whole_call;
use super::write::kernel_event::write_event;
use super::{Format, Options, strace};
use crate::select::paths::Resolver;
use crate::select::{HighNumbers, Outcome, Patterns, Selection};
use crate::timeline::{CallEvent, Event, KernelEvent, KernelEventKind};
use crate::wire::frames::{FrameKind, frames};
use crate::wire::kernel_events::Faults;
use crate::wire::{Record, StreamInfo};
use expression::Matcher;
pub use expression::{BadFilter, Expression};
use lineage::Lineage;
use window::{Gate, Verdict};

/// What the filters that `options` choose must be given.
pub fn needs(options: &Options) -> Needs {
    let touched = options
        .strace
        .as_ref()
        .and_then(|strace| strace.touched.as_ref());
    // These look at the descriptors in arrays too, and at those that are no files.
    let is_by_descriptor = touched.is_some();
    let is_by_text = options.grep.is_some() || options.until.is_some();
    let of_expression = options.expression.as_ref().map(Expression::needs);
    of_expression.unwrap_or_default()
        | Needs {
            calls: options.max_events.is_some() || options.until.is_some(),
            counts: false,
            arguments: is_by_text || is_by_descriptor,
            paths: !options.paths.is_empty(),
            all_descriptors: (is_by_text && options.describe_fds) || is_by_descriptor,
            sockets: false,
            descriptor_tables: false,
            stacks: options.min_stack > 0,
            cgroups: false,
            total_times: false,
            why: options.why.is_some(),
        }
}

pub struct Filter {
    /// `None` if it has every call.
    selection: Option<Selection>,
    high_numbers: HighNumbers,
    outcome: Outcome,
    min_duration: u64,
    paths: Option<(Patterns, Resolver)>,
    grep: Option<Grep>,
    expression: Option<Box<Matcher>>,
    min_stack: usize,
    gate: Option<Box<Gate>>,
    strace: Option<Box<strace::Options>>,
    needs_evidence: bool,
    shows_operations: bool,
    /// For each of the stream's tracepoints, whether it is shown.
    tracepoints: Vec<bool>,
    faults: Faults,
    /// Only where the stream holds children that are not wanted.
    lineage: Option<Lineage>,
    calls_left: u64,
}

impl Filter {
    pub fn new(options: &Options, info: &StreamInfo) -> Result<Filter> {
        let dialect = match options.format {
            Format::Strace => Dialect::Strace,
            _ => Dialect::Perf,
        };
        let matcher = |expression| Matcher::new(expression, options, info).map(Box::new);
        Ok(Filter {
            selection: Some(options.selection.clone()).filter(|it| *it != Selection::ALL),
            high_numbers: options.high_numbers.clone(),
            outcome: options.outcome.clone(),
            min_duration: options.min_duration,
            paths: Patterns::new(&options.paths)?.map(|patterns| (patterns, Resolver::default())),
            grep: options.grep.clone().map(|regex| Grep {
                regex,
                style: SpelledStyle {
                    style: Style {
                        color: false,
                        dialect,
                        ..options.style(info).style
                    },
                    spelling: options.spelling,
                },
                text: Vec::new(),
            }),
            expression: options.expression.as_ref().map(matcher).transpose()?,
            min_stack: options.min_stack,
            gate: (options.window.as_ref()).map(|window| Box::new(Gate::new(window, options))),
            strace: options.strace.clone(),
            needs_evidence: options.why.is_some(),
            shows_operations: options.shows_operations(),
            tracepoints: (info.content.events.tracepoints.iter())
                .map(|it| {
                    options.can_show_kernel_events()
                        && options.events.tracepoints.matches(it.name())
                })
                .collect(),
            faults: options.events.faults.unwrap_or_default(),
            lineage: (info.content.children && !options.children).then(Lineage::default),
            calls_left: options.max_events.unwrap_or(u64::MAX),
        })
    }

    pub fn has_enough(&self) -> bool {
        self.calls_left == 0
    }

    /// What a live run would never have been sent is kept even from the timeline.
    #[inline]
    pub fn admits(&mut self, record: &Record) -> bool {
        self.lineage
            .as_mut()
            .is_none_or(|lineage| !lineage.is_of_child(record))
    }

    #[inline]
    pub fn passes(&mut self, event: &Event) -> bool {
        let verdict = (self.gate.as_mut()).map_or(Verdict::Inside, |gate| gate.judge(event));
        let event = match event {
            _ if verdict == Verdict::Hidden => return false,
            Event::Call(event) => event,
            Event::Kernel(event) => {
                let passes = verdict == Verdict::Shown || self.kernel_event_passes(event);
                self.calls_left = self.calls_left.saturating_sub(passes.into());
                return passes;
            }
            Event::Start { time } => {
                (self.expression.iter_mut()).for_each(|it| it.clock.start = Some(*time));
                return true;
            }
            _ => return true,
        };
        let passes = verdict == Verdict::Shown || self.call_passes(event);
        if passes && !event.in_progress {
            self.calls_left = self.calls_left.saturating_sub(1);
        }
        passes
    }

    fn call_passes(&mut self, event: &CallEvent) -> bool {
        let call = &event.call;
        self.selection.as_ref().is_none_or(|it| it.selects(call))
            && match event.operation {
                Some(_) => self.shows_operations,
                None => self.high_numbers.allows(call.abi, call.nr),
            }
            && has_outcome(call, &self.outcome)
            && event.known_time >= self.min_duration
            && (!self.needs_evidence || event.why.is_some())
            && self.paths.as_mut().is_none_or(|(patterns, resolver)| {
                resolver
                    .resolve(call)
                    .all()
                    .any(|path| patterns.matches(path))
            })
            && self
                .strace
                .as_ref()
                .is_none_or(|strace| strace.selects(event))
            && self.grep.as_mut().is_none_or(|grep| grep.matches(event))
            && self.is_deep_enough(event.frames)
            && (self.expression.as_ref()).is_none_or(|it| it.matches_call(event))
    }

    /// The filters that are about calls do not apply.
    fn kernel_event_passes(&mut self, event: &KernelEvent) -> bool {
        let is_selected = match event.kind {
            KernelEventKind::Tracepoint(index, _) => self.tracepoints[index],
            KernelEventKind::PageFault(fault) => self.faults.has(fault.is_major),
        };
        is_selected
            && self
                .grep
                .as_mut()
                .is_none_or(|grep| grep.matches_kernel_event(event))
            && self.is_deep_enough(event.frames)
            && (self.expression.as_ref()).is_none_or(|it| it.matches_kernel_event(event))
    }

    #[inline]
    fn is_deep_enough(&self, stack: Option<&[u8]>) -> bool {
        self.min_stack.checked_sub(1).is_none_or(|last| {
            let mut all = frames(stack.unwrap_or_default()).filter(|it| it.kind != FrameKind::Cut);
            all.nth(last).is_some()
        })
    }

    pub fn finish(&self) {
        self.expression.iter().for_each(|it| it.finish());
    }
}

fn has_outcome(call: &Call, outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Any => true,
        Outcome::Failure => call.errno().is_some(),
        Outcome::Success => call.ret.is_some() && call.errno().is_none(),
        Outcome::Errnos(errnos) => call.errno().is_some_and(|errno| errnos.contains(&errno)),
    }
}

struct Grep {
    regex: Regex,
    style: SpelledStyle,
    text: Vec<u8>,
}

impl Grep {
    fn matches_kernel_event(&mut self, event: &KernelEvent) -> bool {
        self.text.clear();
        write_event(event, &self.style, &mut self.text);
        self.regex.is_match(&self.text)
    }

    fn matches(&mut self, event: &CallEvent) -> bool {
        self.text.clear();
        whole_call(event, &self.style, &mut self.text);
        self.regex.is_match(&self.text)
    }
}
