//! What a live trace is asked to do.

use super::bpf::AttachmentChoice;
use super::ptrace::Rule;
use super::{Backend, Targets};
use crate::wire::Content;

#[derive(Clone, Debug)]
pub struct Request {
    pub backend: Backend,
    /// Under ptrace, stop only at the selected calls.
    pub seccomp_filter: bool,
    /// Those of `--inject`, which only ptrace applies.
    pub rules: Vec<Rule>,
    pub targets: Targets,
    /// Those of `-C`. Empty for all.
    pub cpus: Vec<u32>,
    pub content: Content,
    /// The source may send tallies in place of calls.
    pub may_count: bool,
    pub filtered_pids: Vec<u32>,
    /// Of each ring: a power of two, and at least a page.
    pub ring_size: Option<usize>,
    pub ring_count: Option<u32>,
    pub spool_limit: u64,
    pub attachment: AttachmentChoice,
    pub strace: StraceModes,
}

/// What only strace's command line asks of a source.
#[derive(Clone, Copy, Debug, Default)]
pub struct StraceModes {
    /// Where BPF cannot run, use ptrace without a word, even for running tasks.
    pub takes_either_backend: bool,
    pub leaves_new_threads: bool,
    /// Of a running process's descendants, take only those that start from now on.
    pub leaves_running_children: bool,
    /// A command beside running targets is a target too, and does not set how long the trace lasts.
    pub traces_command: bool,
    /// Send a record when a signal stops a task.
    pub reports_stops: bool,
    /// Under ptrace, the kernel kills the tasks when the tracer ends.
    pub kills_on_exit: bool,
    /// Move each call's entry time, so that its duration is the time that it spent on a CPU.
    pub measures_cpu_time: bool,
}
