//! How decoders describe structure.

use std::fmt;

use super::{Group, Key, Leaf, Part, Sink};

impl dyn Sink + '_ {
    /// Names the value that follows: `out.field("tv_sec").int(1)`.
    #[inline]
    pub fn field<'k>(&mut self, key: impl Into<Key<'k>>) -> &mut Self {
        self.key(key.into());
        self
    }

    /// A field that perf leaves out when `value` is zero.
    pub fn sparse_field<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        value: u64,
        write: impl FnOnce(&mut Self, u64),
    ) {
        if value != 0 || self.shows(Part::Zero) {
            write(self.field(key), value);
        }
    }

    #[inline]
    pub fn group(&mut self, group: Group, write: impl FnOnce(&mut Self)) {
        if matches!(group, Group::Comment | Group::Aside) && !self.shows(Part::Text) {
            return;
        }
        let outer = self.open(group);
        write(self);
        self.close(outer);
    }

    pub fn record(&mut self, write: impl FnOnce(&mut Self)) {
        self.group(Group::Record, write);
    }

    pub fn list(&mut self, write: impl FnOnce(&mut Self)) {
        self.group(Group::List, write);
    }

    /// A list of `items`, marked as cut if they are fewer than `total`.
    pub fn list_of<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        total: u64,
        write: impl FnMut(&mut Self, T),
    ) {
        self.list_up_to(items, total, None, write);
    }

    /// The same, for a list that may run into memory that cannot be read, at `fault`.
    pub fn list_up_to<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        total: u64,
        fault: Option<u64>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.list(|out| {
            let mut shown = 0;
            for item in items {
                if out.cut_if_full() {
                    return;
                }
                write(out, item);
                shown += 1;
            }
            match fault {
                Some(address) if shown < total => out.unreadable(address),
                None if shown < total => out.more(),
                _ => {}
            }
        });
    }

    /// Ends a list whose next element, at `address`, could not be read.
    pub fn unreadable(&mut self, address: u64) {
        self.more();
        self.group(Group::Comment, |out| {
            out.only(Part::Native, |out| out.word(format_args!("unreadable at")));
            out.address(address);
        });
    }

    /// One value behind a pointer.
    pub fn boxed(&mut self, write: impl FnOnce(&mut Self)) {
        self.group(Group::Boxed, write);
    }

    /// A value, and what the call made of it if that differs.
    pub fn changed<T: PartialEq>(
        &mut self,
        before: T,
        after: Option<T>,
        write: impl Fn(&mut Self, T),
    ) {
        match after {
            Some(after) if after != before => self.group(Group::Change, |out| {
                write(out, before);
                write(out, after);
            }),
            _ => write(self, before),
        }
    }

    /// A remark on the value before it, in text only.
    pub fn comment(&mut self, words: fmt::Arguments) {
        self.group(Group::Comment, |out| out.word(words));
    }

    pub fn only(&mut self, part: Part, write: impl FnOnce(&mut Self)) {
        if self.shows(part) {
            write(self);
        }
    }

    /// Fields that JSON has, and that are `...` in text unless that is unabridged.
    pub fn abridged(&mut self, write: impl FnOnce(&mut Self)) {
        if self.shows(Part::Detail) || self.shows(Part::Unabridged) {
            write(self);
        } else {
            self.more();
        }
    }

    /// If the line is full, marks it as cut here and returns true. The caller then ends its group.
    #[inline]
    pub fn cut_if_full(&mut self) -> bool {
        let is_full = self.is_full();
        if is_full {
            self.leaf(Leaf::Full);
        }
        is_full
    }

    pub fn more(&mut self) {
        self.leaf(Leaf::More);
    }
}
