//! What strace puts before a line: the thread's id, times and the syscall's number.

use crate::report::strace::{Options, Precision, TimeFormat};
use crate::report::write::clock::Clock;
use crate::report::write::text::Append;

const SECOND: u64 = 1_000_000_000;

pub struct Prefix {
    clock: Clock,
    /// The latest time that a line has had.
    previous: Option<u64>,
}

/// What a line is about.
#[derive(Clone, Copy)]
pub struct Subject {
    pub tid: u32,
    pub time: u64,
    /// That of the thread's latest call.
    pub number: i32,
    /// Other threads write to the same output.
    pub has_company: bool,
}

impl Prefix {
    pub fn new(clock: Clock) -> Prefix {
        let previous = None;
        Prefix { clock, previous }
    }

    #[inline]
    pub fn write(&mut self, subject: Subject, options: &Options, out: &mut Vec<u8>) {
        if options.always_shows_ids {
            let end = out.len() + 6;
            out.number(subject.tid).pad_to(end);
        } else if subject.has_company {
            aligned(subject.tid, 5, out.text("[pid ")).text("] ");
        }
        if let Some(timestamps) = options.absolute {
            let nanos = self.clock.unix_nanos(subject.time).max(0) as u64;
            match timestamps.format {
                TimeFormat::Unix => _ = out.number(nanos / SECOND),
                TimeFormat::TimeOfDay => self.clock.write_second_of_day(nanos as i64, out),
            }
            fraction(nanos, timestamps.precision, out).text(" ");
        }
        if let Some(precision) = options.relative {
            // A call is printed when it returns, so it may have begun before the line above it.
            let previous = self.previous.unwrap_or(subject.time);
            self.previous = Some(previous.max(subject.time));
            let nanos = subject.time.saturating_sub(previous);
            let [open, close] = options.absolute.map_or(["", " "], |_| ["(+", ") "]);
            aligned(nanos / SECOND, 6, out.text(open));
            fraction(nanos, precision, out).text(close);
        }
        if options.shows_numbers {
            aligned(subject.number, 4, out.text("[")).text("] ");
        }
    }
}

/// What `-T` puts after a result.
pub fn write_duration(nanos: u64, precision: Precision, out: &mut Vec<u8>) {
    fraction(nanos, precision, out.text(" <").number(nanos / SECOND)).text(">");
}

fn aligned(number: impl itoa::Integer, width: usize, out: &mut Vec<u8>) -> &mut Vec<u8> {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.spaces(width.saturating_sub(digits.len())).text(digits)
}

fn fraction(nanos: u64, precision: Precision, out: &mut Vec<u8>) -> &mut Vec<u8> {
    if precision.digits > 0 {
        let end = out.len() + 1 + precision.digits;
        out.text(".").digits::<9>(nanos).truncate(end);
    }
    out
}
