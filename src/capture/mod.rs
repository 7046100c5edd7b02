//! The live side: loading and attaching the BPF programs, and getting their records out.

mod attachment;
mod companion;
pub mod kernel;

pub use attachment::Attachment;
pub use companion::{Companion, Core, Progress};
