//! The code of a process, as /proc lists it.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::stacks::files::Unreadable;

#[derive(Hash)]
pub(super) enum Backing<'a> {
    Anonymous,
    Vdso,
    File {
        path: &'a Path,
        device: u64,
        inode: u64,
        offset: u64,
    },
}

/// The text of `task`'s maps, unless it has since run `execve` or its id has gone to another task.
pub(super) fn read(task: &Path, first_stack: u64) -> Result<Vec<u8>, Unreadable> {
    let maps = fs::read(task.join("maps"))?;
    let is_same_space = Origin::of(task)?.first_stack == first_stack;
    is_same_space.then_some(maps).ok_or(Unreadable::Gone)
}

/// How a process began.
#[derive(Default)]
pub(super) struct Origin {
    /// In clock ticks since the machine booted.
    pub started: u64,
    /// Where `execve` began the stack.
    pub first_stack: u64,
}

impl Origin {
    pub(super) fn of(task: &Path) -> Result<Self, Unreadable> {
        const FIRST_AFTER_NAME: usize = 3;
        let stat = fs::read(task.join("stat"))?;
        // The fields are numbered as in proc_pid_stat(5).
        let field = |number: usize| {
            let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
            let mut fields = after_name.split_whitespace();
            fields.nth(number - FIRST_AFTER_NAME)?.parse().ok()
        };
        let (started, first_stack) = field(22).zip(field(28)).ok_or(Unreadable::Gone)?;
        Ok(Self {
            started,
            first_stack,
        })
    }
}

/// The path of a file that /proc names so.
pub(super) fn shown_path(name: &[u8]) -> &Path {
    OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).as_ref()
}

/// The path by which `task` would name a file. /proc begins paths outside a changed root.
pub(super) fn path_in_root(task: &Path, shown: &Path) -> PathBuf {
    let root = fs::read_link(task.join("root")).unwrap_or_default();
    Path::new("/").join(shown.strip_prefix(root).unwrap_or(shown))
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
        let (range, permissions, offset, device, inode) =
            (word()?, word()?, word()?, word()?, word()?);
        permissions.contains('x').then_some(())?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = range.split_once('-')?;
        let backing = match fields.next().unwrap_or_default().trim_ascii_start() {
            b"[vdso]" => Backing::Vdso,
            name if name.starts_with(b"/") => {
                let (major, minor) = device.split_once(':')?;
                Backing::File {
                    path: shown_path(name),
                    device: nix::sys::stat::makedev(hex(major)?, hex(minor)?),
                    inode: inode.parse().ok()?,
                    offset: hex(offset)?,
                }
            }
            _ => Backing::Anonymous,
        };
        Some((hex(start)?..hex(end)?, backing))
    })
}
