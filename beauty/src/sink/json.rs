//! JSON, with descriptors and tasks as numbers, and their descriptions apart.

use super::append::{push_between, push_decimal};
use super::cursor::{Cursor, Last, Marks, NO_MARKS, push_hex};
use super::descriptor::Worded;
use super::escape::is_plain_json;
use super::{FdRole, Form, Frame, Group, Key, Leaf, Part, Sink, descriptor};
use crate::call::{Snapshot, When};
use crate::descriptor::Descriptor;
use crate::json::{Object, Value};
use crate::style::{FdWording, StyleRef};

const LONGEST_DESCRIPTION: usize = 4200;

/// The numbers met in one call, each with its description; the first `MOST` of them.
struct Mentions<'a, T: ?Sized, const MOST: usize> {
    /// Nearly every call has no more than these, and so allocates nothing.
    few: [Option<(i32, &'a T)>; 3],
    more: Vec<(i32, &'a T)>,
}

impl<'a, T: ?Sized, const MOST: usize> Mentions<'a, T, MOST> {
    fn new() -> Self {
        let (few, more) = ([None; _], Vec::new());
        Mentions { few, more }
    }

    fn is_empty(&self) -> bool {
        self.few[0].is_none()
    }

    fn all(&self) -> impl Iterator<Item = (i32, &'a T)> {
        (self.few.iter().map_while(|slot| *slot)).chain(self.more.iter().copied())
    }

    fn has(&self, number: i32) -> bool {
        self.all().any(|(known, _)| known == number)
    }

    #[inline]
    fn add(&mut self, number: i32, description: Option<&'a T>) {
        let Some(description) = description.filter(|_| !self.has(number)) else {
            return;
        };
        if let Some(slot) = self.few.iter_mut().find(|slot| slot.is_none()) {
            *slot = Some((number, description));
        } else if self.few.len() + self.more.len() < MOST {
            self.more.push((number, description));
        }
    }

    fn forget(&mut self, number: i32) {
        if self.has(number) {
            let before = std::mem::replace(self, Mentions::new());
            for (known, description) in before.all().filter(|each| each.0 != number) {
                self.add(known, Some(description));
            }
        }
    }

    #[inline]
    fn write(&self, out: Value, describe: impl Fn(Value, i32, &T)) {
        out.object(|object| {
            for (number, description) in self.all() {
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
            fds: Mentions::new(),
            pids: Mentions::new(),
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

    #[inline]
    pub fn write_without_fds(&self, object: &mut Object) {
        if !self.pids.is_empty() {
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

#[inline]
fn push_descriptor(out: &mut Vec<u8>, found: Worded) {
    match found.descriptor {
        Descriptor::File(file) if found.detail.is_none() && !file.deleted => {
            push_bytes(out, &file.path, file.cut)
        }
        _ => push_any_descriptor(out, found),
    }
}

#[inline(never)]
fn push_any_descriptor(out: &mut Vec<u8>, found: Worded) {
    // The raw description is put together at the end of `out`, and then replaced by its JSON.
    let start = out.len();
    found.push(out, Vec::extend_from_slice);
    if descriptor::is_deleted(found.descriptor) {
        out.extend_from_slice(b" (deleted)");
    }
    let end = out.len().min(start + LONGEST_DESCRIPTION);
    let (raw, cut) = (&out[start..end], end < out.len());
    if !cut && is_plain_json(raw) {
        out.insert(start, b'"');
        return out.push(b'"');
    }
    let raw = raw.to_vec();
    out.truncate(start);
    push_bytes(out, &raw, cut);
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

    fn lacks_key(&self) -> bool {
        self.cursor.frame.last != Last::Key && self.cursor.frame.marks.named
    }

    #[cold]
    fn make_up_key(&mut self, name: &str) {
        self.key(name.into());
    }

    #[inline(always)]
    fn start_value(&mut self) {
        if self.lacks_key() {
            self.make_up_key("value");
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
    #[inline(always)]
    fn settle_key(&mut self) {
        if self.cursor.frame.last == Last::Key {
            self.cursor.push("null");
        }
    }
}

impl Sink for JsonSink<'_, '_> {
    #[inline(always)]
    fn key(&mut self, key: Key) {
        if self.cursor.frame.marks.named {
            self.settle_key();
            self.cursor.start_key();
            push_between(self.cursor.out, b"\"", key.name.as_bytes(), b"\":");
        }
    }

    fn leaf(&mut self, leaf: Leaf) {
        if matches!(leaf, Leaf::More | Leaf::Full) {
            self.mentioned.is_cut |= matches!(leaf, Leaf::Full);
            if self.lacks_key() {
                self.make_up_key("cut");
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
            Leaf::Address(0) => Value::at_end_of(out).name("0x0"),
            Leaf::Address(address) => Value::at_end_of(out).word(|out| push_hex(out, address)),
            Leaf::Constant(name, _) | Leaf::Named(name, ..) => Value::at_end_of(out).name(name),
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

    #[inline(always)]
    fn open(&mut self, group: Group) -> Frame {
        self.start_value();
        self.cursor.open(match group {
            Group::Arguments | Group::Record | Group::Attributes => {
                &const { Marks::new("{", ",", "}").named() }
            }
            Group::Complement => &const { Marks::new("{\"not\":[", ",", "]}") },
            Group::Boxed | Group::Converted(_) => NO_MARKS,
            Group::Change => &const { Marks::new("{\"before\":", ",\"after\":", "}") },
            _ => &const { Marks::new("[", ",", "]") },
        })
    }

    #[inline]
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
