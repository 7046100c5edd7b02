//! A file that has been found but not opened.
//!
//! An `O_PATH` descriptor keeps a file within reach after it has been deleted or unmounted. Unlike
//! an open file, it neither breaks a lease nor prevents one.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::statfs::{self, FsType};

use super::Unreadable;
use super::leases::has_write_lease;

/// The files of these call themselves regular, but reading one can block, consume data or act on a
/// device.
const KERNEL_FILE_SYSTEMS: [FsType; 10] = [
    statfs::BPF_FS_MAGIC,
    statfs::CGROUP2_SUPER_MAGIC,
    statfs::CGROUP_SUPER_MAGIC,
    statfs::DEBUGFS_MAGIC,
    statfs::NSFS_MAGIC,
    statfs::PROC_SUPER_MAGIC,
    statfs::SECURITYFS_MAGIC,
    statfs::SELINUX_MAGIC,
    statfs::SYSFS_MAGIC,
    statfs::TRACEFS_MAGIC,
];

/// An ordinary file. Opening a FIFO can block and opening a device can act on it.
pub(in crate::stacks) struct Located(File);

impl Located {
    pub(in crate::stacks) fn new(descriptor: OwnedFd) -> Result<Self, Unreadable> {
        let file = File::from(descriptor);
        let is_ordinary = file.metadata()?.is_file()
            && !KERNEL_FILE_SYSTEMS.contains(&statfs::fstatfs(&file)?.filesystem_type());
        is_ordinary
            .then_some(Self(file))
            .ok_or(Unreadable::NotOrdinary)
    }

    /// Finds a path of rtrace's own namespace.
    pub(in crate::stacks) fn at(path: &Path) -> Result<Self, Unreadable> {
        Self::new(open_path_only(path)?)
    }

    pub(in crate::stacks) fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// A path that leads to this very file.
    pub(super) fn link(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    /// Opens it for reading. Nobody can take a write lease on it until it is closed again.
    pub(in crate::stacks) fn open(&self) -> Result<File, Unreadable> {
        if has_write_lease(self.metadata()?.ino())? {
            return Err(Unreadable::Leased);
        }
        self.open_unleased()
    }

    /// Like `open`, but quicker, for a caller that knows that the file has no lease.
    pub(in crate::stacks) fn open_unleased(&self) -> Result<File, Unreadable> {
        let path = self.link();
        let open = |flags| {
            OpenOptions::new()
                .read(true)
                .custom_flags(libc::O_NONBLOCK | flags)
                .open(&path)
        };
        // Only the file's owner, or a process with CAP_FOWNER, may leave its access time alone.
        match open(libc::O_NOATIME) {
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => Ok(open(0)?),
            opened => Ok(opened?),
        }
    }
}

impl AsFd for Located {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn open_path_only(path: &Path) -> io::Result<OwnedFd> {
    let mut options = OpenOptions::new();
    Ok(options
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)?
        .into())
}

/// Every mapped file is held, so this raises the soft limit to the hard one. A launched command must
/// have been forked, so that it keeps its own limit.
pub(in crate::stacks) fn allow_many_open_files() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // If the limit stays low, the first file that it costs gets a notice.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}

/// How many more files rtrace could open, at most, just after it opened `newest`. The kernel gives
/// out the lowest free number, so every lower one is in use.
pub(in crate::stacks) fn descriptors_left_after(newest: impl AsFd) -> u64 {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    limit.saturating_sub(newest.as_fd().as_raw_fd() as u64 + 1)
}

pub(super) fn mount_id(file: impl AsFd) -> Option<u64> {
    let path = format!("/proc/self/fdinfo/{}", file.as_fd().as_raw_fd());
    let facts = fs::read_to_string(path).ok()?;
    let id = facts
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:"))?;
    id.trim().parse().ok()
}
