//! The live side: loading and attaching the BPF programs, and getting their records out.

mod attachment;
pub mod clock;
mod companion;
mod descriptor;
mod drain;
pub mod kernel;
mod layouts;
mod object;
mod plans;
mod program;
mod reduced_btf;
mod request;
mod ring;
mod shared_memory;
mod spool;
mod startup;
mod targets;
mod tracer;
mod verify;

use crate::process::{launch, readers};

pub use attachment::Attachment;
pub use companion::{Companion, Core, Progress};
pub use descriptor::own_fd;
pub use launch::{Command, Identity};
pub use object::{BpfObject, set_verbose};
pub use program::{Link, TaskWalk, load_code, skipped_runs};
pub use request::Request;
pub use ring::page_size;
pub use spool::Popped;
pub use targets::Targets;
pub use tracer::Tracer;
