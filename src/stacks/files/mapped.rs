//! A file that a target has mapped as code.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;

use super::writes::Watch;
use super::{FileId, Located, Root, Unreadable, Version, Writes};
use crate::capture::clock::now;

/// How rtrace can still reach a mapped file.
pub(in crate::stacks) enum Reach {
    Held(Located),
    /// There was no descriptor to spare, so the file will be looked up again by its path.
    ByPath(Arc<Root>),
    Lost(Unreadable),
}

pub(in crate::stacks) struct MappedFile {
    pub version: Version,
    /// The path by which the target would name it.
    pub path: PathBuf,
    reach: Reach,
    watch: Option<Watch>,
    kept_open: OnceLock<Option<File>>,
}

impl MappedFile {
    pub(in crate::stacks) fn new(version: Version, path: &Path, reach: Reach) -> Self {
        Self {
            version,
            path: path.to_owned(),
            reach,
            watch: None,
            kept_open: OnceLock::new(),
        }
    }

    /// Starts to notice writes to a file that is held.
    pub(in crate::stacks) fn watched_by(mut self, writes: Option<&Arc<Writes>>) -> Self {
        if let (Reach::Held(located), Some(writes)) = (&self.reach, writes)
            && !Self::is_jitdump(&self.path)
        {
            // The file must not have changed before the watch began.
            let is_same = |_: &Watch| {
                located
                    .metadata()
                    .is_ok_and(|now| self.version.describes(&now))
            };
            self.watch = writes.watch(located).filter(is_same);
        }
        self
    }

    /// Whether the file may have been written to between its mapping and `time`. A process sees such
    /// a write in the code that it has mapped.
    pub(in crate::stacks) fn was_written_by(&self, time: u64) -> bool {
        let watch = self.watch.as_ref();
        watch.is_some_and(|watch| !watch.was_intact_at(time))
    }

    /// Whether what has just been read from `opened` is what the target mapped.
    pub(in crate::stacks) fn is_unchanged(&self, opened: &File) -> bool {
        opened.metadata().is_ok_and(|found| match &self.watch {
            Some(watch) => {
                self.version.id.has_size_and_time_of(&FileId::of(&found))
                    && watch.was_intact_at(now())
            }
            None => self.version.describes(&found),
        })
    }

    /// A runtime maps its jitdump as code only so that tools can find it.
    pub(in crate::stacks) fn is_jitdump(path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str());
        name.is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
    }

    /// `found`, if it is the file that was mapped as `version` from `path`.
    pub(in crate::stacks) fn confirm(
        found: Located,
        version: Version,
        path: &Path,
    ) -> Result<Located, Unreadable> {
        // A jitdump goes on growing, so its size and time say nothing.
        let is_right = Self::is_jitdump(path) || version.describes(&found.metadata()?);
        is_right.then_some(found).ok_or(Unreadable::Gone)
    }

    /// Opens the file by `open`, which is one of the methods of `Located`.
    pub(in crate::stacks) fn open_by(
        &self,
        open: fn(&Located) -> Result<File, Unreadable>,
    ) -> Result<File, Unreadable> {
        match &self.reach {
            Reach::Held(located) => open(located),
            Reach::Lost(cause) => Err(*cause),
            Reach::ByPath(root) => {
                let found = root.locate(&self.path);
                match found.and_then(|found| Self::confirm(found, self.version, &self.path)) {
                    Ok(found) => open(&root.detach(found)),
                    // With a descriptor to spare, it would have been held.
                    Err(Unreadable::Gone) => Err(Errno::EMFILE.into()),
                    Err(cause) => Err(cause),
                }
            }
        }
    }

    /// Opens the file, or tells the user why it cannot be read. The caller closes it soon.
    pub(in crate::stacks) fn open(&self) -> Option<File> {
        self.open_by(Located::open)
            .inspect_err(|cause| cause.report(&self.path))
            .ok()
    }

    /// Like `open`, for the few files that are read again and again while their process runs.
    pub(in crate::stacks) fn keep_open(&self) -> Option<&File> {
        self.kept_open.get_or_init(|| self.open()).as_ref()
    }

    #[cfg(test)]
    pub(in crate::stacks) fn already_open(path: &Path, file: File) -> Self {
        let version = Version::new(FileId::of(&file.metadata().unwrap()), now());
        Self {
            kept_open: Some(file).into(),
            ..Self::new(version, path, Reach::Lost(Unreadable::Gone))
        }
    }
}
