//! Sources of records, and the spool that holds their records until they are read.

mod backend;
pub mod bpf;
mod cgroups;
pub mod clock;
mod companion;
pub mod kallsyms;
mod names;
mod plans;
pub mod ptrace;
mod request;
pub mod sock_diag;
mod source;
mod spool;
mod targets;

pub use backend::{Backend, open_source};
pub use cgroups::cgroup_directory;
pub use companion::{Companion, Progress, StopObserver};
pub use names::Names;
pub use request::{Request, StraceModes};
pub use source::Source;
pub use spool::Popped;
pub use targets::{Targets, explain_missing};
