//! Appending text and numbers to a buffer. Nothing here allocates or uses `core::fmt`.

use rtrace_beauty::append::push_first;
use rtrace_beauty::{Style, write_text};

pub trait Append {
    fn text(&mut self, text: &str) -> &mut Self;
    fn number(&mut self, number: impl itoa::Integer) -> &mut Self;
    /// The last `N` decimal digits.
    fn digits<const N: usize>(&mut self, number: u64) -> &mut Self;
    fn hex(&mut self, number: u64) -> &mut Self;
    /// `number / 1000` with three decimals, aligned to the right of `width`.
    fn thousandths(&mut self, number: u64, width: usize) -> &mut Self;
    fn spaces(&mut self, count: usize) -> &mut Self;
    /// A target's bytes, made safe to print.
    fn escaped(&mut self, bytes: &[u8], style: &Style) -> &mut Self;

    /// Adds spaces up to the length `end`, and at least one.
    fn pad_to(&mut self, end: usize) -> &mut Self;

    fn millis(&mut self, nanos: u64, width: usize) -> &mut Self {
        self.thousandths(nanos.saturating_add(500) / 1000, width)
    }
}

impl Append for Vec<u8> {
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
        // Every line has two of these, so all copies have a known size, and are no calls.
        const WIDEST: usize = 24;
        if width > WIDEST {
            self.spaces(width - WIDEST);
        }
        let mut text = [b' '; 2 * WIDEST];
        let (mut whole, fraction) = (number / 1000, (number % 1000) as u16);
        let decimals =
            [fraction / 100, fraction / 10 % 10, fraction % 10].map(|digit| b'0' + digit as u8);
        let mut start = WIDEST - 4;
        text[start..WIDEST].copy_from_slice(&[b'.', decimals[0], decimals[1], decimals[2]]);
        loop {
            start -= 1;
            text[start] = b'0' + (whole % 10) as u8;
            whole /= 10;
            if whole == 0 {
                break;
            }
        }
        let start = start.min(WIDEST.saturating_sub(width));
        self.extend_from_slice(&text[start..start + WIDEST]);
        self.truncate(self.len() - start);
        self
    }

    #[inline]
    fn spaces(&mut self, count: usize) -> &mut Self {
        const SPACES: &[u8; 64] = &[b' '; _];
        if count <= SPACES.len() {
            push_first(self, SPACES, count);
        } else {
            self.resize(self.len() + count, b' ');
        }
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

#[cfg(test)]
mod tests {
    use super::Append;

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
