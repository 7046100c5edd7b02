//! Values that come with a second spelling.

use super::{Group, Leaf, Part, Sink};
use crate::table::Table;

impl dyn Sink + '_ {
    /// A table's value, which strace gives as `number` with the name in a comment.
    pub fn numbered(&mut self, table: &Table, value: u64, number: Leaf) {
        if !self.shows(Part::Strace) {
            return self.named(table, value);
        }
        self.leaf(number);
        self.group(Group::Comment, |out| match table.name(value) {
            Some(name) => out.symbol(name),
            None => out.word(format_args!("{}???", table.prefix)),
        });
    }

    /// After a result: its name, if it has one.
    pub fn name_aside(&mut self, table: &Table, value: u64) {
        if table.name(value).is_some() {
            self.group(Group::Aside, |out| out.named(table, value));
        }
    }

    /// A result that is a word of flags.
    pub fn flags_result(&mut self, table: &Table, value: u64) {
        self.hex(value);
        if value != 0 || table.name(0).is_some() {
            self.group(Group::Aside, |out| out.flags(table, value));
        }
    }

    /// `value<<bits`.
    pub fn shifted(&mut self, bits: u32, value: impl FnOnce(&mut Self)) {
        self.group(Group::Joined, |out| {
            value(out);
            out.word(format_args!("<<{bits}"));
        });
    }

    /// A `clock_t`, in hundredths of a second.
    pub fn ticks(&mut self, ticks: u64) {
        let (seconds, hundredths) = (ticks / 100, ticks % 100);
        if ticks != 0 && self.shows(Part::Numbers) {
            self.stands_for(Leaf::Uint(ticks));
            return self.word(format_args!("{seconds}.{hundredths:02} s"));
        }
        self.uint(ticks);
        if ticks != 0 {
            self.comment(format_args!("{seconds}.{hundredths:02} s"));
        }
    }
}

/// Writes members of a struct under their own names: `members!(out.uint, self: size count)`.
macro_rules! members {
    ($out:ident.$leaf:ident, $from:ident: $($name:ident)+) => {
        $($out.field(stringify!($name)).$leaf($from.$name);)+
    };
}
pub(crate) use members;
