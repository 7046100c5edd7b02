//! What the user wants to see.

use regex::bytes::Regex;

use crate::select::{Outcome, Selection};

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
}

#[derive(Clone, Copy, Debug)]
pub struct SummaryOptions {
    pub by: GroupBy,
    /// Print the calls too.
    pub with_trace: bool,
    /// Count each errno under its row.
    pub errnos: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct WhyOptions {
    pub branches: bool,
    pub verbose: bool,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub selection: Selection,
    pub outcome: Outcome,
    /// In nanoseconds; 0 for any.
    pub min_duration: u64,
    /// Paths or globs, as typed.
    pub paths: Vec<std::ffi::OsString>,
    pub grep: Option<Regex>,
    pub max_events: Option<u64>,

    pub format: Format,
    pub color: bool,
    pub wall_clock: bool,
    pub describe_fds: bool,
    /// `None` if the user gave none.
    pub strsize: Option<u32>,
    pub show_zeros: bool,
    pub show_prefix: bool,
    /// False under `--no-inherit`.
    pub children: bool,

    pub summary: Option<SummaryOptions>,
    pub tree: bool,
    pub stacks: bool,
    pub max_stack: usize,
    pub why: Option<WhyOptions>,
}
