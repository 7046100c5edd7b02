//! What the flags mean together.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::backend::backend;
use super::diff::{self, Diff};
use super::excerpt::{self, LiveExcerpt};
use super::flags::{CallGraph, Flags};
use super::inject;
use super::kernel_events;
use super::manual::{completions, man_page};
use super::overwrite;
use super::recordable::{check_recordable, later_filter};
use super::report_options::{parse_events, report_options};
use super::strace_hints::{STRSIZE_HINT, is_number};
use super::targets::{identity, targets};
use super::values::joined;
use super::waits::{self, Waits};
use crate::capture::bpf::AttachmentChoice;
use crate::capture::{Backend, Request, Targets};
use crate::notice::notice;
use crate::output::Destination;
use crate::process::Command;
use crate::report;
use crate::select::{Selection, TracepointPatterns, unpadded};
use crate::stacks::{self, Unwind};
use crate::why;

pub(super) const DEFAULT_SPOOL_LIMIT: u64 = 1 << 30;

pub struct Config {
    pub action: Action,
    pub verbose: bool,
}

pub enum Action {
    Trace(Box<Live>),
    Replay {
        input: PathBuf,
        destination: Destination,
        report: Box<report::Options>,
    },
    Diff(Diff),
    /// With a recording, the syscalls are those of the machine that made it.
    List(Box<(Selection, TracepointPatterns)>, Option<PathBuf>),
    Waits(Box<Waits>),
    /// With the syscalls of `-e`, if that is given.
    Check(Backend, AttachmentChoice, Option<Box<Selection>>),
    Print(Vec<u8>),
}

pub struct Live {
    pub request: Request,
    pub command: Option<Command>,
    pub destination: Destination,
    /// `None` when recording.
    pub report: Option<report::Options>,
    pub excerpt: Option<LiveExcerpt>,
    pub stacks: Option<stacks::Options>,
    pub why: Option<why::Options>,
    pub as_strace: Option<AsStrace>,
}

/// The trace starts and ends as strace's does.
#[derive(Clone, Copy)]
pub struct AsStrace {
    pub announces_attach: bool,
}

impl TryFrom<Flags> for Config {
    type Error = anyhow::Error;

    fn try_from(flags: Flags) -> Result<Config> {
        ensure!(!flags.other.strace, "--strace must be the first argument");
        let piped = flags
            .output
            .output
            .iter()
            .any(|path| path.as_os_str().as_encoded_bytes().starts_with(b"|"));
        ensure!(
            !piped,
            "-o takes a file, and starts no command; use `-o - | CMD`, or put ./ before the name"
        );
        let action = if let Some(shell) = flags.other.completions {
            Action::Print(completions(shell))
        } else if let [a, b] = &flags.report.diff[..] {
            Action::Diff(diff::of(&flags, [a, b])?)
        } else if flags.other.man {
            Action::Print(man_page()?)
        } else if flags.report.waits {
            Action::Waits(Box::new(waits::of(&flags)?))
        } else if flags.other.check {
            let (other, lists) = (&flags.other, &flags.filter.event);
            let selection = Box::new(parse_events(&flags, lists)?.syscalls);
            Action::Check(
                other.backend.unwrap_or_default(),
                other.attachment.unwrap_or_default(),
                Some(selection).filter(|_| !lists.is_empty()),
            )
        } else if let Some(list) = &flags.other.list {
            let lists = if unpadded(list).eq_ignore_ascii_case("all") {
                &flags.filter.event
            } else {
                std::slice::from_ref(list)
            };
            let events = parse_events(&flags, lists)?;
            let selection = (events.syscalls, events.tracepoints);
            Action::List(Box::new(selection), flags.report.input.clone())
        } else if let Some(input) = &flags.report.input {
            let destination = Destination::new(flags.output.output.as_deref(), false);
            overwrite::check_replay(&destination, input)?;
            Action::Replay {
                input: input.clone(),
                report: Box::new(report_options(&flags, &destination)?),
                destination,
            }
        } else {
            Action::Trace(Box::new(live(&flags)?))
        };
        Ok(Config {
            action,
            verbose: flags.other.verbose,
        })
    }
}

