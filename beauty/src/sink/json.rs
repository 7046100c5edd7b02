//! JSON, with descriptors and tasks as numbers, and their descriptions apart.

use super::cursor::{Cursor, push_decimal, push_hex};
use super::escape::{self, push_hex_bytes, push_json};
use super::{FdRole, Frame, Group, Key, Leaf, Part, Sink, descriptor};
use crate::call::{Snapshot, When};
use crate::descriptor::Descriptor;
use crate::style::Style;

/// The numbers met in one call, each with its description; the first `N` of them.
struct Mentions<'a, T: ?Sized, const N: usize>([Option<(i32, &'a T)>; N]);

impl<'a, T: ?Sized, const N: usize> Mentions<'a, T, N> {
    fn add(&mut self, number: i32, description: Option<&'a T>) {
        let fits = |slot: &&mut Option<(i32, &T)>| slot.is_none_or(|(known, _)| known == number);
        if let (Some(description), Some(slot)) = (description, self.0.iter_mut().find(fits)) {
            slot.get_or_insert((number, description));
        }
    }

    fn forget(&mut self, number: i32) {
        let is_it = |slot: &Option<(i32, &T)>| slot.is_some_and(|(known, _)| known == number);
        if let Some(place) = self.0.iter().position(is_it) {
            self.0[place] = None;
            self.0[place..].rotate_left(1);
        }
    }

    fn write(&self, out: &mut Vec<u8>, describe: impl Fn(&mut Vec<u8>, &T)) {
        out.push(b'{');
        for (index, (number, description)) in self.0.iter().map_while(|slot| *slot).enumerate() {
            out.extend_from_slice(if index == 0 { b"\"" } else { b",\"" });
            push_decimal(out, number);
            out.extend_from_slice(b"\":");
            describe(out, description);
        }
        out.push(b'}');
    }
}

/// A string if `bytes` are whole and UTF-8; else `{"text":…}` or `{"hex":…}`, with `"cut":true`
/// if they are not whole.
pub fn push_bytes(out: &mut Vec<u8>, bytes: &[u8], cut: bool) {
    let text = str::from_utf8(bytes).or_else(|error| match error.error_len() {
        // The cut fell inside the last character.
        None if cut => str::from_utf8(&bytes[..error.valid_up_to()]),
        _ => Err(error),
    });
    match text {
        Ok(text) => {
            out.extend_from_slice(if cut { b"{\"text\":\"" } else { b"\"" });
            push_json(out, text);
        }
        Err(_) => {
            out.extend_from_slice(b"{\"hex\":\"");
            push_hex_bytes(out, bytes);
        }
    }
    out.extend_from_slice(match (cut, text) {
        (true, _) => b"\",\"cut\":true}",
        (false, Ok(_)) => b"\"",
        (false, Err(_)) => b"\"}",
    });
}

fn push_descriptor(out: &mut Vec<u8>, found: &Descriptor) {
    if let Descriptor::File(file) = found
        && !file.deleted
    {
        return push_bytes(out, &file.path, file.cut);
    }
    // The raw description is put together at the end of `out`, and then replaced by its JSON.
    let start = out.len();
    descriptor::push(out, found, Vec::extend_from_slice);
    if descriptor::is_deleted(found) {
        out.extend_from_slice(b" (deleted)");
    }
    let mut raw = [0; 4200];
    let length = raw.len().min(out.len() - start);
    let cut = start + length < out.len();
    raw[..length].copy_from_slice(&out[start..start + length]);
    out.truncate(start);
    push_bytes(out, &raw[..length], cut);
}

pub struct JsonSink<'a> {
    cursor: Cursor<'a>,
    style: &'a Style,
    snapshot: &'a dyn Snapshot,
    fds: Mentions<'a, Descriptor, 64>,
    pids: Mentions<'a, [u8], 4>,
    is_cut: bool,
}

impl<'a> JsonSink<'a> {
    pub fn new(snapshot: &'a dyn Snapshot, style: &'a Style, out: &'a mut Vec<u8>) -> Self {
        JsonSink {
            cursor: Cursor::new(out),
            style,
            snapshot,
            fds: Mentions([None; _]),
            pids: Mentions([None; _]),
            is_cut: false,
        }
    }

