//! Memory that the kernel writes while rtrace reads it.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};

use crate::wire::control::Counter;

pub struct SharedWords(MmapRaw);

impl SharedWords {
    pub fn of_map(
        map: BorrowedFd,
        offset: usize,
        words: usize,
        writable: bool,
    ) -> Result<SharedWords> {
        let mut options = MmapOptions::new();
        options.offset(offset as u64).len(words * 8);
        let fd = map.as_raw_fd();
        let mapping = if writable {
            options.map_raw(fd)
        } else {
            options.map_raw_read_only(fd)
        };
        Ok(SharedWords(
            mapping.context("cannot map a BPF map into memory")?,
        ))
    }

    pub fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < self.0.len() / 8);
        // SAFETY: the word is inside a page-aligned mapping that lives as long as `self`, and this
        // process touches it only through atomics.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast::<u64>().add(index)) }
    }
}

/// The programs' `struct counters`.
pub struct Counters(SharedWords);

impl Counters {
    pub fn new(map: BorrowedFd) -> Result<Counters> {
        Ok(Counters(SharedWords::of_map(
            map,
            0,
            Counter::SweepBefore as usize + 1,
            true,
        )?))
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0.word(counter as usize).load(Ordering::SeqCst)
    }

    pub fn set(&self, counter: Counter, value: u64) {
        self.0.word(counter as usize).store(value, Ordering::SeqCst);
    }
}
