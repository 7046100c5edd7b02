//! What the user wants to see.

use regex::bytes::Regex;
use rtrace_beauty::{Dialect, SpelledStyle, Spelling, Style};

use super::Expression;
use super::write::screen::TerminalWidth;
use crate::select::TracepointPatterns;
use crate::select::{HighNumbers, Outcome, Selection, Signals};
use crate::wire::StreamInfo;
use crate::wire::kernel_events::Faults;

/// The most that can be captured of one buffer.
pub const LARGEST_STRSIZE: u32 = 65536;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Perf,
    Strace,
    Json,
    Perfetto,
    Folded,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum GroupBy {
    #[default]
    Thread,
    Syscall,
    Path,
    Errno,
    Stack,
    Cgroup,
}

/// Which frames of a stack are shown one by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Frames {
    Own,
    All,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SummaryOptions {
    pub by: GroupBy,
    /// Print the calls too.
    pub with_trace: bool,
    /// Count each errno under its row.
    pub errnos: bool,
    /// The most rows that a table shows.
    pub max_rows: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct WhyOptions {
    pub branches: bool,
}

/// Which stretches of the trace are reported.
#[derive(Clone, Debug)]
pub struct Window {
    /// In nanoseconds, from when the first target was launched or found.
    pub delay: u64,
    pub on: Option<Switch>,
    pub off: Option<Switch>,
    pub shows_switches: bool,
}

/// The events that turn the report on, or off.
#[derive(Clone, Debug)]
pub struct Switch {
    pub syscalls: Selection,
    pub tracepoints: TracepointPatterns,
}

/// What is wanted besides calls and operations.
#[derive(Clone, Debug, Default)]
pub struct EventOptions {
    pub tracepoints: TracepointPatterns,
    /// `None` without `-F`.
    pub faults: Option<Faults>,
    pub run_times: bool,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub selection: Selection,
    pub high_numbers: HighNumbers,
    pub events: EventOptions,
    /// `None` without `-e signal=`.
    pub signals: Option<Signals>,
    /// False under `-qq`.
    pub exits: bool,
    pub outcome: Outcome,
    /// In nanoseconds; 0 for any.
    pub min_duration: u64,
    /// Paths or globs, as typed.
    pub paths: Vec<std::ffi::OsString>,
    pub grep: Option<Regex>,
    pub expression: Option<Expression>,
    /// The fewest frames that an event's stack may have.
    pub min_stack: usize,
    pub window: Option<Window>,
    pub last: Option<super::Last>,
    pub until: Option<Regex>,
    pub max_events: Option<u64>,

    pub format: Format,
    pub color: bool,
    /// `None` unless the output is a terminal.
    pub terminal: Option<TerminalWidth>,
    pub wall_clock: bool,
    /// For how many nanoseconds a line waits for those that began before it.
    pub sort_window: Option<u64>,
    pub describe_fds: bool,
    /// `None` if the user gave none.
    pub strsize: Option<u32>,
    pub show_zeros: bool,
    pub show_prefix: bool,
    pub spelling: Spelling,
    /// False under `--no-inherit`.
    pub children: bool,

    pub summary: Option<SummaryOptions>,
    pub tree: bool,
    pub leaks: bool,
    /// Show the stack under each call.
    pub stacks: bool,
    pub max_stack: usize,
    pub frames: Frames,
    pub why: Option<WhyOptions>,
    /// `--wakers`. Those that a recording holds are shown without it.
    pub wakers: bool,
    /// Failure reports are not pruned. A recording brings its reports without `--why`.
    pub verbose: bool,
    /// Only under strace's command line, whose views then take the place of the others.
    pub strace: Option<Box<super::strace::Options>>,
}

/// Every call, in the perf format.
impl Default for Options {
    fn default() -> Self {
        Options {
            selection: Selection::ALL,
            high_numbers: HighNumbers::default(),
            events: EventOptions::default(),
            signals: None,
            exits: true,
            outcome: Outcome::Any,
            min_duration: 0,
            paths: Vec::new(),
            grep: None,
            expression: None,
            min_stack: 0,
            window: None,
            last: None,
            until: None,
            max_events: None,
            format: Format::Perf,
            color: false,
            terminal: None,
            wall_clock: false,
            sort_window: None,
            describe_fds: false,
            strsize: None,
            show_zeros: false,
            show_prefix: false,
            spelling: Spelling::default(),
            children: true,
            summary: None,
            tree: false,
            leaks: false,
            stacks: false,
            max_stack: usize::MAX,
            frames: Frames::All,
            why: None,
            wakers: false,
            verbose: false,
            strace: None,
        }
    }
}

impl Options {
    pub fn strsize(&self) -> u32 {
        self.strsize.unwrap_or(32)
    }

    /// How many bytes of a buffer, and elements of an array, must be captured.
    pub fn captured_size(&self) -> u32 {
        match &self.strace {
            Some(strace) if strace.dumps_data() => LARGEST_STRSIZE,
            _ => self.spelling.elements(self.strsize()),
        }
    }

    /// Whether calls are shown one by one.
    pub fn shows_calls(&self) -> bool {
        self.format != Format::Folded
            && self.strace.as_ref().is_none_or(|strace| strace.shows_calls)
            && self
                .summary
                .map_or(!self.tree && !self.leaks, |summary| summary.with_trace)
    }

    /// strace has no such lines, and the programs that read its format expect none.
    pub fn shows_operations(&self) -> bool {
        self.format != Format::Strace
    }

    /// Whether this report has a place for tracepoints and page faults.
    pub fn can_show_kernel_events(&self) -> bool {
        !matches!(self.format, Format::Strace | Format::Folded)
            && (self.shows_calls() || self.summary.is_some())
    }

    /// Unless `-e signal=` asks for them, signals and exits pass no filter that is about calls.
    pub fn shows_signals_and_exits(&self) -> bool {
        self.outcome == Outcome::Any
            && self.min_duration == 0
            && self.paths.is_empty()
            && self.grep.is_none()
            && self.expression.is_none()
            && self.min_stack == 0
            && self.why.is_none()
    }

    pub fn switches(&self) -> impl Iterator<Item = &Switch> {
        let window = self.window.iter();
        window.flat_map(|window| window.on.iter().chain(&window.off))
    }

    /// Those of `-e`, and then those of each switch.
    pub fn tracepoint_patterns(&self) -> impl Iterator<Item = &TracepointPatterns> {
        let of_switches = self.switches().map(|switch| &switch.tracepoints);
        [&self.events.tracepoints].into_iter().chain(of_switches)
    }

    /// The calls that turn a switch. Every one of them must be captured, whatever its outcome.
    pub fn switching_calls(&self) -> Option<Selection> {
        let mut all = Selection::NONE;
        self.switches().for_each(|it| all.widen(&it.syscalls));
        (all != Selection::NONE).then_some(all)
    }

    /// The most frames to show of a call's stack, if stacks are shown.
    pub fn stack_limit(&self) -> Option<usize> {
        self.stacks.then_some(self.max_stack)
    }

    pub fn groups_by(&self, by: GroupBy) -> bool {
        self.summary.is_some_and(|summary| summary.by == by)
    }

    pub fn style(&self, info: &StreamInfo) -> SpelledStyle {
        let dialect = match self.format {
            Format::Perf | Format::Folded => Dialect::Perf,
            Format::Strace => Dialect::Strace,
            Format::Json | Format::Perfetto => Dialect::Json,
        };
        let style = Style {
            dialect,
            color: self.color && dialect == Dialect::Perf,
            strsize: self.strsize(),
            show_zeros: self.show_zeros,
            show_prefix: self.show_prefix,
            describe_fds: self.describe_fds,
            layouts: info.layouts.clone(),
        };
        let spelling = self.spelling;
        SpelledStyle { style, spelling }
    }
}
