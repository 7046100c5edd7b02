//! Turns the path that /proc gives, which starts at rtrace's root, into the thread's own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rtrace_trace::internal::wire::descriptor::{ROOT_FD, fd_kind};

use super::link::{Link, is_same_file, status};
use super::{Described, push_header, push_name};

const DELETED: &[u8] = b" (deleted)";
/// The BPF programs stop at the first name that takes a path beyond this.
const MAX_NAMES: usize = 4096;

/// `target` is empty if the path is unknown, and `root` is empty outside a chroot.
pub fn describe(link: Link, target: &[u8], root: &[u8], out: &mut Vec<u8>) -> Described {
    let is_astray = matches!(target, b"/" | b"/ (deleted)") && !is_a_root(link);
    let target = if is_astray { b"" } else { target };
    let inside = match root {
        [] => Some(target),
        _ => below(root, target).filter(|_| is_mounted_below_root(link)),
    };
    let path = inside.unwrap_or(target);
    let deleted = path.ends_with(DELETED) && !is_named(link, target, path);
    let path = &path[..path.len() - if deleted { DELETED.len() } else { 0 }];

    push_header(out, fd_kind::FILE, 0, deleted);
    let start = out.len();
    if let [b'/', names @ ..] = path
        && !names.is_empty()
    {
        for name in names.rsplit(|&byte| byte == b'/') {
            if out.len() - start <= MAX_NAMES {
                push_name(out, name);
            }
        }
    }
    Described {
        is_netlink: false,
        is_cut: target.is_empty() || out.len() - start > MAX_NAMES,
        is_outside_root: inside.is_none(),
    }
}

/// /proc also gives "/" for a file that has been moved out of the bind mount through which it was opened.
#[cold]
fn is_a_root(link: Link) -> bool {
    const MOUNT_ROOT: u64 = libc::STATX_ATTR_MOUNT_ROOT as u64;
    status(&link.path(), 0).is_none_or(|file| {
        let may_be_mounted = (file.stx_attributes | !file.stx_attributes_mask) & MOUNT_ROOT != 0;
        u32::from(file.stx_mode) & libc::S_IFMT == libc::S_IFDIR
            && (may_be_mounted
                || status(Path::new("/"), 0).is_some_and(|own| is_same_file(&file, &own)))
    })
}

fn below<'a>(root: &[u8], target: &'a [u8]) -> Option<&'a [u8]> {
    let rest = target.strip_prefix(root)?;
    matches!(rest, [] | [b'/', ..]).then_some(rest)
}

fn root_of(link: Link) -> Link {
    let fd = ROOT_FD as i32;
    Link { fd, ..link }
}

/// A file of another mount namespace is outside the root even if its path starts with the root's.
fn is_mounted_below_root(link: Link) -> bool {
    let mount = |link: Link| status(&link.path(), 0).map(|status| status.stx_mnt_id);
    let (Some(own), Some(root)) = (mount(link), mount(root_of(link))) else {
        return true;
    };
    // The table lists only the mounts that the thread's root leads to.
    own == root
        || std::fs::read(format!("/proc/{}/mountinfo", link.tid)).map_or(true, |table| {
            let start = format!("{own} ");
            let mut lines = table.split(|&byte| byte == b'\n');
            lines.any(|line| line.starts_with(start.as_bytes()))
        })
}

/// Whether the file's name really ends as /proc marks those that are deleted.
#[cold]
fn is_named(link: Link, target: &[u8], from_own_root: &[u8]) -> bool {
    let Some(file) = status(&link.path(), 0).filter(|file| file.stx_nlink > 0) else {
        return false;
    };
    let root = root_of(link).path();
    let through_root = [root.as_os_str().as_bytes(), from_own_root].concat();
    [&through_root, target].into_iter().any(|path| {
        let path = Path::new(OsStr::from_bytes(path));
        status(path, libc::AT_SYMLINK_NOFOLLOW).is_some_and(|named| is_same_file(&file, &named))
    })
}
