//! A binary's tables, read once, and what has been looked up in them.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::debug_file;
use super::debuginfod::{Download, Downloads};
use super::registers::{Registers, StackMemory};
use super::symbols::Symbolizer;
use super::unwind_table::{Rule, UnwindTable};
use crate::stacks::files::elf::{Elf, Segments};
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{MappedFile, Root};
use crate::stacks::frame::Source;

const MAX_SITES: usize = 1 << 18;

/// Functions that begin a stack, in runtimes that give them no unwind table to say so.
const ENTRY_POINTS: [&str; 6] = [
    "_start",
    "_start_c",
    "__clone",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.rt0_go",
];

/// One instruction of a binary.
pub(in crate::stacks) struct Site {
    /// Innermost inlined function first; never empty.
    pub sources: Vec<Source>,
    rule: Option<Rule>,
}

impl Site {
    pub(in crate::stacks) fn function(&self) -> Option<&str> {
        self.sources.last()?.function.as_deref()
    }

    pub(in crate::stacks) fn has_rule(&self) -> bool {
        self.rule.is_some()
    }

    pub(in crate::stacks) fn is_signal_frame(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.is_signal_frame)
    }

    pub(in crate::stacks) fn is_outermost(&self) -> bool {
        match &self.rule {
            Some(rule) => rule.is_outermost,
            None => self
                .function()
                .is_some_and(|name| ENTRY_POINTS.contains(&name.trim_end_matches(".abi0"))),
        }
    }
}

pub(in crate::stacks) struct Binary {
    pub segments: Segments,
    unwind: UnwindTable,
    symbolizer: Symbolizer,
    sites: RefCell<FxHashMap<u64, Rc<Site>>>,
    /// The memory that its tables take.
    size: u64,
    /// Its debug file, if a server has been asked for that.
    pub(super) download: Option<Arc<Download>>,
    /// The same binary, read again once the download has arrived.
    pub(super) successor: OnceCell<Option<Box<Self>>>,
}

impl Binary {
    /// `others` is the memory that the tables of other binaries take.
    pub(super) fn load(
        mapped: &MappedFile,
        file: &File,
        root: Option<&Root>,
        others: u64,
        downloads: &mut Downloads,
    ) -> Option<Self> {
        let elf = Elf::parse(file)?;
        let mut budget = Budget::new(others);
        let found = debug_file::find(&elf, &mapped.path, root);
        let debug = found.as_ref().and_then(|(file, _)| Elf::parse(file));
        let unwind = UnwindTable::load(&elf, &mut budget).unwrap_or_default();
        let separate = debug.as_ref().zip(found.as_ref().map(|(_, path)| &**path));
        let symbolizer = Symbolizer::load(&elf, &mapped.path, separate, root, &mut budget);
        elf.report_failure(&mapped.path);
        let lacks_dwarf = found.is_none() && elf.section_address(".debug_info").is_none();
        let wanted = elf.build_id().filter(|_| lacks_dwarf);
        Some(Self {
            segments: elf.segments,
            unwind,
            symbolizer,
            sites: RefCell::default(),
            size: budget.used - others,
            download: wanted.and_then(|id| downloads.request(id, &mapped.path)),
            successor: OnceCell::new(),
        })
    }

    pub(super) fn size(&self) -> u64 {
        let successor = self.successor.get().and_then(Option::as_deref);
        self.size + successor.map_or(0, Self::size)
    }

    /// Reads the further files that `site` needs for `address`, from the root of a process.
    pub(in crate::stacks) fn prepare_site(&self, address: u64, root: Option<&Root>) {
        if !self.sites.borrow().contains_key(&address) {
            self.symbolizer.read_split_units(address, root);
        }
    }

    pub(in crate::stacks) fn site(&self, address: u64) -> Rc<Site> {
        let mut sites = self.sites.borrow_mut();
        if sites.len() == MAX_SITES {
            sites.clear();
        }
        let look_up = || {
            // A handler returns to the very start of a signal trampoline, and the table of some
            // (in the 32-bit vDSO) does not reach back to the byte before.
            let trampoline = || {
                self.unwind
                    .rule(address.checked_add(1)?)
                    .filter(|rule| rule.is_signal_frame)
            };
            Rc::new(Site {
                sources: self.symbolizer.sources(address),
                rule: self.unwind.rule(address).or_else(trampoline),
            })
        };
        sites.entry(address).or_insert_with(look_up).clone()
    }

    /// The registers of whatever called the function at `site`, by the unwind table.
    pub(in crate::stacks) fn caller(
        &self,
        site: &Site,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<Registers> {
        self.unwind.apply(site.rule.as_ref()?, registers, stack)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::process::Command;

    use super::*;
    use crate::stacks::records::DWARF_REGISTERS;

    /// The line of `address`, having also unwound from there.
    fn look_up(path: &std::path::Path, address: u64) -> Option<u32> {
        let file = File::open(path).unwrap();
        let mapped = MappedFile::already_open(path, file);
        let binary = Binary::load(
            &mapped,
            mapped.keep_open()?,
            None,
            0,
            &mut Downloads::default(),
        )?;
        let site = binary.site(address);
        let stack = StackMemory {
            start: 0,
            bytes: &[1; 64],
            links: &[],
        };
        binary.caller(&site, &Registers::new([0; DWARF_REGISTERS], false), &stack)?;
        site.sources[0].line
    }

    #[test]
    fn no_damaged_byte_of_a_binary_causes_a_panic() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("three");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stacks/three.c");
        let flags = [
            "-O1",
            "-g",
            "-shared",
            "-nostdlib",
            "-Wl,-z,noseparate-code,-z,norelro",
            source,
            "-o",
        ];
        assert!(
            Command::new("cc")
                .args(flags)
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        let file = File::options().read(true).write(true).open(&path).unwrap();
        let address = Elf::parse(&file)
            .unwrap()
            .symbols(".symtab")
            .unwrap()
            .address_of("middle")
            .unwrap();
        let line = look_up(&path, address);
        assert_eq!(line, Some(10));

        let mut harmless = 0;
        let intact = std::fs::read(&path).unwrap();
        for (offset, &byte) in (0..).zip(&intact) {
            file.write_all_at(&[!byte], offset).unwrap();
            harmless += usize::from(look_up(&path, address) == line);
            file.write_all_at(&[byte], offset).unwrap();
        }
        assert!(
            (intact.len() / 2..intact.len()).contains(&harmless),
            "{harmless} of {}",
            intact.len()
        );
    }
}
