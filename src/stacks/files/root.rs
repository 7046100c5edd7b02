//! Finding paths as a target sees them, even after it has gone.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

use super::located::{mount_id, open_path_only};
use super::mount_clone::clone_mount;
use super::{Located, Unreadable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::stacks) struct RootId {
    /// The inode number of the mount namespace.
    pub namespace: u32,
    pub mount: u32,
    pub inode: u64,
}

impl RootId {
    /// `task` is a directory of /proc.
    pub(in crate::stacks) fn of_task(task: &Path) -> io::Result<Self> {
        let directory = File::from(open_path_only(&task.join("root"))?);
        Ok(Self {
            namespace: fs::metadata(task.join("ns/mnt"))?.ino() as u32,
            mount: mount_id(&directory).unwrap_or(0) as u32,
            inode: directory.metadata()?.ino(),
        })
    }
}

/// A task's root directory.
pub(in crate::stacks) struct Root {
    directory: OwnedFd,
    mount_id: Option<u64>,
    /// The kernel unmounts a namespace when its last user goes, and this file counts as a user.
    namespace: File,
}

impl Root {
    /// The root of `task` (a directory of /proc), if the task is still in the namespace of `id`.
    pub(in crate::stacks) fn of_task(task: &Path, id: RootId) -> Result<Self, Unreadable> {
        let namespace = File::open(task.join("ns/mnt"))?;
        let directory = open_path_only(&task.join("root"))?;
        if namespace.metadata()?.ino() != u64::from(id.namespace) {
            return Err(Unreadable::Gone);
        }
        Ok(Self {
            mount_id: mount_id(&directory),
            directory,
            namespace,
        })
    }

    /// Neither `..` nor a symbolic link leads out of the root.
    pub(in crate::stacks) fn locate(&self, path: &Path) -> Result<Located, Unreadable> {
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        Located::new(openat2(&self.directory, path, how)?)
    }

    /// The same file, reached through a mount of rtrace's own that is attached nowhere. Held in that
    /// way, it does not make the target's `umount` fail. If that is not allowed, this returns `file`.
    pub(in crate::stacks) fn detach(&self, file: Located) -> Located {
        self.clone_mount_of(&file).unwrap_or(file)
    }

    fn clone_mount_of(&self, file: &Located) -> Option<Located> {
        // Holding the root keeps its mount busy in any case.
        if mount_id(file) == self.mount_id {
            return None;
        }
        Located::new(clone_mount(file.as_fd(), &self.namespace)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_regular_files_inside_the_root_are_opened() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("root");
        fs::create_dir(&inside).unwrap();
        fs::write(outside.path().join("file"), "outside").unwrap();
        fs::write(inside.join("file"), "inside").unwrap();
        symlink("../file", inside.join("up")).unwrap();
        symlink("/file", inside.join("absolute")).unwrap();
        symlink(outside.path().join("file"), inside.join("out")).unwrap();
        nix::unistd::mkfifo(&inside.join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let root = Root {
            directory: open_path_only(&inside).unwrap(),
            mount_id: None,
            namespace: File::open(&inside).unwrap(),
        };
        let read = |path| {
            let file = root.locate(Path::new(path)).ok()?.open().unwrap();
            Some(read_to_string(file).unwrap())
        };

        for path in ["/file", "/../file", "/up", "/absolute"] {
            assert_eq!(read(path).as_deref(), Some("inside"), "{path}");
        }
        for path in ["/out", "/fifo", "/", "/missing"] {
            assert_eq!(read(path), None, "{path}");
        }
    }
}
