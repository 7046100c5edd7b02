//! Waking another thread without a lock, which a condition variable would need.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

pub struct Bell(EventFd);

impl Bell {
    pub fn new() -> io::Result<Bell> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        Ok(Bell(EventFd::from_flags(flags)?))
    }

    pub fn ring(&self) {
        // This fails only if the bell has rung 2^64 times unheard.
        let _ = self.0.write(1);
    }

    /// Returns once the bell has rung since the last wait, or after `timeout`, or on a signal.
    pub fn wait(&self, timeout: Duration) {
        let mut bell = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut bell, Some(timeout.into()), None) == Ok(1) {
            let _ = self.0.read();
        }
    }
}
