//! A decoder describes values; a sink spells them.
//!
//! Decoders use the methods of `dyn Sink` in `values` and `groups`. A sink puts the separators
//! between values by itself.

pub mod append;
mod cursor;
pub mod descriptor;
mod detail;
pub mod escape;
mod groups;
pub mod json;
pub mod numbers;
pub mod perf;
mod remarks;
pub mod strace;
mod values;
pub mod visitor;

use std::fmt;

use crate::call::When;
pub use append::push_decimal;
pub use cursor::{Frame, push_hex};
pub use descriptor::AT_FDCWD;
pub(crate) use remarks::members;

/// The text of a call's arguments is cut once it is this long, and so is that of its result.
/// Vectors can name one buffer a million times, so the limit on what is captured is not enough.
pub const MAX_LINE: usize = 4 << 20;

pub trait Sink {
    /// Names the next value, in a record or among a call's arguments.
    fn key(&mut self, key: Key);
    fn leaf(&mut self, leaf: Leaf);
    /// Returns what `close` needs to go on with the enclosing group.
    fn open(&mut self, group: Group) -> Frame;
    fn close(&mut self, outer: Frame);
    fn shows(&self, part: Part) -> bool;
    /// Whether it has written [`MAX_LINE`] bytes. Every loop of a decoder ends once it has.
    fn is_full(&self) -> bool;
    /// Says that the next value is a name for `number`, which `strace -X` shows in its place.
    fn stands_for(&mut self, _number: Leaf) {}
    /// Inside [`Group::Flags`]: `strace -X` gives the flags so far a number of their own.
    fn end_number(&mut self) {}
}

/// The name of a field or an argument: a C identifier. `"port"`, or `("port", "sin_port")`.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub name: &'a str,
    /// Empty if strace gives the value without a name.
    pub strace: &'a str,
}

impl<'a> From<&'a str> for Key<'a> {
    fn from(name: &'a str) -> Self {
        Key { name, strace: name }
    }
}

impl<'a> From<(&'a str, &'a str)> for Key<'a> {
    fn from((name, strace): (&'a str, &'a str)) -> Self {
        Key { name, strace }
    }
}

/// A part of a value that not every dialect has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Too much for a line of text: JSON only.
    Detail,
    /// For people, and redundant to programs: perf and strace.
    Text,
    /// What strace leaves out, or words in its own way: perf and JSON.
    Native,
    /// strace's own wording.
    Strace,
    /// A field that is zero: all but perf without `show_zeros`.
    Zero,
    /// What strace adds under `-v`.
    Unabridged,
    /// What strace words in another way under `-X raw` and `-X verbose`.
    Numbers,
}

#[derive(Clone, Copy)]
pub enum Leaf<'a> {
    Int(i64),
    Uint(u64),
    /// `1` or `0` in text.
    Bool(bool),
    Hex(u64),
    Octal(u64),
    Address(u64),
    /// A constant's full name, and its table's prefix. Neither needs escaping.
    Constant(&'a str, &'a str),
    /// The same, with its value.
    Named(&'a str, &'a str, u64),
    /// A value without a name, and the prefix that a name would have had.
    Unknown(u64, &'a str),
    /// Text with no quotes; a string in JSON.
    Word(fmt::Arguments<'a>),
    String(Text<'a>),
    Fd(i32, FdRole),
    Pid(i32),
    /// Elements or fields were left out here.
    More,
    /// The same, because the sink is full.
    Full,
}

#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub bytes: &'a [u8],
    pub cut: bool,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Quoted,
    /// Cut to `strsize` by strace alone.
    Long,
    /// Every byte is `\xNN` in text.
    Binary,
    /// The same, and in hex in JSON too.
    Data,
    /// perf gives it no quotes. One that starts with NUL is an abstract socket name: `@name`.
    Bare,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FdRole {
    /// Described as it was on that side of the call.
    Plain(When),
    /// May be `AT_FDCWD`.
    Directory,
    /// One of many, described only under `describe_fds`.
    Listed(When),
}

/// Values that belong together. Each line gives perf's, strace's and JSON's spelling.
#[derive(Clone, Copy)]
pub enum Group<'a> {
    /// `(a: 1, b: 2)`, `(1, 2)`, an object.
    Arguments,
    /// `{ .a: 1 }`, `{a=1}`, an object.
    Record,
    /// `{ a: 1 }`, `{a=1}`, an object.
    Attributes,
    /// `[1, 2]` in all.
    List,
    /// `[1 2]`, `[1 2]`, an array.
    Set,
    /// `~[1 2]`, `~[1 2]`, `{"not":[1,2]}`.
    Complement,
    /// `A|B`, `A|B`, an array. Empty, it is `0` in text.
    Flags,
    /// One value behind a pointer: `[1]`, `[1]`, `1`.
    Boxed,
    /// One value in a conversion: `80`, `htons(80)`, `80`.
    Converted(&'a str),
    /// `makedev(1, 2)`, `makedev(1, 2)`, an array.
    Macro(&'a str),
    /// Two values: `1 => 2`, `1 => 2`, `{"before":1,"after":2}`.
    Change,
    /// Text only, after a value: ` (a)`, ` /* a */`.
    Comment,
    /// Text only, after a value: ` (a, b)` in both.
    Aside,
    /// Values side by side: `a b`, `a b`, an array.
    Phrase,
    /// Values with nothing between them: `ab`, `ab`, an array.
    Joined,
}
