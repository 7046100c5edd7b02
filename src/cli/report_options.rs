//! What the flags ask of the report.

use anyhow::{Result, ensure};
use regex::bytes::Regex;
use rtrace_beauty::{FdWording, Hex, Spelling};

use super::flags::{Color, Flags};
use super::kernel_events;
use super::values::joined;
use super::window;
use crate::output::Destination;
use crate::report::{self, Expression, Format, Frames, GroupBy, SummaryOptions, WhyOptions};
use crate::select::{Events, Outcome, Selection, bad_regex};

pub(super) const DEFAULT_MAX_STACK: u32 = 1024;

pub(super) fn parse_events(flags: &Flags, lists: &[String]) -> Result<Events> {
    match flags.report.input {
        Some(_) => Events::parse(lists),
        None => Events::parse_live(lists),
    }
}

pub(super) fn report_options(flags: &Flags, destination: &Destination) -> Result<report::Options> {
    let Flags {
        filter,
        output,
        report,
        cause,
        ..
    } = flags;
    let format = if output.json {
        Format::Json
    } else {
        output.format.unwrap_or_default()
    };
    let summarising = report.summary
        || report.with_summary
        || report.errno_summary
        || report.grouping().is_some()
        || report.max_summary.is_some();
    let regex = |pattern: &str| Regex::new(pattern).map_err(|error| bad_regex(pattern, &error));
    let events = parse_events(flags, &filter.event)?;
    let options = report::Options {
        selection: if filter.no_syscalls {
            Selection::NONE
        } else {
            events.syscalls
        },
        events: kernel_events::options(flags, events.tracepoints),
        high_numbers: events.high_numbers,
        signals: events.signals,
        exits: output.quiet < 2,
        outcome: match filter {
            _ if !filter.errno.is_empty() => Outcome::Errnos(joined(&filter.errno)),
            _ if filter.failure || cause.why => Outcome::Failure,
            _ if filter.success => Outcome::Success,
            _ => Outcome::Any,
        },
        min_duration: filter.duration.unwrap_or(0),
        paths: filter.path.clone(),
        grep: filter.grep.as_deref().map(regex).transpose()?,
        expression: Expression::parse(&filter.filter)?,
        min_stack: cause.min_stack.unwrap_or(0) as usize,
        window: window::of(flags)?,
        last: super::excerpt::last(flags)?,
        until: filter.until.as_deref().map(regex).transpose()?,
        max_events: filter.max_events,
        format,
        color: match output.color.unwrap_or_default() {
            Color::Auto => destination.is_terminal() && terminal_takes_color(),
            choice => choice == Color::Always,
        },
        terminal: destination.terminal_width(),
        wall_clock: output.time,
        sort_window: output.sort_events,
        describe_fds: output.describe_fds > 0,
        strsize: output.strsize,
        show_zeros: output.show_zeros,
        show_prefix: output.show_prefix,
        spelling: Spelling {
            hex: if output.hex { Hex::Buffers } else { Hex::Never },
            environment: output.env,
            fd_wording: if output.describe_fds > 1 {
                FdWording::Details
            } else {
                FdWording::Usual
            },
            ..Spelling::default()
        },
        children: !flags.target.no_inherit,
        summary: summarising.then(|| SummaryOptions {
            by: report.grouping().unwrap_or_default(),
            with_trace: report.with_summary,
            errnos: report.errno_summary,
            max_rows: report.max_summary.filter(|&n| n > 0).map(|n| n as usize),
        }),
        tree: report.tree,
        leaks: report.leaks,
        stacks: cause.stacks
            || cause.call_graph.is_some()
            || cause.max_stack.is_some()
            || cause.kernel_syscall_graph
            || cause.min_stack.is_some()
            || cause.frames.is_some()
            || report.by == Some(GroupBy::Stack),
        max_stack: cause.max_stack.unwrap_or(DEFAULT_MAX_STACK) as usize,
        frames: cause.frames.unwrap_or(match format {
            Format::Perf if destination.is_terminal() => Frames::Own,
            _ => Frames::All,
        }),
        why: (cause.why || cause.branches).then_some(WhyOptions {
            branches: cause.branches,
        }),
        wakers: cause.wakers,
        verbose: flags.other.verbose,
        strace: None,
    };
    ensure!(
        options.min_stack <= options.max_stack,
        "--min-stack is above --max-stack, which is {}",
        options.max_stack
    );
    if options.leaks {
        super::leaks::check(flags, &options)?;
    }
    report::check(&options)?;
    Ok(options)
}

fn terminal_takes_color() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}
