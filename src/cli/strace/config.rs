//! What strace's options mean together.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, getuid};
use rtrace_beauty::{FdWording, Spelling};

use super::settings::{Counted, Settings};
use super::table::Meaning;
use super::{usage, values};
use crate::capture::bpf::AttachmentChoice;
use crate::capture::{Backend, Request, StraceModes, Targets};
use crate::cli::config::DEFAULT_SPOOL_LIMIT;
use crate::cli::report_options::DEFAULT_MAX_STACK;
use crate::cli::{AsStrace, Live};
use crate::notice::notice;
use crate::output::Destination;
use crate::process::Command;
use crate::report::strace::{
    self, Column, Precision, Quiet, Statuses, Table, TimeFormat, Timestamps,
};
use crate::report::{self, Format};
use crate::select::{Outcome, Selection, Touched, unpadded};
use crate::stacks::{self, Unwind};

const DEFAULT_COLUMN: u32 = 40;
const EITHER_SUMMARY: &str = "(-c/--summary-only or -C/--summary)";

pub fn live(mut settings: Settings, argv: &[OsString]) -> Result<Live> {
    if argv.is_empty() && settings.pids.is_empty() {
        return Err(usage("must have PROG [ARGS] or -p PID"));
    }
    settings.check(argv)?;
    settings.warn();
    let report = settings.report(argv)?;
    let command = settings.command(argv)?;
    let request = settings.request(&report, command.is_some())?;
    Ok(Live {
        stacks: request.content.stacks.then_some(stacks::Options {
            has_kernel_frames: false,
            unwind: Unwind::Dwarf,
            max_stack: report.max_stack,
        }),
        as_strace: Some(AsStrace {
            announces_attach: !settings.messages_left_out(argv)?.attach,
        }),
        destination: settings.destination(),
        report: Some(report),
        excerpt: None,
        why: None,
        request,
        command,
    })
}

impl<T: Copy> Counted<T> {
    /// `names` are the two forms, for the error if both were given.
    fn resolve(&self, names: &str, of_letters: impl Fn(u8) -> T) -> Result<T> {
        let is_mixed = self.letters > 0 && self.long.is_some();
        ensure!(!is_mixed, "{names} cannot be provided simultaneously");
        Ok(self.long.unwrap_or(of_letters(self.letters)))
    }
}

impl Settings {
    fn follows(&self) -> bool {
        self.has(Meaning::Follow) || self.has(Meaning::OldFollow)
    }

    fn separates(&self) -> bool {
        self.follow_letters > 1 || self.has(Meaning::Separately)
    }

    fn summarises(&self) -> bool {
        self.has(Meaning::Summary) || self.has(Meaning::SummaryOnly)
    }

    fn prints_times(&self) -> bool {
        let times = [Meaning::Absolute, Meaning::Relative, Meaning::Durations];
        self.has(Meaning::Summary) && times.into_iter().any(|meaning| self.has(meaning))
    }

    /// The command of `-o '|CMD'`.
    fn reader(&self) -> Option<&OsStr> {
        match self.output.as_ref()?.as_bytes() {
            [b'|' | b'!', command @ ..] => Some(OsStr::from_bytes(command)),
            _ => None,
        }
    }

    fn check(&self, argv: &[OsString]) -> Result<()> {
        let exclusive = |first, second| format!("{first} and {second} are mutually exclusive");
        let needs_summary = |name| format!("{name} must be given with {EITHER_SUMMARY}");
        let mistakes = [
            (
                self.has(Meaning::Summary) && self.has(Meaning::SummaryOnly),
                exclusive("-c/--summary-only", "-C/--summary"),
            ),
            (
                self.summarises() && self.separates(),
                exclusive(EITHER_SUMMARY, "-ff/--output-separately"),
            ),
            (
                self.separates() && self.reader().is_some(),
                exclusive("piping the output", "-ff/--output-separately"),
            ),
            (
                self.has(Meaning::WallClock) && !self.summarises(),
                needs_summary("-w/--summary-wall-clock"),
            ),
            (
                self.has(Meaning::Columns) && !self.summarises(),
                needs_summary("-U/--summary-columns"),
            ),
            (
                self.has(Meaning::Argv0) && argv.is_empty(),
                "PROG [ARGS] must be specified with --argv0".into(),
            ),
        ];
        if let Some((_, message)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(usage(message));
        }
        ensure!(
            !self.has(Meaning::KillOnExit) || self.pids.is_empty(),
            "--kill-on-exit and -p/--attach are mutually exclusive options"
        );
        let mut columns = self
            .columns
            .iter()
            .flatten()
            .chain(self.sort_by.iter().flatten());
        ensure!(
            self.has(Meaning::WallClock) || !columns.any(|&(_, is_wall)| is_wall),
            "rtrace does not support the wall-* columns without -w, since it counts one kind of time"
        );
        Ok(())
    }

