//! The stream's times as users see them.

use rtrace_beauty::append::{push_first, three_digits};

use super::text::Append;
use crate::timeline::CallEvent;

const SECOND: i64 = 1_000_000_000;

pub struct Clock {
    /// The first selected entry, once it is known.
    pub start: Option<u64>,
    offset: i64,
    /// The last Unix second that was printed, and its local time of day.
    cached: Option<(i64, [u64; 3])>,
}

impl Clock {
    pub fn new(offset: i64) -> Clock {
        Clock {
            start: None,
            offset,
            cached: None,
        }
    }

    pub fn since_start(&self, time: Option<u64>) -> Option<u64> {
        time?.checked_sub(self.start?)
    }

    pub fn unix_nanos(&self, time: u64) -> i64 {
        self.offset.saturating_add_unsigned(time)
    }

    /// `HH:MM:SS.micros` in the local time zone, or `?` at the same width.
    pub fn write_time_of_day(&mut self, time: Option<u64>, out: &mut Vec<u8>) {
        let Some(nanos) = time.map(|time| self.unix_nanos(time)) else {
            out.spaces(14).text("?");
            return;
        };
        self.write_second_of_day(nanos, out);
        out.text(".")
            .digits::<6>(nanos.rem_euclid(SECOND) as u64 / 1000);
    }

    /// `HH:MM:SS` for a time that [`Clock::unix_nanos`] gave.
    #[inline]
    pub fn write_second_of_day(&mut self, nanos: i64, out: &mut Vec<u8>) {
        let second = nanos.div_euclid(SECOND);
        self.cached.take_if(|cached| cached.0 != second);
        let (_, [hours, minutes, seconds]) = *self
            .cached
            .get_or_insert_with(|| (second, local_time(second)));
        out.digits::<2>(hours)
            .text(":")
            .digits::<2>(minutes)
            .text(":");
        out.digits::<2>(seconds);
    }
}

/// Writes as [`Append::millis`] does. It keeps the text before the decimals, which seldom changes
/// from one line to the next.
pub struct Millis<const WIDTH: usize> {
    whole: u64,
    text: [u8; 24],
    length: usize,
}

impl<const WIDTH: usize> Millis<WIDTH> {
    pub fn new() -> Self {
        Millis {
            whole: u64::MAX,
            text: [0; 24],
            length: 0,
        }
    }

    #[inline]
    pub fn write(&mut self, nanos: u64, out: &mut Vec<u8>) {
        let micros = nanos.saturating_add(500) / 1000;
        if micros / 1000 != self.whole {
            self.renew(micros);
        }
        push_first(out, &self.text, self.length);
        out.extend_from_slice(three_digits(micros));
    }

    #[cold]
    fn renew(&mut self, micros: u64) {
        self.whole = micros / 1000;
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(self.whole).as_bytes();
        let point = digits.len().max(WIDTH - ".000".len());
        self.text = [b' '; 24];
        self.text[point - digits.len()..point].copy_from_slice(digits);
        self.text[point] = b'.';
        self.length = point + 1;
    }
}

fn local_time(second: libc::time_t) -> [u64; 3] {
    // SAFETY: all zeros is a valid `tm`, and both pointers are valid for the length of the call.
    let time = unsafe {
        let mut time: libc::tm = std::mem::zeroed();
        libc::localtime_r(&second, &mut time);
        time
    };
    [time.tm_hour, time.tm_min, time.tm_sec].map(|part| part as u64)
}

/// How long the call has lasted, whether or not it returned.
pub fn elapsed(event: &CallEvent) -> Option<u64> {
    Some(event.stamp.time.saturating_sub(event.entry_time?))
}

/// Known only of a call that was seen to enter and to return.
pub fn duration(event: &CallEvent) -> Option<u64> {
    event.call.ret.and(elapsed(event))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_milliseconds_are_those_that_are_written_anew() {
        let mut millis = Millis::<10>::new();
        for nanos in [
            0,
            499,
            999_499,
            999_500,
            1_234_567,
            7,
            10u64.pow(13),
            u64::MAX,
            0,
        ] {
            let mut text = b"x".to_vec();
            millis.write(nanos, &mut text);
            assert_eq!(&text, b"x".to_vec().millis(nanos, 10));
        }
    }
}
