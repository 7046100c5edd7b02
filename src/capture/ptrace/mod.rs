//! The source that stops its targets with ptrace.

mod descriptors;
