//! Makes a target's bytes safe to print.

use std::fmt;

use super::append::{Padded, push_between};
use super::cursor::DIGITS;
use super::{Form, Text};
use crate::style::Hex;

/// What stays as it is, besides printable ASCII.
#[derive(Clone, Copy)]
pub struct Escaper {
    pub unicode: bool,
    /// `<` and `>`, which would end the description of a descriptor.
    pub angles: bool,
}

const fn is_plain(byte: u8) -> bool {
    (byte >= b' ') & (byte <= b'~') & (byte != b'"') & (byte != b'\\')
}

/// [`Escaper::keeps`] of each byte, without `angles` and with it.
static KEPT: [[bool; 256]; 2] = [kept(false), kept(true)];

const fn kept(angles: bool) -> [bool; 256] {
    let escaper = Escaper {
        unicode: false,
        angles,
    };
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = escaper.keeps(byte as u8);
        byte += 1;
    }
    table
}

/// Has no early exit, so that it is compiled to vector instructions.
#[inline(always)]
fn all(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(true, |all, &byte| all & test(byte))
}

/// As [`all`], in blocks of which the last may overlap. `None` if there is no whole block.
#[inline(always)]
fn all_in_blocks<const N: usize>(bytes: &[u8], test: impl Fn(u8) -> bool + Copy) -> Option<bool> {
    let last = bytes.last_chunk::<N>()?;
    for block in bytes[..bytes.len() - 1].as_chunks::<N>().0 {
        if !all(block, test) {
            return Some(false);
        }
    }
    Some(all(last, test))
}

/// Controls, and the invisible characters that break or reorder a line.
fn is_hidden(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(letter, '\u{2060}'..='\u{206f}' | '\u{feff}')
}

/// The printable character of several bytes that `bytes` start with.
fn wide_letter(bytes: &[u8]) -> Option<&str> {
    let length = bytes.first()?.leading_ones() as usize;
    let letter = str::from_utf8(bytes.get(..length)?).ok()?;
    (!letter.starts_with(is_hidden) && length > 1).then_some(letter)
}

impl Escaper {
    const fn keeps(self, byte: u8) -> bool {
        is_plain(byte) & (self.angles | ((byte != b'<') & (byte != b'>')))
    }

    /// Whether it keeps every one of `bytes`.
    #[inline(always)]
    pub fn keeps_all(self, bytes: &[u8]) -> bool {
        if let Some(answer) = all_in_blocks::<16>(bytes, |byte| self.keeps(byte)) {
            return answer;
        }
        // Below the size of a vector, a table is the next best.
        let kept = &KEPT[usize::from(self.angles)];
        let keeps = |byte| kept[usize::from(byte)];
        match all_in_blocks::<4>(bytes, keeps) {
            Some(answer) => answer,
            None => all(bytes, keeps),
        }
    }

    /// Escapes as C does.
    pub fn push(self, out: &mut Vec<u8>, bytes: &[u8]) {
        self.push_between(out, b"", bytes, b"");
    }

    /// The same, with a constant on either side.
    #[inline(always)]
    pub fn push_between<const N: usize>(
        self,
        out: &mut Vec<u8>,
        before: &[u8; N],
        bytes: &[u8],
        after: &[u8; N],
    ) {
        if self.keeps_all(bytes) {
            return push_between(out, before, bytes, after);
        }
        out.extend_from_slice(before);
        self.push_each(out, bytes);
        out.extend_from_slice(after);
    }

    #[inline(never)]
    fn push_each(self, out: &mut Vec<u8>, mut bytes: &[u8]) {
        let kept = &KEPT[usize::from(self.angles)];
        while let [byte, ref rest @ ..] = *bytes {
            if kept[usize::from(byte)] {
                out.push(byte);
            } else if self.unicode
                && byte >= 0xc2
                && let Some(letter) = wide_letter(bytes)
            {
                out.extend_from_slice(letter.as_bytes());
                bytes = &bytes[letter.len()..];
                continue;
            } else {
                push_escape(out, byte, matches!(rest, [b'0'..=b'7', ..]));
            }
            bytes = rest;
        }
    }

    /// Escapes with as much hex as `hex` asks for.
    #[inline]
    pub fn push_in(self, hex: Hex, out: &mut Vec<u8>, bytes: &[u8]) {
        match hex {
            Hex::Never => self.push(out, bytes),
            _ => self.push_with_hex(hex, out, bytes),
        }
    }

    #[inline(never)]
    fn push_with_hex(self, hex: Hex, out: &mut Vec<u8>, bytes: &[u8]) {
        let is_ascii = |byte| matches!(byte, b' '..=b'~' | b'\t'..=b'\r');
        match hex {
            Hex::Always => push_hex_escapes(out, bytes),
            Hex::UnlessAscii if !all(bytes, is_ascii) => push_hex_escapes(out, bytes),
            Hex::Escapes => {
                for &byte in bytes {
                    if self.keeps(byte) || matches!(byte, b'"' | b'\\' | b'\t'..=b'\r') {
                        self.push(out, &[byte]);
                    } else {
                        push_hex_escapes(out, &[byte]);
                    }
                }
            }
            _ => self.push(out, bytes),
        }
    }

