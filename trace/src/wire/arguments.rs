//! The `<size, err, payload>` arguments that follow a call record.

use bytemuck::{Pod, Zeroable};
use rtrace_beauty::call::When;

use super::split_pod;

pub const SOURCE_BITS: u32 = 56;
/// A bit of the tag: the argument was captured after the call.
pub const AT_EXIT: u8 = 0x80;

/// Where an argument came from.
pub mod source {
    pub const MEMORY: u8 = 0;
    pub const MORE: u8 = 1;
    pub const FD: u8 = 2;
    pub const SAME_FD: u8 = 3;
    pub const PID: u8 = 4;
    /// It joins the description that comes before it.
    pub const DETAIL: u8 = 5;
    /// The descriptor is not open for writing.
    pub const READ_ONLY: u8 = 6;
    /// A name in the path of the caller's cgroup. The innermost comes first, and the root's is empty.
    pub const CGROUP: u8 = 8;
    /// A [`WakerDescription`](crate::wire::waker::WakerDescription).
    pub const WAKER: u8 = 9;
    pub const OPERATION: u8 = 16;
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ArgumentHead {
    pub source: u64,
    pub size: u32,
    pub err: i32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PidDescription {
    pub pid_ns: u32,
    pub found: u32,
    pub comm: [u8; 16],
}

#[derive(Clone, Copy, Debug)]
pub struct Argument<'a> {
    /// One of [`source`].
    pub source: u8,
    pub when: When,
    /// The address, descriptor or pid.
    pub key: u64,
    pub err: i32,
    pub payload: &'a [u8],
    /// Where the payload starts among the arguments.
    pub offset: usize,
}

impl Argument<'_> {
    pub fn is_cut(&self) -> bool {
        self.err == -libc::E2BIG
    }

    /// The payload of a failed read holds the bytes before the fault.
    pub fn failed(&self) -> bool {
        self.err != 0 && !self.is_cut()
    }
}

/// The arguments in `bytes`, up to the first that overruns them.
pub fn arguments(bytes: &[u8]) -> impl Iterator<Item = Argument<'_>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (head, rest) = split_pod::<ArgumentHead>(bytes.get(next..)?)?;
        let payload = rest.get(..head.size as usize)?;
        let offset = next + size_of::<ArgumentHead>();
        next = offset + payload.len().next_multiple_of(8);
        let tag = (head.source >> SOURCE_BITS) as u8;
        Some(Argument {
            source: tag & !AT_EXIT,
            when: if tag & AT_EXIT == 0 {
                When::Entry
            } else {
                When::Exit
            },
            key: head.source & ((1 << SOURCE_BITS) - 1),
            err: head.err,
            payload,
            offset,
        })
    })
}
