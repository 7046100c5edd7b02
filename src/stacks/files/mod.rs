//! A target's files: found inside its root, held open, and read as untrusted input.

pub(super) mod elf;
mod root;

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use root::{Root, RootId, open_regular};

/// One version of one file. An overlay or a subvolume shows `stat` another device and inode than
/// the kernel's own, so only the size and the time can confirm that a path leads to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct FileId {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified_ns: u64,
}

impl FileId {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let whole_seconds = (metadata.mtime() as u64).wrapping_mul(1_000_000_000);
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified_ns: whole_seconds.wrapping_add(metadata.mtime_nsec() as u64),
        }
    }

    pub(super) fn describes(&self, file: &File) -> bool {
        let found = file.metadata().map(|metadata| Self::of(&metadata));
        found.is_ok_and(|id| (id.size, id.modified_ns) == (self.size, self.modified_ns))
    }
}

/// A file that a target has mapped as code.
pub(super) struct MappedFile {
    pub id: FileId,
    /// As the target would name it.
    pub path: PathBuf,
    /// `None` if it was gone before it could be opened.
    pub file: Option<File>,
    /// Closing a mount waits for other CPUs, so it is left to whoever uses the file last.
    _mount: Option<File>,
}

impl MappedFile {
    pub(super) fn new(id: FileId, path: &Path, file: Option<File>, root: Option<&Root>) -> Self {
        let (detached, mount) = file.as_ref().and_then(|file| root?.detach(file)).unzip();
        Self {
            id,
            path: path.to_owned(),
            file: detached.or(file),
            _mount: mount,
        }
    }
}

/// A root that could not be opened is `None`.
pub(super) type SharedRoot = Option<Arc<Root>>;

/// Exactly `size` bytes, which the caller has bounded. Files are read, never mapped: a target
/// that truncated a mapped one would end rtrace with SIGBUS.
pub(super) fn read_at(file: &File, offset: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(size).ok()?];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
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
