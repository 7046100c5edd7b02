//! The clock of the records: `CLOCK_MONOTONIC` as the kernel has it, outside any time namespace.

use std::fs;
use std::sync::LazyLock;

use nix::sys::time::TimeSpec;
use nix::time::{ClockId, clock_getres, clock_gettime};

const SECOND: i64 = 1_000_000_000;

static NAMESPACE_OFFSET: LazyLock<i64> = LazyLock::new(|| {
    monotonic_offset(&fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default())
});

/// In nanoseconds, from the text of a task's `timens_offsets`.
pub fn monotonic_offset(offsets: &str) -> i64 {
    let monotonic = offsets
        .lines()
        .find_map(|line| line.strip_prefix("monotonic"))
        .unwrap_or_default();
    let numbers = monotonic
        .split_whitespace()
        .filter_map(|number| number.parse::<i64>().ok());
    numbers
        .zip([SECOND, 1])
        .map(|(number, unit)| number * unit)
        .sum()
}

fn read(clock: ClockId) -> i64 {
    clock_gettime(clock).map_or(0, |time| time.tv_sec() * SECOND + time.tv_nsec())
}

pub fn now() -> u64 {
    (read(ClockId::CLOCK_MONOTONIC) - *NAMESPACE_OFFSET) as u64
}

/// False if the clock may move only with the kernel's tick, so that successive events share a time.
pub fn is_fine() -> bool {
    clock_getres(ClockId::CLOCK_MONOTONIC).is_ok_and(|step| step == TimeSpec::new(0, 1))
}

/// What to add to [`now`] to get nanoseconds since the Unix epoch.
pub fn offset_to_wall_clock() -> i64 {
    let now = now() as i64;
    read(ClockId::CLOCK_REALTIME) - now
}
