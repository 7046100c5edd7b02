//! Appending a few bytes.
//!
//! A line is made of dozens of short pieces, and a call to memcpy costs more than copying one. So
//! these functions copy a fixed number of bytes, and then cut off what was too much.

/// Appends the first `length` of `bytes`.
#[inline(always)]
pub fn push_first<const N: usize>(out: &mut Vec<u8>, bytes: &[u8; N], length: usize) {
    let end = out.len() + length;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

/// The most that [`copy_short`] takes.
const SHORT: usize = 32;

/// Copies `bytes` to the start of `room`, as two pieces that may overlap.
#[inline(always)]
fn copy_short(room: &mut [u8], bytes: &[u8]) {
    #[inline(always)]
    fn copy_ends<const N: usize>(room: &mut [u8], bytes: &[u8]) {
        let last = bytes.len() - N;
        room[..N].copy_from_slice(&bytes[..N]);
        room[last..][..N].copy_from_slice(&bytes[last..][..N]);
    }
    debug_assert!(bytes.len() <= SHORT);
    let room = &mut room[..bytes.len()];
    if bytes.len() >= 8 {
        match bytes.len() {
            16.. => copy_ends::<16>(room, bytes),
            _ => copy_ends::<8>(room, bytes),
        }
    } else if bytes.len() >= 4 {
        copy_ends::<4>(room, bytes);
    } else if bytes.len() >= 2 {
        copy_ends::<2>(room, bytes);
    } else if let [only] = *bytes {
        room[0] = only;
    }
}

/// Appends bytes that are usually few.
#[inline(always)]
pub fn push_short(out: &mut Vec<u8>, bytes: &[u8]) {
    push_between(out, b"", bytes, b"");
}

/// The same, with a constant on either side.
#[inline(always)]
pub fn push_between<const BEFORE: usize, const AFTER: usize>(
    out: &mut Vec<u8>,
    before: &[u8; BEFORE],
    bytes: &[u8],
    after: &[u8; AFTER],
) {
    let end = BEFORE + bytes.len();
    if end + AFTER > SHORT {
        return push_long(out, before, bytes, after);
    }
    let start = out.len();
    out.extend_from_slice(&[0; SHORT]);
    if let Some(room) = out.last_chunk_mut::<SHORT>() {
        room[..BEFORE].copy_from_slice(before);
        copy_short(&mut room[BEFORE..], bytes);
        room[end..][..AFTER].copy_from_slice(after);
    }
    out.truncate(start + end + AFTER);
}

#[inline(never)]
fn push_long<const BEFORE: usize, const AFTER: usize>(
    out: &mut Vec<u8>,
    before: &[u8; BEFORE],
    bytes: &[u8],
    after: &[u8; AFTER],
) {
    out.extend_from_slice(before);
    out.extend_from_slice(bytes);
    out.extend_from_slice(after);
}

/// A text of up to `N` bytes that is known beforehand.
#[derive(Clone, Copy)]
pub struct Padded<const N: usize> {
    bytes: [u8; N],
    length: u8,
}

impl<const N: usize> Padded<N> {
    pub const EMPTY: Self = Self::new(b"");

    pub const fn new(text: &[u8]) -> Self {
        let mut bytes = [0; N];
        bytes.split_at_mut(text.len()).0.copy_from_slice(text);
        let length = text.len() as u8;
        Padded { bytes, length }
    }

    #[inline(always)]
    pub fn push(&self, out: &mut Vec<u8>) {
        push_first(out, &self.bytes, self.length.into());
    }
}

/// Each number below a thousand, with its leading zeros and without them.
static DECIMALS: [([u8; 3], Padded<4>); 1000] = {
    let (mut table, mut n) = ([([0; 3], Padded::EMPTY); 1000], 0);
    while n < table.len() {
        let [high, middle, low] = [(n / 100) as u8, (n / 10 % 10) as u8, (n % 10) as u8];
        let digits = [b'0' + high, b'0' + middle, b'0' + low];
        let zeros = (n < 100) as usize + (n < 10) as usize;
        table[n] = (digits, Padded::new(digits.split_at(zeros).1));
        n += 1;
    }
    table
};

/// The last three digits.
#[inline(always)]
pub fn three_digits(number: u64) -> &'static [u8; 3] {
    &DECIMALS[(number % 1000) as usize].0
}

#[inline(always)]
pub fn push_unsigned(out: &mut Vec<u8>, number: u64) {
    match number {
        ..1000 => DECIMALS[number as usize].1.push(out),
        _ => push_thousands(out, number),
    }
}

#[inline(never)]
fn push_thousands(out: &mut Vec<u8>, number: u64) {
    if number < 1_000_000 {
        push_unsigned(out, number / 1000);
    } else {
        push_unsigned(out, number / 1_000_000);
        out.extend_from_slice(three_digits(number / 1000));
    }
    out.extend_from_slice(three_digits(number));
}

#[inline(always)]
pub fn push_decimal(out: &mut Vec<u8>, number: impl itoa::Integer + TryInto<u64>) {
    #[inline(never)]
    fn push_negative(out: &mut Vec<u8>, number: impl itoa::Integer) {
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }
    match number.try_into() {
        Ok(number) => push_unsigned(out, number),
        Err(_) => push_negative(out, number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_every_length_are_appended_whole() {
        let bytes: Vec<u8> = (1..=2 * SHORT as u8).collect();
        for length in 0..=bytes.len() {
            let (piece, mut out) = (&bytes[..length], b"x".to_vec());
            push_short(&mut out, piece);
            push_between(&mut out, b"<", piece, b">:");
            assert_eq!(out, [b"x", piece, b"<", piece, b">:"].concat());
        }
    }

    #[test]
    fn numbers_are_as_the_standard_library_has_them() {
        let powers = (0..20).map(|power| 10u64.pow(power));
        let edges = powers.flat_map(|power| [power - 1, power, power + 1, power / 7]);
        for number in (0..2100).chain(edges).chain([u64::MAX, 1 << 63]) {
            let (negated, mut out) = ((number as i64).wrapping_neg(), b"x".to_vec());
            push_decimal(&mut out, number);
            push_decimal(&mut out, negated);
            assert_eq!(out, format!("x{number}{negated}").as_bytes());
        }
    }
}
