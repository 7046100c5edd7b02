//! What the BPF side sends and is told: the twin of `src/bpf/stacks/records.h`.

use bytemuck::{Pod, Zeroable};

use super::files::{FileId, RootId};
use super::python::Layout;
use crate::wire::Record;

/// The kinds of record on the core's ring.
pub(super) const STACK: u16 = 32;
pub(super) const PYTHON_CODE: u16 = 33;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StackSettings {
    pub frame_pointers: u32,
    pub max_frames: u32,
}

pub(super) mod change_kind {
    pub(in crate::stacks) const ADOPT: u32 = 0;
    pub(in crate::stacks) const FORK: u32 = 1;
    pub(in crate::stacks) const EXEC: u32 = 2;
    pub(in crate::stacks) const END: u32 = 3;
    // 4 says only that the root has changed, which every kind can tell.
    pub(in crate::stacks) const MAP_FILE: u32 = 5;
    pub(in crate::stacks) const MAP_ANONYMOUS: u32 = 6;
    pub(in crate::stacks) const MAP_VDSO_64: u32 = 7;
    pub(in crate::stacks) const MAP_VDSO_32: u32 = 8;
}

/// A change to a process's address space. For a file, the names in its path follow, innermost first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SpaceChange {
    pub time: u64,
    /// When the space was created or adopted, which tells it from others of the same process.
    pub born: u64,
    /// When the process started, or last ran `execve` if that was seen.
    pub started: u64,
    pub kind: u32,
    /// The kernel's own id of the process.
    pub process: u32,
    pub parent: u32,
    /// In rtrace's PID namespace.
    pub pid: u32,
    pub tid: u32,
    /// In the process's own PID namespace.
    pub inner_pid: u32,
    pub root: RootId,
    /// Where `execve` began the stack.
    pub first_stack: u64,
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub file: FileId,
}

pub(super) mod stack_flag {
    pub(in crate::stacks) const IS_32_BIT: u32 = 1;
    pub(in crate::stacks) const MAPPINGS_LOST: u32 = 2;
    pub(in crate::stacks) const COPY_AT_LIMIT: u32 = 4;
    pub(in crate::stacks) const COPY_SPARED_RING: u32 = 8;
    pub(in crate::stacks) const PYTHON_AT_LIMIT: u32 = 16;
    pub(in crate::stacks) const PYTHON_UNREADABLE: u32 = 32;
}

/// DWARF numbers the registers of x86-64 from 0 to 16, which is the instruction pointer.
pub(super) const DWARF_REGISTERS: usize = 17;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StackHead {
    /// The time of the last change to the address space.
    pub changed: u64,
    pub registers: [u64; DWARF_REGISTERS],
    /// The address of the first byte copied.
    pub start: u64,
    pub process: u32,
    pub flags: u32,
    pub python_frames: u32,
    pub links: u32,
}

/// A thread that is inside a call. `stack.start` and `size` say what to copy.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct BlockedThread {
    pub stack: StackHead,
    pub size: u64,
    pub thread_pointer: u64,
    /// How often it has left a CPU.
    pub switches: u64,
    pub tid: u32,
    pub seq: u32,
}

/// One step of a chain of frame pointers: the two words at `address`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct FrameLink {
    pub address: u64,
    pub caller: u64,
    pub return_address: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct PythonFrame {
    /// The id of a code record, or 0 for an entry that only carries an anchor.
    pub code: u64,
    /// Not 0 on the outermost frame that one run of the evaluation loop holds: an address within
    /// that run's native frame, or `ANCHOR_UNKNOWN`.
    pub anchor: u64,
    /// In bytes of bytecode.
    pub offset: i64,
}

pub(super) const ANCHOR_UNKNOWN: u64 = 1;

pub(super) struct RawStack<'a> {
    pub head: StackHead,
    pub python: &'a [PythonFrame],
    pub links: &'a [FrameLink],
    pub bytes: &'a [u8],
}

impl<'a> RawStack<'a> {
    pub(super) fn parse(record: &Record<'a>) -> Option<Self> {
        let (head, rest) = record.body::<StackHead>()?;
        let (python, rest) = split_array(rest, head.python_frames)?;
        let (links, bytes) = split_array(rest, head.links)?;
        Some(Self {
            head,
            python,
            links,
            bytes,
        })
    }

    pub(super) fn has(&self, flag: u32) -> bool {
        self.head.flags & flag != 0
    }
}

fn split_array<T: Pod>(bytes: &[u8], count: u32) -> Option<(&[T], &[u8])> {
    let (array, rest) = bytes.split_at_checked(count as usize * size_of::<T>())?;
    Some((bytemuck::try_cast_slice(array).ok()?, rest))
}

/// A string or bytes object of a code object.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CodePart {
    /// Where the object is, if it could not be read; else 0.
    pub unread_at: u64,
    pub size: u32,
    /// Bytes a character.
    pub width: u16,
    pub is_cut: u16,
}

/// The name, the file and the line table follow, each padded to 8 bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CodeHead {
    pub id: u64,
    /// As in `StackHead`.
    pub changed: u64,
    pub process: u32,
    pub first_line: i32,
    pub parts: [CodePart; 3],
}

/// BPF sends a code object again once it has sent this many bytes of others.
pub(super) const CODE_GENERATION_BYTES: usize = 1 << 25;

/// The value of the `interpreters` map.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct InterpreterEntry {
    pub born: u64,
    /// Starts the hash of a code object's contents, which is its id.
    pub seed: u64,
    pub runtime: u64,
    pub code_type: u64,
    pub minor: u32,
    pub layout: Layout,
}
