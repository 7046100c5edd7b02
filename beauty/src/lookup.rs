//! Finding names and values in a [`Table`], or in one for each ABI.

use crate::abi::Abi;
use crate::generated::TABLES;
use crate::table::Table;

/// A table that differs between ABIs, in the order of [`Abi::ALL`]. Its type keeps a decoder from
/// using it without saying for which.
pub struct ByAbi(pub [&'static Table; Abi::ALL.len()]);

/// The value of a constant under each ABI.
pub type AbiValues = [Option<u64>; Abi::ALL.len()];

impl ByAbi {
    #[inline]
    pub fn on(&self, abi: Abi) -> &'static Table {
        self.0[abi as usize]
    }

    pub const fn for_every_abi(&self) -> ByAbi {
        ByAbi(self.0)
    }

    /// The value of a name that is the same under every ABI. Any other name stops the build.
    pub const fn value(&self, name: &str) -> u64 {
        let (first, mut index) = (self.0[0].value(name), 1);
        while index < self.0.len() {
            assert!(
                matches!(self.0[index].find(name), Some(value) if value == first),
                "the constant differs between ABIs; use values_by_abi!"
            );
            index += 1;
        }
        first
    }

    /// A name that no ABI has stops the build.
    pub const fn values(&self, name: &str) -> AbiValues {
        let (mut values, mut index, mut found) = ([None; _], 0, false);
        while index < self.0.len() {
            values[index] = self.0[index].find(name);
            found |= values[index].is_some();
            index += 1;
        }
        assert!(found, "no ABI has the constant");
        values
    }
}

impl Table {
    /// The first name of `value`.
    pub(crate) fn name(&self, value: u64) -> Option<&'static str> {
        let entry = self.entries.iter().find(|entry| entry.0 == value)?;
        Some(entry.1)
    }

    /// The value of a name. Call it in constants only, where a wrong name stops the build.
    pub(crate) const fn value(&self, name: &str) -> u64 {
        self.find(name).expect("the table has no such name")
    }

    const fn find(&self, name: &str) -> Option<u64> {
        let mut index = 0;
        while index < self.entries.len() {
            if self.entries[index].1.eq_ignore_ascii_case(name) {
                return Some(self.entries[index].0);
            }
            index += 1;
        }
        None
    }

    /// Lets a list of tables hold both kinds.
    pub(crate) const fn for_every_abi(&'static self) -> ByAbi {
        ByAbi([self; _])
    }
}

/// The full names and the values of the constants that `word` names, in any case. It may be without
/// its prefix, as in the perf format, unless some constant has it for its whole name.
pub fn constants(abi: Abi, word: &str) -> impl Iterator<Item = (&'static str, u64)> {
    let called = move |drops_prefix: bool| {
        let tables = TABLES.iter().map(move |table| table.on(abi));
        tables.flat_map(move |table| {
            let prefix = if drops_prefix { table.prefix } else { "" };
            let is_it = move |short: &str| short.eq_ignore_ascii_case(word);
            let entries = table.entries.iter().map(|&(value, name)| (name, value));
            entries.filter(move |(name, _)| name.strip_prefix(prefix).is_some_and(is_it))
        })
    };
    called(called(false).next().is_none())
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

/// The same for constants that differ between ABIs, as keys of a `switch_by_abi` or of `Commands`.
macro_rules! values_by_abi {
    ($table:path: $($name:ident)+) => {
        const { &[$($table.values(stringify!($name))),+] }
    };
}

pub(crate) use {value, values, values_by_abi};
