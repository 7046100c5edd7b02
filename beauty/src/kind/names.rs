//! Values that a table names.

use super::Kind;
use crate::context::Context;
use crate::sink::Sink;
use crate::table::Table;

/// An `int`, unless it is made [`Names::long`].
pub struct Names {
    table: &'static Table,
    shape: Shape,
    hint: Option<&'static str>,
    width: u64,
}

enum Shape {
    One,
    OneOrInt,
    Flags,
    Mixed(u64, &'static Table),
}

const fn names(table: &'static Table, shape: Shape) -> Names {
    Names {
        table,
        shape,
        hint: None,
        width: u32::MAX as u64,
    }
}

pub const fn one_of(table: &'static Table) -> Names {
    names(table, Shape::One)
}

/// Decimal if it has no name.
pub const fn one_of_or_int(table: &'static Table) -> Names {
    names(table, Shape::OneOrInt)
}

pub const fn flags(table: &'static Table) -> Names {
    names(table, Shape::Flags)
}

/// One of `choices` in the bits of `mask`, and `flags` in the others.
pub const fn mixed(choices: &'static Table, mask: u64, flags: &'static Table) -> Names {
    names(choices, Shape::Mixed(mask, flags))
}

impl Names {
    pub const fn long(mut self) -> Self {
        self.width = u64::MAX;
        self
    }

    /// strace's remark on a value without a name, where that is not the table's prefix and `???`.
    pub const fn hint(mut self, hint: &'static str) -> Self {
        self.hint = Some(hint);
        self
    }
}

impl Kind for Names {
    fn decode(&self, _: &Context, value: u64, out: &mut dyn Sink) {
        let (value, hint) = (value & self.width, self.hint.unwrap_or(self.table.prefix));
        match self.shape {
            Shape::One => out.named_or(self.table, value, hint),
            Shape::OneOrInt => out.named_or_int(self.table, value as i32),
            Shape::Flags => out.flags_or(self.table, value, hint),
            Shape::Mixed(mask, flags) => out.mixed(self.table, mask, flags, value),
        }
    }
}
