//! Finds a path that is longer than `PATH_MAX`, which a link in /proc refuses to give.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use memmap2::MmapOptions;

use super::link::{Link, is_same_file, status};

/// Enough for `PATH_MAX` of one-letter names, which is all that a description holds.
const MAX_CLIMB: usize = 2100;

#[cold]
pub fn find(link: Link) -> Option<Vec<u8>> {
    match u32::from(status(&link.path(), 0)?.stx_mode) & libc::S_IFMT {
        libc::S_IFDIR => climb(&link.path()),
        libc::S_IFREG => name_of_mapping(link),
        _ => None,
    }
}

/// Looks for each directory in its parent, until what is left is short enough for /proc.
fn climb(start: &Path) -> Option<Vec<u8>> {
    let own_link = |file: &File| PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let mut directory = open(start, libc::O_PATH)?;
    let mut tail = Vec::new();
    for _ in 0..MAX_CLIMB {
        let here = own_link(&directory);
        if let Ok(head) = fs::read_link(&here) {
            return Some([head.into_os_string().into_vec(), tail].concat());
        }
        let wanted = status(&here, 0)?;
        let parent = open(&here.join(".."), libc::O_PATH)?;
        let entry = fs::read_dir(own_link(&parent)).ok()?.flatten().find(|it| {
            status(&it.path(), libc::AT_SYMLINK_NOFOLLOW)
                .is_some_and(|found| is_same_file(&found, &wanted))
        })?;
        tail = [b"/".to_vec(), entry.file_name().into_vec(), tail].concat();
        directory = parent;
    }
    Some(tail)
}

/// A file does not lead to its directory, but the list of mappings has paths of any length.
fn name_of_mapping(link: Link) -> Option<Vec<u8>> {
    // Opening the file would break the thread's lease on it.
    let info = fs::read_to_string(format!("/proc/{}/fdinfo/{}", link.tid, link.fd)).ok()?;
    if info.contains("LEASE") {
        return None;
    }
    let path = link.path();
    let file = open(&path, libc::O_NONBLOCK | libc::O_NOATIME);
    let file = file.or_else(|| open(&path, libc::O_NONBLOCK))?;
    let mapping = MmapOptions::new().len(1).map_raw_read_only(&file).ok()?;
    let start = format!("{:08x}-", mapping.as_ptr() as usize);
    let maps = fs::read("/proc/self/maps").ok()?;
    let mut lines = maps.split(|&byte| byte == b'\n');
    let line = lines.find(|line| line.starts_with(start.as_bytes()))?;
    let path = &line[memchr::memchr(b'/', line)?..];
    // This stands both for itself and for a newline.
    let is_ambiguous = memchr::memmem::find(path, b"\\012").is_some();
    (!is_ambiguous).then(|| path.to_vec())
}

fn open(path: &Path, flags: i32) -> Option<File> {
    let mut options = File::options();
    options.read(true).custom_flags(flags).open(path).ok()
}
