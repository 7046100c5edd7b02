//! A map from address ranges to values, in which the latest range wins.

use std::collections::BTreeMap;
use std::ops::Range;

/// A target can make ranges without end, so those past this many are not kept.
const MAX_RANGES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct RangeMap<T> {
    by_start: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self {
            by_start: BTreeMap::new(),
        }
    }
}

impl<T: Clone> RangeMap<T> {
    pub(super) fn get(&self, address: u64) -> Option<&T> {
        let (_, (end, value)) = self.by_start.range(..=address).next_back()?;
        (address < *end).then_some(value)
    }

    pub(super) fn overlaps(&self, range: &Range<u64>) -> bool {
        self.last_within(range).is_some()
    }

    /// The value of the last range that overlaps `range`.
    pub(super) fn last_within(&self, range: &Range<u64>) -> Option<&T> {
        let (_, (end, value)) = self.by_start.range(..range.end).next_back()?;
        (*end > range.start).then_some(value)
    }

    pub(super) fn insert(&mut self, range: Range<u64>, value: T) {
        self.remove(range.clone());
        if !range.is_empty() && self.by_start.len() < MAX_RANGES {
            self.by_start.insert(range.start, (range.end, value));
        }
    }

    /// What sticks out on either side of `range` stays.
    pub(super) fn remove(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &(end, _))) = self.by_start.range(..range.end).next_back()
            && end > range.start
            && let Some((_, value)) = self.by_start.remove(&start)
        {
            if end > range.end {
                self.by_start.insert(range.end, (end, value.clone()));
            }
            if start < range.start {
                self.by_start.insert(start, (range.start, value));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_an_array_for_every_three_small_ranges() {
        let ranges: Vec<_> = (0..6)
            .flat_map(|start| (start..7).map(move |end| start..end))
            .collect();
        for first in &ranges {
            for second in &ranges {
                for third in &ranges {
                    let (mut map, mut array) = (RangeMap::default(), [None; 8]);
                    for (value, range) in [first, second, third].into_iter().enumerate() {
                        map.insert(range.start as u64..range.end as u64, value);
                        array[range.clone()].fill(Some(value));
                    }
                    assert_eq!(std::array::from_fn(|at| map.get(at as u64).copied()), array);
                }
            }
        }
    }
}
