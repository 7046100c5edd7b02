//! Records. Those that the kernel sends have their twins in `src/bpf/wire.h`.

use bytemuck::{Pod, Zeroable};
use rtrace_beauty::abi::Abi;

/// Values of [`Head::kind`]. Kinds from 32 to 63 are private to a companion and never recorded.
pub mod kind {
    pub const CALL: u16 = 1;
    pub const PART: u16 = 2;
    pub const PENDING: u16 = 3;
    pub const TASK: u16 = 4;
    pub const EXEC: u16 = 5;
    pub const EXIT: u16 = 6;
    pub const SIGNAL: u16 = 7;
    /// An operation has begun. It has a call's body, and so has the record of its completion.
    pub const SUBMIT: u16 = 12;
    pub const COMPLETE: u16 = 13;
    /// Its time is the first selected entry.
    pub const START: u16 = 16;
    /// A [`Loss`](super::Loss) of running totals.
    pub const LOST: u16 = 17;
    /// A blob of named frames, for the call with the same `tid` and `seq`.
    pub const FRAMES: u16 = 18;
    /// A blob of evidence for `--why`, for the call with the same `tid` and `seq`.
    pub const WHY: u16 = 19;
    /// A blob of frames, each of which names the earlier ones that have its `late_id`.
    pub const LATE_NAMES: u16 = 20;
    /// A [`TracepointBody`](crate::wire::kernel_events::TracepointBody). Its `seq` numbers the thread's
    /// tracepoints and page faults.
    pub const TRACEPOINT: u16 = 24;
    /// A [`FaultBody`](crate::wire::kernel_events::FaultBody).
    pub const PAGE_FAULT: u16 = 25;
    /// The nanoseconds that the thread has run since its last such record, in 64 bits.
    pub const RUN_TIME: u16 = 26;
    /// A part of the nanoseconds that an ending thread has run in all, in 64 bits. The last part
    /// may follow its exit.
    pub const TOTAL_TIME: u16 = 27;
    /// A [`TalliesBody`](crate::wire::tally::TalliesBody). It is never recorded.
    pub const TALLIES: u16 = 29;

    /// Those that a recording can hold.
    pub const RECORDED: [u16; 18] = [
        CALL, PART, PENDING, TASK, EXEC, EXIT, SIGNAL, SUBMIT, COMPLETE, START, LOST, FRAMES, WHY,
        LATE_NAMES, TRACEPOINT, PAGE_FAULT, RUN_TIME, TOTAL_TIME,
    ];
}

/// Bits of [`Head::flags`].
pub mod flag {
    pub const NO_ENTRY: u16 = 1;
    pub const NO_RETURN: u16 = 2;
    pub const SNAPSHOT: u16 = 4;
    pub const INTERPRETED: u16 = 8;
    pub const LAST_THREAD: u16 = 16;
    pub const UNSEEN: u16 = 32;
    pub const STOPPED: u16 = 64;
    /// A checkpoint repeats this record for what later ones refer back to. It is no event.
    pub const RESTATED: u16 = 128;
    /// The call never ran: `--inject` gave it its result.
    pub const INJECTED: u16 = 256;
    /// `--inject` held the call at its entry.
    pub const DELAYED: u16 = 512;
    /// The record is of an operation, which its `seq` numbers.
    pub const OPERATION: u16 = 4096;
}

/// No record is larger.
pub const MAX_RECORD: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    pub size: u32,
    pub kind: u16,
    pub flags: u16,
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub lost_calls: u32,
    pub seq: u32,
    pub comm: [u8; 16],
}

