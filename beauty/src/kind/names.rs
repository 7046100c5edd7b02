//! Values that a table names.

use super::Kind;
use crate::context::Context;
use crate::lookup::ByAbi;
use crate::sink::Sink;
use crate::table::Table;

/// An `int`, unless it is made [`Names::long`].
pub struct Names {
    tables: ByAbi,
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

const fn names(tables: ByAbi, shape: Shape) -> Names {
    Names {
        tables,
        shape,
        hint: None,
        width: u32::MAX as u64,
    }
}

pub const fn one_of(table: &'static Table) -> Names {
    names(table.for_every_abi(), Shape::One)
}

/// Decimal if it has no name.
pub const fn one_of_or_int(table: &'static Table) -> Names {
    names(table.for_every_abi(), Shape::OneOrInt)
}

pub const fn flags(table: &'static Table) -> Names {
    names(table.for_every_abi(), Shape::Flags)
}

/// One of `choices` in the bits of `mask`, and `flags` in the others.
pub const fn mixed(choices: &'static Table, mask: u64, flags: &'static Table) -> Names {
    names(choices.for_every_abi(), Shape::Mixed(mask, flags))
}

pub const fn one_of_by_abi(tables: &ByAbi) -> Names {
    names(tables.for_every_abi(), Shape::One)
}

pub const fn flags_by_abi(tables: &ByAbi) -> Names {
    names(tables.for_every_abi(), Shape::Flags)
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
    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let table = self.tables.on(cx.abi());
        let (value, hint) = (value & self.width, self.hint.unwrap_or(table.prefix));
        match self.shape {
            Shape::One => out.named_or(table, value, hint),
            Shape::OneOrInt => out.named_or_int(table, value as i32),
            Shape::Flags => out.flags_or(table, value, hint),
            Shape::Mixed(mask, flags) => out.mixed(table, mask, flags, value),
        }
    }
}
