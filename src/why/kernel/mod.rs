//! What the running kernel tells of itself: symbols, machine code and types.

mod symbols;
mod text;
mod types;

pub(super) use symbols::{Symbol, Symbols};
pub(super) use text::{Kcore, Text, constant};
pub(super) use types::{Returns, TypeKey, Types};
