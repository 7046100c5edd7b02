//! Kinds of argument. A kind says, in one place, what to capture for a value and how to decode it.

mod argument;
mod array;
mod btf;
mod choice;
mod commands;
mod fields;
mod handles;
mod iovec;
mod length;
mod names;
mod pointer;
mod scalar;
mod sized;
mod structs;
mod text;

pub use argument::*;
pub use array::*;
pub use btf::*;
pub use choice::*;
pub use commands::*;
pub use fields::*;
pub use handles::*;
pub use iovec::*;
pub use length::*;
pub use names::*;
pub use pointer::*;
pub use scalar::*;
pub use sized::*;
pub use structs::*;
pub use text::*;