impl Head {
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct CallBody {
    pub entry_time: u64,
    pub ret: i64,
    pub args: [u64; 6],
    pub nr: i32,
    pub abi: u16,
    pub parts: u16,
}

impl CallBody {
    pub fn abi(&self) -> Option<Abi> {
        Abi::from_code(self.abi)
    }
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct InnerIds {
    pub pid_ns: u32,
    pub pid: u32,
    pub tid: u32,
    pub reserved: u32,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TaskBody {
    pub inner: InnerIds,
    pub parent_pid: u32,
    pub parent_tid: u32,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ExecBody {
    pub old_tid: u32,
    pub argc: u32,
    pub envc: u32,
    pub filename_size: u16,
    pub argv_size: u16,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ExitBody {
    pub inner: InnerIds,
    pub status: i32,
    pub group_status: i32,
}

pub type SignalInfo = [u8; 48];

/// What did not reach the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Loss {
    /// Exact, as `operations` is. The other three are possible loss: they cannot be counted in calls.
    pub calls: u64,
    /// Forks, execs, exits, signals and calls in progress that found the ring full.
    pub events: u64,
    /// Tasks that the kernel had no memory to follow.
    pub tasks: u64,
    /// Runs of a program that the kernel skipped.
    pub skipped_runs: u64,
    pub operations: u64,
    /// Hits of tracepoints. This count and the next are exact.
    pub tracepoints: u64,
    pub page_faults: u64,
}

type LossWords = [u64; size_of::<Loss>() / 8];

impl Loss {
    /// The body of a [`kind::LOST`] record. An older one ends before `operations`.
    pub fn of(record: &Record) -> Option<Loss> {
        let bytes = record.bytes.get(size_of::<Head>()..)?;
        let (mut loss, size) = (Loss::default(), bytes.len().min(size_of::<Loss>()));
        bytemuck::bytes_of_mut(&mut loss)[..size].copy_from_slice(&bytes[..size]);
        (size >= std::mem::offset_of!(Loss, operations)).then_some(loss)
    }

    /// Applies `join` to each pair of counts.
    pub fn combine(self, other: Loss, join: fn(u64, u64) -> u64) -> Loss {
        let [own, other]: [LossWords; 2] = bytemuck::cast([self, other]);
        bytemuck::cast::<LossWords, _>(std::array::from_fn(|i| join(own[i], other[i])))
    }
}

/// Splits a `T` off the front of untrusted, unaligned bytes.
pub fn split_pod<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (front, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(front), rest))
}

/// The bytes before the first NUL.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(bytes.len())]
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub head: Head,
    /// The whole record, its head included.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The fixed part after the head, and what follows it.
    pub fn body<T: Pod>(&self) -> Option<(T, &'a [u8])> {
        split_pod(self.bytes.get(size_of::<Head>()..)?)
    }

    /// The content of a record made by [`push_blob`].
    pub fn blob(&self) -> Option<&'a [u8]> {
        let (size, rest) = self.body::<u64>()?;
        rest.get(..usize::try_from(size).ok()?)
    }
}

/// Appends a record made of `head` and `pieces`, padded and with its size filled in.
pub fn push_record(out: &mut Vec<u8>, head: Head, pieces: &[&[u8]]) {
    let size = pieces
        .iter()
        .map(|piece| piece.len())
        .sum::<usize>()
        .next_multiple_of(8)
        + size_of::<Head>();
    let end = out.len() + size;
    out.extend_from_slice(bytemuck::bytes_of(&Head {
        size: size as u32,
        ..head
    }));
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
    out.resize(end, 0);
}

/// Appends a record of `kind` that belongs to the same call as the record that had `head`.
pub fn push_blob(out: &mut Vec<u8>, head: Head, kind: u16, blob: &[u8]) {
    push_record(
        out,
        Head { kind, ..head },
        &[&(blob.len() as u64).to_ne_bytes(), blob],
    );
}

/// A record that cannot be what its head says.
#[derive(Debug, thiserror::Error)]
#[error("the trace holds a malformed record")]
pub struct Malformed;

/// The records of a batch. It ends after the first error.
pub fn records(mut batch: &[u8]) -> impl Iterator<Item = Result<Record<'_>, Malformed>> {
    std::iter::from_fn(move || {
        if batch.is_empty() {
            return None;
        }
        let size = split_pod::<u32>(batch).map_or(0, |(size, _)| size as usize);
        if !(size_of::<Head>()..=MAX_RECORD).contains(&size) || size > batch.len() {
            batch = &[];
            return Some(Err(Malformed));
        }
        let bytes;
        (bytes, batch) = batch.split_at(size);
        let head = bytemuck::pod_read_unaligned(&bytes[..size_of::<Head>()]);
        Some(Ok(Record { head, bytes }))
    })
}
