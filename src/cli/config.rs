//! What the flags mean together.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{Gid, Uid, User};
use regex::bytes::Regex;
use rtrace_beauty::{FdWording, Hex, Spelling};

use super::flags::{AttachmentChoice, CallGraph, Color, Flags, TargetFlags};
use super::inject;
use super::kernel_events;
use super::manual::{completions, man_page};
use super::overwrite;
use super::strace_hints::{STRSIZE_HINT, is_number};
use super::values::joined;
use super::window;
use crate::capture::bpf::Attachment;
use crate::capture::{Backend, Request, Targets};
use crate::notice::notice;
use crate::output::Destination;
use crate::process::{Command, Identity};
use crate::report::{self, Expression, Format, Frames, GroupBy, SummaryOptions, WhyOptions};
use crate::select::{
    Events, FIRST_HIGH_NUMBER, HighNumbers, Outcome, Selection, TracepointPatterns, bad_regex,
    unpadded,
};
use crate::stacks::{self, Unwind};
use crate::why;

pub(super) const DEFAULT_SPOOL_LIMIT: u64 = 1 << 30;
pub(super) const DEFAULT_MAX_STACK: u32 = 1024;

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
    /// With a recording, the syscalls are those of the machine that made it.
    List(Box<(Selection, TracepointPatterns)>, Option<PathBuf>),
    Check(Backend, Option<Attachment>),
    Print(Vec<u8>),
}

pub struct Live {
    pub request: Request,
    pub command: Option<Command>,
    pub destination: Destination,
    /// `None` when recording.
    pub report: Option<report::Options>,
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
        } else if flags.other.man {
            Action::Print(man_page()?)
        } else if flags.other.check {
            Action::Check(flags.other.backend.unwrap_or_default(), attachment(&flags))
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
            filtered_pids: joined(&flags.target.filter_pids),
            ring_size: flags.other.mmap_pages,
            ring_count: flags.other.rings,
            spool_limit: flags.other.spool_limit.unwrap_or(DEFAULT_SPOOL_LIMIT),
            attachment: attachment(flags),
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
        report: record.is_none().then_some(report),
        why: flags.cause.why.then(|| why_options(flags)).transpose()?,
        as_strace: None,
    })
}

/// Refuses what ptrace cannot do, if that is what was asked for.
fn backend(flags: &Flags, options: &report::Options, targets: &Targets) -> Result<Backend> {
    let backend = flags.other.backend.unwrap_or_default();
    let injects = !flags.other.inject.is_empty();
    ensure!(
        !injects || backend != Backend::Bpf,
        "--inject needs ptrace, but --backend or RTRACE_BACKEND asks for bpf"
    );
    let for_events = kernel_events::beyond_ptrace(flags, options);
    if backend != Backend::Ptrace && !injects {
        // These must not fall back on ptrace.
        return Ok(for_events.map_or(backend, |_| Backend::Bpf));
    }
    let target = &flags.target;
    let beyond_ptrace = [
        (target.all, "-a"),
        (target.uid.is_some(), "-u"),
        (target.cgroup.is_some(), "-G"),
        (flags.cause.why, "--why"),
    ];
    let flag = beyond_ptrace.iter().find(|(given, _)| *given);
    if let Some(flag) = flag.map(|(_, flag)| *flag).or(for_events.as_deref()) {
        let other = if injects {
            "--inject, which needs ptrace"
        } else {
            "ptrace"
        };
        bail!("{flag} needs BPF, and does not work with {other}");
    }
    if flags.other.seccomp_bpf && !matches!(targets, Targets::Command) {
        notice(
            "--seccomp-bpf has no effect, since no filter can be put on a process that is running",
        );
    }
    Ok(Backend::Ptrace)
}

fn attachment(flags: &Flags) -> Option<Attachment> {
    match flags.other.attachment? {
        AttachmentChoice::Btf => Some(Attachment::Btf),
        AttachmentChoice::Classic => Some(Attachment::Classic),
        AttachmentChoice::Auto => None,
    }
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

/// The first that is given of these filters, which neither the kernel nor a recorder applies.
fn later_filter(Flags { cause, filter, .. }: &Flags) -> Option<&'static str> {
    let filters = [
        (!filter.filter.is_empty(), "--filter"),
        (filter.delay.is_some(), "-D"),
        (filter.switch_on.is_some(), "--switch-on"),
        (filter.switch_off.is_some(), "--switch-off"),
        (cause.min_stack.is_some(), "--min-stack"),
    ];
    filters.iter().find(|(given, _)| *given).map(|it| it.1)
}

