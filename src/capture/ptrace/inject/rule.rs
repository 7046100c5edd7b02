//! One rule of `--inject`.

use crate::select::{HighNumbers, Patterns, Selection, Touched};

#[derive(Clone, Debug)]
pub struct Rule {
    pub calls: Selection,
    pub high_numbers: HighNumbers,
    pub paths: Option<Patterns>,
    pub when: Occurrences,
    /// What the call returns in place of running. An error is negated.
    pub result: Option<i64>,
    /// In nanoseconds.
    pub delay: Option<u64>,

    // Only strace's command line sets these.
    pub exit_delay: Option<u64>,
    /// Sent to the thread as it enters the call.
    pub signal: Option<i32>,
    pub touched: Option<Touched>,
    /// `when` counts the calls of each syscall in each thread by themselves.
    pub counts_apart: bool,
}

impl Rule {
    /// One that chooses all these calls, and does nothing to them.
    pub fn for_calls(calls: Selection) -> Rule {
        Rule {
            calls,
            high_numbers: HighNumbers::default(),
            paths: None,
            when: Occurrences::ALL,
            result: None,
            delay: None,
            exit_delay: None,
            signal: None,
            touched: None,
            counts_apart: false,
        }
    }
}

/// Which of the calls that match are chosen, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrences {
    pub first: u64,
    pub last: u64,
    /// At least 1.
    pub step: u64,
}

impl Occurrences {
    pub const ALL: Occurrences = Occurrences {
        first: 1,
        last: u64::MAX,
        step: 1,
    };

    pub fn contains(self, count: u64) -> bool {
        (self.first..=self.last).contains(&count) && (count - self.first).is_multiple_of(self.step)
    }
}
