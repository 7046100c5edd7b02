//! Makes a target's bytes safe to print.

use std::fmt;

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
fn all(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(true, |all, &byte| all & test(byte))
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

    /// Escapes as C does.
    pub fn push(self, out: &mut Vec<u8>, mut bytes: &[u8]) {
        // Most text is too short for vector instructions, and a table is the next best.
        let kept = &KEPT[usize::from(self.angles)];
        let (blocks, rest) = bytes.as_chunks::<16>();
        if rest.iter().all(|&byte| kept[usize::from(byte)])
            && (blocks.iter()).all(|block| all(block, |byte| self.keeps(byte)))
        {
            return out.extend_from_slice(bytes);
        }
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

    pub fn push_quoted(self, out: &mut Vec<u8>, text: Text) {
        out.push(b'"');
        if matches!(text.form, Form::Binary | Form::Data) {
            push_hex_escapes(out, text.bytes);
        } else {
            self.push(out, text.bytes);
        }
        out.push(b'"');
        if text.cut {
            out.extend_from_slice(b"...");
        }
    }
}

fn push_escape(out: &mut Vec<u8>, byte: u8, digit_follows: bool) {
    let [high, middle, low] = [byte >> 6, byte >> 3 & 7, byte & 7].map(|digit| b'0' + digit);
    match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        b'\t'..=b'\r' => out.extend_from_slice(&[b'\\', b"tnvfr"[usize::from(byte - b'\t')]]),
        0..0o10 if !digit_follows => out.extend_from_slice(&[b'\\', low]),
        0..0o100 if !digit_follows => out.extend_from_slice(&[b'\\', middle, low]),
        _ => out.extend_from_slice(&[b'\\', high, middle, low]),
    }
}

fn push_hex_escapes(out: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        out.extend_from_slice(b"\\x");
        out.extend_from_slice(&hex_pair(byte));
    }
}

fn hex_pair(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| DIGITS[usize::from(digit)])
}

pub fn push_hex_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes.iter().flat_map(|&byte| hex_pair(byte)));
}

/// The inside of a JSON string.
pub fn push_json(out: &mut Vec<u8>, text: &str) {
    if all(text.as_bytes(), is_plain) {
        return out.extend_from_slice(text.as_bytes());
    }
    for letter in text.chars() {
        match letter {
            '"' | '\\' => out.extend_from_slice(&[b'\\', letter as u8]),
            '\n' => out.extend_from_slice(b"\\n"),
            '\t' => out.extend_from_slice(b"\\t"),
            _ if is_hidden(letter) => {
                out.extend_from_slice(b"\\u");
                push_hex_bytes(out, &(letter as u16).to_be_bytes());
            }
            _ => out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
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
