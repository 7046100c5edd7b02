//! The flags as typed. Their comments are the help text.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum, ValueHint};

use super::values::{self, List, Tidy, choice};
use crate::capture::Backend;
use crate::capture::bpf::AttachmentChoice;
use crate::report::{Format, Frames, GroupBy};
use crate::why::Engine;

pub const EXAMPLES: &str = "Examples:
  rtrace -e 'connect*' curl localhost    Where does it connect?
  rtrace -e %file --errno ENOENT make    What does it look for and not find?
  rtrace -p 1234 --duration 100 -k       Which lines make its slow calls?
  rtrace --by path git status            Which files does it read most?
  rtrace --why -e mount mount A B        Which kernel function refuses?";

/// Trace the syscalls of a command or of running processes, with their arguments decoded.
#[derive(Debug, Parser)]
#[command(
    name = "rtrace",
    version,
    override_usage = "rtrace [FLAGS] CMD [ARG]...\n       rtrace [FLAGS] -p PID | -t TID | -a | -u USER | -G CGROUP | -i FILE",
    after_help = EXAMPLES,
    help_template = "{about}\n\n{usage-heading} {usage}\n\n{all-args}{after-help}",
    args_override_self = true,
    hide_possible_values = true,
    disable_help_flag = true,
    disable_version_flag = true,
    max_term_width = 100
)]
pub struct Flags {
    #[command(flatten, next_help_heading = "Target")]
    pub target: TargetFlags,
    #[command(flatten, next_help_heading = "Select and filter")]
    pub filter: FilterFlags,
    #[command(flatten, next_help_heading = "Output")]
    pub output: OutputFlags,
    #[command(flatten, next_help_heading = "Report")]
    pub report: ReportFlags,
    #[command(flatten, next_help_heading = "Stacks and failures")]
    pub cause: CauseFlags,
    #[command(flatten, next_help_heading = "Other")]
    pub other: OtherFlags,
}

#[derive(Debug, Args)]
pub struct TargetFlags {
    /// Launch and trace, with its threads and children
    #[arg(value_name = "CMD", trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    /// Attach to processes and their descendants
    #[arg(short, long, value_name = "PID,…", value_parser = values::ids)]
    pub pid: Vec<List<u32>>,
    /// Attach to single threads
    #[arg(short, long, value_name = "TID,…", value_parser = values::ids)]
    pub tid: Vec<List<u32>>,
    /// Processes of that name, present and future
    #[arg(long, value_name = "GLOB,…", conflicts_with_all = ["pid", "tid", "all", "uid", "cgroup", "no_inherit", "input"])]
    pub name: Vec<String>,
    /// Every task in this PID namespace
    #[arg(short, long, alias = "all-cpus", conflicts_with_all = ["pid", "tid"])]
    pub all: bool,
    /// Every task of a user
    #[arg(short, long, value_name = "USER", conflicts_with_all = ["pid", "tid"], value_parser = values::user, value_hint = ValueHint::Username)]
    pub uid: Option<String>,
    /// Every task in a cgroup, systemd unit or container
    #[arg(short = 'G', long, conflicts_with_all = ["pid", "tid"])]
    pub cgroup: Option<PathBuf>,
    /// Only on these CPUs, as in 0,2-3; alone, every task there
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = values::cpus)]
    pub cpu: Vec<List<RangeInclusive<u32>>>,
    /// Follow threads, but no child processes
    #[arg(long)]
    pub no_inherit: bool,
    /// Accepted for strace's sake; children are followed anyway
    #[arg(short, hide = true, action = clap::ArgAction::Count)]
    pub follow: u8,
    /// Never trace these
    #[arg(long, value_name = "PID,…", value_parser = values::ids)]
    pub filter_pids: Vec<List<u32>>,
    /// Launch CMD as this user, or as UID:GID
    #[arg(long, value_name = "USER", requires = "command", value_parser = values::user, value_hint = ValueHint::Username)]
    pub run_as: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum FaultChoice {
    Maj,
    Min,
    All,
}

