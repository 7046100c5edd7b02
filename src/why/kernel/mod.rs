//! What the running kernel tells of itself: symbols, machine code and types.

mod kcore;
mod types;

#[cfg(test)]
pub(super) use crate::capture::kallsyms::parse_kallsyms;
pub(super) use crate::capture::kallsyms::read_symbols;
pub(super) use kcore::Kcore;
pub(super) use types::{TypeKey, Types};
