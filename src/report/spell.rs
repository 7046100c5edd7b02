//! Small pieces of output that several formats share. Nothing here allocates or uses `core::fmt`.

use rtrace_beauty::{
    Call, Dialect, Style, errno_name, signal_name, syscall, write_call, write_result, write_text,
};

use crate::timeline::Stamp;
use crate::wire::Loss;

pub trait Spell {
    fn text(&mut self, text: &str) -> &mut Self;
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self;
    /// `null` for `None`.
    fn nullable(&mut self, number: Option<impl itoa::Integer>) -> &mut Self;
    /// The last `N` decimal digits.
    fn digits<const N: usize>(&mut self, number: u64) -> &mut Self;
    fn hex(&mut self, number: u64) -> &mut Self;
    /// `number / 1000` with three decimals, aligned to the right of `width`.
    fn thousandths(&mut self, number: u64, width: usize) -> &mut Self;
    fn spaces(&mut self, count: usize) -> &mut Self;
    /// A target's bytes; in JSON, a whole value.
    fn escaped(&mut self, bytes: &[u8], style: &Style) -> &mut Self;

    /// Adds spaces up to the length `end`, and at least one.
    fn pad_to(&mut self, end: usize) -> &mut Self;

    fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.text("[");
        for (index, item) in items.into_iter().enumerate() {
            write(self.text(if index == 0 { "" } else { "," }), item);
        }
        self.text("]")
    }

    fn millis(&mut self, nanos: u64, width: usize) -> &mut Self {
        self.thousandths(nanos.saturating_add(500) / 1000, width)
    }
}

impl Spell for Vec<u8> {
    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    #[inline]
    fn nullable(&mut self, number: Option<impl itoa::Integer>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.text("null"),
        }
    }

    #[inline]
    fn digits<const N: usize>(&mut self, mut number: u64) -> &mut Self {
        let mut digits = [0; N];
        for digit in digits.iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        self.extend_from_slice(&digits);
        self
    }

    fn hex(&mut self, number: u64) -> &mut Self {
        let places = (0..=number.checked_ilog2().unwrap_or(0) / 4).rev();
        self.text("0x");
        self.extend(places.map(|place| b"0123456789abcdef"[(number >> (4 * place)) as usize & 15]));
        self
    }

    #[inline]
    fn thousandths(&mut self, number: u64, width: usize) -> &mut Self {
        // Every line has two of these, so they are spelled in place: a copy of a known size is no call.
        const WIDEST: usize = 24;
        let digits = number.checked_ilog10().unwrap_or(0).max(3) as usize + 1;
        if width > WIDEST {
            self.spaces(width - WIDEST);
        }
        let end = self.len() + width.min(WIDEST).max(digits + 1);
        self.extend_from_slice(&[b' '; WIDEST]);
        self.truncate(end);
        let mut rest = number;
        for (place, byte) in self[end - digits - 1..].iter_mut().rev().enumerate() {
            if place == 3 {
                *byte = b'.';
            } else {
                *byte = b'0' + (rest % 10) as u8;
                rest /= 10;
            }
        }
        self
    }

    #[inline]
    fn spaces(&mut self, count: usize) -> &mut Self {
        self.resize(self.len() + count, b' ');
        self
    }

    #[inline]
    fn pad_to(&mut self, end: usize) -> &mut Self {
        self.spaces(end.saturating_sub(self.len()).max(1))
    }

    #[inline]
    fn escaped(&mut self, bytes: &[u8], style: &Style) -> &mut Self {
        write_text(bytes, style, self);
        self
    }
}

pub fn syscall_name(call: &Call, out: &mut Vec<u8>) {
    match syscall(call.abi, call.nr) {
        Some(syscall) => out.text(syscall.name()),
        None => out.text("syscall_").hex((call.nr as u32).into()),
    };
}

/// Its name, or its number if it has none.
pub fn errno_word(errno: u16, out: &mut Vec<u8>) {
    match errno_name(errno) {
        Some(name) => out.text(name),
        None => out.number(errno),
    };
}

