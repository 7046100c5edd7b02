//! Every option of strace 7.2, whether it works here or is refused.

use Meaning::*;
use Takes::*;

pub struct Spec {
    pub short: Option<char>,
    pub long: &'static [&'static str],
    pub takes: Takes,
    pub meaning: Meaning,
    /// For an option that is refused, this is what to use in its place, if anything.
    pub help: &'static str,
}

/// Each kind of value has the name that the help gives it.
#[derive(Clone, Copy)]
pub enum Takes {
    Nothing,
    Value(&'static str),
    /// The long form may have a value after `=`.
    ValueIfLong(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Refused,
    Abbrev,
    Absolute,
    AlwaysPid,
    Append,
    Argv0,
    Attach,
    Color,
    Column,
    Columns,
    Constants,
    DecodeFds,
    Durations,
    Environment,
    Expression,
    Failed,
    Fault,
    Follow,
    FrameLimit,
    Help,
    Hex,
    Inject,
    KillOnExit,
    Numbers,
    OldFollow,
    Output,
    Overhead,
    Path,
    Quiet,
    Raw,
    Read,
    Relative,
    Seccomp,
    Separately,
    Signals,
    SortBy,
    Stacks,
    Status,
    StringLimit,
    Successful,
    Summary,
    SummaryOnly,
    SyscallLimit,
    Trace,
    TraceFds,
    Unabridged,
    User,
    Verbose,
    Version,
    WallClock,
    Write,
}

const fn spec(
    short: Option<char>,
    long: &'static [&'static str],
    takes: Takes,
    meaning: Meaning,
    help: &'static str,
) -> Spec {
    Spec {
        short,
        long,
        takes,
        meaning,
        help,
    }
}

/// In the order in which strace lists the long options that an ambiguous word could mean.
#[rustfmt::skip]
pub static OPTIONS: &[Spec] = &[
    spec(Some('a'), &["columns"], Value("COLUMN"), Column, "Align results at this column (default 40)"),
    spec(Some('A'), &["output-append-mode"], Nothing, Append, "Append to the file of -o"),
    spec(Some('b'), &["detach-on"], Value("SYSCALL"), Refused, ""),
    spec(Some('c'), &["summary-only"], Nothing, SummaryOnly, "Count calls, errors and time, and print only that table"),
    spec(Some('C'), &["summary"], Nothing, Summary, "Print the calls, and then the table"),
    spec(Some('d'), &["debug"], Nothing, Refused, ""),
    spec(Some('D'), &["daemonize", "daemonised", "daemonized"], ValueIfLong("HOW"), Refused, ""),
    spec(Some('e'), &[], Value("EXPR"), Expression, "NAME=SET is --NAME=SET, and SET alone is --trace=SET"),
    spec(Some('E'), &["env"], Value("VAR[=VALUE]"), Environment, "Set or remove a variable of the command"),
    spec(Some('f'), &["follow-forks"], Nothing, Follow, "Trace new threads and children; -ff adds --output-separately"),
    spec(Some('F'), &[], Nothing, OldFollow, "An old name of -f"),
    spec(None, &["output-separately"], Nothing, Separately, "Write a file FILE.PID for each thread"),
    spec(Some('h'), &["help"], Nothing, Help, "Print this help"),
    spec(Some('i'), &["instruction-pointer"], Nothing, Refused, "-k shows where each call was made"),
    spec(Some('I'), &["interruptible"], Value("WHEN"), Refused, ""),
    spec(None, &["kill-on-exit"], Nothing, KillOnExit, "Kill the traced processes if the tracer ends; uses ptrace"),
    spec(Some('k'), &["stack-trace", "stack-traces"], ValueIfLong("symbol|source"), Stacks, "Print the stack of each call"),
    spec(None, &["stack-trace-frame-limit"], Value("N"), FrameLimit, "Print at most N frames"),
    spec(None, &["syscall-limit"], Value("N"), SyscallLimit, "Detach after N calls"),
    spec(Some('n'), &["syscall-number"], Nothing, Numbers, "Print the number of each syscall"),
    spec(Some('N'), &["arg-names"], Nothing, Refused, "rtrace's own format names the arguments"),
    spec(Some('o'), &["output"], Value("FILE"), Output, "Write to FILE, or to a command as '|CMD'"),
    spec(Some('O'), &["summary-syscall-overhead"], Value("TIME"), Overhead, "Take TIME off each call in the table"),
    spec(Some('p'), &["attach"], Value("PID"), Attach, "Attach to running processes"),
    spec(Some('P'), &["trace-path"], Value("PATH"), Path, "Only calls that name PATH, or a descriptor of it"),
    spec(Some('r'), &["relative-timestamps"], ValueIfLong("PRECISION"), Relative, "Print the time since the line before"),
    spec(Some('s'), &["string-limit"], Value("N"), StringLimit, "Print N bytes of a string (default 32, at most 65536)"),
    spec(Some('S'), &["summary-sort-by"], Value("COLUMN"), SortBy, "Sort the table by time, calls, errors, name or nothing"),
    spec(Some('t'), &["absolute-timestamps", "timestamps"], ValueIfLong("FORMAT"), Absolute, "Print the time; -tt with microseconds, -ttt since 1970"),
    spec(Some('T'), &["syscall-times"], ValueIfLong("PRECISION"), Durations, "Print how long each call took"),
    spec(Some('u'), &["user"], Value("USER"), User, "Run the command as USER, or as UID:GID"),
    spec(Some('U'), &["summary-columns"], Value("COLUMNS"), Columns, "Choose the columns of the table"),
    spec(Some('v'), &["no-abbrev"], Nothing, Unabridged, "Print whole structs, and the environment"),
    spec(Some('V'), &["version"], Nothing, Version, "Print the version"),
    spec(Some('w'), &["summary-wall-clock"], Nothing, WallClock, "Count elapsed time in the table, and not CPU time"),
    spec(Some('x'), &["strings-in-hex"], ValueIfLong("WHICH"), Hex, "Print strings that are not ASCII in hex; -xx all strings"),
    spec(Some('X'), &["const-print-style"], Value("STYLE"), Constants, "Print constants as raw, abbrev or verbose"),
    spec(None, &["pidns-translation"], Nothing, Refused, ""),
    spec(Some('Y'), &[], Nothing, Refused, "rtrace's own format names each task"),
    spec(Some('z'), &["successful-only"], Nothing, Successful, "Only calls that succeeded"),
    spec(Some('Z'), &["failed-only", "failing-only"], Nothing, Failed, "Only calls that failed"),
    spec(None, &["seccomp-bpf"], Nothing, Seccomp, "With -f under ptrace, stop only at the selected calls"),
    spec(None, &["tips"], ValueIfLong("WHICH"), Refused, ""),
    spec(None, &["argv0"], Value("NAME"), Argv0, "Set the command's argv[0]"),
    spec(None, &["always-show-pid"], Nothing, AlwaysPid, "Start every line with the id of its thread"),
    spec(None, &["color"], Value("WHEN"), Color, "Only never and auto, which give no colour"),
    spec(None, &["trace"], Value("SET"), Trace, "Only these syscalls: NAME, ?NAME, %CLASS or /REGEX; ! negates"),
    spec(None, &["trace-fds"], Value("SET"), TraceFds, "Only calls on these descriptors"),
    spec(None, &["abbrev"], Value("SET"), Abbrev, "Only all, and none, which is -v"),
    spec(None, &["verbose"], Value("SET"), Verbose, "Only all, which is the default"),
    spec(None, &["raw"], Value("SET"), Raw, "Only none, which is the default"),
    spec(None, &["signals"], Value("SET"), Signals, "Only these signals"),
    spec(None, &["status"], Value("SET"), Status, "Only calls that are successful, failed, unfinished or detached"),
    spec(None, &["read"], Value("SET"), Read, "Dump the data that is read from these descriptors"),
    spec(None, &["write"], Value("SET"), Write, "Dump the data that is written to these descriptors"),
    spec(None, &["fault"], Value("RULE"), Fault, "As --inject, with error=ENOSYS by default"),
    spec(None, &["inject"], Value("RULE"), Inject, "SET:error=E, :retval=N, :signal=S, :delay_enter=T, :delay_exit=T, :when=N; uses ptrace"),
    spec(None, &["kvm"], Value("WHAT"), Refused, ""),
    spec(None, &["namespace"], ValueIfLong("WHAT"), Refused, ""),
    spec(Some('q'), &["quiet", "silent", "silence"], ValueIfLong("SET"), Quiet, "Leave out messages about attaching; -qq exits too, -qqq all"),
    spec(Some('y'), &["decode-fds"], ValueIfLong("path|all"), DecodeFds, "Print the path of each descriptor; -yy sockets and devices too"),
    spec(None, &["decode-pids"], Value("SET"), Refused, "rtrace's own format names each task"),
    spec(None, &["secontext"], ValueIfLong("WHAT"), Refused, ""),
];

/// What may stand before `=` in a value of `-e`. The first name of each is its long option.
const QUALIFIERS: [&[&str]; 16] = [
    &["trace", "t"],
    &["trace-fds", "trace-fd", "fds", "fd"],
    &["abbrev", "a"],
    &["verbose", "v"],
    &["raw", "x"],
    &["signals", "signal", "s"],
    &["status"],
    &["quiet", "silent", "silence", "q"],
    &["read", "reads", "r"],
    &["write", "writes", "w"],
    &["fault"],
    &["inject"],
    &["kvm"],
    &["namespace"],
    &["decode-fds", "decode-fd"],
    &["decode-pids", "decode-pid"],
];

/// The option that `-e NAME=` stands for.
pub fn qualifier(name: &str) -> Option<&'static Spec> {
    let names = QUALIFIERS.iter().find(|names| names.contains(&name))?;
    OPTIONS.iter().find(|spec| spec.long.contains(&names[0]))
}

impl Spec {
    /// With their dashes.
    pub fn names(&self) -> Vec<String> {
        let short = self.short.iter().map(|letter| format!("-{letter}"));
        let long = self.long.iter().map(|name| format!("--{name}"));
        short.chain(long).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_docs_list_every_option_as_working_or_refused() {
        let page = include_str!("../../../docs/switching.md");
        let (_, table) = page.split_once("### Every option").unwrap();
        let (table, _) = table.split_once("\n## ").unwrap();
        let rows = table.lines().filter(|line| line.starts_with("| `"));
        let documented = rows.flat_map(|row| {
            let cells: Vec<&str> = row.split('|').map(str::trim).collect();
            assert!(["Works", "Partly", "Refused"].contains(&cells[2]), "{row}");
            let is_refused = cells[2] == "Refused";
            let names = cells[1].split(", ");
            names.map(move |name| (name.trim_matches('`').to_owned(), is_refused))
        });
        let known = OPTIONS.iter().flat_map(|spec| {
            let is_refused = spec.meaning == Refused;
            spec.names().into_iter().map(move |name| (name, is_refused))
        });
        assert_eq!(BTreeMap::from_iter(documented), BTreeMap::from_iter(known));
    }
}
