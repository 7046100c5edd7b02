//! What a live trace is asked to do.

use super::bpf::Attachment;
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
    pub content: Content,
    pub filtered_pids: Vec<u32>,
    /// Of each ring: a power of two, and at least a page.
    pub ring_size: Option<usize>,
    pub ring_count: Option<u32>,
    pub spool_limit: u64,
    /// `None` chooses by kernel.
    pub attachment: Option<Attachment>,
}