    /// Mentions the options that will do nothing.
    fn warn(&self) {
        let has = |meaning| self.has(meaning);
        let without_output = self.output.is_none();
        let warnings = [
            (
                has(Meaning::OldFollow) && has(Meaning::Follow),
                "deprecated option -F ignored",
            ),
            (
                has(Meaning::OldFollow) && !has(Meaning::Follow),
                "option -F is deprecated, please use -f/--follow-forks instead",
            ),
            (
                has(Meaning::Successful) && has(Meaning::Failed),
                "Only the last of -z/--successful-only/-Z/--failed-only options will take effect. \
                 See status qualifier for more complex filters.",
            ),
            (
                has(Meaning::SortBy) && !self.summarises(),
                "-S/--summary-sort-by has no effect without (-c/--summary-only or -C/--summary)",
            ),
            (
                has(Meaning::Append) && without_output,
                "-A/--output-append-mode has no effect without -o/--output",
            ),
            (
                has(Meaning::Separately) && without_output,
                "--output-separately has no effect without -o/--output",
            ),
            (
                has(Meaning::FrameLimit) && !has(Meaning::Stacks),
                "--stack-trace-frame-limit has no effect without -k/--stack-trace",
            ),
            (
                self.prints_times() && !has(Meaning::WallClock),
                "with -r, -t or -T, rtrace's table counts elapsed time, as under -w",
            ),
        ];
        let applying = warnings.into_iter().filter(|(applies, _)| *applies);
        applying.for_each(|(_, warning)| notice(warning));
        for (meaning, name) in [
            (Meaning::Stacks, "-k/--stack-trace"),
            (Meaning::Numbers, "-n/--syscall-number"),
            (Meaning::Relative, "-r/--relative-timestamps"),
            (Meaning::Absolute, "-t/--absolute-timestamps"),
            (Meaning::Durations, "-T/--syscall-times"),
            (Meaning::DecodeFds, "-y/--decode-fds"),
        ] {
            if has(meaning) && has(Meaning::SummaryOnly) {
                notice(format_args!("{name} has no effect with -c/--summary-only"));
            }
        }
    }

    fn messages_left_out(&self, argv: &[OsString]) -> Result<Quiet> {
        let least = u8::from(self.output.is_some() && !argv.is_empty());
        let of_letters = |count: u8| values::quiet_level(count.max(least));
        self.quiet.resolve("-q and -e quiet/--quiet", of_letters)
    }

    fn destination(&self) -> Destination {
        match (self.reader(), &self.output) {
            (Some(command), _) => Destination::Command(command.into()),
            (None, Some(path)) if !self.separates() => Destination::PlainFile {
                path: path.into(),
                appends: self.has(Meaning::Append),
            },
            _ => Destination::Stderr,
        }
    }

    fn command(&self, argv: &[OsString]) -> Result<Option<Command>> {
        ensure!(
            self.user.is_none() || getuid().is_root(),
            "You must be root to use the -u option"
        );
        let user = self.user.as_deref().map(values::identity).transpose()?;
        Ok((!argv.is_empty()).then(|| Command {
            argv: argv.to_vec(),
            user,
            own_session: false,
            environment: self.environment.clone(),
            argv0: self.argv0.clone(),
            as_strace: true,
        }))
    }

