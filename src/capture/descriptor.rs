//! Owning a descriptor that a raw call has made.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// Takes the result of a syscall, or of a call of libbpf, that has just made a descriptor.
pub fn own_fd(result: impl Into<libc::c_long>) -> io::Result<OwnedFd> {
    let result = result.into();
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result as i32) })
}
