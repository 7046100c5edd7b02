//! What unit tests share.

use std::io::Write;

/// Says that a test was skipped, which in CI is a failure.
pub fn cannot_run(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "cannot run: {reason}");
    let thread = std::thread::current();
    // Unlike `eprintln!`, this is not swallowed when the test passes.
    writeln!(
        std::io::stderr(),
        "SKIPPED {}: {reason}",
        thread.name().unwrap()
    )
    .unwrap();
}