fn live(flags: &Flags) -> Result<Live> {
    let argv = &flags.target.command;
    if flags.report.summary
        && argv
            .first()
            .and_then(|word| word.to_str())
            .is_some_and(is_number)
    {
        bail!(STRSIZE_HINT);
    }
    ensure!(
        flags.cause.why || !flags.cause.branches,
        "--branches needs --why"
    );
    let rules = flags.other.inject.iter().map(|text| inject::rule(text));
    let rules = rules.collect::<Result<_>>()?;
    let record = flags.report.record.as_deref();
    let destination = Destination::new(record.or(flags.output.output.as_deref()), !argv.is_empty());
    let report = report_options(flags, &destination)?;
    if record.is_some() {
        check_recordable(flags, &report, &destination)?;
    }
    let targets = targets(&flags.target)?;
    overwrite::check_live(&destination, argv, &targets)?;
    if flags.target.follow > 1 {
        notice("there is no -ff: all tasks share one output, and each line has its task's id");
    }
    if flags.cause.why && !report.shows_calls() {
        notice("--why explains a call under its line, and this report has no such lines; try -S");
    }
    let user = flags.target.run_as.as_deref().map(identity).transpose()?;
    let backend = backend(flags, &report, &targets)?;
    let mut content = if record.is_some() {
        report::content_for_recording(&report)
    } else {
        report::content(&report)
    };
    kernel_events::add_tracepoints(&mut content, flags, &report)?;
    if let Some(expression) = &report.expression {
        expression.check(&report, crate::arch::NATIVE, &content.events)?;
    }
    // The same companion names the code of page faults.
    let needs_stacks = content.stacks || content.events.faults.any();
    Ok(Live {
        request: Request {
            backend,
            cpus: joined(&flags.target.cpu).into_iter().flatten().collect(),
            rules,
            seccomp_filter: flags.other.seccomp_bpf && matches!(targets, Targets::Command),
            targets,
            content,
            may_count: record.is_none() && report::counts_suffice(&report),
            filtered_pids: joined(&flags.target.filter_pids),
            ring_size: flags.other.mmap_pages,
            ring_count: flags.other.rings,
            spool_limit: flags.other.spool_limit.unwrap_or(DEFAULT_SPOOL_LIMIT),
            attachment: flags.other.attachment.unwrap_or_default(),
            strace: Default::default(),
        },
        command: (!argv.is_empty()).then(|| Command {
            argv: argv.clone(),
            user,
            own_session: flags.cause.stop,
            ..Command::default()
        }),
        destination,
        stacks: needs_stacks.then_some(stacks::Options {
            unwind: match flags.cause.call_graph {
                Some(CallGraph::Fp) => Unwind::FramePointer,
                Some(CallGraph::Dwarf) | None => Unwind::Dwarf,
            },
            max_stack: report.max_stack,
            has_kernel_frames: flags.cause.kernel_syscall_graph,
        }),
        excerpt: excerpt::live(flags, &report)?,
        report: record.is_none().then_some(report),
        why: flags.cause.why.then(|| why_options(flags)).transpose()?,
        as_strace: None,
    })
}

fn why_options(flags: &Flags) -> Result<why::Options> {
    let Flags { cause, filter, .. } = flags;
    if let Some(flag) = later_filter(flags) {
        bail!(
            "--why picks its failures in the kernel, where {flag} does not apply; use -e, --errno and --occurrence"
        );
    }
    ensure!(
        filter.path.is_empty() && filter.grep.is_none(),
        "--why picks its failures in the kernel, where -P and --grep do not apply; use -e, --errno and --occurrence"
    );
    Ok(why::Options {
        occurrences: joined(&cause.occurrence),
        stop: cause.stop,
        engine: cause.engine.unwrap_or(why::Engine::Auto),
        snapshot_size: cause.snapshot_size.unwrap_or(why::MAX_SNAPSHOT_SIZE),
    })
}
