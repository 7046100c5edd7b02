//! Finding names and values in a [`Table`].

use crate::table::Table;

impl Table {
    /// The first name of `value`.
    pub(crate) fn name(&self, value: u64) -> Option<&'static str> {
        let entry = self.entries.iter().find(|entry| entry.0 == value)?;
        Some(entry.1)
    }

    /// The value of a name. Call it in constants only, where a wrong name stops the build.
    pub(crate) const fn value(&self, name: &str) -> u64 {
        let mut index = 0;
        while !self.entries[index].1.eq_ignore_ascii_case(name) {
            index += 1;
        }
        self.entries[index].0
    }
}

/// The value of a constant, looked up while compiling: `value!(OPEN_FLAGS: O_CREAT)`.
macro_rules! value {
    ($table:path: $name:ident) => {
        const { $table.value(stringify!($name)) }
    };
}

/// A slice of such values: `values!(FCNTL_COMMANDS: F_GETFD F_GETFL)`.
macro_rules! values {
    ($table:path: $($name:ident)+) => {
        const { &[$($table.value(stringify!($name))),+] }
    };
}

pub(crate) use {value, values};