    #[inline]
    pub fn push_quoted(self, out: &mut Vec<u8>, text: Text) {
        if matches!(text.form, Form::Binary | Form::Data) {
            out.push(b'"');
            push_hex_escapes(out, text.bytes);
            out.push(b'"');
        } else {
            self.push_between(out, b"\"", text.bytes, b"\"");
        }
        if text.cut {
            out.extend_from_slice(b"...");
        }
    }
}

const fn escape(byte: u8, digit_follows: bool) -> Padded<4> {
    let [high, middle, low] = [
        b'0' + (byte >> 6),
        b'0' + (byte >> 3 & 7),
        b'0' + (byte & 7),
    ];
    match byte {
        b'"' | b'\\' => Padded::new(&[b'\\', byte]),
        b'\t'..=b'\r' => Padded::new(&[b'\\', b"tnvfr"[(byte - b'\t') as usize]]),
        0..0o10 if !digit_follows => Padded::new(&[b'\\', low]),
        0..0o100 if !digit_follows => Padded::new(&[b'\\', middle, low]),
        _ => Padded::new(&[b'\\', high, middle, low]),
    }
}

#[inline(always)]
fn push_escape(out: &mut Vec<u8>, byte: u8, digit_follows: bool) {
    static ESCAPES: [[Padded<4>; 2]; 256] = {
        let (mut table, mut byte) = ([[Padded::EMPTY; 2]; 256], 0);
        while byte < table.len() {
            table[byte] = [escape(byte as u8, false), escape(byte as u8, true)];
            byte += 1;
        }
        table
    };
    ESCAPES[usize::from(byte)][usize::from(digit_follows)].push(out);
}

fn push_hex_escapes(out: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        out.extend_from_slice(b"\\x");
        out.extend_from_slice(&hex_pair(byte));
    }
}

const fn hex_pair(byte: u8) -> [u8; 2] {
    [DIGITS[byte as usize >> 4], DIGITS[byte as usize & 15]]
}

pub fn push_hex_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes.iter().flat_map(|&byte| hex_pair(byte)));
}

/// What a JSON string has for each ASCII character.
static JSON_ASCII: [Padded<7>; 128] = {
    let (mut table, mut byte) = ([Padded::EMPTY; 128], 0);
    while byte < 128 {
        let [high, low] = hex_pair(byte);
        table[byte as usize] = match byte {
            b'"' | b'\\' => Padded::new(&[b'\\', byte]),
            b'\n' => Padded::new(b"\\n"),
            b'\t' => Padded::new(b"\\t"),
            b' '..=b'~' => Padded::new(&[byte]),
            _ => Padded::new(&[b'\\', b'u', b'0', b'0', high, low]),
        };
        byte += 1;
    }
    table
};

/// Whether `bytes` can stand in a JSON string as they are.
#[inline(always)]
pub fn is_plain_json(bytes: &[u8]) -> bool {
    let (unicode, angles) = (false, true);
    Escaper { unicode, angles }.keeps_all(bytes)
}

/// The inside of a JSON string, for bytes that are all ASCII.
#[inline]
pub fn push_json_ascii(out: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        JSON_ASCII[usize::from(byte & 0x7f)].push(out);
    }
}

/// The inside of a JSON string.
pub fn push_json(out: &mut Vec<u8>, text: &str) {
    if is_plain_json(text.as_bytes()) {
        return out.extend_from_slice(text.as_bytes());
    }
    for letter in text.chars() {
        if letter.is_ascii() {
            push_json_ascii(out, &[letter as u8]);
        } else if is_hidden(letter) {
            out.extend_from_slice(b"\\u");
            push_hex_bytes(out, &(letter as u16).to_be_bytes());
        } else {
            out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}

/// Formats `words` piece by piece into `push`, without allocating.
pub fn format(words: fmt::Arguments, push: impl FnMut(&str)) {
    struct Pieces<F>(F);
    impl<F: FnMut(&str)> fmt::Write for Pieces<F> {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0(piece);
            Ok(())
        }
    }
    // `Pieces` never fails.
    let _ = fmt::write(&mut Pieces(push), words);
}

/// A word of a decoder's own may hold quotes, but no control character.
pub fn push_word(out: &mut Vec<u8>, words: fmt::Arguments) {
    format(words, |piece| {
        for byte in piece.bytes() {
            match byte {
                b' '..=b'~' => out.push(byte),
                _ => push_escape(out, byte, true),
            }
        }
    });
}
