//! JSON, with descriptors and tasks as numbers, and their descriptions apart.

use super::cursor::{Cursor, push_decimal, push_hex};
use super::descriptor::Worded;
use super::{FdRole, Form, Frame, Group, Key, Leaf, Part, Sink, descriptor};
use crate::call::{Snapshot, When};
use crate::descriptor::Descriptor;
use crate::json::{Object, Value};
use crate::style::{FdWording, StyleRef};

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

    fn write(&self, out: Value, describe: impl Fn(Value, i32, &T)) {
        out.object(|object| {
            for (number, description) in self.0.iter().map_while(|slot| *slot) {
                describe(
                    object.member_named(|out| push_decimal(out, number)),
                    number,
                    description,
                );
            }
        });
    }
}

/// The descriptors and tasks that a call's values named.
pub struct Mentioned<'a> {
    fds: Mentions<'a, Descriptor, 64>,
    pids: Mentions<'a, [u8], 4>,
    is_cut: bool,
}

impl Mentioned<'_> {
    pub fn new() -> Self {
        Mentioned {
            fds: Mentions([None; _]),
            pids: Mentions([None; _]),
            is_cut: false,
        }
    }

    /// The member `fds`, `pids` if a task was named, and `line_cut` if the line was full.
    pub fn write(&self, snapshot: &dyn Snapshot, wording: FdWording, object: &mut Object) {
        self.fds.write(object.member("fds"), |value, fd, found| {
            value.with(|out| push_descriptor(out, Worded::new(snapshot, fd, found, wording)))
        });
        self.write_without_fds(object);
    }

    pub fn write_without_fds(&self, object: &mut Object) {
        if self.pids.0[0].is_some() {
            self.pids
                .write(object.member("pids"), |value, _, name| value.bytes(name));
        }
        if self.is_cut {
            object.member("line_cut").boolean(true);
        }
    }
}

fn push_bytes(out: &mut Vec<u8>, bytes: &[u8], cut: bool) {
    Value::at_end_of(out).maybe_cut_bytes(bytes, cut);
}

fn push_descriptor(out: &mut Vec<u8>, found: Worded) {
    if let Descriptor::File(file) = found.descriptor
        && found.detail.is_none()
        && !file.deleted
    {
        return push_bytes(out, &file.path, file.cut);
    }
    // The raw description is put together at the end of `out`, and then replaced by its JSON.
    let start = out.len();
    found.push(out, Vec::extend_from_slice);
    if descriptor::is_deleted(found.descriptor) {
        out.extend_from_slice(b" (deleted)");
    }
    let mut raw = [0; 4200];
    let length = raw.len().min(out.len() - start);
    let cut = start + length < out.len();
    raw[..length].copy_from_slice(&out[start..start + length]);
    out.truncate(start);
    push_bytes(out, &raw[..length], cut);
}

pub struct JsonSink<'a, 'call> {
    cursor: Cursor<'a>,
    style: &'a StyleRef<'a>,
    snapshot: &'call dyn Snapshot,
    mentioned: &'a mut Mentioned<'call>,
}

impl<'a, 'call> JsonSink<'a, 'call> {
    pub fn new(
        snapshot: &'call dyn Snapshot,
        style: &'a StyleRef<'a>,
        mentioned: &'a mut Mentioned<'call>,
        out: &'a mut Vec<u8>,
    ) -> Self {
        JsonSink {
            cursor: Cursor::new(out),
            style,
            snapshot,
            mentioned,
        }
    }

    /// Notes the descriptors and tasks that `decode` mentions, and drops its text.
    pub fn note(&mut self, decode: impl FnOnce(&mut dyn Sink)) {
        let length = self.cursor.out.len();
        self.cursor.renew_room();
        decode(self);
        self.cursor.out.truncate(length);
    }

    fn start_value(&mut self) {
        if self.cursor.frame.named && !self.cursor.frame.keyed {
            self.key("value".into());
        }
        self.cursor.start_value();
    }

    fn fd(&mut self, fd: i32, role: FdRole) {
        push_decimal(self.cursor.out, fd);
        let found = descriptor::find(self.snapshot, fd, role, self.style.describe_fds);
        if role == FdRole::Plain(When::Exit) {
            // The file that had this number is closed, even if the new one has no description.
            self.mentioned.fds.forget(fd);
        }
        self.mentioned.fds.add(fd, found);
    }

    /// Gives a value to a key that got none.
    fn settle_key(&mut self) {
        if self.cursor.frame.keyed {
            self.cursor.push("null");
        }
    }
}

impl Sink for JsonSink<'_, '_> {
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
            self.mentioned.is_cut |= matches!(leaf, Leaf::Full);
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
            Leaf::Bool(on) => Value::at_end_of(out).boolean(on),
            Leaf::Address(0) => Value::at_end_of(out).text("0x0"),
            Leaf::Address(address) => Value::at_end_of(out).word(|out| push_hex(out, address)),
            Leaf::Constant(name, _) | Leaf::Named(name, ..) => {
                Value::at_end_of(out).word(|out| out.extend_from_slice(name.as_bytes()))
            }
            Leaf::Word(words) => Value::at_end_of(out).formatted(words),
            Leaf::String(text) if text.form == Form::Data => {
                Value::at_end_of(out).hex_bytes(text.bytes, text.cut)
            }
            Leaf::String(text) => push_bytes(out, text.bytes, text.cut),
            Leaf::Fd(fd, role) => self.fd(fd, role),
            Leaf::Pid(pid) => {
                push_decimal(out, pid);
                let name = self.snapshot.task_name(pid).filter(|_| pid > 0);
                self.mentioned.pids.add(pid, name);
            }
            Leaf::More | Leaf::Full => {
                Value::at_end_of(out).object(|more| more.member("cut").boolean(true))
            }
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
