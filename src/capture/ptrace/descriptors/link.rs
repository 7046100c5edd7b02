//! The links in /proc that lead to a thread's files.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::long_path;
use crate::capture::ptrace::memory::mention_if_undumpable;

/// How many threads' `fd` directories stay open.
const OPEN_DIRECTORIES: usize = 8;

#[derive(Clone, Copy)]
pub struct Link {
    pub tid: u32,
    /// A descriptor, `AT_FDCWD` or `ROOT_FD`.
    pub fd: i32,
}

impl Link {
    pub fn path(self) -> PathBuf {
        let Link { tid, fd } = self;
        PathBuf::from(match fd {
            0.. => format!("/proc/{tid}/fd/{fd}"),
            libc::AT_FDCWD => format!("/proc/{tid}/cwd"),
            _ => format!("/proc/{tid}/root"),
        })
    }
}

#[derive(Default)]
pub struct Links {
    directories: [Option<(u32, OwnedFd)>; OPEN_DIRECTORIES],
}

impl Links {
    /// Puts the link's text in `target`, which is left empty for a path that cannot be found out.
    pub fn read(&mut self, link: Link, target: &mut Vec<u8>) -> Option<()> {
        target.clear();
        let mut name = [0; 32];
        let mut rest = &mut name[..];
        let directory = match link.fd {
            0.. => {
                let mut digits = itoa::Buffer::new();
                rest.write_all(digits.format(link.fd).as_bytes()).ok()?;
                self.directory(link.tid)?
            }
            fd => {
                let last = if fd == libc::AT_FDCWD { "cwd" } else { "root" };
                write!(rest, "/proc/{}/{last}", link.tid).ok()?;
                libc::AT_FDCWD
            }
        };
        match read_link_at(directory, CStr::from_bytes_until_nul(&name).ok()?, target) {
            Ok(()) => {}
            Err(Errno::ENAMETOOLONG) => *target = long_path::find(link).unwrap_or_default(),
            Err(Errno::ENOENT) => return None,
            // An open directory keeps its owner, though the thread may become readable again.
            Err(_) => {
                self.forget(link.tid);
                mention_if_undumpable(link.tid);
                return None;
            }
        }
        Some(())
    }

    pub fn forget(&mut self, tid: u32) {
        self.directories[tid as usize % OPEN_DIRECTORIES].take_if(|open| open.0 == tid);
    }

    fn directory(&mut self, tid: u32) -> Option<i32> {
        let slot = &mut self.directories[tid as usize % OPEN_DIRECTORIES];
        if slot.as_ref().is_none_or(|open| open.0 != tid) {
            let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
            let directory = open(&*format!("/proc/{tid}/fd"), flags, Mode::empty())
                .inspect_err(|_| mention_if_undumpable(tid))
                .ok()?;
            *slot = Some((tid, directory));
        }
        slot.as_ref().map(|open| open.1.as_raw_fd())
    }
}

/// Unlike nix's, this reuses the buffer, which must be empty.
fn read_link_at(directory: i32, name: &CStr, target: &mut Vec<u8>) -> nix::Result<()> {
    target.reserve(libc::PATH_MAX as usize);
    let room = target.capacity();
    // SAFETY: the name ends in NUL, and the kernel writes at most `room` bytes.
    let length =
        unsafe { libc::readlinkat(directory, name.as_ptr(), target.as_mut_ptr().cast(), room) };
    let length = Errno::result(length)? as usize;
    if length == room {
        return Err(Errno::ENAMETOOLONG);
    }
    // SAFETY: the kernel has written that many bytes.
    unsafe { target.set_len(length) };
    Ok(())
}

/// Asks only for what the kernel has cached, since the stopped thread may serve the file system.
pub fn status(path: &Path, flags: i32) -> Option<libc::statx> {
    // SAFETY: the struct holds only integers.
    let mut status: libc::statx = unsafe { std::mem::zeroed() };
    let flags = flags | libc::AT_STATX_DONT_SYNC | libc::AT_NO_AUTOMOUNT;
    let mask = libc::STATX_TYPE | libc::STATX_INO | libc::STATX_NLINK | libc::STATX_MNT_ID;
    // SAFETY: the path ends in NUL, and `status` is what the call fills.
    let result = path.with_nix_path(|path| unsafe {
        libc::statx(libc::AT_FDCWD, path.as_ptr(), flags, mask, &mut status)
    });
    (result == Ok(0)).then_some(status)
}

pub fn is_same_file(one: &libc::statx, other: &libc::statx) -> bool {
    let identity = |file: &libc::statx| (file.stx_dev_major, file.stx_dev_minor, file.stx_ino);
    identity(one) == identity(other)
}