    fn report(&self, argv: &[OsString]) -> Result<report::Options> {
        let quiet = self.messages_left_out(argv)?;
        let statuses = self.statuses.unwrap_or(Statuses::ALL);
        let descriptors = self
            .descriptors
            .resolve("-y and --decode-fds", |count| count)?;
        let to_stderr = self.output.is_none();
        let separate = self.output.as_ref().filter(|_| self.separates());
        let has_several = self.follows() || self.pids.len() + usize::from(!argv.is_empty()) > 1;
        let strace = strace::Options {
            statuses,
            touched: self.touched(quiet),
            shows_calls: !self.has(Meaning::SummaryOnly),
            always_shows_ids: self.has(Meaning::AlwaysPid)
                || (has_several && !to_stderr && separate.is_none()),
            absolute: self
                .absolute
                .resolve("-t and --absolute-timestamps", timestamps_of_letters)?,
            relative: self.relative,
            durations: self.durations,
            shows_numbers: self.has(Meaning::Numbers),
            result_column: self.column.unwrap_or(DEFAULT_COLUMN) as usize,
            reads: self.reads.clone(),
            writes: self.writes.clone(),
            quiet,
            to_stderr,
            shows_blocked_calls: to_stderr && io::stderr().is_terminal(),
            separate_files: separate
                .map(|prefix| self.separate_files(prefix.as_ref()))
                .transpose()?,
            table: self.summarises().then(|| self.table()),
        };
        Ok(report::Options {
            selection: self.selection.clone().unwrap_or(Selection::ALL),
            signals: self.signals,
            // The kernel can apply these two, so that the other calls cost less.
            outcome: match statuses {
                Statuses::SUCCESSFUL => Outcome::Success,
                Statuses::FAILED => Outcome::Failure,
                _ => Outcome::Any,
            },
            max_events: self.syscall_limit,
            format: Format::Strace,
            describe_fds: descriptors > 0,
            strsize: self.strsize.map(|size| size.min(report::LARGEST_STRSIZE)),
            spelling: Spelling {
                fd_wording: if descriptors > 1 {
                    FdWording::Details
                } else {
                    FdWording::Links
                },
                ..self.spelling
            },
            children: self.follows(),
            stacks: self.has(Meaning::Stacks) && strace.shows_calls,
            max_stack: self.frame_limit.unwrap_or(DEFAULT_MAX_STACK) as usize,
            strace: Some(Box::new(strace)),
            ..report::Options::default()
        })
    }

    /// The files are made as threads appear, which is too late to keep the command from running.
    fn separate_files(&self, prefix: &Path) -> Result<strace::SeparateFiles> {
        let mut sample = prefix.as_os_str().to_owned();
        sample.push(".PID");
        let directory = Path::new(&sample).with_file_name(".");
        nix::unistd::access(&directory, nix::unistd::AccessFlags::W_OK)
            .map_err(|errno| anyhow!("Can't fopen '{}': {}", sample.display(), errno.desc()))?;
        Ok(strace::SeparateFiles {
            prefix: prefix.into(),
            appends: self.has(Meaning::Append),
        })
    }

    fn touched(&self, quiet: Quiet) -> Option<Touched> {
        let mut paths = Vec::new();
        for typed in &self.paths {
            paths.push(typed.as_bytes().to_vec());
            let real = fs::canonicalize(typed).map(|real| real.into_os_string());
            if let Some(real) = real.ok().filter(|real| real != typed) {
                if !quiet.path_resolution {
                    notice(format_args!(
                        "Requested path {typed:?} resolved into {real:?}"
                    ));
                }
                paths.push(real.into_vec());
            }
        }
        (!paths.is_empty() || self.fds.is_some()).then(|| Touched {
            paths,
            fds: self.fds.clone().unwrap_or_default(),
        })
    }

    fn table(&self) -> Table {
        use Column::{Average, Calls, Errors, Name, Percent, Total};
        let usual = [Percent, Total, Average, Calls, Errors, Name].map(|column| (column, false));
        Table {
            columns: self.columns.clone().unwrap_or(usual.into()),
            sort_by: self.sort_by.map_or(Some(Total), |key| Some(key?.0)),
            overhead: self.overhead,
        }
    }

