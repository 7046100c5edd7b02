//! No machine that ran these has Intel PT. They prove what can be proved without it.

mod encoder;
mod gdb_client;
mod perf_events;
mod stepped_kernel;
mod windows;

use std::io::Write;

/// Unlike `eprintln!`, this is not swallowed when the test passes.
fn say_skipped(reason: &str) {
    let thread = std::thread::current();
    writeln!(
        std::io::stderr(),
        "SKIPPED {}: {reason}",
        thread.name().unwrap()
    )
    .unwrap();
}

/// The same for what CI must be able to run.
fn cannot_run(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "cannot run: {reason}");
    say_skipped(reason);
}
