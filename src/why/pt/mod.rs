//! The Intel PT engine: each CPU traces the kernel's branches, and a failure takes a snapshot.

mod engine;
mod perf_events;
mod pmu;
mod samples;
#[cfg(test)]
mod tests;

pub(super) use engine::{IntelPt, check};
