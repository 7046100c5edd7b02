//! The executable memory of one process, and the file that each part of it came from.
//!
//! Unmapping is not followed. Code can run at an address again only after a call that is followed,
//! and that call replaces what was there.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::samples::Samples;
use crate::stacks::files::elf::Elf;
use crate::stacks::files::{Located, MappedFile, Root};
use crate::stacks::frame::text;
use crate::stacks::native::{Binaries, Binary};
use crate::stacks::ranges::RangeMap;

/// The byte at `offset` in `file` is at the address `start`.
pub(super) struct FileMapping {
    pub file: Arc<MappedFile>,
    pub module: Rc<str>,
    start: u64,
    offset: u64,
    /// The binary, and what the process adds to its addresses. It is read when a stack first needs it.
    binary: OnceCell<Option<(Rc<Binary>, u64)>>,
}

impl FileMapping {
    pub(super) fn new(file: Arc<MappedFile>, start: u64, offset: u64) -> Rc<Self> {
        Rc::new(Self {
            module: text(&file.path.to_string_lossy()),
            file,
            start,
            offset,
            binary: OnceCell::new(),
        })
    }

    pub(super) fn is_named(&self, prefixes: &[&str]) -> bool {
        self.module
            .rsplit('/')
            .next()
            .is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    pub(super) fn exported_address(&self, name: &str) -> Option<u64> {
        let file = self.file.open()?;
        let elf = Elf::parse(&file)?;
        let bias = self
            .start
            .wrapping_sub(elf.segments.code_address(self.offset)?);
        Some(elf.symbols(".dynsym")?.address_of(name)?.wrapping_add(bias))
    }

    pub(super) fn offset_of(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address.wrapping_sub(self.start))
    }

    fn binary(&self, binaries: &mut Binaries, root: Option<&Root>) -> Option<&(Rc<Binary>, u64)> {
        let load = || {
            let binary = binaries.get(&self.file, root)?;
            let address = binary.segments.code_address(self.offset)?;
            Some((binary, self.start.wrapping_sub(address)))
        };
        self.binary.get_or_init(load).as_ref()
    }
}

/// Memory that may or may not hold the code of `original`. Its samples decide.
struct Sampled {
    original: Rc<FileMapping>,
    samples: Samples,
    /// For anonymous memory: the binary that it is a copy of, as in `FileMapping`.
    copied: OnceCell<Option<(Rc<Binary>, u64)>>,
    /// For a mapping of the file itself: where the process has written over the code.
    overwritten: OnceCell<Vec<Range<u64>>>,
}

impl Sampled {
    fn copied(&self, binaries: &mut Binaries, root: Option<&Root>) -> Option<&(Rc<Binary>, u64)> {
        let FileMapping {
            file,
            start,
            offset,
            ..
        } = &*self.original;
        let find = || {
            let opened = file.open_by(Located::open).ok()?;
            let elf = Elf::parse(&opened)?;
            let addresses = elf.segments.addresses_of(*offset);
            let bias = addresses
                .map(|address| start.wrapping_sub(address))
                .find(|&bias| {
                    let likeness = self.samples.compare(&elf, bias);
                    likeness.equal_samples > 0 && likeness.differences.is_empty()
                })?;
            Some((binaries.get(file, root)?, bias))
        };
        self.copied.get_or_init(find).as_ref()
    }

    fn is_overwritten(&self, address: u64, bias: u64) -> bool {
        let compare = || {
            let file = self.original.file.open()?;
            let likeness = self.samples.compare(&Elf::parse(&file)?, bias);
            self.original
                .file
                .is_unchanged(&file)
                .then_some(likeness.differences)
        };
        let overwritten = self
            .overwritten
            .get_or_init(|| compare().unwrap_or_else(|| vec![self.samples.range.clone()]));
        overwritten.iter().any(|range| range.contains(&address))
    }
}

#[derive(Clone)]
enum Mapping {
    Anonymous,
    File(Rc<FileMapping>),
    /// A file's code that the process could write to.
    Unprotected(Rc<Sampled>),
    /// Anonymous memory where a file's code once was. Servers copy their code so, onto huge pages.
    Replaced(Rc<Sampled>),
}

/// Where the code at an address came from.
pub(super) enum Origin<'a> {
    /// With the address in the binary's own numbering.
    Binary(&'a FileMapping, &'a Binary, u64),
    Unreadable(&'a FileMapping),
    Anonymous,
}

#[derive(Clone, Default)]
pub(super) struct Mappings {
    current: RangeMap<Mapping>,
    /// The last file at each address, even where anonymous memory has replaced it.
    originals: RangeMap<Rc<FileMapping>>,
}

impl Mappings {
    pub(super) fn contains(&self, address: u64) -> bool {
        self.current.get(address).is_some()
    }

    pub(super) fn origin(
        &self,
        address: u64,
        binaries: &mut Binaries,
        root: Option<&Root>,
    ) -> Option<Origin<'_>> {
        let (mapping, found) = match self.current.get(address)? {
            Mapping::Anonymous => return Some(Origin::Anonymous),
            Mapping::File(mapping) => (mapping, mapping.binary(binaries, root)),
            Mapping::Unprotected(sampled) => match sampled.original.binary(binaries, root) {
                Some(&(_, bias)) if sampled.is_overwritten(address, bias) => {
                    return Some(Origin::Anonymous);
                }
                found => (&sampled.original, found),
            },
            Mapping::Replaced(sampled) => match sampled.copied(binaries, root) {
                None => return Some(Origin::Anonymous),
                found => (&sampled.original, found),
            },
        };
        Some(match found {
            Some((binary, bias)) => Origin::Binary(mapping, binary, address.wrapping_sub(*bias)),
            None => Origin::Unreadable(mapping),
        })
    }

    /// `None` is anonymous memory.
    pub(super) fn map(&mut self, range: Range<u64>, file: Option<Rc<FileMapping>>) {
        if let Some(file) = &file {
            self.set_original(range.clone(), file.clone());
        }
        let mapping = file.map_or(Mapping::Anonymous, Mapping::File);
        self.current.insert(range, mapping);
    }

    pub(super) fn set_original(&mut self, range: Range<u64>, file: Rc<FileMapping>) {
        self.originals.insert(range, file);
    }

    /// The mapping at `from` is now at `to`, and may have grown.
    pub(super) fn remap(&mut self, from: u64, to: Range<u64>) {
        match self.current.get(from) {
            Some(Mapping::File(old)) => {
                let moved = FileMapping::new(old.file.clone(), to.start, old.offset_of(from));
                self.map(to, Some(moved));
            }
            Some(_) => self.map(to, None),
            None => self.current.remove(to),
        }
    }

    /// `samples` are of one mapping, which has just been reported.
    pub(super) fn check(&mut self, samples: Samples) {
        let range = samples.range.clone();
        let (kind, original): (fn(_) -> _, _) = match self.current.get(range.start) {
            Some(Mapping::File(file)) => (Mapping::Unprotected, Some(file)),
            Some(_) => (Mapping::Replaced, self.originals.last_within(&range)),
            None => return,
        };
        if let Some(original) = original.cloned() {
            let sampled = Sampled {
                original,
                samples,
                copied: OnceCell::new(),
                overwritten: OnceCell::new(),
            };
            self.current.insert(range, kind(Rc::new(sampled)));
        }
    }
}