#[derive(Debug, Args)]
pub struct FilterFlags {
    /// Names, globs, %classes, /regex, SUBSYS:EVENT, signal=; ! negates
    #[arg(short, long, alias = "expr", value_name = "LIST")]
    pub event: Vec<String>,
    /// Page faults too: maj (default), min or all
    #[arg(short = 'F', long, value_name = "KIND", num_args = 0..=1, default_missing_value = "maj", value_parser = choice::<FaultChoice>())]
    pub pf: Option<FaultChoice>,
    /// No syscalls, only the other events
    #[arg(long)]
    pub no_syscalls: bool,
    /// Only calls that failed
    #[arg(short = 'Z', long)]
    pub failure: bool,
    /// Only calls that succeeded
    #[arg(short = 'z', long, conflicts_with_all = ["failure", "errno", "why"])]
    pub success: bool,
    /// Only these errors, by name or number
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, value_parser = values::errnos)]
    pub errno: Vec<List<u16>>,
    /// Only calls that took this long: 250us, 1.5s, or a number of ms
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub duration: Option<u64>,
    /// Only calls on this path or glob
    #[arg(short = 'P', long, value_hint = ValueHint::AnyPath)]
    pub path: Vec<OsString>,
    /// Only calls whose text matches
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub grep: Option<String>,
    /// Only events for which this holds: fd == 3 && count > 4096
    #[arg(long, value_name = "EXPR")]
    pub filter: Vec<String>,
    /// Leave out this much of the start
    #[arg(short = 'D', long, value_name = "TIME", value_parser = values::duration)]
    pub delay: Option<u64>,
    /// Report only after this event; also --switch-off
    #[arg(long, value_name = "EVENT")]
    pub switch_on: Option<String>,
    /// Stop reporting at this event, until that of --switch-on
    #[arg(long, hide = true, value_name = "EVENT")]
    pub switch_off: Option<String>,
    /// Show the events that turn a switch
    #[arg(long, hide = true)]
    pub show_on_off_events: bool,
    /// Keep only the last TIME; write it at the end, and on SIGUSR1
    #[arg(long, value_name = "TIME", conflicts_with_all = ["delay", "switch_on", "switch_off"], value_parser = values::duration)]
    pub last: Option<u64>,
    /// Cap on the memory of --last (default 128M)
    #[arg(long, hide = true, value_name = "SIZE", requires = "last", value_parser = values::bytes)]
    pub last_limit: Option<u64>,
    /// End after the first call whose text matches
    #[arg(
        long,
        value_name = "REGEX",
        allow_hyphen_values = true,
        conflicts_with = "why"
    )]
    pub until: Option<String>,
    /// Stop after N calls
    #[arg(long, value_name = "N", value_parser = Tidy(clap::value_parser!(u64).range(1..)))]
    pub max_events: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Color {
    #[default]
    Auto,
    Always,
    Never,
}

#[derive(Debug, Args)]
pub struct OutputFlags {
    /// Write here; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// perf (default), strace, json, perfetto, folded
    #[arg(long, value_name = "NAME", value_parser = choice::<Format>())]
    pub format: Option<Format>,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// -qq leaves out exits; -q is accepted for strace's sake
    #[arg(short, action = clap::ArgAction::Count)]
    pub quiet: u8,
    /// Wall-clock times
    #[arg(short = 'T', long)]
    pub time: bool,
    /// Print in the order of entry, within this time (default 2s)
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, default_missing_value = "2s", value_parser = values::duration)]
    pub sort_events: Option<u64>,
    /// Describe every descriptor, sockets too; -yy adds details
    #[arg(short = 'y', action = clap::ArgAction::Count)]
    pub describe_fds: u8,
    /// Bytes shown of a buffer (default 32)
    #[arg(long, value_name = "N", value_parser = Tidy(clap::value_parser!(u32).range(0..=65536)))]
    pub strsize: Option<u32>,
    /// Show every byte of a buffer in hex
    #[arg(long)]
    pub hex: bool,
    /// Show the variables of each exec; they may hold secrets
    #[arg(long)]
    pub env: bool,
    /// Show arguments that are zero
    #[arg(long)]
    pub show_zeros: bool,
    /// Show O_RDONLY, not RDONLY
    #[arg(long)]
    pub show_prefix: bool,
    /// auto (default), always or never
    #[arg(long, value_name = "WHEN", value_parser = choice::<Color>())]
    pub color: Option<Color>,
}

#[derive(Debug, Args)]
pub struct ReportFlags {
    /// A summary in place of the calls; also -c
    #[arg(short, short_alias = 'c', long)]
    pub summary: bool,
    /// The calls, then a summary
    #[arg(short = 'S', long)]
    pub with_summary: bool,
    /// Count each errno in the summary
    #[arg(long)]
    pub errno_summary: bool,
    /// Sum up by thread, syscall, path, errno, stack or cgroup
    #[arg(long, value_name = "KEY", value_parser = choice::<GroupBy>())]
    pub by: Option<GroupBy>,
    /// perf's name for --by: thread, total or cgroup
    #[arg(long, hide = true, value_name = "MODE", conflicts_with = "by", value_parser = choice::<SummaryMode>())]
    pub summary_mode: Option<SummaryMode>,
    /// Show N rows at most in each table of a summary; 0 shows all
    #[arg(long, hide = true, value_name = "N", value_parser = Tidy(clap::value_parser!(u32)))]
    pub max_summary: Option<u32>,
    /// Say what each blocked thread waits for, who holds it, and end
    #[arg(long)]
    pub waits: bool,
    /// The process tree, with argv, time and status
    #[arg(long)]
    pub tree: bool,
    /// At the end, the descriptors that were opened and never closed
    #[arg(long)]
    pub leaks: bool,
    /// What came out differently in two recordings
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    pub diff: Vec<PathBuf>,
    /// At the end, each thread's time on a CPU
    #[arg(long)]
    pub sched: bool,
    /// Save the trace in place of printing it
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Print a saved trace; - is standard input
    #[arg(short, long, value_name = "FILE", conflicts_with_all = [
        "command", "pid", "tid", "all", "uid", "cgroup", "filter_pids", "record", "stop", "inject",
        "cpu", "kernel_syscall_graph",
    ])]
    pub input: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SummaryMode {
    Thread,
    Total,
    Cgroup,
}

