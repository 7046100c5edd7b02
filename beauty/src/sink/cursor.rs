//! The punctuation that all sinks share.

use super::{Group, MAX_LINE};

/// The state of one open group.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    separator: &'static str,
    close: &'static str,
    /// Stands for the contents, if there are none.
    empty: &'static str,
    started: bool,
    /// A key was written, and its value has not been.
    pub(super) keyed: bool,
    /// The group's values have keys.
    pub(super) named: bool,
    /// perf puts a dot before the keys.
    pub(super) dotted: bool,
}

pub struct Cursor<'a> {
    pub out: &'a mut Vec<u8>,
    pub frame: Frame,
    /// The length of `out` at which the line is full.
    end: usize,
}

/// What opens a group, parts its values, and closes it.
pub type Marks = [&'static str; 3];

impl<'a> Cursor<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        let frame = Frame::default();
        let end = out.len() + MAX_LINE;
        Cursor { out, frame, end }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.out.len() >= self.end
    }

    /// Gives what follows the room of a whole line.
    pub fn renew_room(&mut self) {
        self.end = self.out.len() + MAX_LINE;
    }

    /// Says in text that the line is cut here.
    #[cold]
    pub fn push_full(&mut self) {
        self.push("... /* line cut at ");
        push_decimal(self.out, MAX_LINE >> 20);
        self.push(" MiB */");
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        // Most punctuation is this short, and a call to memcpy would cost more than the copy.
        match *text.as_bytes() {
            [] => {}
            [a] => self.out.push(a),
            [a, b] => self.out.extend_from_slice(&[a, b]),
            [a, b, c] => self.out.extend_from_slice(&[a, b, c]),
            ref longer => self.out.extend_from_slice(longer),
        }
    }

    #[inline]
    pub fn start_key(&mut self) {
        self.frame.keyed = false;
        self.start_value();
        self.frame.keyed = true;
    }

    #[inline]
    pub fn start_value(&mut self) {
        if self.frame.started && !self.frame.keyed {
            self.push(self.frame.separator);
        }
        self.frame.started = true;
        self.frame.keyed = false;
    }

    #[inline]
    pub fn open(&mut self, group: Group, [open, separator, close]: Marks) -> Frame {
        self.push(open);
        let inner = Frame {
            separator,
            close,
            named: matches!(group, Group::Arguments | Group::Record | Group::Attributes),
            dotted: matches!(group, Group::Record),
            ..Frame::default()
        };
        std::mem::replace(&mut self.frame, inner)
    }

    /// Opens a group as strace does, but for the marks that `own` gives.
    #[inline]
    pub fn open_text(&mut self, group: Group, own: Option<Marks>) -> Frame {
        if !matches!(group, Group::Comment | Group::Aside) {
            self.start_value();
        }
        let marks = own.unwrap_or_else(|| match group {
            Group::Arguments => ["(", ", ", ")"],
            Group::Record | Group::Attributes => ["{", ", ", "}"],
            Group::List | Group::Boxed => ["[", ", ", "]"],
            Group::Set => ["[", " ", "]"],
            Group::Complement => ["~[", " ", "]"],
            Group::Flags => ["", "|", ""],
            Group::Converted(name) | Group::Macro(name) => {
                self.push(name);
                ["(", ", ", ")"]
            }
            Group::Change => ["", " => ", ""],
            Group::Comment => [" /* ", " ", " */"],
            Group::Aside => [" (", ", ", ")"],
            Group::Phrase => ["", " ", ""],
            Group::Joined => ["", "", ""],
        });
        let outer = self.open(group, marks);
        if matches!(group, Group::Flags) {
            self.frame.empty = "0";
        }
        outer
    }

    #[inline]
    pub fn close(&mut self, outer: Frame) {
        if !self.frame.started {
            self.push(self.frame.empty);
        }
        self.push(self.frame.close);
        self.frame = outer;
    }
}

#[inline]
pub fn push_decimal(out: &mut Vec<u8>, number: impl itoa::Integer + TryInto<u8>) {
    match number.try_into() {
        Ok(digit @ 0..10) => out.push(b'0' + digit),
        _ => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
}

pub const DIGITS: &[u8; 16] = b"0123456789abcdef";

fn push_digits(out: &mut Vec<u8>, number: u64, bits: u32, at_least: u32) {
    let count = (u64::BITS - number.leading_zeros()).div_ceil(bits);
    let digit = |place: u32| DIGITS[(number >> (place * bits) & ((1 << bits) - 1)) as usize];
    out.extend((0..count.max(at_least)).rev().map(digit));
}

/// As C's `%#x`.
pub fn push_hex(out: &mut Vec<u8>, number: u64) {
    if number != 0 {
        out.extend_from_slice(b"0x");
    }
    push_digits(out, number, 4, 1);
}

/// As C's `%#03o`.
pub fn push_octal(out: &mut Vec<u8>, number: u64) {
    out.push(b'0');
    push_digits(out, number, 3, 2);
}

pub fn push_address(out: &mut Vec<u8>, address: u64) {
    match address {
        0 => out.extend_from_slice(b"NULL"),
        _ => push_hex(out, address),
    }
}
