//! Opens and maps the perf events: on each CPU, a group of the tracer and the sampler.
//!
//! BPF cannot write to inherited events, so per-task events could not follow children.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow};
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_mmap_page};

use super::pmu::{self, Pmu};
use super::samples::{self, Sample};
use crate::raw_fd::own_fd;

const PAGE: usize = 4096;
/// Twice the largest snapshot.
const TRACE_BUFFER: usize = 128 << 10;
const LARGEST_SAMPLE: usize = 64 << 10;
/// How many samples may wait on one CPU.
const MAX_WAITING: usize = 15;

/// An event with its control page and ring.
pub(super) struct Event {
    file: File,
    map: MmapRaw,
}

impl Event {
    pub fn open(
        mut attr: perf_event_attr,
        cpu: u32,
        leader: Option<&Event>,
        ring: usize,
    ) -> io::Result<Self> {
        let group = leader.map_or(-1, Event::fd);
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is valid, and states its own size. The result is a new descriptor.
        let fd = unsafe {
            own_fd(perf_event_open_sys::perf_event_open(
                &mut attr, -1, cpu as i32, group, flags,
            ))
        };
        let file = File::from(fd?);
        let map = MmapOptions::new().len(PAGE + ring).map_raw(&file)?;
        Ok(Self { file, map })
    }

    pub fn fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers name aligned 64-bit fields of the control page, which is mapped for as
        // long as `self` lives, and which the kernel accesses atomically.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// Maps the trace buffer. A read-only mapping asks the kernel to overwrite the oldest bytes.
    pub fn map_trace_buffer(&self) -> io::Result<MmapRaw> {
        let offset = self.map.len() as u64;
        self.control(offset_of!(perf_event_mmap_page, aux_offset))
            .store(offset, Ordering::Release);
        self.control(offset_of!(perf_event_mmap_page, aux_size))
            .store(TRACE_BUFFER as u64, Ordering::Release);
        MmapOptions::new()
            .offset(offset)
            .len(TRACE_BUFFER)
            .map_raw_read_only(&self.file)
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: this request takes a number, and touches none of our memory.
        match unsafe { perf_event_open_sys::ioctls::ENABLE(self.fd(), perf::PERF_IOC_FLAG_GROUP) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn take_samples(&self) -> Result<Vec<Sample>> {
        let tail = self.control(offset_of!(perf_event_mmap_page, data_tail));
        let head = self
            .control(offset_of!(perf_event_mmap_page, data_head))
            .load(Ordering::Acquire);
        let mut copy = vec![0; self.map.len() - PAGE];
        // SAFETY: the ring follows the control page, and is as long as `copy`. The kernel may be
        // writing past `head`, but those bytes are never looked at.
        unsafe {
            self.map
                .as_ptr()
                .add(PAGE)
                .copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len())
        };
        samples::read(&copy, tail.swap(head, Ordering::AcqRel), head)
    }
}

struct Group {
    cpu: u32,
    sampler: Event,
    _buffer: MmapRaw,
    _tracer: Event,
}

impl Group {
    fn open(pmu: &Pmu, cpu: u32, size: u32, ring: usize) -> io::Result<Self> {
        let tracer = Event::open(pmu.tracer(), cpu, None, PAGE)?;
        let buffer = tracer.map_trace_buffer()?;
        let sampler = Event::open(pmu::sampler(size), cpu, Some(&tracer), ring)?;
        tracer.enable()?;
        Ok(Self {
            cpu,
            sampler,
            _buffer: buffer,
            _tracer: tracer,
        })
    }
}

/// Traces the kernel on every CPU, for as long as it lives.
pub(in crate::why) struct CpuTracers {
    groups: Vec<Group>,
    /// Samples that were read together with an earlier one.
    waiting: Vec<Sample>,
}

impl CpuTracers {
    /// Starts tracing, with room for `count` snapshots of `size` bytes.
    pub fn start(pmu: &Pmu, size: u32, count: usize) -> Result<Self> {
        let ring = (count.min(MAX_WAITING) + 1).next_power_of_two() * LARGEST_SAMPLE;
        let mut groups = Vec::new();
        for cpu in 0..libbpf_rs::num_possible_cpus()? as u32 {
            match Group::open(pmu, cpu, size, ring) {
                Ok(group) => groups.push(group),
                // That CPU is offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) && cpu > 0 => {}
                Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
                    return Err(anyhow!(
                        "another program is using Intel PT, or LBR or BTS, which some CPUs cannot run beside it"
                    ));
                }
                Err(error) => return Err(anyhow!("cannot start Intel PT on CPU {cpu}: {error}")),
            }
        }
        Ok(Self {
            groups,
            waiting: Vec::new(),
        })
    }

    /// Each CPU with the event that BPF must write to there.
    pub fn samplers(&self) -> impl Iterator<Item = (u32, RawFd)> {
        self.groups
            .iter()
            .map(|group| (group.cpu, group.sampler.fd()))
    }

    pub fn take_trace(&mut self, cpu: u32, occurrence: u32) -> Result<Vec<u8>> {
        let group = self.groups.iter().find(|group| group.cpu == cpu);
        self.waiting.extend(
            group
                .context("the call ended on a CPU that came online later")?
                .sampler
                .take_samples()?,
        );
        let index = self
            .waiting
            .iter()
            .position(|sample| sample.occurrence == occurrence);
        Ok(self
            .waiting
            .swap_remove(index.context("the kernel gave no snapshot of the trace")?)
            .trace)
    }
}
