//! The code of a process, as /proc lists it.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::stacks::files::Unreadable;

/// A file as /proc/PID/maps lists it.
#[derive(Clone, Copy, Hash)]
pub(super) struct Listed<'a> {
    /// This begins outside a changed root.
    pub path: &'a Path,
    pub device: u64,
    pub inode: u64,
    pub offset: u64,
}

#[derive(Hash)]
pub(super) enum Backing<'a> {
    Anonymous,
    Vdso,
    File(Listed<'a>),
}

/// Whether the kernel made up a file of this path for anonymous memory that is shared or on huge pages.
pub(super) fn is_anonymous(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes();
    matches!(name, b"/dev/zero" | b"/anon_hugepage")
        || name
            .strip_prefix(b"/SYSV")
            .is_some_and(|key| key.len() == 8)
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
        Backing::File(file) => Some((file.inode, file.path.to_owned())),
        _ => None,
    });
    files.collect()
}

/// For each executable range of anonymous memory that lies where a file's code would, by its start:
/// a neighbouring mapping of that file. `program` is the path of the process's own program.
pub(super) fn files_around<'a>(
    maps: &'a [u8],
    program: &Path,
) -> FxHashMap<u64, (Range<u64>, Listed<'a>)> {
    let mut found = FxHashMap::default();
    let (mut before, mut between) = (None::<Listed>, Vec::new());
    for (range, is_code, backing) in ranges(maps) {
        match backing {
            Backing::Anonymous if is_code => between.push(range.start),
            Backing::File(after) => {
                // A file's code is followed by its data, and most often has its headers before it.
                let is_inside =
                    after.path == program || before.is_some_and(|before| before.path == after.path);
                let inside = between.drain(..).filter(|_| is_inside);
                found.extend(inside.map(|start| (start, (range.clone(), after))));
                before = Some(after);
            }
            _ => {}
        }
    }
    found
}

pub(super) fn executable_ranges(maps: &[u8]) -> impl Iterator<Item = (Range<u64>, Backing<'_>)> {
    ranges(maps).filter_map(|(range, is_code, backing)| is_code.then_some((range, backing)))
}

/// Each range, and whether it is executable.
pub(super) fn ranges(maps: &[u8]) -> impl Iterator<Item = (Range<u64>, bool, Backing<'_>)> {
    maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        let (range, permissions, offset, device, inode) =
            (word()?, word()?, word()?, word()?, word()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = range.split_once('-')?;
        let backing = match fields.next().unwrap_or_default().trim_ascii_start() {
            b"[vdso]" => Backing::Vdso,
            name if name.starts_with(b"/") && !is_anonymous(shown_path(name)) => {
                let (major, minor) = device.split_once(':')?;
                Backing::File(Listed {
                    path: shown_path(name),
                    device: nix::sys::stat::makedev(hex(major)?, hex(minor)?),
                    inode: inode.parse().ok()?,
                    offset: hex(offset)?,
                })
            }
            _ => Backing::Anonymous,
        };
        Some((hex(start)?..hex(end)?, permissions.contains('x'), backing))
    })
}
