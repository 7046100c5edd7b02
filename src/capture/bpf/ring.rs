//! Reading BPF ring buffers in place, and merging several by time.
//!
//! libbpf's reader cannot look at a record without taking it, which merging needs, and it publishes
//! its position after every record, which costs the producers a cache miss each time.

use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use libbpf_rs::libbpf_sys::bpf_map_create_opts;
use libbpf_rs::{MapHandle, MapType};
use memmap2::{MmapOptions, MmapRaw};

use super::cpu_rings::CpuRings;
use super::shared_memory::{ReadOnlyWord, SharedWords};
use crate::capture::clock;
use crate::wire::Head;

/// The kernel puts this many bytes before each record: its length, with two flags.
const PREFIX: u64 = 8;
const BUSY: u32 = 1 << 31;
const DISCARDED: u32 = 1 << 30;
/// How long a pass waits for a program that was preempted in the middle of its record.
const UNFINISHED_RECORD: Duration = Duration::from_millis(200);
/// Mapping a whole ring takes milliseconds, and a short trace never gets past this much of it.
const FIRST_MAPPING: usize = 256 << 10;

pub fn page_size() -> usize {
    nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE)
        .ok()
        .flatten()
        .unwrap_or(4096) as usize
}

struct Ring {
    map: MapHandle,
    consumer: SharedWords,
    producer: ReadOnlyWord,
    size: usize,
    /// It reaches at least as far as this pass does.
    data: MmapRaw,
    position: u64,
    /// Where this pass ends.
    end: u64,
}

enum Front {
    Empty,
    /// A program is still writing it.
    Busy,
    Record {
        size: usize,
    },
}

/// Why a merge has stopped.
#[derive(PartialEq)]
enum Stop {
    EndOfPass,
    NoRoom,
    UnfinishedRecord,
}

/// The data follows a page for each of the two positions.
fn map_data(ring: &MapHandle, size: usize) -> Result<MmapRaw> {
    MmapOptions::new()
        .offset(2 * page_size() as u64)
        .len(size)
        .map_raw_read_only(ring.as_fd().as_raw_fd())
        .context("cannot map the ring into memory")
}

impl Ring {
    fn new(size: usize) -> Result<Ring> {
        let options = bpf_map_create_opts {
            sz: size_of::<bpf_map_create_opts>() as _,
            ..Default::default()
        };
        let map = MapHandle::create(MapType::RingBuf, Some("ring"), 0, 0, size as u32, &options)
            .map_err(|error| anyhow!("cannot create a ring of {size} bytes (-m): {error:#}"))?;
        Ok(Ring {
            consumer: SharedWords::of_map(map.as_fd(), 1)?,
            producer: ReadOnlyWord::of_map(map.as_fd(), page_size())?,
            size,
            data: map_data(&map, size.min(FIRST_MAPPING))?,
            map,
            position: 0,
            end: 0,
        })
    }

    fn produced(&self) -> u64 {
        self.producer.get()
    }

    fn start_pass(&mut self) -> Result<()> {
        let end = self.produced();
        if self.data.len() < self.size && end > self.data.len() as u64 {
            self.data = map_data(&self.map, self.size)?;
        }
        self.end = end;
        Ok(())
    }

    fn offset(&self, position: u64) -> usize {
        position as usize & (self.size - 1)
    }

    fn front(&mut self) -> Front {
        while self.position < self.end {
            // SAFETY: records are 8-byte aligned in the mapping, and the kernel writes lengths atomically.
            // The mapping is read-only, which allows the relaxed load below and no other access.
            let length = unsafe {
                AtomicU32::from_ptr(
                    self.data
                        .as_mut_ptr()
                        .add(self.offset(self.position))
                        .cast(),
                )
            };
            let length = length.load(Ordering::Relaxed);
            fence(Ordering::Acquire);
            match length {
                length if length & BUSY != 0 => return Front::Busy,
                length if length & DISCARDED != 0 => self.skip((length & !DISCARDED) as usize),
                length => {
                    return Front::Record {
                        size: length as usize,
                    };
                }
            }
        }
        Front::Empty
    }

    fn skip(&mut self, size: usize) {
        self.position += PREFIX + size.next_multiple_of(8) as u64;
    }

