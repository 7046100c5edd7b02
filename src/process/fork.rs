//! Forking, which is sound only while the process has one thread.

use std::fs;

use anyhow::{Context, Result, ensure};
use nix::unistd::ForkResult;

/// Refuses if there is another thread, which could hold a lock that the child would then wait for.
pub(super) fn fork() -> Result<ForkResult> {
    let path = "/proc/self/task";
    let threads =
        fs::read_dir(path).with_context(|| format!("cannot read {path}; is /proc mounted?"))?;
    ensure!(
        threads.count() == 1,
        "rtrace::run must be called from a process with one thread, because it forks"
    );
    // SAFETY: this is the only thread, so none can start meanwhile, and the child may do anything
    // that the parent could.
    unsafe { nix::unistd::fork() }.context("cannot fork")
}
