//! The writer of JSON. It places every brace, quote and comma, and allocates nothing.
//!
//! ```
//! let mut out = Vec::new();
//! rtrace_beauty::json::line(&mut out, |object| {
//!     object.member("pid").number(7);
//!     object.member("argv").array(["ls", "-l"], |value, word| value.text(word));
//! });
//! assert_eq!(out, b"{\"pid\":7,\"argv\":[\"ls\",\"-l\"]}\n");
//! ```

use std::fmt;

use crate::sink::append::{push_between, push_unsigned};
use crate::sink::escape::{self, is_plain_json, push_hex_bytes, push_json, push_json_ascii};

/// Appends an object and a newline.
#[inline]
pub fn line(out: &mut Vec<u8>, write: impl FnOnce(&mut Object)) {
    Value::at_end_of(out).object(write);
    out.push(b'\n');
}

/// An object that is being written.
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> Object<'a> {
    /// For members without the braces around them.
    #[inline]
    pub fn bare(out: &'a mut Vec<u8>) -> Self {
        Object {
            out,
            is_empty: true,
        }
    }

    /// `name` is the program's own word, and needs no escaping.
    #[inline(always)]
    pub fn member(&mut self, name: &'static str) -> Value<'_> {
        if std::mem::take(&mut self.is_empty) {
            push_between(self.out, b"\"", name.as_bytes(), b"\":");
        } else {
            push_between(self.out, b",\"", name.as_bytes(), b"\":");
        }
        Value(self.out)
    }

    /// A member whose name is made as it is written, such as a number.
    #[inline]
    pub fn member_named(&mut self, name: impl FnOnce(&mut Vec<u8>)) -> Value<'_> {
        self.separate();
        Value(self.out).word(name);
        self.out.push(b':');
        Value(self.out)
    }

    /// For a function that appends one or more whole members, such as [`crate::write_call`].
    #[inline]
    pub fn members(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.separate();
        write(self.out);
    }

    #[inline(always)]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
    }
}

/// The place for exactly one value.
#[must_use = "the place stays empty, which is not JSON"]
pub struct Value<'a>(&'a mut Vec<u8>);

impl<'a> Value<'a> {
    #[inline]
    pub fn at_end_of(out: &'a mut Vec<u8>) -> Self {
        Value(out)
    }

    #[inline]
    pub fn null(self) {
        self.0.extend_from_slice(b"null");
    }

    #[inline]
    pub fn boolean(self, value: bool) {
        self.0
            .extend_from_slice(if value { b"true" } else { b"false" });
    }

    #[inline]
    pub fn number(self, number: impl itoa::Integer) {
        match *itoa::Buffer::new().format(number).as_bytes() {
            [digit] => self.0.push(digit),
            ref digits => self.0.extend_from_slice(digits),
        }
    }

    /// As [`Value::number`], and faster.
    #[inline(always)]
    pub fn unsigned(self, number: u64) {
        push_unsigned(self.0, number);
    }

    /// A string that is the program's own, and needs no escaping.
    #[inline(always)]
    pub fn name(self, name: &str) {
        push_between(self.0, b"\"", name.as_bytes(), b"\"");
    }

    /// `null` for `None`.
    #[inline]
    pub fn nullable<T>(self, value: Option<T>, write: impl FnOnce(Self, T)) {
        match value {
            Some(value) => write(self, value),
            None => self.null(),
        }
    }

    /// A string that `write` appends. It must be the program's own, and need no escaping.
    #[inline]
    pub fn word(self, write: impl FnOnce(&mut Vec<u8>)) {
        self.0.push(b'"');
        write(self.0);
        self.0.push(b'"');
    }

    #[inline]
    pub fn text(self, text: &str) {
        self.word(|out| push_json(out, text));
    }

    pub fn formatted(self, words: fmt::Arguments) {
        self.word(|out| escape::format(words, |piece| push_json(out, piece)));
    }

    /// A target's bytes: a string if they are UTF-8, and otherwise `{"hex":…}`.
    #[inline]
    pub fn bytes(self, bytes: &[u8]) {
        self.maybe_cut_bytes(bytes, false);
    }

    /// Bytes that are not whole are an object with `text` or `hex`, and `"cut":true`.
    pub(crate) fn maybe_cut_bytes(self, bytes: &[u8], cut: bool) {
        let is_plain = is_plain_json(bytes);
        if !is_plain && !bytes.is_ascii() {
            return self.any_bytes(bytes, cut);
        }
        if cut {
            self.0.extend_from_slice(b"{\"text\":");
        }
        if is_plain {
            push_between(self.0, b"\"", bytes, b"\"");
        } else {
            Value(self.0).word(|out| push_json_ascii(out, bytes));
        }
        if cut {
            self.0.extend_from_slice(b",\"cut\":true}");
        }
    }

    #[inline(never)]
    fn any_bytes(self, bytes: &[u8], cut: bool) {
        let text = str::from_utf8(bytes).or_else(|error| match error.error_len() {
            // The cut fell inside the last character.
            None if cut => str::from_utf8(&bytes[..error.valid_up_to()]),
            _ => Err(error),
        });
        match (text, cut) {
            (Ok(text), false) => self.text(text),
            (Ok(text), true) => self.object(|object| {
                object.member("text").text(text);
                object.member("cut").boolean(true);
            }),
            (Err(_), _) => self.hex_bytes(bytes, cut),
        }
    }

    /// An object with `hex`, whatever the bytes are.
    pub(crate) fn hex_bytes(self, bytes: &[u8], cut: bool) {
        self.object(|object| {
            object.member("hex").word(|out| push_hex_bytes(out, bytes));
            if cut {
                object.member("cut").boolean(true);
            }
        });
    }

    #[inline]
    pub fn object(self, write: impl FnOnce(&mut Object)) {
        self.0.push(b'{');
        write(&mut Object::bare(self.0));
        self.0.push(b'}');
    }

    pub fn array<T>(self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(Value, T)) {
        self.0.push(b'[');
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.0.push(b',');
            }
            write(Value(self.0), item);
        }
        self.0.push(b']');
    }

    /// For a function that appends one whole value.
    #[inline]
    pub fn with<T>(self, write: impl FnOnce(&'a mut Vec<u8>) -> T) -> T {
        write(self.0)
    }
}
