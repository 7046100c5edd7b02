//! Owning a descriptor that a raw call has made.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// Takes the result of a syscall, or of a call of libbpf, that makes a descriptor.
///
/// # Safety
///
/// `result` must be negative, or a descriptor that is open and that nothing else owns.
pub unsafe fn own_fd(result: impl Into<libc::c_long>) -> io::Result<OwnedFd> {
    let result = result.into();
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller promises that nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result as i32) })
}
