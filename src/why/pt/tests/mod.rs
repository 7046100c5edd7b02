//! No machine that ran these has Intel PT. They prove what can be proved without it.

mod encoder;
mod gdb_client;
mod perf_events;
mod real_cpus;
mod stepped_kernel;
mod windows;

use crate::for_tests::cannot_run;
