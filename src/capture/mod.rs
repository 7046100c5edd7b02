//! The live side: loading and attaching the BPF programs, and getting their records out.

mod attachment;
pub mod clock;
mod companion;
mod drain;
pub mod kernel;
mod launch;
mod layouts;
mod plans;
mod programs;
mod readers;
mod reduced_btf;
mod request;
mod ring;
mod shared_memory;
pub mod signals;
mod spool;
mod targets;
mod tracer;

pub use attachment::{Attachment, own_fd};
pub use companion::{Companion, Core, Progress};
pub use launch::{CannotRun, Child, Command, OWN_FAILURE};
pub use programs::set_verbose;
pub use request::Request;
pub use ring::page_size;
pub use spool::Popped;
pub use targets::Targets;
pub use tracer::Tracer;
