//! Finding the separate file that holds a binary's DWARF, where GDB would look.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::debuginfod;
use crate::stacks::files::elf::{Elf, MAX_BUILD_ID_SIZE};
use crate::stacks::files::{Located, Root, Unreadable, read_at, split_at_nul, value_at};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
const MAX_CHECKSUMMED_SIZE: u64 = 4 << 30;

/// The debug file of the binary at `path`, and where it is. One with its own DWARF needs none.
pub(in crate::stacks) fn find(
    binary: &Elf,
    path: &Path,
    root: Option<&Root>,
) -> Option<(File, PathBuf)> {
    binary
        .section_address(".debug_info")
        .is_none()
        .then_some(())?;
    let id = binary.build_id();
    id.as_ref()
        .and_then(|id| by_build_id(id, root))
        .or_else(|| by_link(binary, path, root?))
        .or_else(|| downloaded(id.as_ref()?))
}

/// The file into which dwz moved what the debug file at `path` shares with others.
pub(super) fn find_supplement(
    debug: &Elf,
    path: &Path,
    root: Option<&Root>,
) -> Option<(File, PathBuf)> {
    let (name, id) = supplement_link(debug)?;
    let named = || {
        let path = path.parent()?.join(&name);
        Some((open_in(root?, &path)?, path))
    };
    named()
        .filter(|(file, _)| has_build_id(file, &id))
        .or_else(|| by_build_id(&id, root))
        .or_else(|| downloaded(&id))
}

/// The path and the build id of the supplementary file.
pub(super) fn supplement_link(debug: &Elf) -> Option<(PathBuf, Vec<u8>)> {
    let link = debug.section(".gnu_debugaltlink")?;
    let (name, id) = split_at_nul(&link)?;
    (id.len() <= MAX_BUILD_ID_SIZE).then(|| (OsStr::from_bytes(name).into(), id.to_owned()))
}

pub(super) fn hex(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn downloaded(id: &[u8]) -> Option<(File, PathBuf)> {
    let path = debuginfod::cached(id)?;
    let file = open(Located::at(&path), &path)?;
    has_build_id(&file, id).then_some((file, path))
}

pub(super) fn open_in(root: &Root, path: &Path) -> Option<File> {
    open(root.locate(path).map(|found| root.detach(found)), path)
}

/// Most of the places that are tried have no file, so only other failures are reported.
fn open(found: Result<Located, Unreadable>, path: &Path) -> Option<File> {
    found
        .and_then(|found| found.open())
        .inspect_err(|cause| cause.report_unless_gone(path))
        .ok()
}

/// The id proves a match, so the host's debug files serve containers too.
fn by_build_id(id: &[u8], root: Option<&Root>) -> Option<(File, PathBuf)> {
    let digits = hex(id);
    let (directory, name) = digits.split_at_checked(2)?;
    let path = PathBuf::from(format!(
        "{DEBUG_DIRECTORY}/.build-id/{directory}/{name}.debug"
    ));
    let matches = |file: &File| has_build_id(file, id);
    let inside = root.and_then(|root| open_in(root, &path)).filter(matches);
    Some((
        inside.or_else(|| open(Located::at(&path), &path).filter(matches))?,
        path,
    ))
}

pub(super) fn has_build_id(file: &File, id: &[u8]) -> bool {
    Elf::parse(file)
        .and_then(|elf| elf.build_id())
        .is_some_and(|found| found == id)
}

fn by_link(binary: &Elf, path: &Path, root: &Root) -> Option<(File, PathBuf)> {
    let link = binary.section(".gnu_debuglink")?;
    let name = OsStr::from_bytes(split_at_nul(&link)?.0);
    let checksum = value_at::<u32>(&link, link.len().checked_sub(4)?)?;
    let beside = path.parent()?;
    let mirrored = Path::new(DEBUG_DIRECTORY).join(beside.strip_prefix("/").ok()?);
    [
        beside.join(name),
        beside.join(".debug").join(name),
        mirrored.join(name),
    ]
    .into_iter()
    .find_map(|path| {
        let file = open_in(root, &path)?;
        (crc32(&file, &path)? == checksum).then_some((file, path))
    })
}

fn crc32(file: &File, path: &Path) -> Option<u32> {
    const STEP: u64 = 1 << 20;
    let size = file.metadata().ok()?.len();
    if size > MAX_CHECKSUMMED_SIZE {
        Unreadable::LongerThan(MAX_CHECKSUMMED_SIZE).report(path);
        return None;
    }
    let mut hasher = crc32fast::Hasher::new();
    for offset in (0..size).step_by(STEP as usize) {
        hasher.update(&read_at(file, offset, STEP.min(size - offset))?);
    }
    Some(hasher.finalize())
}