    /// Notes the descriptors and tasks that `decode` mentions, and drops its text.
    pub fn note(&mut self, decode: impl FnOnce(&mut dyn Sink)) {
        let length = self.cursor.out.len();
        self.cursor.renew_room();
        decode(self);
        self.cursor.out.truncate(length);
    }

    /// Appends the member `fds`, `pids` if a task was named, and `line_cut` if the line was full.
    pub fn write_mentions(mut self) {
        self.cursor.push(",\"fds\":");
        self.fds.write(self.cursor.out, push_descriptor);
        if self.pids.0[0].is_some() {
            self.cursor.push(",\"pids\":");
            self.pids
                .write(self.cursor.out, |out, name| push_bytes(out, name, false));
        }
        if self.is_cut {
            self.cursor.push(",\"line_cut\":true");
        }
    }

    fn start_value(&mut self) {
        if self.cursor.frame.named && !self.cursor.frame.keyed {
            self.key("value".into());
        }
        self.cursor.start_value();
    }

    fn quoted(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.cursor.push("\"");
        write(self.cursor.out);
        self.cursor.push("\"");
    }

    fn fd(&mut self, fd: i32, role: FdRole) {
        push_decimal(self.cursor.out, fd);
        let found = descriptor::find(self.snapshot, fd, role, self.style.describe_fds);
        if role == FdRole::Plain(When::Exit) {
            // The file that had this number is closed, even if the new one has no description.
            self.fds.forget(fd);
        }
        self.fds.add(fd, found);
    }

    /// Gives a value to a key that got none.
    fn settle_key(&mut self) {
        if self.cursor.frame.keyed {
            self.cursor.push("null");
        }
    }
}

impl Sink for JsonSink<'_> {
    fn key(&mut self, key: Key) {
        if self.cursor.frame.named {
            self.settle_key();
            self.cursor.start_key();
            self.cursor.push("\"");
            self.cursor.push(key.name);
            self.cursor.push("\":");
        }
    }

    fn leaf(&mut self, leaf: Leaf) {
        if matches!(leaf, Leaf::More | Leaf::Full) {
            self.is_cut |= matches!(leaf, Leaf::Full);
            if self.cursor.frame.named && !self.cursor.frame.keyed {
                self.key("cut".into());
                self.cursor.start_value();
                return self.cursor.push("true");
            }
        }
        self.start_value();
        let out = &mut *self.cursor.out;
        match leaf {
            Leaf::Int(value) => push_decimal(out, value),
            Leaf::Uint(value) | Leaf::Hex(value) | Leaf::Octal(value) | Leaf::Unknown(value, _) => {
                push_decimal(out, value);
            }
            Leaf::Bool(on) => self.cursor.push(if on { "true" } else { "false" }),
            Leaf::Address(0) => self.cursor.push("\"0x0\""),
            Leaf::Address(address) => self.quoted(|out| push_hex(out, address)),
            Leaf::Constant(name, _) => self.quoted(|out| out.extend_from_slice(name.as_bytes())),
            Leaf::Word(words) => {
                self.quoted(|out| escape::format(words, |piece| push_json(out, piece)));
            }
            Leaf::String(text) => push_bytes(out, text.bytes, text.cut),
            Leaf::Fd(fd, role) => self.fd(fd, role),
            Leaf::Pid(pid) => {
                push_decimal(out, pid);
                let name = self.snapshot.task_name(pid).filter(|_| pid > 0);
                self.pids.add(pid, name);
            }
            Leaf::More | Leaf::Full => self.cursor.push("{\"cut\":true}"),
        }
    }

    fn open(&mut self, group: Group) -> Frame {
        self.start_value();
        let marks = match group {
            Group::Arguments | Group::Record | Group::Attributes => ["{", ",", "}"],
            Group::Complement => ["{\"not\":[", ",", "]}"],
            Group::Boxed | Group::Converted(_) => ["", "", ""],
            Group::Change => ["{\"before\":", ",\"after\":", "}"],
            _ => ["[", ",", "]"],
        };
        self.cursor.open(group, marks)
    }

    fn close(&mut self, outer: Frame) {
        self.settle_key();
        self.cursor.close(outer);
    }

    fn is_full(&self) -> bool {
        self.cursor.is_full()
    }

    fn shows(&self, part: Part) -> bool {
        matches!(part, Part::Detail | Part::Native | Part::Zero)
    }
}
