//! A syscall tracer for Linux, built on eBPF.
