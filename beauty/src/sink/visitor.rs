//! The sink that spells nothing, and hands each value to a [`Visitor`].

use std::fmt::Write;

use super::{Frame, Group, Key, Leaf, MAX_LINE, Part, Sink, descriptor};
use crate::call::Snapshot;
use crate::visit::{Shape, Value, Visitor};

/// What a value counts for beside its bytes, which is about what it would take in a line.
const VALUE_SIZE: usize = 8;

pub struct VisitorSink<'a> {
    snapshot: &'a dyn Snapshot,
    visitor: &'a mut dyn Visitor,
    /// The name of the next value; empty if it has none.
    name: String,
    /// For each open group, whether the visitor was told of it.
    entered: Vec<bool>,
    size: usize,
    /// What the next value stands for.
    number: Option<i128>,
}

impl<'a> VisitorSink<'a> {
    pub fn new(snapshot: &'a dyn Snapshot, visitor: &'a mut dyn Visitor) -> Self {
        VisitorSink {
            snapshot,
            visitor,
            name: String::new(),
            entered: Vec::new(),
            size: 0,
            number: None,
        }
    }
}

fn unless_empty(name: &str) -> Option<&str> {
    (!name.is_empty()).then_some(name)
}

impl Sink for VisitorSink<'_> {
    fn key(&mut self, key: Key) {
        key.name.clone_into(&mut self.name);
    }

    fn leaf(&mut self, leaf: Leaf) {
        let mut word = String::new();
        match (leaf, self.number.take()) {
            (Leaf::Named(.., number), _) => self.visitor.number_of_constant(number.into()),
            (Leaf::Constant(..), Some(number)) => self.visitor.number_of_constant(number),
            _ => {}
        }
        let value = match leaf {
            Leaf::Int(number) => Value::Int(number),
            Leaf::Uint(number)
            | Leaf::Hex(number)
            | Leaf::Octal(number)
            | Leaf::Unknown(number, _) => Value::Uint(number),
            Leaf::Bool(on) => Value::Bool(on),
            Leaf::Address(address) => Value::Address(address),
            Leaf::Constant(name, _) | Leaf::Named(name, ..) => Value::Constant(name),
            Leaf::Word(words) => {
                // Writing to a string cannot fail.
                let _ = word.write_fmt(words);
                Value::Word(&word)
            }
            Leaf::String(text) => {
                self.size += text.bytes.len();
                Value::Bytes {
                    bytes: text.bytes,
                    cut: text.cut,
                }
            }
            Leaf::Fd(number, role) => Value::Fd {
                number,
                descriptor: descriptor::find(self.snapshot, number, role, true),
            },
            Leaf::Pid(number) => Value::Pid {
                number,
                name: self.snapshot.task_name(number).filter(|_| number > 0),
            },
            Leaf::More | Leaf::Full => Value::More,
        };
        self.size += VALUE_SIZE;
        self.visitor.value(unless_empty(&self.name), value);
        self.name.clear();
    }

    fn open(&mut self, group: Group) -> Frame {
        let shape = match group {
            Group::Arguments | Group::Boxed | Group::Converted(_) => None,
            Group::Record | Group::Attributes => Some(Shape::Record),
            Group::Flags => Some(Shape::Flags),
            Group::Complement => Some(Shape::Complement),
            Group::Change => Some(Shape::Change),
            _ => Some(Shape::List),
        };
        if let Some(shape) = shape {
            self.size += VALUE_SIZE;
            self.visitor.enter(unless_empty(&self.name), shape);
            self.name.clear();
        }
        self.entered.push(shape.is_some());
        Frame::default()
    }

    fn close(&mut self, _: Frame) {
        self.name.clear();
        if self.entered.pop() == Some(true) {
            self.visitor.leave();
        }
    }

    fn stands_for(&mut self, number: Leaf) {
        self.number = match number {
            Leaf::Int(number) => Some(number.into()),
            Leaf::Uint(number) | Leaf::Hex(number) | Leaf::Octal(number) => Some(number.into()),
            _ => None,
        };
    }

    fn is_full(&self) -> bool {
        self.size >= MAX_LINE
    }

    fn shows(&self, part: Part) -> bool {
        matches!(part, Part::Detail | Part::Native | Part::Zero)
    }
}
