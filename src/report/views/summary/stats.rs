//! The figures of one row.

use crate::report::write::clock::duration;
use crate::timeline::CallEvent;
use crate::wire::tally::{TALLY_BITS, Tally};

/// Each power of two is split into `1 << SPLIT_BITS` buckets, so a bucket's middle is within about
/// 3% of all in it, and there are fewer than a thousand buckets. A tally lies within one.
const SPLIT_BITS: u32 = TALLY_BITS - 1;

/// Of all the rows of a table together. Each takes 16 bytes, and as much again in spare capacity.
const MAX_COUNTS: usize = 4_000_000;

/// How many entries a table's [`Counts`] have asked for.
#[derive(Default)]
pub struct Room(usize);

impl Room {
    fn take(&mut self) -> bool {
        self.0 += 1;
        !self.has_run_out()
    }

    pub fn has_run_out(&self) -> bool {
        self.0 > MAX_COUNTS
    }
}

/// Counts by a small key, in its order. Most rows meet few keys.
#[derive(Default)]
pub struct Counts(pub Vec<(u16, u64)>);

impl Counts {
    /// Leaves out a new key for which there is no room.
    fn add(&mut self, key: u16, count: u64, room: &mut Room) {
        match self.0.binary_search_by_key(&key, |entry| entry.0) {
            Ok(found) => self.0[found].1 += count,
            Err(place) if room.take() => self.0.insert(place, (key, count)),
            Err(_) => {}
        }
    }

    fn merge(&mut self, other: Counts) {
        for (key, count) in other.0 {
            match self.0.binary_search_by_key(&key, |entry| entry.0) {
                Ok(found) => self.0[found].1 += count,
                Err(place) => self.0.insert(place, (key, count)),
            }
        }
    }

    fn total(&self) -> u64 {
        self.0.iter().map(|entry| entry.1).sum()
    }
}

#[derive(Default)]
pub struct Stats {
    pub calls: u64,
    errors: u64,
    pub errnos: Counts,
    pub read: u64,
    pub written: u64,
    pub times: Times,
}

impl Stats {
    pub fn add(&mut self, event: &CallEvent, room: &mut Room) {
        self.calls += 1;
        if let Some(errno) = event.call.errno() {
            self.errors += 1;
            self.errnos.add(errno, 1, room);
        }
        if let Some(nanos) = duration(event) {
            self.times.add(nanos, room);
        }
    }

    pub fn add_tally(&mut self, tally: &Tally, room: &mut Room) {
        let calls = u64::from(tally.calls);
        self.calls += calls;
        if tally.errno != 0 {
            self.errors += calls;
            self.errnos.add(tally.errno, calls, room);
        }
        self.times.merge(Times {
            total: tally.total,
            count: calls,
            min: tally.min.into(),
            max: tally.max.into(),
            squares: tally.squares.into(),
            histogram: Counts::default(),
        });
        let bucket = bucket(tally.min.into());
        self.times.histogram.add(bucket, calls, room);
    }

    /// Counts a call by the time that it is known to have taken, which may be only a part. Only
    /// the total of such times is kept.
    pub fn add_time(&mut self, nanos: u64) {
        self.calls += 1;
        self.times.total = self.times.total.saturating_add(nanos);
    }

    pub fn merge(&mut self, other: Stats) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.errnos.merge(other.errnos);
        self.read = self.read.saturating_add(other.read);
        self.written = self.written.saturating_add(other.written);
        self.times.merge(other.times);
    }

    pub fn errors(&self) -> u64 {
        self.errors
    }

    /// The errors that `errnos` had no room for.
    pub fn unlisted_errors(&self) -> u64 {
        self.errors - self.errnos.total()
    }
}

/// Of the calls whose duration is known, in nanoseconds.
#[derive(Default)]
pub struct Times {
    pub total: u64,
    count: u64,
    min: u64,
    max: u64,
    squares: u128,
    histogram: Counts,
}

