//! The cache that all clients of debuginfod share, as debuginfod-client-config(7) describes it.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};
use tempfile::NamedTempFile;

use crate::stacks::files::Located;
use crate::stacks::native::debug_file::hex;

const DEFAULT_MISS_LIFETIME_S: u64 = 600;
const MAX_SETTING_SIZE: u64 = 64;

fn directory() -> Option<PathBuf> {
    let variable = |name| {
        Some(PathBuf::from(
            env::var_os(name).filter(|text| !text.is_empty())?,
        ))
    };
    variable("DEBUGINFOD_CACHE_PATH").or_else(|| {
        let home = env::home_dir()?;
        let old = Some(home.join(".debuginfod_client_cache")).filter(|old| old.exists());
        let caches = variable("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
        old.or_else(|| Some(caches.join("debuginfod_client")))
    })
}

/// The owner and group of the outermost part of `path` that is not root's, before or after links.
fn other_owner(path: &Path) -> Option<(Uid, Gid)> {
    let given = path::absolute(path).ok()?;
    let real = given.ancestors().find_map(|part| part.canonicalize().ok());
    [given].iter().chain(&real).find_map(|path| {
        let parts = path.ancestors();
        let found = parts.filter_map(|part| part.symlink_metadata().ok());
        let outermost = found.filter(|part| part.uid() != 0).last()?;
        Some((outermost.uid().into(), outermost.gid().into()))
    })
}

/// Under `sudo -E` the cache is another user's. Files of root's there would lock that user's gdb out,
/// and the user's links could lead root to write anywhere. So this thread alone goes on as that user.
pub(super) fn act_as_owner() {
    if geteuid().is_root()
        && let Some((user, group)) = directory().and_then(|cache| other_owner(&cache))
    {
        setfsgid(group);
        setfsuid(user);
    }
}

/// The place of one debug file. An empty file there means that no server had it.
pub(super) struct Entry {
    cache: PathBuf,
    directory: PathBuf,
}

impl Entry {
    pub(super) fn of(build_id: &[u8]) -> Option<Self> {
        let cache = directory()?;
        Some(Self {
            directory: cache.join(hex(build_id)),
            cache,
        })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.directory.join("debuginfo")
    }

    pub(super) fn is_recent_miss(&self) -> bool {
        let setting = Located::at(&self.cache.join("cache_miss_s")).and_then(|found| found.open());
        let setting = setting
            .ok()
            .and_then(|file| io::read_to_string(file.take(MAX_SETTING_SIZE)).ok())
            .unwrap_or_default();
        let lifetime = setting.trim().parse().unwrap_or(DEFAULT_MISS_LIFETIME_S);
        let miss = fs::metadata(self.path())
            .ok()
            .filter(|file| file.len() == 0);
        miss.and_then(|file| file.modified().ok()?.elapsed().ok())
            .is_some_and(|age| age < Duration::from_secs(lifetime))
    }

    /// A file with no name, so that nothing is left if rtrace ends during the download.
    pub(super) fn draft(&self) -> io::Result<File> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.directory)?;
        tempfile::tempfile_in(&self.directory)
    }

    /// Other clients never see a part of the file.
    pub(super) fn store(&self, mut draft: &File) -> io::Result<()> {
        let mut whole = NamedTempFile::new_in(&self.directory)?;
        draft.rewind()?;
        io::copy(&mut draft, whole.as_file_mut())?;
        whole.persist(self.path())?;
        Ok(())
    }
}
