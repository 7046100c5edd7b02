//! Captures what the kernel did during a failed call, for `--why`.
//!
//! One of two engines turns each wanted failure into evidence, which travels in the record stream.
//! `crate::explain` later finds the origin of the error in that evidence.

mod companion;
mod kernel;
mod probes;
mod pt;
mod trigger;

pub(crate) use companion::{Why, check};

/// The largest window: a sample holds it and 24 bytes more, and its size has 16 bits.
pub(crate) const MAX_SNAPSHOT_SIZE: u32 = 65_504;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Engine {
    /// Intel PT if it can run, else probes
    Auto,
    /// Intel Processor Trace
    Pt,
    /// BPF probes on the entry and exit of kernel functions
    Probes,
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Which of the selected failures to explain, from 1. None means the first.
    pub occurrences: Vec<u32>,
    /// Leave the process stopped at the last of them.
    pub stop: bool,
    pub engine: Engine,
    pub snapshot_size: u32,
}
