//! The memory of a thread that is not running.
//!
//! It is read through /proc. `process_vm_readv` would wait for a page that userfaultfd serves, and
//! the thread that serves it may itself be waiting for the tracer.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

use super::files::{Unreadable, read_at};

/// Small reads fetch this much, since their neighbours are likely to follow. It divides a page.
const BLOCK: u64 = 1024;

/// It keeps what it has read, so it must be dropped before the thread runs again.
pub(super) struct Memory {
    file: File,
    blocks: RefCell<FxHashMap<u64, Option<Vec<u8>>>>,
}

impl Memory {
    /// If the memory may not be read, this tells the user why.
    pub(super) fn of(tid: u32) -> Option<Self> {
        let path = format!("/proc/{tid}/mem");
        let file = File::open(&path)
            .map_err(|error| Unreadable::from(error).report_unless_gone(path.as_ref()))
            .ok()?;
        Some(Self {
            file,
            blocks: RefCell::default(),
        })
    }

    /// Makes further reads see what other threads have written since.
    pub(super) fn forget(&self) {
        self.blocks.borrow_mut().clear();
    }

    pub(super) fn value<T: bytemuck::Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.fill(address, bytemuck::bytes_of_mut(&mut value))?;
        Some(value)
    }

    pub(super) fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let within = (address % BLOCK) as usize;
        if within + bytes.len() > BLOCK as usize {
            return self.file.read_exact_at(bytes, address).ok();
        }
        let mut blocks = self.blocks.borrow_mut();
        let block = blocks
            .entry(address - address % BLOCK)
            .or_insert_with_key(|&start| read_at(&self.file, start, BLOCK));
        bytes.copy_from_slice(&block.as_ref()?[within..][..bytes.len()]);
        Some(())
    }

    /// Copies as much as can be read, because a stack whose end is unknown may stop at any page.
    pub(super) fn copy(&self, start: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        let copied = self.file.read_at(&mut bytes, start).unwrap_or(0);
        bytes.truncate(copied);
        bytes
    }
}
