//! What the live tests share.

mod architecture;
mod backend;
mod compiler;
mod fixture;
mod machine;
mod marks;
mod pattern;
mod process;
mod reach;
mod shell;
mod tasks;
mod terminal;
mod trace;

pub use architecture::{
    ACCESS, MKDIR, PAUSE, PLAIN_FORK, VFORK, on_x86_or_arm, runs_32_bit_programs,
};
pub use backend::{Backend, NOBODY, as_user};
pub(crate) use backend::{under_both, under_ptrace};
pub use fixture::{compile, fixture, repository};
pub use machine::{
    cannot_run, guest, in_guest, kernel_version, namespaces, namespaces_as_user,
    namespaces_of_user, program, strace,
};
pub use marks::{mark, marks};
pub use pattern::{Pattern, assert_line, assert_lines_in_order, matching_lines, unpadded};
pub use process::{Outcome, Running, run, scratch, wait_until};
pub use shell::{privileged_shell, shell};
pub use tasks::{Line, Tasks, align, exact_syscalls};
pub use terminal::{CTRL_C, CTRL_Z, Terminal};
pub use trace::{Trace, Tracer, json_lines, rtrace, rtrace_path, trace};