    fn request(&mut self, report: &report::Options, has_command: bool) -> Result<Request> {
        let mut rules = std::mem::take(&mut self.rules);
        for rule in &mut rules {
            rule.calls.narrow(&report.selection);
            rule.touched = report
                .strace
                .as_ref()
                .and_then(|strace| strace.touched.clone());
        }
        // The kernel drops a signal that a tracer injects at a stop of the filter's.
        let seccomp_filter = self.has(Meaning::Seccomp)
            && self.can_filter(report)
            && rules.iter().all(|rule| rule.signal.is_none());
        let needs_ptrace = !rules.is_empty() || self.has(Meaning::KillOnExit);
        Ok(Request {
            backend: if needs_ptrace {
                Backend::Ptrace
            } else {
                chosen::<Backend>("RTRACE_BACKEND", "auto, bpf or ptrace")?
            },
            targets: self.targets(has_command)?,
            content: report::content(report),
            may_count: false,
            strace: StraceModes {
                takes_either_backend: true,
                leaves_new_threads: !self.follows(),
                leaves_running_children: true,
                traces_command: true,
                reports_stops: true,
                kills_on_exit: self.has(Meaning::KillOnExit) || seccomp_filter,
                measures_cpu_time: self.summarises()
                    && !self.has(Meaning::WallClock)
                    && !self.prints_times(),
            },
            seccomp_filter,
            rules,
            cpus: Vec::new(),
            filtered_pids: Vec::new(),
            ring_size: None,
            ring_count: None,
            spool_limit: DEFAULT_SPOOL_LIMIT,
            attachment: chosen::<AttachmentChoice>(
                "RTRACE_ATTACHMENT",
                "auto, probes, tracepoints, btf or classic",
            )?,
        })
    }

    /// Says why not, if `--seccomp-bpf` cannot be used.
    fn can_filter(&self, report: &report::Options) -> bool {
        let obstacle = if self.syscall_limit.is_some() {
            "--seccomp-bpf is not enabled because it is not compatible with --syscall-limit"
        } else if !self.pids.is_empty() {
            "--seccomp-bpf is not enabled for processes attached with -p"
        } else if !self.follows() {
            "--seccomp-bpf cannot be used without -f/--follow-forks, disabling"
        } else if report.selection == Selection::ALL {
            "Seccomp filter is requested but there are no syscalls to filter.  See -e trace to filter syscalls."
        } else {
            return true;
        };
        notice(obstacle);
        false
    }

    /// strace mentions each process that is not there, and goes on with the others.
    fn targets(&self, has_command: bool) -> Result<Targets> {
        let (mut missing, mut ids) = (Vec::new(), Vec::new());
        for &id in &self.pids {
            ensure!(
                id != std::process::id(),
                "cannot attach to {id}, which is the tracer itself"
            );
            if kill(Pid::from_raw(id as i32), None) == Err(Errno::ESRCH) {
                missing.push(anyhow!(
                    "attach: ptrace(PTRACE_SEIZE, {id}): No such process"
                ));
            } else if !ids.contains(&id) {
                ids.push(id);
            }
        }
        let last_word = missing.pop_if(|_| ids.is_empty() && !has_command);
        missing.iter().for_each(notice);
        let (processes, threads) = match last_word {
            Some(error) => return Err(error),
            None if ids.is_empty() => return Ok(Targets::Command),
            None if self.follows() => (ids, Vec::new()),
            None => (Vec::new(), ids),
        };
        Ok(Targets::Attach { processes, threads })
    }
}

fn timestamps_of_letters(count: u8) -> Option<Timestamps> {
    let (format, precision) = match count {
        0 => return None,
        1 => (TimeFormat::TimeOfDay, Precision::SECONDS),
        2 => (TimeFormat::TimeOfDay, Precision::MICROSECONDS),
        _ => (TimeFormat::Unix, Precision::MICROSECONDS),
    };
    Some(Timestamps { format, precision })
}

fn chosen<T: ValueEnum + Default>(variable: &str, choices: &str) -> Result<T> {
    match unpadded(&env::var(variable).unwrap_or_default()) {
        "" => Ok(T::default()),
        name => T::from_str(name, true)
            .map_err(|_| anyhow!("{variable} is '{name}', and must be {choices}")),
    }
}
