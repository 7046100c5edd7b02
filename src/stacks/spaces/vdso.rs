//! The vDSO, which is a whole ELF file that exists only in memory.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::capture::clock::now;
use crate::stacks::files::{FileId, Located, MappedFile, Reach, Unreadable, Version, read_at};

const NAME: &str = "[vdso]";
const MAX_SIZE: u64 = 1 << 20;

/// Copies of the kernel's two vDSOs: first the one for 32-bit programs, then the 64-bit one.
#[derive(Default)]
pub(super) struct Vdsos([Option<Arc<MappedFile>>; 2]);

impl Vdsos {
    /// The vDSO that `task`, a directory of /proc, has at `range`.
    pub(super) fn get(&mut self, task: &Path, range: &Range<u64>, is_64: bool) -> Arc<MappedFile> {
        let known = &mut self.0[usize::from(is_64)];
        if let Some(known) = known {
            return known.clone();
        }
        let file = |id, reach| {
            Arc::new(MappedFile::new(
                Version::new(id, now()),
                Path::new(NAME),
                reach,
            ))
        };
        match copy(task, range) {
            Ok((id, copy)) => known.insert(file(id, Reach::Held(copy))).clone(),
            Err(cause) => file(FileId::default(), Reach::Lost(cause)),
        }
    }
}

fn copy(task: &Path, range: &Range<u64>) -> Result<(FileId, Located), Unreadable> {
    let size = range.end.saturating_sub(range.start).min(MAX_SIZE);
    let image = read_at(&File::open(task.join("mem"))?, range.start, size);
    let mut file = File::from(memfd_create("vdso", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(&image.ok_or(Unreadable::Gone)?)?;
    Ok((FileId::of(&file.metadata()?), Located::new(file.into())?))
}
