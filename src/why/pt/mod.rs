//! The Intel PT engine. A snapshot goes through `decode`, `cut`, `flow` and `infer`, in that order.

mod calls;
mod cut;
mod decode;
mod engine;
mod events;
mod flow;
mod infer;
mod pmu;
mod ring;
mod snapshot;
#[cfg(test)]
mod tests;

pub(super) use engine::{Tracing, check};
pub(super) use snapshot::Snapshot;
