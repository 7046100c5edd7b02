//! A binary's tables, read once, and what has been looked up in them.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code::{Window, Windows};
use super::debug_file;
use super::debuginfod::{Download, Downloads};
use super::registers::Abi;
use super::site::Site;
use super::symbols::Symbolizer;
use super::unwind_table::UnwindTable;
use crate::stacks::files::elf::{Elf, Segments};
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{MappedFile, Root};

const MAX_SITES: usize = 1 << 18;

pub(in crate::stacks) struct Binary {
    pub segments: Segments,
    /// Where a process that runs it begins.
    entry: u64,
    pub(super) unwind: UnwindTable,
    code: Vec<Range<u64>>,
    windows: Windows,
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
        let unwind = UnwindTable::load(&elf, debug.as_ref(), &mut budget);
        let separate = debug.as_ref().zip(found.as_ref().map(|(_, path)| &**path));
        let symbolizer = Symbolizer::load(&elf, &mapped.path, separate, root, &mut budget);
        elf.report_failure(&mapped.path);
        let lacks_dwarf = found.is_none() && elf.section_address(".debug_info").is_none();
        let wanted = elf.build_id().filter(|_| lacks_dwarf);
        Some(Self {
            code: elf.code_ranges(),
            segments: elf.segments,
            entry: elf.entry,
            unwind,
            windows: Windows::default(),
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
            Rc::new(Site::new(
                self.symbolizer.sources(address),
                self.symbolizer.go_frame(address),
                self.unwind.rule(address).or_else(trampoline),
            ))
        };
        sites.entry(address).or_insert_with(look_up).clone()
    }

    /// The name and the start of the function at `address`, by the symbol tables alone.
    pub(in crate::stacks) fn symbol_at(&self, address: u64) -> Option<(Rc<str>, u64)> {
        self.symbolizer.symbol_at(address)
    }

    /// The machine code before and after `address`, from this binary's `file`.
    pub(super) fn code_around(
        &self,
        address: u64,
        abi: &'static Abi,
        mapped: &MappedFile,
    ) -> Option<Rc<Window>> {
        let read = |range: Range<u64>| {
            let file = mapped.open()?;
            let bytes = self
                .segments
                .read(&file, range.start, range.end - range.start)?;
            mapped.is_unchanged(&file).then_some(bytes)
        };
        let code = self
            .code
            .iter()
            .find(|code| (code.start..=code.end).contains(&address))?;
        self.windows.around(abi, address, code.clone(), read)
    }

    /// Where functions are known to begin, within `range`.
    pub(super) fn function_entries(&self, range: Range<u64>) -> Vec<u64> {
        let entries = self.symbolizer.function_entries().chain([self.entry]);
        entries.filter(|entry| range.contains(entry)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::process::Command;

    use super::*;
    use crate::stacks::native::Visit;
    use crate::stacks::native::registers::{HOST, Registers};
    use crate::stacks::native::stack_memory::StackMemory;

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
        let mut stack = StackMemory::default();
        stack.pieces[0].1 = &[1; 64];
        let visit = Visit {
            binary: &binary,
            file: &mapped,
            site: site.clone(),
            ip: address,
            abi: HOST,
        };
        visit.caller_by_table(&Registers::new(HOST, std::iter::repeat(0)), &stack)?;
        site.sources[0].line
    }

    #[test]
    fn no_damaged_byte_of_a_binary_causes_a_panic() {
        damage_each_byte("-fasynchronous-unwind-tables");
    }

    #[test]
    fn nor_of_one_that_has_only_debug_frame() {
        damage_each_byte("-fno-asynchronous-unwind-tables");
    }

    fn damage_each_byte(tables: &str) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("three");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stacks/three.c");
        let flags = [
            "-O1",
            "-g",
            tables,
            "-fno-unwind-tables",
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
