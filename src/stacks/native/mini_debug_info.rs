//! `.gnu_debugdata`, in which Fedora and RHEL ship the symbols that a binary does not export.
//!
//! The section is a whole ELF file, compressed with xz.

use std::fs::File;
use std::io::{self, Read};

use lzma_rust2::XzReader;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::stacks::files::Unreadable;
use crate::stacks::files::elf::{Elf, Symbols};
use crate::stacks::files::limits::{Budget, MAX_SECTION_SIZE};

/// The decoder's own memory. `xz -9` needs 65 MiB.
const MAX_DECODER_KIB: u32 = 80 << 10;

pub(super) fn symbols(binary: &Elf, budget: &mut Budget) -> Option<Symbols> {
    let packed = binary.section(".gnu_debugdata")?;
    let file = unpack(&packed, binary.max_table_size().min(MAX_SECTION_SIZE))
        .inspect_err(|&cause| binary.note_failure(cause))
        .ok()?;
    let inner = Elf::parse(&file)?;
    // The inner file may compress its table again, so the limit is still the outer file's.
    budget
        .admits(binary, inner.symbols_size(".symtab"))
        .then(|| inner.symbols(".symtab"))?
}

fn unpack(packed: &[u8], limit: u64) -> Result<File, Unreadable> {
    let mut file = File::from(memfd_create("debugdata", MFdFlags::MFD_CLOEXEC)?);
    let plain = XzReader::new_mem_limit(packed, false, MAX_DECODER_KIB);
    let size = io::copy(&mut plain.take(limit + 1), &mut file)?;
    (size <= limit)
        .then_some(file)
        .ok_or(Unreadable::TablesTooLarge)
}
