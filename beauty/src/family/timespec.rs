//! Times, as many families pass them. The `_time64` calls of 32-bit programs take a `Timespec64`.

use crate::prelude::*;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Timespec {
    pub sec: i64,
    pub nsec: i64,
}

impl Struct for Timespec {
    layouts!(Longs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("tv_sec").int(self.sec);
            out.field("tv_nsec").uint(self.nsec as u64);
        });
    }
}

pub type Timespec64 = Wide<Timespec>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Timeval {
    pub sec: i64,
    pub usec: i64,
}

impl Struct for Timeval {
    layouts!(Longs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("tv_sec").int(self.sec);
            out.field("tv_usec").uint(self.usec as u64);
        });
    }
}

/// Remarks on a time with its date in UTC, unless it is zero or no date. `fraction` has `digits`
/// decimal places.
pub fn comment_date(seconds: i64, fraction: u64, digits: u32, out: &mut dyn Sink) {
    write_date(Group::Comment, seconds, fraction, digits, out);
}

/// The same, as a remark of either kind.
pub fn write_date(remark: Group, seconds: i64, fraction: u64, digits: u32, out: &mut dyn Sink) {
    if (seconds, fraction) == (0, 0) || fraction >= 10u64.pow(digits) {
        return;
    }
    let (year, month, day) = civil_date(seconds.div_euclid(86400));
    if i32::try_from(year - 1900).is_err() {
        return;
    }
    let time = seconds.rem_euclid(86400);
    let (hour, minute, second) = (time / 3600, time / 60 % 60, time % 60);
    let date = format_args!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}");
    let width = digits as usize;
    out.group(remark, |out| match fraction {
        0 => out.word(format_args!("{date}+0000")),
        _ => out.word(format_args!("{date}.{fraction:0width$}+0000")),
    });
}

/// The year, month and day of a day since 1970. Years are counted from March, in eras of 400.
fn civil_date(days: i64) -> (i64, i64, i64) {
    const ERA: i64 = 146_097;
    let since_year_zero = days + 719_468;
    let of_era = since_year_zero.rem_euclid(ERA);
    let years = (of_era - of_era / 1460 + of_era / 36524 - of_era / (ERA - 1)) / 365;
    let of_year = of_era - (365 * years + years / 4 - years / 100);
    let months = (5 * of_year + 2) / 153;
    let year = since_year_zero.div_euclid(ERA) * 400 + years + months / 10;
    (
        year,
        (months + 2) % 12 + 1,
        of_year - (153 * months + 2) / 5 + 1,
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn days_become_dates() {
        let dates = [-1, 0, 11016, 11017, 47541].map(super::civil_date);
        let expected = [
            (1969, 12, 31),
            (1970, 1, 1),
            (2000, 2, 29),
            (2000, 3, 1),
            (2100, 3, 1),
        ];
        assert_eq!(dates, expected);
    }
}
