//! A syscall tracer for Linux, built on eBPF.

#![allow(dead_code, unused_imports)]

mod arch;
mod capture;
mod notice;
mod select;
mod timeline;
mod wire;