    /// Bytes of the front record, in two pieces if they wrap around the ring's end.
    fn bytes(&self, start: usize, size: usize) -> [&[u8]; 2] {
        let offset = self.offset(self.position + PREFIX + start as u64);
        let first = size.min(self.size - offset);
        // SAFETY: the mapping covers this pass, so both pieces are inside it, and the
        // kernel leaves a committed record alone until the consumer's position has passed it.
        unsafe {
            [
                std::slice::from_raw_parts(self.data.as_ptr().add(offset), first),
                std::slice::from_raw_parts(self.data.as_ptr(), size - first),
            ]
        }
    }

    fn front_time(&self) -> u64 {
        bytemuck::pod_read_unaligned(self.bytes(offset_of!(Head, time), 8)[0])
    }

    /// Moves the front record to `out`, unless that would take a non-empty `out` past `limit`.
    fn take(&mut self, size: usize, out: &mut Vec<u8>, limit: usize) -> bool {
        if out.len() + size > limit && !out.is_empty() {
            return false;
        }
        let [first, wrapped] = self.bytes(0, size);
        out.extend_from_slice(first);
        if !wrapped.is_empty() {
            out.extend_from_slice(wrapped);
        }
        self.skip(size);
        true
    }
}

pub struct Rings {
    rings: Vec<Ring>,
    of_cpus: Option<CpuRings>,
    pass_start: u64,
}

impl Rings {
    pub fn new(count: u32, size: usize, of_cpus: Option<CpuRings>) -> Result<Rings> {
        Ok(Rings {
            rings: (0..count).map(|_| Ring::new(size)).collect::<Result<_>>()?,
            of_cpus,
            pass_start: 0,
        })
    }

    pub fn fd_of_cpu_rings(&self) -> Option<BorrowedFd<'_>> {
        self.of_cpus.as_ref().map(CpuRings::fd)
    }

    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|ring| ring.map.as_fd())
    }

    /// Whether another pass is due at once. Not behind an unfinished record: its program may need
    /// the very CPU that the reader would spin on.
    pub fn has_backlog(&mut self, bytes: u64) -> bool {
        !self
            .rings
            .iter_mut()
            .any(|ring| matches!(ring.front(), Front::Busy))
            && self
                .rings
                .iter()
                .any(|ring| ring.produced() - ring.position >= bytes)
    }

    /// Fixes what the next [`Rings::fill`]s take: records that are there now, and stamped before now.
    ///
    /// Whatever caused such a record was committed before its stamp, so it is in this pass too, and
    /// has an earlier time. That keeps a thread in order, and a fork before its child.
    pub fn start_pass(&mut self) -> Result<()> {
        self.pass_start = clock::now();
        self.rings.iter_mut().try_for_each(Ring::start_pass)?;
        self.of_cpus.iter_mut().for_each(CpuRings::start_pass);
        Ok(())
    }

    /// Appends records up to `limit` bytes. Returns whether it stopped for lack of room.
    ///
    /// An unfinished record holds back all rings, since its time is unknown. This waits for it, or a
    /// trace's last pass would leave out what they hold.
    pub fn fill(&mut self, out: &mut Vec<u8>, limit: usize) -> bool {
        let start = Instant::now();
        loop {
            let stop = self.merge(out, limit);
            self.release();
            if stop != Stop::UnfinishedRecord || start.elapsed() >= UNFINISHED_RECORD {
                return stop == Stop::NoRoom;
            }
            // Its program may need this very CPU.
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// Gives the room of what has been taken back to the programs.
    fn release(&self) {
        for ring in &self.rings {
            ring.consumer
                .word(0)
                .store(ring.position, Ordering::Release);
        }
        self.of_cpus.iter().for_each(CpuRings::release);
    }

    fn merge(&mut self, out: &mut Vec<u8>, limit: usize) -> Stop {
        let is_alone = self.rings.len() == 1 && self.of_cpus.is_none();
        loop {
            let (mut earliest, mut next) = (self.pass_start, None);
            for ring in &mut self.rings {
                match ring.front() {
                    Front::Empty => {}
                    Front::Busy => return Stop::UnfinishedRecord,
                    Front::Record { size } if is_alone => next = Some((ring, size)),
                    Front::Record { size } => {
                        let time = ring.front_time();
                        if time < earliest {
                            (earliest, next) = (time, Some((ring, size)));
                        }
                    }
                }
            }
            if let Some(of_cpus) = &mut self.of_cpus
                && of_cpus.take_before(earliest, out, limit)
            {
                return Stop::NoRoom;
            }
            let Some((ring, size)) = next else {
                return Stop::EndOfPass;
            };
            if !ring.take(size, out, limit) {
                return Stop::NoRoom;
            }
        }
    }
}