impl ReportFlags {
    pub fn grouping(&self) -> Option<GroupBy> {
        self.by.or(self.summary_mode.map(|mode| match mode {
            SummaryMode::Thread => GroupBy::Thread,
            SummaryMode::Total => GroupBy::Syscall,
            SummaryMode::Cgroup => GroupBy::Cgroup,
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum CallGraph {
    Fp,
    Dwarf,
}

#[derive(Debug, Args)]
pub struct CauseFlags {
    /// Show the stack of each call: native, Python, JIT
    #[arg(short = 'k')]
    pub stacks: bool,
    /// Unwind by dwarf (as -k) or, cheaper, by fp
    #[arg(long, value_name = "HOW", value_parser = choice::<CallGraph>())]
    pub call_graph: Option<CallGraph>,
    /// As -k, with N frames at most (default 1024)
    #[arg(long, value_name = "N", value_parser = Tidy(clap::value_parser!(u32).range(1..)))]
    pub max_stack: Option<u32>,
    /// As -k, and only events with N frames or more
    #[arg(long, hide = true, value_name = "N", value_parser = Tidy(clap::value_parser!(u32)))]
    pub min_stack: Option<u32>,
    /// As -k: own (default on a terminal) or all
    #[arg(long, value_name = "WHICH", value_parser = choice::<Frames>())]
    pub frames: Option<Frames>,
    /// As -k, with the kernel's frames at each call's exit
    #[arg(long)]
    pub kernel_syscall_graph: bool,
    /// Say who woke each call that slept
    #[arg(long)]
    pub wakers: bool,
    /// Show the kernel's path to a failure
    #[arg(long)]
    pub why: bool,
    /// Which failures (default: the first)
    #[arg(long, value_name = "N,…", requires = "why", value_parser = values::occurrences)]
    pub occurrence: Vec<List<u32>>,
    /// With --why or --until, leave the process stopped, and end
    #[arg(long)]
    pub stop: bool,
    /// auto (default), pt or probes
    #[arg(long, value_name = "NAME", requires = "why", value_parser = choice::<Engine>())]
    pub engine: Option<Engine>,
    /// Size of the Intel PT window, under 64K
    #[arg(long, value_name = "BYTES", requires = "why", value_parser = values::snapshot_size)]
    pub snapshot_size: Option<u32>,
    /// List Intel PT's branches
    #[arg(long)]
    pub branches: bool,
}

#[derive(Debug, Args)]
pub struct OtherFlags {
    /// auto (default), bpf, or ptrace, which needs no privilege
    #[arg(long, env = "RTRACE_BACKEND", hide_env = true, value_name = "NAME", value_parser = choice::<Backend>())]
    pub backend: Option<Backend>,
    /// With ptrace, stop only at the selected calls
    #[arg(long)]
    pub seccomp_bpf: bool,
    /// CALLS:error=E, :retval=N or :delay=TIME; :when=N[+], :path=GLOB
    #[arg(long, value_name = "RULE")]
    pub inject: Vec<String>,
    /// Ring size, in pages or with K, M, G
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_size)]
    pub mmap_pages: Option<usize>,
    /// Room for unread trace data (default 1G; 0: ring only)
    #[arg(long, value_name = "SIZE", value_parser = values::bytes)]
    pub spool_limit: Option<u64>,
    /// How many rings (default: one for four CPUs)
    #[arg(long, hide = true, value_name = "N", value_parser = Tidy(clap::value_parser!(u32).range(1..=64)))]
    pub rings: Option<u32>,
    /// Where BPF attaches: auto, probes, tracepoints, btf or classic
    #[arg(long, hide = true, env = "RTRACE_ATTACHMENT", value_name = "KIND", value_parser = choice::<AttachmentChoice>())]
    pub attachment: Option<AttachmentChoice>,
    /// List the syscalls, or tracepoints such as 'sched:*'
    #[arg(long, value_name = "LIST", num_args = 0..=1, default_missing_value = "all")]
    pub list: Option<String>,
    /// Say what this kernel and user can do
    #[arg(long)]
    pub check: bool,
    /// Print completions for bash, zsh or fish
    #[arg(long, value_name = "SHELL", value_parser = choice::<clap_complete::Shell>())]
    pub completions: Option<clap_complete::Shell>,
    /// Take strace's options from here on; it must come first
    #[arg(long)]
    pub strace: bool,
    /// Print this page
    #[arg(long, hide = true)]
    pub man: bool,
    /// Diagnostics; with --why, the whole tree
    #[arg(short, long)]
    pub verbose: bool,
    /// Print this help
    #[arg(short, long, action = clap::ArgAction::HelpShort)]
    help: Option<bool>,
    /// Print the version
    #[arg(short = 'V', long, action = clap::ArgAction::Version)]
    version: Option<bool>,
}
