//! The binaries that have been read, which all processes share.

use std::path::PathBuf;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Binary;
use super::debuginfod::Downloads;
use crate::stacks::files::limits::total_limit;
use crate::stacks::files::{FileId, MappedFile, Root, Unreadable};

/// Binaries that no process maps any more are kept up to this many, for the next run of each.
const MAX_IDLE_BINARIES: usize = 64;

/// A version of a file, and its path.
type Key = ((FileId, Option<u64>), PathBuf);

#[derive(Default)]
pub(in crate::stacks) struct Binaries {
    /// A file that is not ELF has `None`.
    known: FxHashMap<Key, Option<Rc<Binary>>>,
    downloads: Downloads,
}

impl Binaries {
    pub(in crate::stacks) fn get(
        &mut self,
        mapped: &MappedFile,
        root: Option<&Root>,
    ) -> Option<Rc<Binary>> {
        let key = (mapped.version.key(), mapped.path.clone());
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let binary = self.read(mapped, root)?.map(Rc::new);
        self.known.insert(key, binary.clone());
        binary
    }

    /// `binary`, which came from `mapped`, or else a new reading of it now that debuginfod has sent
    /// its debug file.
    pub(in crate::stacks) fn latest<'a>(
        &mut self,
        binary: &'a Binary,
        mapped: &MappedFile,
        root: Option<&Root>,
    ) -> &'a Binary {
        let download = binary.download.as_ref();
        if !download.is_some_and(|download| download.has_arrived()) {
            return binary;
        }
        let read_again = || self.read(mapped, root)?.map(Box::new);
        let successor = binary.successor.get_or_init(read_again);
        successor.as_deref().unwrap_or(binary)
    }

    pub(in crate::stacks) fn finish_downloads(&mut self) {
        std::mem::take(&mut self.downloads).finish();
    }

    /// `None` if the file cannot be read now, and `Some(None)` if it is not ELF.
    fn read(&mut self, mapped: &MappedFile, root: Option<&Root>) -> Option<Option<Binary>> {
        self.make_room();
        let file = mapped.open()?;
        let binary = Binary::load(mapped, &file, root, self.size(), &mut self.downloads);
        if !mapped.is_unchanged(&file) {
            Unreadable::Gone.report(&mapped.path);
            return None;
        }
        Some(binary)
    }

    fn size(&self) -> u64 {
        self.known
            .values()
            .flatten()
            .map(|binary| binary.size())
            .sum()
    }

    /// Drops the binaries that no process maps, if they are many or memory is getting short.
    fn make_room(&mut self) {
        let is_idle = |binary: &Option<Rc<Binary>>| {
            binary
                .as_ref()
                .is_none_or(|binary| Rc::strong_count(binary) == 1)
        };
        let idle = self.known.values().filter(|binary| is_idle(binary)).count();
        if idle > MAX_IDLE_BINARIES || self.size() > total_limit() / 4 {
            self.known.retain(|_, binary| !is_idle(binary));
        }
    }
}
