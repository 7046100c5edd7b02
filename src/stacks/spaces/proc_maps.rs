//! The code of a process that was running before it was traced, from /proc.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::stacks::files::Unreadable;

pub(super) enum Backing<'a> {
    Anonymous,
    Vdso,
    File {
        path: &'a Path,
        inode: u64,
        offset: u64,
    },
}

/// The text of `task`'s maps, unless it has since run `execve` or its id has gone to another task.
pub(super) fn read(task: &Path, first_stack: u64) -> Result<Vec<u8>, Unreadable> {
    let maps = fs::read(task.join("maps"))?;
    let is_same_space = start_of_stack(&fs::read(task.join("stat"))?) == Some(first_stack);
    is_same_space.then_some(maps).ok_or(Unreadable::Gone)
}

fn start_of_stack(stat: &[u8]) -> Option<u64> {
    const FIELDS_AFTER_NAME: usize = 25;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name
        .split_whitespace()
        .nth(FIELDS_AFTER_NAME)?
        .parse()
        .ok()
}

/// The inode and path of each file of code that rtrace itself has mapped.
pub(super) fn own_files() -> Vec<(u64, PathBuf)> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let files = executable_ranges(&maps).filter_map(|(_, backing)| match backing {
        Backing::File { path, inode, .. } => Some((inode, path.to_owned())),
        _ => None,
    });
    files.collect()
}

pub(super) fn executable_ranges(maps: &[u8]) -> impl Iterator<Item = (Range<u64>, Backing<'_>)> {
    maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        let (range, permissions, offset, _device, inode) =
            (word()?, word()?, word()?, word()?, word()?);
        permissions.contains('x').then_some(())?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = range.split_once('-')?;
        let backing = match fields.next().unwrap_or_default().trim_ascii_start() {
            b"[vdso]" => Backing::Vdso,
            name if name.starts_with(b"/") => {
                let path = Path::new(OsStr::from_bytes(
                    name.strip_suffix(b" (deleted)").unwrap_or(name),
                ));
                Backing::File {
                    path,
                    inode: inode.parse().ok()?,
                    offset: hex(offset)?,
                }
            }
            _ => Backing::Anonymous,
        };
        Some((hex(start)?..hex(end)?, backing))
    })
}
