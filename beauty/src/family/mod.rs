//! The syscalls, one row each, by family.

pub mod attributes;
pub mod bpf;
pub mod descriptors;
pub mod directories;
pub mod exec;
pub mod filesystems;
pub mod futex;
pub mod io;
pub mod io_uring;
pub mod ioctl;
pub mod ipc;
pub mod memory;
pub mod mounts;
pub mod network;
pub mod notify;
pub mod open;
pub mod perf;
pub mod poll;
pub mod process;
pub mod security;
pub mod sigevent;
pub mod signal;
pub mod sigset;
pub mod stat;
pub mod system;
pub mod time;
pub mod timespec;
pub mod waiting;
pub mod xattr;

use crate::row::Row;

pub static FAMILIES: &[&[Row]] = &[
    attributes::ROWS,
    bpf::ROWS,
    descriptors::ROWS,
    directories::ROWS,
    exec::ROWS,
    filesystems::ROWS,
    futex::ROWS,
    io::ROWS,
    io_uring::ROWS,
    ioctl::ROWS,
    ipc::ROWS,
    memory::ROWS,
    mounts::ROWS,
    network::ROWS,
    notify::ROWS,
    open::ROWS,
    perf::ROWS,
    poll::ROWS,
    process::ROWS,
    process::arch::ROWS,
    process::clone::ROWS,
    process::ids::ROWS,
    process::limits::ROWS,
    process::prctl::ROWS,
    process::ptrace::ROWS,
    process::rseq::ROWS,
    process::sched::ROWS,
    process::wait::ROWS,
    security::ROWS,
    security::keys::ROWS,
    signal::ROWS,
    stat::ROWS,
    system::ROWS,
    system::aio::ROWS,
    system::quota::ROWS,
    time::ROWS,
    xattr::ROWS,
];
