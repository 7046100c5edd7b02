//! What the running kernel tells of itself: symbols, machine code and types.

mod kallsyms;
mod kcore;
mod types;

#[cfg(test)]
pub(super) use kallsyms::parse_kallsyms;
pub(super) use kallsyms::read_symbols;
pub(super) use kcore::Kcore;
pub(super) use types::{TypeKey, Types};
