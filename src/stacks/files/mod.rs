//! A target's files. They are found inside its root, kept within reach without being opened, and
//! read as untrusted input.

mod compressed;
pub(super) mod elf;
mod leases;
pub(super) mod limits;
mod located;
mod mapped;
mod mount_clone;
mod root;
mod unreadable;
mod version;
mod writes;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub(super) use located::{Located, allow_many_open_files, descriptors_left_after};
pub(super) use mapped::{MappedFile, Reach};
pub(super) use root::{Root, RootId};
pub(super) use unreadable::Unreadable;
pub(super) use version::{FileId, Version};
pub(super) use writes::Writes;

/// A kernel for arm64 may have pages of 4, 16 or 64 KiB.
pub(super) fn page_size() -> u64 {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE);
    size.ok().flatten().map_or(4096, |size| size as u64)
}

/// A root that could not be opened is `None`.
pub(super) type SharedRoot = Option<Arc<Root>>;

/// Reads exactly `size` bytes, which the caller has bounded. Files are never mapped, because a
/// target that truncated a mapped file would end rtrace with SIGBUS.
fn try_read_at(file: &File, offset: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes =
        bytemuck::try_zeroed_vec(size as usize).map_err(|()| io::ErrorKind::OutOfMemory)?;
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// Like `try_read_at`, for a caller that has no use for the cause of a failure.
pub(super) fn read_at(file: &File, offset: u64, size: u64) -> Option<Vec<u8>> {
    try_read_at(file, offset, size).ok()
}

/// The value at `offset`, if `bytes` reaches that far.
pub(super) fn value_at<T: bytemuck::Pod>(bytes: &[u8], offset: usize) -> Option<T> {
    bytemuck::try_pod_read_unaligned(bytes.get(offset..)?.get(..size_of::<T>())?).ok()
}

/// `bytes` up to the first NUL, and what follows that.
pub(super) fn split_at_nul(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}
