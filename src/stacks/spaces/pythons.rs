//! Finds CPython among mapped files, and tells BPF how to walk the frames of each process.

use std::sync::Arc;

use libbpf_rs::{MapCore, MapFlags, MapHandle};
use rustc_hash::FxHashMap;

use super::Step;
use crate::stacks::files::{FileId, Located, MappedFile, value_at};
use crate::stacks::python::{Build, Interpreter};

/// No file that holds CPython is this small, so most mapped files need not be opened.
const MIN_FILE_SIZE: u64 = 1 << 20;
const MAX_EXAMINED_FILES: usize = 1 << 14;

pub(super) struct Pythons {
    /// The BPF map that says how to walk each process's Python frames. ptrace has none.
    interpreters: Option<MapHandle>,
    /// The Python in each file that has been examined, if it has one.
    builds: FxHashMap<FileId, Option<Arc<Build>>>,
}

impl Pythons {
    pub(super) fn new(interpreters: Option<MapHandle>) -> Self {
        Self {
            interpreters,
            builds: FxHashMap::default(),
        }
    }

    /// The Python in `file`, if any. An error is the step that tells the user what went wrong.
    pub(super) fn build_in(
        &mut self,
        file: &MappedFile,
        may_be_leased: bool,
    ) -> Result<Option<Arc<Build>>, Step> {
        if file.version.id.size < MIN_FILE_SIZE {
            return Ok(None);
        }
        if let Some(known) = self.builds.get(&file.version.id) {
            return Ok(known.clone());
        }
        // Looking for a lease takes long enough for Python to have begun its program.
        let open = if may_be_leased {
            Located::open
        } else {
            Located::open_unleased
        };
        let opened = file
            .open_by(open)
            .map_err(|cause| Step::unreadable(&file.path, cause))?;
        let build = Build::detect(&opened)
            .transpose()
            .map(|build| build.map(Arc::new));
        if self.builds.len() >= MAX_EXAMINED_FILES {
            self.builds.clear();
        }
        self.builds
            .insert(file.version.id, build.clone().unwrap_or_default());
        build.map_err(|reason| {
            Step::Notice(format!(
                "no Python frames for {:?}: {reason}; showing its native frames",
                file.path
            ))
        })
    }

    /// `born` tells the address space from the earlier and later ones of the same process.
    pub(super) fn publish(
        &self,
        process: u32,
        born: u64,
        interpreter: &Interpreter,
    ) -> libbpf_rs::Result<()> {
        let Some(interpreters) = &self.interpreters else {
            return Ok(());
        };
        let entry = interpreter.entry(born);
        interpreters.update(
            &process.to_ne_bytes(),
            bytemuck::bytes_of(&entry),
            MapFlags::ANY,
        )
    }

    /// BPF removes the entry when its address space ends, but this side may have written it again
    /// since then. An entry that already belongs to a later address space stays.
    pub(super) fn withdraw(&self, process: u32, born: u64) {
        let key = process.to_ne_bytes();
        if let Some(interpreters) = &self.interpreters
            && let Ok(Some(entry)) = interpreters.lookup(&key, MapFlags::ANY)
            && value_at(&entry, 0) == Some(born)
        {
            let _ = interpreters.delete(&key);
        }
    }
}
