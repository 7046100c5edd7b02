//! The BPF source: loading and attaching the programs of `src/bpf`, and getting their records out.

mod attachment;
pub mod btf;
mod control;
mod cpu_rings;
mod drain;
mod events;
mod follower;
pub mod kernel;
mod layouts;
mod object;
mod operations;
mod parallel_load;
pub mod probes;
mod program;
mod reduced_btf;
mod ring;
mod settings;
mod shared;
mod shared_memory;
pub mod skeletons;
mod specialise;
mod startup;
mod tracefs;
mod tracer;
pub mod twins;
mod wakers;

pub use attachment::{Attachment, AttachmentChoice};
pub use events::{OpenTracepoints, attach_to_faults, check_tracepoints, describe_tracepoints};
pub use layouts::layouts_of_running_kernel;
pub use object::{Programs, get_value, set_verbose, set_word};
pub use program::{Link, LoadOptions, Program, TaskWalk, load_code, skipped_runs};
pub use ring::page_size;
pub use shared::Core;
pub(crate) use shared::share_core;
pub use startup::Unavailable;
pub use tracer::Tracer;
