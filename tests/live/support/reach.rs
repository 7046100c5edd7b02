//! Lets an ordinary user reach what the tests run, though it may lie in somebody's closed home.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, umask};

use super::{repository, rtrace_path};

/// Moves this thread into a mount namespace of its own. There, each closed directory on the way
/// to what the tests need is covered by an open one, which holds nothing else.
pub(super) fn open_the_way() {
    unshare(CloneFlags::CLONE_NEWNS).expect("the tests need root");
    mount("none", "/", c"", libc::MS_REC | libc::MS_PRIVATE);
    umask(Mode::from_bits_truncate(0o022));

    let mut hidden: BTreeMap<PathBuf, Vec<(PathBuf, File)>> = BTreeMap::new();
    for path in needed() {
        if let Some(closed) = path.ancestors().skip(1).filter(is_closed).last() {
            let file = File::open(&path).unwrap();
            let below = hidden.entry(closed.to_owned()).or_default();
            below.push((path, file));
        }
    }
    for (closed, below) in hidden {
        mount("open", &closed, c"tmpfs", 0);
        for (path, file) in below {
            if path.exists() {
                continue;
            }
            if file.metadata().unwrap().is_dir() {
                fs::create_dir_all(&path).unwrap();
            } else {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                File::create(&path).unwrap();
            }
            let source = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
            mount(source, &path, c"", libc::MS_BIND | libc::MS_REC);
        }
    }
}

/// Each directory comes before what it holds.
fn needed() -> BTreeSet<PathBuf> {
    let variable = |name| env::var_os(name).unwrap_or_default();
    let mut paths = vec![
        repository().to_owned(),
        env!("CARGO_TARGET_TMPDIR").into(),
        env::current_exe().unwrap(),
        rtrace_path(),
        variable("RTRACE_STATIC_BINARY").into(),
        variable("RTRACE_CACHE").into(),
        Path::new(&variable("HOME")).join(".cache/rtrace"),
    ];
    // These find their libraries from the directory above their `bin`.
    for programs in ["RTRACE_PYTHONS", "STRACE"].map(variable) {
        let prefix = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
        paths.extend(env::split_paths(&programs).filter_map(prefix));
    }
    paths.iter().flat_map(fs::canonicalize).collect()
}

fn is_closed(directory: &&Path) -> bool {
    fs::metadata(directory).is_ok_and(|found| found.permissions().mode() & 0o001 == 0)
}

fn mount(source: impl AsRef<Path>, target: impl AsRef<Path>, kind: &CStr, flags: libc::c_ulong) {
    let [source, target] = [source.as_ref(), target.as_ref()]
        .map(|path| CString::new(path.as_os_str().as_bytes()).unwrap());
    let options = c"mode=755".as_ptr().cast();
    // SAFETY: all four strings end in a NUL and outlive the call.
    let result = unsafe {
        libc::mount(
            source.as_ptr(),
            target.as_ptr(),
            kind.as_ptr(),
            flags,
            options,
        )
    };
    Errno::result(result).unwrap_or_else(|error| panic!("cannot mount on {target:?}: {error}"));
}
