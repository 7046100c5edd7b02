//! Whether a name from a JIT's file belongs to the code that a stack passed through.

use std::ops::RangeInclusive;

use crate::stacks::frame::Source;

/// What a jitdump or a perf map says last about an address.
#[derive(Clone, Debug)]
pub(super) struct Description {
    pub source: Source,
    /// It was written within these times. Only a jitdump gives the exact one.
    pub written: RangeInclusive<u64>,
    /// Other code was described at the address before.
    pub replaced_another: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Certainty {
    Fact,
    Guess,
}

impl Description {
    /// `None` if it cannot be about the code that was at the address at `time`. The memory there was
    /// last replaced at `renewed`, if ever.
    pub(super) fn certainty(&self, time: u64, renewed: Option<u64>) -> Option<Certainty> {
        let (earliest, latest) = (*self.written.start(), *self.written.end());
        if earliest > time || renewed.is_some_and(|renewed| latest < renewed) {
            return None;
        }
        let may_be_of_later_code = self.replaced_another && latest > time;
        let may_be_of_earlier_code = renewed.is_some_and(|renewed| earliest < renewed);
        Some(match may_be_of_later_code || may_be_of_earlier_code {
            true => Certainty::Guess,
            false => Certainty::Fact,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Certainty::{Fact, Guess};
    use super::*;

    #[test]
    fn a_name_is_a_fact_only_if_the_order_of_events_is_known() {
        for (replaced_another, time, renewed, expected) in [
            (false, 9, None, None),
            (false, 15, None, Some(Fact)),
            (true, 15, None, Some(Guess)),
            (true, 20, None, Some(Fact)),
            (false, 30, Some(5), Some(Fact)),
            (false, 30, Some(15), Some(Guess)),
            (false, 30, Some(25), None),
        ] {
            let description = Description {
                source: Source::default(),
                written: 10..=20,
                replaced_another,
            };
            let found = description.certainty(time, renewed);
            assert_eq!(found, expected, "{replaced_another} {time} {renewed:?}");
        }
    }
}
