//! `-P` knows the file that a call has opened, whatever links led to it. A rule has to choose the
//! call before it runs, so it follows the links itself.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;
use rtrace_beauty::abi::Call;
use rtrace_beauty::syscall;

use crate::select::paths::Resolver;

/// The real path of the file that `call` would open or create, from rtrace's root and from the thread's.
pub fn would_open(call: &Call, tid: u32, named: &Resolver) -> Vec<Vec<u8>> {
    let name = syscall(call.abi, call.nr).map(|syscall| syscall.name());
    let opens = matches!(name, Some("open" | "openat" | "openat2" | "creat"));
    let path = named.each_once().next().filter(|_| opens);
    let paths = path.and_then(|(path, _)| follow(tid, Path::new(OsStr::from_bytes(path))));
    paths
        .into_iter()
        .flatten()
        .map(|path| path.into_os_string().into_vec())
        .collect()
}

fn follow(tid: u32, path: &Path) -> Option<Vec<PathBuf>> {
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
    let root = open(&*format!("/proc/{tid}/root"), flags, Mode::empty()).ok()?;
    let name_of =
        |file: &OwnedFd| fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
    let find = |path: &Path| {
        // The links under /proc/self would lead to rtrace's own files.
        let resolve = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        name_of(&openat2(&root, path, OpenHow::new().flags(flags).resolve(resolve)).ok()?)
    };
    let real = find(path).or_else(|| Some(find(path.parent()?)?.join(path.file_name()?)))?;
    let inside = Path::new("/").join(real.strip_prefix(name_of(&root)?).ok()?);
    Some(vec![real, inside])
}
