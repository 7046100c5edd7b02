//! `--diff`: what came out differently in two recordings.
//!
//! Each recording becomes a [`Run`]: a tree of the places that it touched, with the distinct outcomes of
//! each kind of call there. `pairing` finds which places of the two trees are the same, and `compare`
//! which of those have other outcomes. Order and repetition thus never count.

mod action;
mod address;
mod compare;
mod pairing;
mod places;
mod print;
mod run;

pub use compare::differences;
pub use print::{PrintOptions, print};
pub use run::{MOST_BYTES, Run};
