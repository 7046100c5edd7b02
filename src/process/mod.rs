//! rtrace as a process among others: the command that it launches, signals, the terminal, and the
//! readers of its output.

mod before_exec;
mod cannot_run;
mod descriptors;
mod fork;
mod job;
mod launch;
pub mod readers;
mod relay;
pub mod signals;
mod stop;
mod terminal;
mod witness;

pub use before_exec::FilterInstruction;
pub use cannot_run::CannotRun;
pub use descriptors::{WholeProcess, occupy_closed_streams};
pub use job::{Job, Role};
pub use launch::{Child, Command, Identity, OWN_FAILURE};
pub use stop::stop_process;
pub use terminal::ctrl_c_reaches_rtrace;
pub use witness::Witness;