/// `name(args) = result`, with no padding; in JSON, the members of both.
pub fn whole_call(call: &Call, style: &Style, out: &mut Vec<u8>) {
    write_call(call, style, out);
    out.text(if style.dialect == Dialect::Json {
        ","
    } else {
        " = "
    });
    write_result(call, style, out);
}

/// The members `pid`, `tid` and `comm`, each after a comma.
#[inline]
pub fn json_task(stamp: &Stamp, style: &Style, out: &mut Vec<u8>) {
    out.text(",\"pid\":").number(stamp.pid);
    out.text(",\"tid\":").number(stamp.tid);
    out.text(",\"comm\":").escaped(stamp.comm, style);
}

/// A wait status.
#[derive(Clone, Copy)]
pub struct Status(pub i32);

impl Status {
    fn code(self) -> Option<i32> {
        libc::WIFEXITED(self.0).then(|| libc::WEXITSTATUS(self.0))
    }

    fn write_signal(self, out: &mut Vec<u8>) {
        let number = libc::WTERMSIG(self.0);
        match signal_name(number) {
            Some(name) => out.text(name),
            None => out.number(number),
        };
    }

    /// The code, or the signal.
    pub fn write_word(self, out: &mut Vec<u8>) {
        match self.code() {
            Some(code) => _ = out.number(code),
            None => self.write_signal(out),
        }
    }

    pub fn write_text(self, out: &mut Vec<u8>) {
        if let Some(code) = self.code() {
            out.text("exited with ").number(code);
            return;
        }
        self.write_signal(out.text("killed by "));
        if libc::WCOREDUMP(self.0) {
            out.text(" (core dumped)");
        }
    }

    /// The member `status` and, for a killed task, `signal` and `core_dumped`.
    pub fn write_json(self, out: &mut Vec<u8>) {
        out.text("\"status\":").nullable(self.code());
        if self.code().is_none() {
            self.write_signal(out.text(",\"signal\":\""));
            out.text("\",\"core_dumped\":")
                .text(boolean(libc::WCOREDUMP(self.0)));
        }
    }
}

pub fn boolean(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

/// Each kind of loss that cannot be counted in calls: its count, JSON member and wording.
fn possible(loss: &Loss) -> [(u64, &'static str, &'static str); 3] {
    [
        (
            loss.events,
            "events",
            " forks, execs, exits, signals or calls in progress not reported",
        ),
        (loss.tasks, "tasks", " tasks not followed"),
        (
            loss.skipped_runs,
            "skipped_runs",
            " program runs skipped by the kernel",
        ),
    ]
}

/// A line for each kind of loss that there was.
pub fn loss_lines(loss: &Loss, out: &mut Vec<u8>) {
    if loss.calls > 0 {
        out.text("LOST ").number(loss.calls).text(" calls\n");
    }
    for (count, _, wording) in possible(loss).into_iter().filter(|kind| kind.0 > 0) {
        out.text("POSSIBLE LOSS: ")
            .number(count)
            .text(wording)
            .text("\n");
    }
}

pub fn has_possible_loss(loss: &Loss) -> bool {
    possible(loss).iter().any(|kind| kind.0 > 0)
}

/// The members that count possible loss, each after a comma.
pub fn json_possible_loss(loss: &Loss, out: &mut Vec<u8>) {
    for (count, member, _) in possible(loss) {
        out.text(",\"").text(member).text("\":").number(count);
    }
}

#[cfg(test)]
mod tests {
    use super::Spell;

    #[test]
    fn thousandths_are_as_printf_has_them() {
        for number in [0, 7, 999, 1000, 123_456_789, u64::MAX] {
            for width in [0, 6, 10, 30] {
                let expected = format!(
                    "x{:>width$}",
                    format!("{}.{:03}", number / 1000, number % 1000)
                );
                assert_eq!(
                    b"x".to_vec().thousandths(number, width),
                    expected.as_bytes()
                );
            }
        }
    }
}
