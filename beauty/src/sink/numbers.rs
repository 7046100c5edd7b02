//! `strace -X raw` and `-X verbose`: numbers in place of names, or in front of them.
//!
//! The names are written as usual, and then cut off or turned into a comment.

use super::cursor::{Last, push_hex, push_octal};
use super::strace::StraceSink;
use super::{AT_FDCWD, FdRole, Frame, Group, Key, Leaf, Part, Sink};
use crate::style::Constants;

pub struct NumberSink<'a> {
    names: StraceSink<'a>,
    keeps_names: bool,
    /// How many groups are open.
    depth: usize,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Plain,
    /// A number has been written, and its name is the value at `depth`, from the byte `start` on.
    Name {
        depth: usize,
        start: usize,
    },
    /// A group of flags is open at `depth`.
    Flags {
        depth: usize,
        sum: Sum,
    },
    /// Inside the group at `depth`, names stay names.
    Remark {
        depth: usize,
    },
}

/// The flags that have been written from the byte `start` on.
#[derive(Clone, Copy, Default)]
struct Sum {
    start: Option<usize>,
    bits: u64,
    is_octal: bool,
    has_name: bool,
}

impl<'a> NumberSink<'a> {
    pub fn new(names: StraceSink<'a>, constants: Constants) -> Self {
        NumberSink {
            names,
            keeps_names: constants == Constants::Both,
            depth: 0,
            state: State::Plain,
        }
    }

    /// Writes the separator that the next value needs, and returns where that value will start.
    fn next_start(&mut self) -> usize {
        self.names.cursor.start_key();
        self.names.cursor.out.len()
    }

    /// Drops the text from `start` on, or makes a comment of it.
    fn demote(&mut self, start: usize) {
        let out = &mut *self.names.cursor.out;
        if self.keeps_names {
            out.splice(start..start, *b" /* ");
            out.extend_from_slice(b" */");
        } else {
            out.truncate(start);
        }
    }

    fn end_value(&mut self) {
        if let State::Name { depth, start } = self.state
            && depth == self.depth
        {
            self.demote(start);
            self.state = State::Plain;
        }
    }

    /// Writes one value that has no group around it.
    fn single(&mut self, leaf: Leaf) {
        match leaf {
            Leaf::Named(.., value) => self.stands_for(Leaf::Hex(value)),
            Leaf::Unknown(value, _) if !self.keeps_names => {
                return self.names.leaf(Leaf::Hex(value));
            }
            Leaf::Fd(AT_FDCWD, FdRole::Directory) => return self.working_directory(leaf),
            _ => {}
        }
        self.names.leaf(leaf);
        self.end_value();
    }

    /// The description of the directory follows both the number and the name.
    fn working_directory(&mut self, leaf: Leaf) {
        let start = self.next_start();
        self.names.leaf(leaf);
        let number = if self.keeps_names {
            "-100 /* AT_FDCWD */"
        } else {
            "-100"
        };
        let name = start..start + "AT_FDCWD".len();
        self.names.cursor.out.splice(name, number.bytes());
    }

    fn flag(&mut self, leaf: Leaf, depth: usize, mut sum: Sum) {
        let (bits, is_name) = match leaf {
            Leaf::Named(.., bits) => (bits, true),
            Leaf::Unknown(bits, _) if !self.keeps_names => (bits, true),
            Leaf::Hex(bits) | Leaf::Octal(bits) | Leaf::Unknown(bits, _) => (bits, false),
            _ => {
                self.end_number();
                return self.names.leaf(leaf);
            }
        };
        sum.start = sum.start.or_else(|| Some(self.next_start()));
        sum.bits |= bits;
        sum.has_name |= is_name;
        sum.is_octal |= matches!(leaf, Leaf::Octal(_));
        self.names.leaf(leaf);
        self.state = State::Flags { depth, sum };
    }
}

impl Sink for NumberSink<'_> {
    fn key(&mut self, key: Key) {
        self.names.key(key);
    }

    fn leaf(&mut self, leaf: Leaf) {
        match self.state {
            State::Plain => self.single(leaf),
            State::Flags { depth, sum } if depth == self.depth => self.flag(leaf, depth, sum),
            State::Flags { .. } => {
                let flags = std::mem::replace(&mut self.state, State::Plain);
                self.single(leaf);
                self.state = flags;
            }
            State::Name { .. } | State::Remark { .. } => {
                self.names.leaf(leaf);
                self.end_value();
            }
        }
    }

    fn open(&mut self, group: Group) -> Frame {
        self.end_number();
        self.depth += 1;
        let (depth, sum) = (self.depth, Sum::default());
        match (self.state, group) {
            (State::Plain, Group::Flags) => self.state = State::Flags { depth, sum },
            (State::Plain, Group::Comment) => self.state = State::Remark { depth },
            _ => {}
        }
        self.names.open(group)
    }

    fn close(&mut self, outer: Frame) {
        self.end_number();
        if let State::Flags { depth, .. } | State::Remark { depth } = self.state
            && depth == self.depth
        {
            self.state = State::Plain;
        }
        self.names.close(outer);
        self.depth -= 1;
        self.end_value();
    }

    fn stands_for(&mut self, number: Leaf) {
        self.end_number();
        if matches!(self.state, State::Plain | State::Flags { .. }) {
            self.names.leaf(number);
            // The name follows with no separator, as a value follows its key.
            self.names.cursor.frame.last = Last::Key;
            let (depth, start) = (self.depth, self.names.cursor.out.len());
            self.state = State::Name { depth, start };
        }
    }

    fn end_number(&mut self) {
        let State::Flags { sum, .. } = &mut self.state else {
            return;
        };
        let sum = std::mem::take(sum);
        if let Some(start) = sum.start.filter(|_| sum.has_name) {
            let mut number = Vec::new();
            let push = if sum.is_octal { push_octal } else { push_hex };
            push(&mut number, sum.bits);
            self.demote(start);
            self.names.cursor.out.splice(start..start, number);
        }
    }

    fn shows(&self, part: Part) -> bool {
        part == Part::Numbers || self.names.shows(part)
    }

    fn is_full(&self) -> bool {
        self.names.is_full()
    }
}
