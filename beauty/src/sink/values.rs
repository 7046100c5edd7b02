//! How decoders describe single values.

use std::fmt;

use super::{FdRole, Form, Group, Leaf, Sink, Text};
use crate::call::When;
use crate::context::until_nul;
use crate::table::Table;

impl dyn Sink + '_ {
    pub fn int(&mut self, value: impl Into<i64>) {
        self.leaf(Leaf::Int(value.into()));
    }

    pub fn uint(&mut self, value: impl Into<u64>) {
        self.leaf(Leaf::Uint(value.into()));
    }

    pub fn hex(&mut self, value: impl Into<u64>) {
        self.leaf(Leaf::Hex(value.into()));
    }

    pub fn octal(&mut self, value: impl Into<u64>) {
        self.leaf(Leaf::Octal(value.into()));
    }

    pub fn address(&mut self, address: impl Into<u64>) {
        self.leaf(Leaf::Address(address.into()));
    }

    /// A user or group id, of which the highest means "none".
    pub fn id(&mut self, id: u32) {
        self.int(if id == u32::MAX { -1 } else { i64::from(id) });
    }

    pub fn pid(&mut self, pid: i32) {
        self.leaf(Leaf::Pid(pid));
    }

    /// A descriptor that was passed in.
    pub fn fd(&mut self, fd: i32) {
        self.leaf(Leaf::Fd(fd, FdRole::Plain(When::Entry)));
    }

    /// A descriptor that the call made.
    pub fn new_fd(&mut self, fd: i32) {
        self.leaf(Leaf::Fd(fd, FdRole::Plain(When::Exit)));
    }

    /// A descriptor that `Asm::listed_fd` captured.
    pub fn listed_fd(&mut self, when: When, fd: i32) {
        self.leaf(Leaf::Fd(fd, FdRole::Listed(when)));
    }

    /// A name that is in no table. It must need no escaping.
    pub fn symbol(&mut self, name: &str) {
        self.leaf(Leaf::Constant(name, ""));
    }

    /// The same, where the number that it names is known.
    pub fn symbol_for(&mut self, name: &str, number: Leaf) {
        self.stands_for(number);
        self.symbol(name);
    }

    /// Says that the next value spells these bytes, which are in network order.
    pub fn stands_for_bytes(&mut self, bytes: &[u8]) {
        let (cut, form) = (false, Form::Binary);
        self.stands_for(Leaf::String(Text { bytes, cut, form }));
    }

    /// Text with no quotes: `out.word(format_args!("{n}*1024"))`. Slower than the other values.
    pub fn word(&mut self, words: fmt::Arguments) {
        self.leaf(Leaf::Word(words));
    }

    pub fn text(&mut self, form: Form, bytes: &[u8], cut: bool) {
        self.leaf(Leaf::String(Text { bytes, cut, form }));
    }

    pub fn string(&mut self, bytes: &[u8], cut: bool) {
        self.text(Form::Quoted, bytes, cut);
    }

    /// A `char` array, up to its NUL.
    pub fn chars(&mut self, array: &[u8]) {
        let text = until_nul(array);
        self.string(text, text.len() == array.len());
    }

    /// A device number, in the kernel's encoding.
    pub fn device(&mut self, device: u64) {
        let major = (device >> 8 & 0xfff) | (device >> 32 & 0xffff_f000);
        let minor = (device & 0xff) | (device >> 12 & 0xffff_ff00);
        self.stands_for(Leaf::Hex(device));
        self.group(Group::Macro("makedev"), |out| {
            out.hex(major);
            out.hex(minor);
        });
    }

    /// One of a table's values.
    pub fn named(&mut self, table: &Table, value: impl Into<u64>) {
        self.named_or(table, value.into(), table.prefix);
    }

    /// strace remarks on a value that has no name: `hint` with `???` after it, or as it is if it has
    /// a `?`. An empty hint gives no remark.
    pub fn named_or(&mut self, table: &Table, value: u64, hint: &str) {
        self.leaf(match table.name(value) {
            Some(name) => Leaf::Named(name, table.prefix, value),
            None => Leaf::Unknown(value, hint),
        });
    }

    /// One of a table's values, or else a decimal number.
    pub fn named_or_int(&mut self, table: &Table, value: i32) {
        if let Some(name) = table.name(u64::from(value as u32)) {
            self.stands_for(Leaf::Int(value.into()));
            self.leaf(Leaf::Constant(name, table.prefix));
        } else {
            self.int(value);
        }
    }

    pub fn flags(&mut self, table: &Table, value: impl Into<u64>) {
        self.flags_or(table, value.into(), table.prefix);
    }

    /// `hint` is as for `named_or`.
    pub fn flags_or(&mut self, table: &Table, value: u64, hint: &str) {
        self.group(Group::Flags, |out| match value {
            0 if table.name(0).is_some() => out.named(table, value),
            _ => out.hinted_bits(table, value, hint),
        });
    }

    /// As `all_bits`, with the hint if no bit has a name.
    pub fn hinted_bits(&mut self, table: &Table, value: u64, hint: &str) {
        match self.bits(table, value) {
            0 => {}
            rest if rest == value => self.leaf(Leaf::Unknown(rest, hint)),
            rest => self.hex(rest),
        }
    }

    /// Inside [`Group::Flags`]: names the bits that `table` knows, and returns the rest.
    #[must_use]
    pub fn bits(&mut self, table: &Table, mut value: u64) -> u64 {
        for &(bits, name) in table.entries {
            if value == 0 {
                break;
            }
            if bits != 0 && value & bits == bits {
                self.leaf(Leaf::Named(name, table.prefix, bits));
                value &= !bits;
            }
        }
        value
    }

    /// Inside [`Group::Flags`]: names the bits that `table` knows, then gives the rest in hex.
    pub fn all_bits(&mut self, table: &Table, value: u64) {
        match self.bits(table, value) {
            0 => {}
            rest => self.hex(rest),
        }
    }

    /// One of `choices` in the bits of `mask`, and `flags` in the others.
    pub fn mixed(&mut self, choices: &Table, mask: u64, flags: &Table, value: u64) {
        self.group(Group::Flags, |out| {
            out.named(choices, value & mask);
            out.all_bits(flags, value & !mask);
        });
    }
}
