//! Finding the cgroup that `-G` names.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};

use crate::select::unpadded;

const CONTAINER_ID_DIGITS: usize = 64;
const MOST_CANDIDATES_SHOWN: usize = 20;

pub fn cgroup_id(name: &Path) -> Result<u64> {
    Ok(fs::metadata(cgroup_directory(name)?)?.ino())
}

/// `name` is a directory of the cgroup v2 hierarchy or a path from its root. Failing that, it is a
/// systemd unit or the start of a container's id.
pub fn cgroup_directory(name: &Path) -> Result<PathBuf> {
    if name.is_absolute() && is_cgroup(name) {
        return Ok(name.to_owned());
    }
    find_beneath(&root()?, name)
}

fn is_cgroup(path: &Path) -> bool {
    path.is_dir() && statfs(path).is_ok_and(|stats| stats.filesystem_type() == CGROUP2_SUPER_MAGIC)
}

fn root() -> Result<PathBuf> {
    let mounts = fs::read("/proc/self/mounts").context("cannot read /proc/self/mounts")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts.lines().find(|line| line.contains(" cgroup2 "));
    let root = mount.and_then(|line| line.split(' ').nth(1));
    Ok(root
        .context("-G needs cgroup v2, which is not mounted")?
        .into())
}

fn find_beneath(root: &Path, name: &Path) -> Result<PathBuf> {
    let path = root.join(name.strip_prefix("/").unwrap_or(name));
    if is_cgroup(&path) {
        return Ok(path);
    }
    let word = name.to_str().map(unpadded);
    let Some(word) = word.filter(|word| !word.is_empty() && !word.contains('/')) else {
        bail!("no such cgroup: {}", path.display());
    };
    let mut found = search(root, word);
    found.sort();
    match &found[..] {
        [] => bail!(
            "no such cgroup: {}; nor is '{word}' a running unit, or the start of a running container's id",
            path.display()
        ),
        [only] => Ok(only.clone()),
        several => {
            let shown = several.iter().take(MOST_CANDIDATES_SHOWN);
            let mut shown: Vec<_> = shown.map(|path| path.to_string_lossy()).collect();
            shown.extend((several.len() > shown.len()).then_some("...".into()));
            bail!(
                "'{word}' matches {} cgroups; give -G one of them: {}",
                several.len(),
                shown.join(", ")
            )
        }
    }
}

/// What lies beneath a match belongs to it, and is no second candidate.
fn search(root: &Path, word: &str) -> Vec<PathBuf> {
    let (mut found, mut unread) = (Vec::new(), vec![root.to_owned()]);
    while let Some(directory) = unread.pop() {
        // A cgroup may be removed at any moment.
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                continue;
            }
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if is_unit(&name, word) || is_container(&name, word) {
                found.push(entry.path());
            } else {
                unread.push(entry.path());
            }
        }
    }
    found
}

fn is_unit(name: &str, word: &str) -> bool {
    // systemd puts this before a name that could be taken for a controller's file.
    let name = name.strip_prefix('_').unwrap_or(name);
    name == word || name.strip_suffix(".service") == Some(word)
}

/// Runtimes name a container's cgroup `ID`, `RUNTIME-ID`, `RUNTIME-ID.scope` or `SLICE:RUNTIME:ID`.
/// Podman and CRI-O give its monitor, conmon, a cgroup with the same id.
fn is_container(name: &str, word: &str) -> bool {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (runtime, id) = name.rsplit_once(['-', ':']).unwrap_or(("", name));
    id.len() == CONTAINER_ID_DIGITS
        && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        && id.starts_with(&word.to_ascii_lowercase())
        && !runtime.ends_with("conmon")
}
