//! The text of strace 7.2.

use super::append::{push_between, push_decimal};
use super::cursor::{Cursor, push_address, push_hex, push_octal};
use super::descriptor::{self, AT_FDCWD, Worded};
use super::escape::{Escaper, push_word};
use super::{FdRole, Form, Frame, Group, Key, Leaf, Part, Sink, Text};
use crate::call::Snapshot;
use crate::style::{Hex, StyleRef};

const ESCAPER: Escaper = Escaper {
    unicode: false,
    angles: true,
};

pub struct StraceSink<'a> {
    pub(super) cursor: Cursor<'a>,
    style: &'a StyleRef<'a>,
    snapshot: &'a dyn Snapshot,
}

impl<'a> StraceSink<'a> {
    pub fn new(snapshot: &'a dyn Snapshot, style: &'a StyleRef<'a>, out: &'a mut Vec<u8>) -> Self {
        StraceSink {
            cursor: Cursor::new(out),
            style,
            snapshot,
        }
    }

    fn string(&mut self, mut text: Text) {
        let strsize = self.style.strsize as usize;
        match (text.form, text.bytes) {
            (Form::Long, bytes) if bytes.len() > strsize => {
                (text.bytes, text.cut) = (&bytes[..strsize], true);
            }
            (Form::Bare, [0, name @ ..]) => {
                self.cursor.push("@");
                text.bytes = name;
            }
            _ => {}
        }
        match (self.style.spelling.hex, text.form) {
            (Hex::Never, _) | (_, Form::Binary | Form::Data) => {
                ESCAPER.push_quoted(self.cursor.out, text);
            }
            (hex, _) => {
                self.cursor.push("\"");
                ESCAPER.push_in(hex, self.cursor.out, text.bytes);
                self.cursor.push(if text.cut { "\"..." } else { "\"" });
            }
        }
    }

    fn fd(&mut self, fd: i32, role: FdRole) {
        match (fd, role) {
            (AT_FDCWD, FdRole::Directory) => self.cursor.push("AT_FDCWD"),
            _ => push_decimal(self.cursor.out, fd),
        }
        if self.style.describe_fds
            && let Some(found) = descriptor::find(self.snapshot, fd, role, true)
        {
            let found = Worded::new(self.snapshot, fd, found, self.style.spelling.fd_wording);
            descriptor::push_angled(self.cursor.out, found, false, self.style.spelling.hex);
        }
    }

    fn unknown(&mut self, value: u64, prefix: &str) {
        push_hex(self.cursor.out, value);
        if !prefix.is_empty() {
            self.cursor.push(" /* ");
            self.cursor.push(prefix);
            let marked = prefix.contains('?');
            self.cursor.push(if marked { " */" } else { "??? */" });
        }
    }
}

pub fn push_text(out: &mut Vec<u8>, text: &[u8]) {
    ESCAPER.push(out, text);
}

impl Sink for StraceSink<'_> {
    #[inline]
    fn key(&mut self, key: Key) {
        if !key.strace.is_empty() {
            self.cursor.start_key();
            push_between(self.cursor.out, b"", key.strace.as_bytes(), b"=");
        }
    }

    fn leaf(&mut self, leaf: Leaf) {
        self.cursor.start_value();
        let out = &mut *self.cursor.out;
        match leaf {
            Leaf::Int(value) => push_decimal(out, value),
            Leaf::Bool(on) => push_decimal(out, u64::from(on)),
            Leaf::Uint(value) => push_decimal(out, value),
            Leaf::Hex(value) => push_hex(out, value),
            Leaf::Octal(value) => push_octal(out, value),
            Leaf::Address(address) => push_address(out, address),
            Leaf::Constant(name, _) | Leaf::Named(name, ..) => self.cursor.push(name),
            Leaf::Unknown(value, prefix) => self.unknown(value, prefix),
            Leaf::Word(words) => push_word(out, words),
            Leaf::String(text) => self.string(text),
            Leaf::Fd(fd, role) => self.fd(fd, role),
            Leaf::Pid(pid) => push_decimal(out, pid),
            Leaf::More => self.cursor.push("..."),
            Leaf::Full => self.cursor.push_full(),
        }
    }

    #[inline(always)]
    fn open(&mut self, group: Group) -> Frame {
        self.cursor.open_text(group, None)
    }

    #[inline]
    fn close(&mut self, outer: Frame) {
        self.cursor.close(outer);
    }

    fn is_full(&self) -> bool {
        self.cursor.is_full()
    }

    fn shows(&self, part: Part) -> bool {
        matches!(part, Part::Text | Part::Strace | Part::Zero)
            || (part == Part::Unabridged && self.style.spelling.unabridged)
    }
}