/// A flag that only shapes the printing would silently do nothing to a recording.
fn check_recordable(
    flags: &Flags,
    options: &report::Options,
    destination: &Destination,
) -> Result<()> {
    let Flags {
        filter,
        output,
        report,
        ..
    } = flags;
    let for_printing = [
        (output.output.is_some(), "-o"),
        (output.format.is_some() || output.json, "a format"),
        // This is how a recording is asked to hold cgroups.
        (
            (options.summary.is_some() && !options.groups_by(GroupBy::Cgroup))
                || report.with_summary
                || report.errno_summary
                || report.max_summary.is_some(),
            "a summary",
        ),
        (report.tree, "--tree"),
        (output.hex, "--hex"),
        (output.sort_events.is_some(), "--sort-events"),
        (flags.cause.frames.is_some(), "--frames"),
        (!filter.path.is_empty(), "-P"),
        (filter.grep.is_some(), "--grep"),
        (filter.max_events.is_some(), "--max-events"),
        (options.signals.is_some(), "-e signal="),
        (!options.exits, "-qq"),
    ];
    let given = for_printing.iter().find(|(given, _)| *given);
    if let Some(what) = given.map(|it| it.1).or(later_filter(flags)) {
        bail!("--record prints nothing, so {what} has no effect; use it later, with -i");
    }
    ensure!(
        !destination.is_terminal(),
        "a recording is binary; send it to a file or a pipe"
    );
    if options.high_numbers != HighNumbers::default() {
        notice(format_args!(
            "a recording takes all syscall numbers from {FIRST_HIGH_NUMBER} up, or none; give the same -e with -i"
        ));
    }
    Ok(())
}

fn targets(flags: &TargetFlags) -> Result<Targets> {
    let has_ids = !flags.pid.is_empty() || !flags.tid.is_empty();
    let is_by_cpu = !flags.cpu.is_empty() && !has_ids;
    Ok(
        if flags.all || is_by_cpu || flags.uid.is_some() || flags.cgroup.is_some() {
            let uid = |name: &str| {
                name.parse()
                    .or_else(|_| find_user(name).map(|user| user.uid.as_raw()))
            };
            Targets::Everyone {
                uid: flags.uid.as_deref().map(uid).transpose()?,
                cgroup: flags.cgroup.clone(),
            }
        } else if has_ids {
            if let Some(word) = flags.command.first().and_then(|word| word.to_str())
                && is_number(word)
                && overwrite::find_program(word.as_ref()).is_none()
            {
                bail!(
                    "there is no command '{word}'; to give several ids, quote them, as in -p \"$(pidof NAME)\""
                );
            }
            let (processes, threads) = (joined(&flags.pid), joined(&flags.tid));
            let filtered = joined(&flags.filter_pids);
            if let Some(id) = processes
                .iter()
                .chain(&threads)
                .find(|id| filtered.contains(id))
            {
                notice(format_args!(
                    "{id} is in --filter-pids too, so its own calls are not shown"
                ));
            }
            Targets::Attach { processes, threads }
        } else {
            ensure!(
                !flags.command.is_empty(),
                "nothing to trace: give a command, or one of -p, -t, -a, -u and -G. See `rtrace --help`."
            );
            Targets::Command
        },
    )
}

fn identity(text: &str) -> Result<Identity> {
    let Some((uid, gid)) = text.split_once(':') else {
        let user =
            find_user(text).map_err(|error| anyhow!("{error}; --run-as also takes UID:GID"))?;
        return Ok(Identity {
            uid: user.uid,
            gid: user.gid,
            name: Some(user.name),
        });
    };
    // To the kernel, all ones is no id.
    let id = |text: &str| text.trim().parse().ok().filter(|&id| id != u32::MAX);
    let (uid, gid) = id(uid).zip(id(gid)).with_context(|| {
        format!("--run-as takes a user, or two numbers as in 1000:1000, not '{text}'")
    })?;
    Ok(Identity {
        uid: Uid::from_raw(uid),
        gid: Gid::from_raw(gid),
        name: None,
    })
}

fn find_user(name: &str) -> Result<User> {
    let user = match name.parse() {
        Ok(uid) => User::from_uid(Uid::from_raw(uid)),
        Err(_) => User::from_name(name),
    };
    user.ok()
        .flatten()
        .with_context(|| format!("no such user: {name}"))
}

pub(super) fn parse_events(flags: &Flags, lists: &[String]) -> Result<Events> {
    match flags.report.input {
        Some(_) => Events::parse(lists),
        None => Events::parse_live(lists),
    }
}

fn report_options(flags: &Flags, destination: &Destination) -> Result<report::Options> {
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
        max_events: filter.max_events,
        format,
        color: match output.color.unwrap_or_default() {
            Color::Auto => destination.is_terminal() && terminal_takes_color(),
            choice => choice == Color::Always,
        },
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
        verbose: flags.other.verbose,
        strace: None,
    };
    ensure!(
        options.min_stack <= options.max_stack,
        "--min-stack is above --max-stack, which is {}",
        options.max_stack
    );
    report::check(&options)?;
    Ok(options)
}

fn terminal_takes_color() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}
