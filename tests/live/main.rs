//! Tests that run the real `rtrace` on real programs. They need root; `scripts/test` runs them.
//!
//! They are one binary, with a module for each topic, because linking is what takes the time.

pub mod support;

mod golden;
mod recording;
mod reports;
mod stacks;
mod why;
