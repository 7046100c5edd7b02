//! Opening paths as a target sees them, even after it has gone.

use std::fs::{File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::thread;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sched::{CloneFlags, setns, unshare};

use crate::capture::own_fd;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::stacks) struct RootId {
    /// The inode number of the mount namespace.
    pub namespace: u32,
    pub mount: u32,
    pub inode: u64,
}

/// A task's root directory.
pub(in crate::stacks) struct Root {
    directory: File,
    /// A namespace is unmounted when its last user goes, and this is one.
    namespace: File,
}

impl Root {
    /// The root of `task` (a directory of /proc), if the task is still in the namespace of `id`.
    pub(in crate::stacks) fn pin(task: &Path, id: RootId) -> Option<Self> {
        let namespace = File::open(task.join("ns/mnt")).ok()?;
        let directory = locate(&task.join("root"))?;
        (namespace.metadata().ok()?.ino() == u64::from(id.namespace)).then_some(Self {
            directory,
            namespace,
        })
    }

    /// Neither `..` nor a symbolic link leads out of the root.
    pub(in crate::stacks) fn open(&self, path: &Path) -> Option<File> {
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        reopen_regular(&openat2(&self.directory, path, how).ok()?.into())
    }

    /// `file` again, by way of a mount of rtrace's own that is attached nowhere, and that mount.
    /// Held so, a file does not make the target's `umount` fail. It takes CAP_SYS_ADMIN.
    pub(in crate::stacks) fn detach(&self, file: &File) -> Option<(File, File)> {
        if mount_id(file) == mount_id(&self.directory) {
            return None;
        }
        // Only a member of a namespace can clone its mounts, and this thread ends there.
        let clone = || {
            unshare(CloneFlags::CLONE_FS)
                .and_then(|()| setns(&self.namespace, CloneFlags::CLONE_NEWNS))
                .ok()?;
            const OPEN_TREE_CLONE: libc::c_int = 1;
            let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_EMPTY_PATH;
            // SAFETY: the path is a C string that outlives the call.
            own_fd(unsafe {
                libc::syscall(libc::SYS_open_tree, file.as_raw_fd(), c"".as_ptr(), flags)
            })
            .ok()
        };
        let mount = File::from(thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, clone)
                .ok()?
                .join()
                .ok()?
        })?);
        Some((reopen_regular(&mount)?, mount))
    }
}

fn mount_id(file: &File) -> Option<String> {
    let facts = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    facts
        .lines()
        .find(|line| line.starts_with("mnt_id:"))
        .map(str::to_owned)
}

/// Opens a path of rtrace's own namespace, if it is a regular file.
pub(in crate::stacks) fn open_regular(path: &Path) -> Option<File> {
    reopen_regular(&locate(path)?)
}

fn locate(path: &Path) -> Option<File> {
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)
        .ok()
}

/// Merely opening a FIFO can block and opening a device can act on it, so the type is checked first.
fn reopen_regular(located: &File) -> Option<File> {
    // Files of /proc call themselves regular and empty, and reading one can block or consume it.
    let filesystem = nix::sys::statfs::fstatfs(located).ok()?.filesystem_type();
    let is_synthetic = [
        nix::sys::statfs::PROC_SUPER_MAGIC,
        nix::sys::statfs::TRACEFS_MAGIC,
    ]
    .contains(&filesystem);
    if is_synthetic || !located.metadata().ok()?.is_file() {
        return None;
    }
    let path = format!("/proc/self/fd/{}", located.as_raw_fd());
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .ok()
}

#[cfg(test)]
mod tests {
    use std::fs;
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
            directory: locate(&inside).unwrap(),
            namespace: locate(&inside).unwrap(),
        };
        let read = |path| {
            root.open(Path::new(path))
                .map(|file| read_to_string(file).unwrap())
        };

        for path in ["/file", "/../file", "/up", "/absolute"] {
            assert_eq!(read(path).as_deref(), Some("inside"), "{path}");
        }
        for path in ["/out", "/fifo", "/", "/missing"] {
            assert_eq!(read(path), None, "{path}");
        }
    }
}
