//! Decoded arguments as values, for code that is not printing them.

use crate::abi::Abi;
use crate::call::Call;
use crate::context::Context;
use crate::descriptor::Descriptor;
use crate::layouts::Layouts;
use crate::print::{result_kind, write_arguments};
use crate::sink::visitor::VisitorSink;
use crate::style::Spelling;

/// One decoded value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value<'a> {
    Int(i64),
    Uint(u64),
    Bool(bool),
    /// A pointer that was not followed, or whose memory could not be read.
    Address(u64),
    /// The full name of a constant or a flag, such as `O_RDONLY`.
    Constant(&'a str),
    /// Text that a decoder made, such as an IP address.
    Word(&'a str),
    /// A path, a string or a buffer. With `cut`, only its start was captured.
    Bytes {
        bytes: &'a [u8],
        cut: bool,
    },
    /// A descriptor, and what it referred to if that was captured.
    Fd {
        number: i32,
        descriptor: Option<&'a Descriptor>,
    },
    /// A task's id, and its name if that was captured.
    Pid {
        number: i32,
        name: Option<&'a [u8]>,
    },
    /// Further elements or fields were left out here.
    More,
}

/// What the values between [`Visitor::enter`] and [`Visitor::leave`] make up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// A struct. Its values have names.
    Record,
    List,
    /// The flags that are set.
    Flags,
    /// All the members of a set except these.
    Complement,
    /// A value before the call, and the same after it.
    Change,
}

/// Is given values in order. `name` is that of an argument or a field, as `--json` has it, and is
/// `None` for an element of a list. A closure of `(name, value)` is a visitor that ignores nesting.
pub trait Visitor {
    fn value(&mut self, name: Option<&str>, value: Value);

    /// Comes just before a [`Value::Constant`] whose number is known.
    fn number_of_constant(&mut self, _number: i128) {}

    fn enter(&mut self, _name: Option<&str>, _shape: Shape) {}

    fn leave(&mut self) {}
}

impl<F: FnMut(Option<&str>, Value)> Visitor for F {
    fn value(&mut self, name: Option<&str>, value: Value) {
        self(name, value);
    }
}

/// Visits the arguments of a call, with at most `strsize` bytes of a buffer or elements of an array.
pub fn visit_arguments(
    call: &Call<impl Copy + Into<Abi>>,
    strsize: u32,
    layouts: &Layouts,
    visitor: &mut dyn Visitor,
) {
    let cx = Context::new(call.under_any_abi(), strsize, layouts, Spelling::default());
    let mut sink = VisitorSink::new(call.snapshot, visitor);
    write_arguments(&cx, call.syscall(), &mut sink);
}

/// Visits the result of a call that has succeeded. It has no name.
pub fn visit_result(
    call: &Call<impl Copy + Into<Abi>>,
    strsize: u32,
    layouts: &Layouts,
    visitor: &mut dyn Visitor,
) {
    if let Some(result) = call.under_any_abi().result() {
        let cx = Context::new(call.under_any_abi(), strsize, layouts, Spelling::default());
        let mut sink = VisitorSink::new(call.snapshot, visitor);
        result_kind(call.syscall()).decode(&cx, result, &mut sink);
    }
}
