//! Memory that the kernel writes while rtrace reads it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use anyhow::{Context, Result};
use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

use super::control::{COUNTER_WORDS, Counter};

const CANNOT_MAP: &str = "cannot map a BPF map into memory";

/// A word that only the kernel may write, at the start of a page.
pub struct ReadOnlyWord(MmapRaw);

impl ReadOnlyWord {
    pub fn of_map(map: BorrowedFd, page_start: usize) -> Result<ReadOnlyWord> {
        assert!(page_start.is_multiple_of(8));
        let mut options = MmapOptions::new();
        let mapping = options
            .offset(page_start as u64)
            .len(8)
            .map_raw_read_only(map.as_raw_fd());
        Ok(ReadOnlyWord(mapping.context(CANNOT_MAP)?))
    }

    /// Also makes visible what the kernel wrote before it wrote this value.
    pub fn get(&self) -> u64 {
        // SAFETY: the word is aligned and mapped for as long as `self` lives. A relaxed load is the only
        // atomic access that Rust allows on read-only memory, so a fence does the acquiring.
        let value =
            unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast()) }.load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        value
    }
}

/// The first words of a map, which both sides write.
pub struct SharedWords(MmapRaw);

impl SharedWords {
    pub fn of_map(map: BorrowedFd, words: usize) -> Result<SharedWords> {
        let mapping = MmapOptions::new().len(words * 8).map_raw(map.as_raw_fd());
        Ok(SharedWords(mapping.context(CANNOT_MAP)?))
    }

    pub fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < self.0.len() / 8);
        // SAFETY: the word is inside a page-aligned mapping that lives as long as `self`, and this
        // process writes it only through atomics.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().cast::<u64>().add(index)) }
    }

    /// # Safety
    /// Nothing may write these bytes while they are borrowed.
    #[inline]
    pub unsafe fn bytes(&self, start: usize, size: usize) -> &[u8] {
        assert!(start + size <= self.0.len());
        // SAFETY: they are inside the mapping, and the caller vouches that they stay as they are.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(start), size) }
    }
}

/// Fills the start of an array map through memory. While a task is preempted in a bpf() call that
/// writes to a map, the kernel skips the classic programs of every other tracer on that CPU.
pub fn fill_mapped_array<T: Pod>(map: &impl AsFd, values: &[T]) -> Result<()> {
    const {
        assert!(
            size_of::<T>().is_multiple_of(8),
            "the kernel pads each value to 8 bytes"
        )
    };
    let bytes: &[u8] = bytemuck::cast_slice(values);
    let shared = SharedWords::of_map(map.as_fd(), bytes.len() / 8)?;
    for (index, word) in bytes.chunks_exact(8).enumerate() {
        shared
            .word(index)
            .store(bytemuck::pod_read_unaligned(word), Ordering::Relaxed);
    }
    Ok(())
}

/// The programs' `struct counters`.
pub struct Counters(SharedWords);

impl Counters {
    pub fn new(map: BorrowedFd) -> Result<Counters> {
        SharedWords::of_map(map, COUNTER_WORDS).map(Counters)
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0.word(counter as usize / 8).load(Ordering::SeqCst)
    }

    pub fn set(&self, counter: Counter, value: u64) {
        self.0
            .word(counter as usize / 8)
            .store(value, Ordering::SeqCst);
    }
}
