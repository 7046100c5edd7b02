//! The punctuation that all sinks share.

use super::append::{Padded, push_decimal, push_short};
use super::{Group, MAX_LINE};

type Mark = Padded<16>;

/// The punctuation of a group.
pub struct Marks {
    open: Mark,
    separator: Mark,
    close: Mark,
    /// Closes a group that has no contents.
    close_empty: Mark,
    /// The group's values have keys.
    pub(super) named: bool,
    /// perf puts a dot before the keys.
    pub(super) dotted: bool,
}

impl Marks {
    pub const fn new(open: &str, separator: &str, close: &str) -> Marks {
        Marks {
            open: Mark::new(open.as_bytes()),
            separator: Mark::new(separator.as_bytes()),
            close: Mark::new(close.as_bytes()),
            close_empty: Mark::new(close.as_bytes()),
            named: false,
            dotted: false,
        }
    }

    pub const fn named(mut self) -> Marks {
        self.named = true;
        self
    }

    pub const fn dotted(mut self) -> Marks {
        self.dotted = true;
        self
    }
}

pub const NO_MARKS: &Marks = &Marks::new("", "", "");
const PARENTHESES: &Marks = &Marks::new("(", ", ", ")");
const FLAGS: &Marks = &Marks {
    close_empty: Mark::new(b"0"),
    ..Marks::new("", "|", "")
};

/// What was last written in a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Last {
    Nothing,
    Key,
    Value,
}

/// The state of one open group. It fits in two registers.
#[derive(Clone, Copy)]
pub struct Frame {
    pub(super) marks: &'static Marks,
    pub(super) last: Last,
}

impl Default for Frame {
    fn default() -> Frame {
        let (marks, last) = (NO_MARKS, Last::Nothing);
        Frame { marks, last }
    }
}

pub struct Cursor<'a> {
    pub out: &'a mut Vec<u8>,
    pub frame: Frame,
    /// The length of `out` at which the line is full.
    end: usize,
}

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
        push_short(self.out, text.as_bytes());
    }

    #[inline(always)]
    pub fn start_key(&mut self) {
        if std::mem::replace(&mut self.frame.last, Last::Key) != Last::Nothing {
            self.frame.marks.separator.push(self.out);
        }
    }

    #[inline(always)]
    pub fn start_value(&mut self) {
        if std::mem::replace(&mut self.frame.last, Last::Value) == Last::Value {
            self.frame.marks.separator.push(self.out);
        }
    }

    #[inline(always)]
    pub fn open(&mut self, marks: &'static Marks) -> Frame {
        marks.open.push(self.out);
        let last = Last::Nothing;
        std::mem::replace(&mut self.frame, Frame { marks, last })
    }

    /// Opens a group as strace does, but for the marks that `own` gives.
    #[inline(always)]
    pub fn open_text(&mut self, group: Group, own: Option<&'static Marks>) -> Frame {
        if !matches!(group, Group::Comment | Group::Aside) {
            self.start_value();
        }
        let marks = match (own, group) {
            (Some(own), _) => own,
            (_, Group::Arguments) => PARENTHESES,
            (_, Group::Record | Group::Attributes) => &const { Marks::new("{", ", ", "}") },
            (_, Group::List | Group::Boxed) => &const { Marks::new("[", ", ", "]") },
            (_, Group::Set) => &const { Marks::new("[", " ", "]") },
            (_, Group::Complement) => &const { Marks::new("~[", " ", "]") },
            (_, Group::Flags) => FLAGS,
            (_, Group::Converted(name) | Group::Macro(name)) => {
                self.out.extend_from_slice(name.as_bytes());
                PARENTHESES
            }
            (_, Group::Change) => &const { Marks::new("", " => ", "") },
            (_, Group::Comment) => &const { Marks::new(" /* ", " ", " */") },
            (_, Group::Aside) => &const { Marks::new(" (", ", ", ")") },
            (_, Group::Phrase) => &const { Marks::new("", " ", "") },
            (_, Group::Joined) => NO_MARKS,
        };
        self.open(marks)
    }

    #[inline(always)]
    pub fn close(&mut self, outer: Frame) {
        let Frame { marks, last } = std::mem::replace(&mut self.frame, outer);
        let mark = match last {
            Last::Nothing => &marks.close_empty,
            _ => &marks.close,
        };
        mark.push(self.out);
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
