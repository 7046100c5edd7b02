//! Finds the roots and files that processes use, and keeps them within reach for the reader.

use std::fs;
use std::hash::Hash;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use nix::errno::Errno;
use rustc_hash::FxHashMap;

use super::proc_maps::{Listed, shown_path};
use crate::capture::clock::now;
use crate::stacks::files::{
    FileId, Located, MappedFile, Reach, Root, RootId, Unreadable, Version, Writes,
    descriptors_left_after,
};

/// A table is cleared of dead entries only when it has this many.
const MIN_SWEPT: usize = 1 << 14;
/// Files are held only while this many descriptors are left for roots and for rtrace's other work.
const SPARE_DESCRIPTORS: u64 = 32;

/// A mapping of a file in one task.
pub(super) struct Mapping<'a> {
    /// The task's directory in /proc.
    pub task: &'a Path,
    pub root: Option<&'a Arc<Root>>,
    pub range: &'a Range<u64>,
    pub path: &'a Path,
    /// When the mapping was made or listed.
    pub time: u64,
    /// The link in /proc of the descriptor that was mapped, if the task is stopped and still has it.
    pub descriptor: Option<&'a Path>,
}

impl Mapping<'_> {
    fn by_path(&self) -> Result<Located, Unreadable> {
        self.root.ok_or(Unreadable::Gone)?.locate(self.path)
    }

    /// This reaches a file that has been deleted, too. It takes CAP_SYS_ADMIN.
    fn by_address(&self) -> Result<Located, Unreadable> {
        let Range { start, end } = self.range;
        Located::at(&self.task.join(format!("map_files/{start:x}-{end:x}")))
    }
}

/// Each root and file is held once, for as long as any process or update refers to it.
#[derive(Default)]
pub(super) struct Holder {
    roots: FxHashMap<RootId, Weak<Root>>,
    files: FxHashMap<(FileId, PathBuf), Weak<MappedFile>>,
    /// `None` inside if the user has no inotify instance to spare.
    writes: OnceLock<Option<Arc<Writes>>>,
}

impl Holder {
    /// The root of `task`, which is a directory of /proc.
    pub(super) fn root(&mut self, task: &Path, id: RootId) -> Result<Arc<Root>, Unreadable> {
        if let Some(held) = self.roots.get(&id).and_then(Weak::upgrade) {
            return Ok(held);
        }
        // A short command may have ended already, and most have the root that rtrace has.
        let root = Root::of_task(task, id).or_else(|cause| {
            let own = Path::new("/proc/self");
            match RootId::of_task(own) {
                Ok(own_id) if own_id == id => Root::of_task(own, id),
                _ => Err(cause),
            }
        });
        let root = Arc::new(root?);
        remember(&mut self.roots, id, &root);
        Ok(root)
    }

    /// The file of a mapping that was seen being made.
    pub(super) fn reported_file(&mut self, mapping: &Mapping, id: FileId) -> Arc<MappedFile> {
        let version = Version::new(id, mapping.time);
        self.hold(mapping, version, || {
            let confirm = |found| MappedFile::confirm(found, version, mapping.path);
            let found = mapping
                .descriptor
                .map_or(Err(Unreadable::Gone), Located::at);
            let found = or_try(found.and_then(confirm), || {
                mapping.by_path().and_then(confirm)
            });
            let found = or_try(found, || mapping.by_address().and_then(confirm));
            or_try(found, || {
                let program = Located::at(&mapping.task.join("exe"))?;
                let is_right = version.describes(&program.metadata()?);
                is_right.then_some(program).ok_or(Unreadable::Gone)
            })
        })
    }

    /// The file of a mapping that /proc lists, whose size and time are not known.
    pub(super) fn listed_file(&mut self, mapping: &Mapping, listed: &Listed) -> Arc<MappedFile> {
        // On an overlay or a subvolume `stat` gives another device, so that is compared only where
        // nothing else ties the file to the target.
        let confirm = |found: Located, device: Option<u64>| {
            let metadata = found.metadata()?;
            let is_right = metadata.ino() == listed.inode
                && device.is_none_or(|device| device == metadata.dev());
            is_right.then_some(found).ok_or(Unreadable::Gone)
        };
        let found = mapping.by_address().or_else(|_| {
            let found = mapping.by_path().and_then(|found| confirm(found, None));
            let found = or_try(found, || {
                let program = mapping.task.join("exe");
                let name = fs::read_link(&program)?;
                if shown_path(name.as_os_str().as_bytes()) != listed.path {
                    return Err(Unreadable::Gone);
                }
                confirm(Located::at(&program)?, None)
            });
            // The target may have changed its root since it mapped the file.
            or_try(found, || {
                confirm(Located::at(listed.path)?, Some(listed.device))
            })
        });
        // A deleted file may still be held from when it was mapped.
        if found.is_err()
            && let Some(held) = self.files.iter().find_map(|((id, path), held)| {
                let is_same = (id.device, id.inode) == (listed.device, listed.inode);
                (is_same && path == mapping.path).then(|| held.upgrade())?
            })
        {
            return held;
        }
        let metadata = found.as_ref().ok().and_then(|found| found.metadata().ok());
        let id = metadata.as_ref().map(FileId::of).unwrap_or_default();
        self.hold(mapping, Version::new(id, mapping.time), || found)
    }

    fn hold(
        &mut self,
        mapping: &Mapping,
        version: Version,
        find: impl FnOnce() -> Result<Located, Unreadable>,
    ) -> Arc<MappedFile> {
        let key = (version.id, mapping.path.to_owned());
        if let Some(held) = self.files.get(&key).and_then(Weak::upgrade)
            && !held.was_written_by(now())
        {
            return held;
        }
        let reach = match (find(), mapping.root) {
            (Ok(found), Some(root)) if descriptors_left_after(&found) >= SPARE_DESCRIPTORS => {
                Reach::Held(root.detach(found))
            }
            (Ok(_) | Err(Unreadable::System(Errno::EMFILE)), Some(root)) => {
                Reach::ByPath(root.clone())
            }
            (Ok(found), None) => Reach::Held(found),
            (Err(cause), _) => Reach::Lost(cause),
        };
        let is_held = matches!(reach, Reach::Held(_));
        let writes = self.writes.get_or_init(Writes::new).as_ref();
        let file = Arc::new(MappedFile::new(version, mapping.path, reach).watched_by(writes));
        if is_held {
            remember(&mut self.files, key, &file);
        }
        file
    }
}

/// If both ways fail, the first gives the cause, unless it merely found nothing.
fn or_try(
    first: Result<Located, Unreadable>,
    second: impl FnOnce() -> Result<Located, Unreadable>,
) -> Result<Located, Unreadable> {
    first.or_else(|cause| match cause {
        Unreadable::Gone => second(),
        _ => second().or(Err(cause)),
    })
}

fn remember<K: Eq + Hash, V>(table: &mut FxHashMap<K, Weak<V>>, key: K, value: &Arc<V>) {
    if table.len() >= MIN_SWEPT && table.len() == table.capacity() {
        table.retain(|_, held| held.strong_count() > 0);
    }
    table.insert(key, Arc::downgrade(value));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_of_a_task_that_has_gone_is_found_only_if_it_is_rtrace_s_own() {
        let gone = Path::new("/proc/0");
        let own = RootId::of_task(Path::new("/proc/self")).unwrap();
        let other = RootId {
            inode: own.inode + 1,
            ..own
        };
        let is_found = |id| Holder::default().root(gone, id).is_ok();
        assert_eq!([own, other].map(is_found), [true, false]);
    }
}
