//! One rule of `--inject`.

use crate::select::{HighNumbers, Patterns, Selection};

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
