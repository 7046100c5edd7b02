//! The failure mode: which kernel function made the error that a syscall returned.
//!
//! While tracing, `Why` has an engine turn each wanted failure into evidence, which travels in the
//! stream. `write_report` explains evidence, and needs nothing of the machine that made it.

mod codec;
mod companion;
mod evidence;
mod kernel;
mod probes;
mod pt;
mod report;
#[cfg(test)]
mod testing;
mod tree;
mod trigger;

pub(crate) use companion::{Why, check};
pub(crate) use report::write_report;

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

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct View {
    pub json: bool,
    pub branches: bool,
    pub verbose: bool,
}
