//! Reading the rings of `src/bpf/core/cpu_ring.h`, where each CPU puts its short calls.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::mem::offset_of;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use bytemuck::{Pod, Zeroable};
use libbpf_rs::libbpf_sys::{BPF_F_MMAPABLE, bpf_map_create_opts};
use libbpf_rs::{MapHandle, MapType};

use super::shared_memory::SharedWords;
use super::twins::{c, same_layout};
use crate::wire::Head;

const MAX_SHORT_CALL: usize = c::wire_number::MAX_SHORT_CALL.0 as usize;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Positions {
    produced: u64,
    last_wake: u64,
    gap: [u64; 14],
    consumed: u64,
    second_gap: [u64; 15],
}

same_layout!(
    Positions = cpu_ring {
        produced,
        last_wake,
        gap,
        consumed,
        second_gap
    }
);

#[derive(Clone, Copy, Default)]
struct Cursor {
    position: u64,
    /// Where this pass ends.
    end: u64,
}

/// The map's memory: for each CPU its positions, its ring, and room for a record to run past the end.
struct Memory {
    words: SharedWords,
    ring_size: usize,
}

impl Memory {
    const fn stride(ring_size: usize) -> usize {
        size_of::<Positions>() + ring_size + MAX_SHORT_CALL
    }

    fn position(&self, cpu: usize, offset: usize) -> &AtomicU64 {
        self.words
            .word((cpu * Self::stride(self.ring_size) + offset) / 8)
    }

    /// `size` bytes of the record at the cursor, from `start` on.
    #[inline]
    fn bytes(&self, cpu: usize, cursor: Cursor, start: usize, size: usize) -> &[u8] {
        let ring = cpu * Self::stride(self.ring_size) + size_of::<Positions>();
        let record = ring + (cursor.position as usize & (self.ring_size - 1));
        // SAFETY: the record has been published, and the program leaves it alone until the reader's
        // position has passed it.
        unsafe { self.words.bytes(record + start, size) }
    }

    #[inline]
    fn field<T: Pod>(&self, cpu: usize, cursor: Cursor, offset: usize) -> T {
        bytemuck::pod_read_unaligned(self.bytes(cpu, cursor, offset, size_of::<T>()))
    }

    #[inline]
    fn front_time(&self, cpu: usize, cursor: Cursor) -> Option<u64> {
        (cursor.position < cursor.end).then(|| self.field(cpu, cursor, offset_of!(Head, time)))
    }
}

pub struct CpuRings {
    map: MapHandle,
    memory: Memory,
    cursors: Vec<Cursor>,
    /// The time of the first record of each ring that has one in this pass, with its CPU.
    fronts: BinaryHeap<Reverse<(u64, usize)>>,
}

impl CpuRings {
    /// `ring_size` is a power of two.
    pub fn new(cpus: usize, ring_size: usize) -> Result<CpuRings> {
        let options = bpf_map_create_opts {
            sz: size_of::<bpf_map_create_opts>() as _,
            map_flags: BPF_F_MMAPABLE,
            ..Default::default()
        };
        let (name, stride) = (Some("cpu_rings"), Memory::stride(ring_size));
        let map = MapHandle::create(
            MapType::Array,
            name,
            4,
            stride as u32,
            cpus as u32,
            &options,
        )
        .context("cannot create a ring for each CPU")?;
        Ok(CpuRings {
            memory: Memory {
                words: SharedWords::of_map(map.as_fd(), cpus * stride / 8)?,
                ring_size,
            },
            map,
            cursors: vec![Cursor::default(); cpus],
            fronts: BinaryHeap::new(),
        })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.map.as_fd()
    }

    pub fn start_pass(&mut self) {
        self.fronts.clear();
        for (cpu, cursor) in self.cursors.iter_mut().enumerate() {
            let produced = self.memory.position(cpu, offset_of!(Positions, produced));
            cursor.end = produced.load(Ordering::Acquire);
            let front = self.memory.front_time(cpu, *cursor);
            self.fronts.extend(front.map(|time| Reverse((time, cpu))));
        }
    }

    /// Appends this pass's records that were stamped before `time`, the earliest first. Returns
    /// whether it stopped because one would take a non-empty `out` past `limit`.
    pub fn take_before(&mut self, time: u64, out: &mut Vec<u8>, limit: usize) -> bool {
        while let Some(mut front) = self.fronts.peek_mut()
            && let Reverse((stamp, cpu)) = *front
            && stamp < time
        {
            let cursor = &mut self.cursors[cpu];
            let size: u32 = self.memory.field(cpu, *cursor, offset_of!(Head, size));
            let size = (size as usize).clamp(size_of::<Head>(), MAX_SHORT_CALL);
            if out.len() + size > limit && !out.is_empty() {
                return true;
            }
            out.extend_from_slice(self.memory.bytes(cpu, *cursor, 0, size));
            cursor.position += size as u64;
            match self.memory.front_time(cpu, *cursor) {
                Some(next) => *front = Reverse((next, cpu)),
                None => _ = PeekMut::pop(front),
            }
        }
        false
    }

    /// Gives the room of what has been taken back to the program.
    pub fn release(&self) {
        for (cpu, cursor) in self.cursors.iter().enumerate() {
            let consumed = self.memory.position(cpu, offset_of!(Positions, consumed));
            consumed.store(cursor.position, Ordering::Release);
        }
    }
}
