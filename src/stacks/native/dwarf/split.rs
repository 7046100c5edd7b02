//! Split DWARF. The binary keeps the lines, and the functions of each unit are in a `.dwo` file, or
//! in one `.dwp` package for all units.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, Reader as _};

use super::meter;
use super::sections::{Floor, Reader, Sections, reader};
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{Root, Unreadable};
use crate::stacks::native::debug_file::open_in;

/// A crafted file can name a `.dwo` file for each of a million units. So the search for one counts
/// as the reading of this many bytes.
const COST_OF_A_SEARCH: usize = 1 << 20;

/// The sections of the package that lies beside one of `paths`.
pub(super) fn read_package(
    paths: [&Path; 2],
    root: &Root,
    budget: &mut Budget,
) -> Option<Sections> {
    paths.into_iter().find_map(|path| {
        let path = path.with_added_extension("dwp");
        let file = open_in(root, &path)?;
        let elf = Elf::parse(&file)?;
        let sections = Sections::read_package(&elf, budget);
        elf.report_failure(&path);
        sections
    })
}

/// Its methods run inside a job of the binary's `Meter`, which so pays for each `.dwo` file.
pub(super) struct SplitUnits {
    package: Option<DwarfPackage<Reader>>,
    binary: PathBuf,
}

impl SplitUnits {
    pub(super) fn new(package: Option<Sections>, binary: &Path) -> Self {
        let package = package.and_then(|mut sections| {
            let empty = reader(Vec::new(), Floor::default());
            DwarfPackage::load(|id| sections.take(id, Floor::default()), empty).ok()
        });
        Self {
            package,
            binary: binary.to_owned(),
        }
    }

    pub(super) fn find(
        &self,
        wanted: &SplitDwarfLoad<Reader>,
        root: Option<&Root>,
    ) -> Option<Dwarf<Reader>> {
        let packaged = self.package.as_ref().and_then(|package| {
            let found = package.find_cu(wanted.dwo_id, &wanted.parent);
            found.ok()?
        });
        packaged.or_else(|| self.find_file(wanted, root?))
    }

    /// The file is where the compiler wrote it, or it has been moved along with the binary.
    fn find_file(&self, wanted: &SplitDwarfLoad<Reader>, root: &Root) -> Option<Dwarf<Reader>> {
        meter::count(COST_OF_A_SEARCH).ok()?;
        let name = path_of(wanted.path.as_ref()?)?;
        let compiled_in = wanted.comp_dir.as_ref().and_then(path_of);
        let beside = self.binary.parent()?;
        let written = beside.join(compiled_in.unwrap_or_default()).join(&name);
        let places = [written, beside.join(&name), beside.join(name.file_name()?)];
        let found = places.iter().find_map(|path| read_unit(wanted, root, path));
        if found.is_none() {
            Unreadable::SplitUnitMissing.report(&places[0]);
        }
        found
    }
}

fn path_of(text: &Reader) -> Option<PathBuf> {
    Some(OsStr::from_bytes(&text.to_slice().ok()?).into())
}

fn read_unit(wanted: &SplitDwarfLoad<Reader>, root: &Root, path: &Path) -> Option<Dwarf<Reader>> {
    let file = open_in(root, path)?;
    let elf = Elf::parse(&file)?;
    let sections = Sections::read_split(&elf, &mut Budget::new(0));
    elf.report_failure(path);
    let mut sections = sections?;
    let mut dwarf = Dwarf::load(|id| sections.take(id, Floor::default())).ok()?;
    dwarf.make_dwo(&wanted.parent);
    // A later build leaves a file of the same name, with another id.
    let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
    (unit.dwo_id == Some(wanted.dwo_id)).then_some(dwarf)
}
