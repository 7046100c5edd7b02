//! Which signals the user wants, by `-e signal=`.

use anyhow::{Context, Result};
use rtrace_beauty::signal_name;

const LAST: i32 = 64;
/// The first real-time signal as `kill -l` counts them: glibc keeps 32 and 33 for itself.
const LIBC_RTMIN: i32 = 34;

/// A bit for each signal, from signal 1 up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signals(u64);

impl Signals {
    pub const ALL: Signals = Signals(u64::MAX);
    pub const NONE: Signals = Signals(0);

    pub fn contains(self, number: i32) -> bool {
        (1..=LAST).contains(&number) && self.0 >> (number - 1) & 1 != 0
    }

    /// A number that is no signal's is passed over.
    pub(super) fn of(numbers: &[i32]) -> Signals {
        let known = numbers
            .iter()
            .filter(|&&number| Signals::ALL.contains(number));
        Signals(known.fold(0, |bits, number| bits | 1 << (number - 1)))
    }

    pub(super) fn without(self, other: Signals) -> Signals {
        Signals(self.0 & !other.0)
    }

    pub(super) fn add(&mut self, word: &str) -> Result<()> {
        let upper = word.to_uppercase();
        let bit = |number: i32| 1u64 << (number - 1);
        self.0 |= match upper.strip_prefix("SIG").unwrap_or(&upper) {
            "ALL" => u64::MAX,
            "NONE" => 0,
            // A trace gives this name to 32, as strace does, and `kill` gives it to 34.
            "RTMIN" => bit(32) | bit(LIBC_RTMIN),
            name => bit(number_of(name).with_context(|| {
                format!("no signal is called '{word}'; give a name such as INT or RTMIN+3, or a number from 1 to {LAST}")
            })?),
        };
        Ok(())
    }
}

/// `name` is in upper case, and has no `SIG`.
pub(super) fn number_of(name: &str) -> Option<i32> {
    let count = |digits: &str| digits.parse::<u8>().ok().map(i32::from);
    let real_time = |number: &i32| (LIBC_RTMIN..=LAST).contains(number);
    if let Some(offset) = name.strip_prefix("RTMIN+") {
        return Some(LIBC_RTMIN + count(offset)?).filter(real_time);
    }
    if let Some(offset) = name.strip_prefix("RTMAX-") {
        return Some(LAST - count(offset)?).filter(real_time);
    }
    match name {
        "RTMAX" => Some(LAST),
        "IOT" => number_of("ABRT"),
        "CLD" => number_of("CHLD"),
        "POLL" => number_of("IO"),
        _ => (1..=LAST).find(|&number| {
            count(name) == Some(number)
                || signal_name(number).and_then(|full| full.strip_prefix("SIG")) == Some(name)
        }),
    }
}