impl Times {
    fn add(&mut self, nanos: u64, room: &mut Room) {
        self.min = if self.count == 0 {
            nanos
        } else {
            self.min.min(nanos)
        };
        self.max = self.max.max(nanos);
        self.count += 1;
        self.total = self.total.saturating_add(nanos);
        self.squares = self.squares.saturating_add(u128::from(nanos).pow(2));
        self.histogram.add(bucket(nanos), 1, room);
    }

    fn merge(&mut self, other: Times) {
        self.min = self.min().into_iter().chain(other.min()).min().unwrap_or(0);
        self.max = self.max.max(other.max);
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.squares = self.squares.saturating_add(other.squares);
        self.histogram.merge(other.histogram);
    }

    pub fn min(&self) -> Option<u64> {
        (self.count > 0).then_some(self.min)
    }

    pub fn max(&self) -> Option<u64> {
        (self.count > 0).then_some(self.max)
    }

    pub fn mean(&self) -> Option<u64> {
        self.total.checked_div(self.count)
    }

    /// The sample standard deviation.
    pub fn deviation(&self) -> Option<f64> {
        let spread = self.squares.saturating_sub(
            u128::from(self.total)
                .pow(2)
                .checked_div(self.count.into())?,
        );
        Some((spread as f64 / (self.count - 1).max(1) as f64).sqrt())
    }

    /// The standard error of the mean, in percent of it: what perf heads "stddev".
    pub fn relative_error(&self) -> Option<f64> {
        Some(100.0 * self.deviation()? * (self.count as f64).sqrt() / self.total.max(1) as f64)
    }

    /// By nearest rank. `None` if the histogram had no room for some of the times.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = (self.count * percent).div_ceil(100);
        if rank == self.count {
            return self.max();
        }
        if self.histogram.total() < self.count {
            return None;
        }
        let mut seen = 0;
        let (found, _) = self.histogram.0.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        Some(middle(*found).clamp(self.min, self.max))
    }
}

fn bucket(nanos: u64) -> u16 {
    let shift = (nanos | 1).ilog2().saturating_sub(SPLIT_BITS);
    (shift << SPLIT_BITS) as u16 + (nanos >> shift) as u16
}

fn middle(bucket: u16) -> u64 {
    let shift = (bucket >> SPLIT_BITS).saturating_sub(1);
    (u64::from(bucket - (shift << SPLIT_BITS)) << shift) + (1 << shift) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_near_what_it_holds() {
        let edges = (0..64).flat_map(|bit| [1 << bit, (1 << bit) + 1, u64::MAX >> bit]);
        for nanos in (0..5000).chain(edges) {
            assert!(
                middle(bucket(nanos)).abs_diff(nanos) <= nanos / 32,
                "{nanos}"
            );
        }
        assert!(bucket(u64::MAX) < 1000);
    }

    #[test]
    fn a_histogram_that_had_no_room_gives_no_percentile() {
        let (mut times, mut room) = (Times::default(), Room(MAX_COUNTS - 1));
        for nanos in [10, 10, 10, 5000, 5000, 5000, 5000, 9000] {
            times.add(nanos, &mut room);
        }
        assert!(room.has_run_out());
        assert_eq!((times.total, times.max()), (29_030, Some(9000)));
        assert_eq!(times.percentile(50), None);
    }

    #[test]
    fn figures_of_one_to_a_thousand_microseconds() {
        let mut times = Times::default();
        assert_eq!(
            (times.min(), times.percentile(50), times.deviation()),
            (None, None, None)
        );
        (1..=1000).for_each(|micros| times.add(micros * 1000, &mut Room::default()));
        assert_eq!(
            [times.min(), times.mean(), times.max()],
            [1000, 500_500, 1_000_000].map(Some)
        );
        assert_eq!(times.deviation().unwrap().round(), 288_819.0);
        assert_eq!(format!("{:.3}", times.relative_error().unwrap()), "1.825");
        for percent in [50, 99] {
            let exact = percent * 10_000;
            assert!(times.percentile(percent).unwrap().abs_diff(exact) <= exact / 32);
        }
    }
}
