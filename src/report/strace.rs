//! What strace's command line asks of a report, beyond what rtrace's own can.

use std::path::PathBuf;

use crate::select::{Descriptors, Touched};
use crate::timeline::CallEvent;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub statuses: Statuses,
    pub touched: Option<Touched>,

    /// False under `-c`.
    pub shows_calls: bool,
    /// Otherwise a line has its thread's id only while several threads share the output.
    pub always_shows_ids: bool,
    pub absolute: Option<Timestamps>,
    pub relative: Option<Precision>,
    pub durations: Option<Precision>,
    pub shows_numbers: bool,
    pub result_column: usize,
    /// The descriptors whose data is dumped.
    pub reads: Descriptors,
    pub writes: Descriptors,
    pub quiet: Quiet,

    /// The trace shares standard error with the messages, so these must wait their turn.
    pub to_stderr: bool,
    /// Print a call that has blocked, and print it again when it returns.
    pub shows_blocked_calls: bool,
    pub separate_files: Option<SeparateFiles>,
    pub table: Option<Table>,
}

impl Options {
    pub fn selects(&self, event: &CallEvent) -> bool {
        let has_status = match (event.call.ret, event.call.errno()) {
            _ if event.in_progress => self.statuses.detached,
            (None, _) => self.statuses.unfinished,
            (_, None) => self.statuses.successful,
            (_, Some(_)) => self.statuses.failed,
        };
        let touches = |touched: &Touched| touched.matches(&event.call);
        has_status && self.touched.as_ref().is_none_or(touches)
    }

    pub fn dumps_data(&self) -> bool {
        !self.reads.is_empty() || !self.writes.is_empty()
    }
}

/// The ways in which a call that is shown may end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statuses {
    pub successful: bool,
    pub failed: bool,
    /// Its thread ended in it.
    pub unfinished: bool,
    /// The trace ended in it.
    pub detached: bool,
}

impl Statuses {
    pub const ALL: Statuses = Statuses {
        successful: true,
        failed: true,
        unfinished: true,
        detached: true,
    };
    pub const SUCCESSFUL: Statuses = Statuses {
        successful: true,
        failed: false,
        unfinished: false,
        detached: false,
    };
    pub const FAILED: Statuses = Statuses {
        successful: false,
        failed: true,
        ..Statuses::SUCCESSFUL
    };
}

/// The messages that are left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quiet {
    pub attach: bool,
    pub personality: bool,
    pub exit: bool,
    pub path_resolution: bool,
    pub superseded: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Timestamps {
    pub format: TimeFormat,
    pub precision: Precision,
}

#[derive(Clone, Copy, Debug)]
pub enum TimeFormat {
    TimeOfDay,
    Unix,
}

/// How many decimals of a second are printed, from 0 to 9.
#[derive(Clone, Copy, Debug)]
pub struct Precision {
    pub digits: usize,
}

impl Precision {
    pub const SECONDS: Precision = Precision { digits: 0 };
    pub const MICROSECONDS: Precision = Precision { digits: 6 };
}

/// Each thread's lines go to `PREFIX.ID`.
#[derive(Clone, Debug)]
pub struct SeparateFiles {
    pub prefix: PathBuf,
    pub appends: bool,
}

/// The summary of `-c`.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Each with whether its heading speaks of wall-clock time.
    pub columns: Vec<(Column, bool)>,
    /// `None` leaves the rows in the order of their numbers.
    pub sort_by: Option<Column>,
    /// The nanoseconds to take off each call.
    pub overhead: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Percent,
    Total,
    Shortest,
    Longest,
    Average,
    Calls,
    Errors,
    Name,
}
