//! The text of `perf trace`.

use owo_colors::Color;
use owo_colors::colors::{Blue, Cyan, Default as Plain, Green, Magenta, Red, Yellow};

use super::append::{push_between, push_decimal, push_short};
use super::cursor::{Cursor, Marks, push_address, push_hex, push_octal};
use super::descriptor::{self, AT_FDCWD, Worded};
use super::escape::{Escaper, push_word};
use super::{FdRole, Form, Frame, Group, Key, Leaf, Part, Sink, Text};
use crate::call::Snapshot;
use crate::descriptor::Descriptor;
use crate::style::{Hex, StyleRef};

const ESCAPER: Escaper = Escaper {
    unicode: true,
    angles: true,
};

pub const NAME_COLOR: &str = Yellow::ANSI_FG;
pub const ERROR_COLOR: &str = Red::ANSI_FG;
const CONSTANT_COLOR: &str = Cyan::ANSI_FG;
const STRING_COLOR: &str = Green::ANSI_FG;
const DESCRIPTOR_COLOR: &str = Blue::ANSI_FG;
const TASK_COLOR: &str = Magenta::ANSI_FG;

/// Colours what `write` writes, if `on`.
#[inline]
pub fn paint(out: &mut Vec<u8>, on: bool, color: &str, write: impl FnOnce(&mut Vec<u8>)) {
    if on {
        out.extend_from_slice(color.as_bytes());
    }
    write(out);
    if on {
        out.extend_from_slice(Plain::ANSI_FG.as_bytes());
    }
}

pub fn push_text(out: &mut Vec<u8>, text: &[u8]) {
    ESCAPER.push(out, text);
}

fn push_string(out: &mut Vec<u8>, text: Text) {
    match (text.form, text.bytes) {
        (Form::Bare, [0, name @ ..]) => {
            out.push(b'@');
            push_text(out, name);
        }
        // Quotes tell a path that starts with `@` from an abstract name.
        (Form::Bare, [first, ..]) if *first != b'@' => push_text(out, text.bytes),
        _ => return ESCAPER.push_quoted(out, text),
    }
    if text.cut {
        out.extend_from_slice(b"...");
    }
}

pub struct PerfSink<'a> {
    cursor: Cursor<'a>,
    style: &'a StyleRef<'a>,
    snapshot: &'a dyn Snapshot,
}

impl<'a> PerfSink<'a> {
    pub fn new(snapshot: &'a dyn Snapshot, style: &'a StyleRef<'a>, out: &'a mut Vec<u8>) -> Self {
        PerfSink {
            cursor: Cursor::new(out),
            style,
            snapshot,
        }
    }

    fn paint(&mut self, color: &str, write: impl FnOnce(&mut Vec<u8>)) {
        paint(self.cursor.out, self.style.color, color, write);
    }

    fn constant(&mut self, name: &str, prefix: &str) {
        let shown = match name.strip_prefix(prefix) {
            Some(short) if !self.style.show_prefix && !short.is_empty() => short,
            _ => name,
        };
        self.paint(CONSTANT_COLOR, |out| push_short(out, shown.as_bytes()));
    }

    fn fd(&mut self, fd: i32, role: FdRole) {
        match (fd, role) {
            (AT_FDCWD, FdRole::Directory) => self.constant("AT_FDCWD", "AT_FD"),
            _ => push_decimal(self.cursor.out, fd),
        }
        let all = self.style.describe_fds;
        if let Some(found) = descriptor::find(self.snapshot, fd, role, all)
            && match found {
                Descriptor::File(_) => true,
                Descriptor::Socket(_) => all || self.style.spelling.describes_sockets,
                _ => all,
            }
        {
            let found = Worded::new(self.snapshot, fd, found, self.style.spelling.fd_wording);
            self.paint(DESCRIPTOR_COLOR, |out| {
                descriptor::push_angled(out, found, true, Hex::Never);
            });
        }
    }

    fn pid(&mut self, pid: i32) {
        push_decimal(self.cursor.out, pid);
        if pid > 0
            && let Some(name) = self.snapshot.task_name(pid)
        {
            self.cursor.push(" (");
            self.paint(TASK_COLOR, |out| push_text(out, name));
            self.cursor.push(")");
        }
    }
}

impl Sink for PerfSink<'_> {
    #[inline(always)]
    fn key(&mut self, key: Key) {
        self.cursor.start_key();
        if self.cursor.frame.marks.dotted {
            self.cursor.out.push(b'.');
        }
        push_between(self.cursor.out, b"", key.name.as_bytes(), b": ");
    }

    fn leaf(&mut self, leaf: Leaf) {
        self.cursor.start_value();
        let out = &mut *self.cursor.out;
        match leaf {
            Leaf::Int(value) => push_decimal(out, value),
            Leaf::Bool(on) => push_decimal(out, u64::from(on)),
            Leaf::Uint(value) => push_decimal(out, value),
            Leaf::Hex(value) | Leaf::Unknown(value, _) => push_hex(out, value),
            Leaf::Octal(value) => push_octal(out, value),
            Leaf::Address(address) => push_address(out, address),
            Leaf::Constant(name, prefix) | Leaf::Named(name, prefix, _) => {
                self.constant(name, prefix)
            }
            Leaf::Word(words) => push_word(out, words),
            Leaf::String(text) => self.paint(STRING_COLOR, |out| push_string(out, text)),
            Leaf::Fd(fd, role) => self.fd(fd, role),
            Leaf::Pid(pid) => self.pid(pid),
            Leaf::More => self.cursor.push("..."),
            Leaf::Full => self.cursor.push_full(),
        }
    }

    #[inline(always)]
    fn open(&mut self, group: Group) -> Frame {
        let own = match group {
            Group::Record => Some(&const { Marks::new("{ ", ", ", " }").dotted() }),
            Group::Attributes => Some(&const { Marks::new("{ ", ", ", " }") }),
            Group::Converted(_) => Some(&const { Marks::new("", ", ", "") }),
            Group::Comment => Some(&const { Marks::new(" (", " ", ")") }),
            _ => None,
        };
        self.cursor.open_text(group, own)
    }

    #[inline]
    fn close(&mut self, outer: Frame) {
        self.cursor.close(outer);
    }

    fn is_full(&self) -> bool {
        self.cursor.is_full()
    }

    fn shows(&self, part: Part) -> bool {
        match part {
            Part::Text | Part::Native => true,
            Part::Zero => self.style.show_zeros,
            Part::Detail | Part::Strace | Part::Unabridged | Part::Numbers => false,
        }
    }
}
