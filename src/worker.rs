//! Threads that borrow from their maker. Unlike `Scope::spawn`, failing to start one is an error.

use std::panic;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use anyhow::{Context, Result};

pub struct Worker<'scope, T>(ScopedJoinHandle<'scope, T>);

impl<'scope, T: Send + 'scope> Worker<'scope, T> {
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> Result<Self> {
        Builder::new()
            .spawn_scoped(scope, work)
            .map(Worker)
            .context("cannot start a thread")
    }

    pub fn join(self) -> T {
        self.0
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}
