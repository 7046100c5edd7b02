//! The records that BPF sends, and its settings. They match `src/bpf/stacks/records.h`.

use bytemuck::{Pod, Zeroable};

use super::files::{FileId, RootId};
use crate::capture::bpf::twins::{c, same_layout};
use crate::wire::Record;

/// The kinds of record on the core's ring.
pub(super) const STACK: u16 = c::stack_record_kind::RECORD_STACK.0 as u16;
pub(super) const PYTHON_CODE: u16 = c::stack_record_kind::RECORD_PYTHON_CODE.0 as u16;
/// Only under ptrace. It has no body, and makes the reader apply the updates up to its time.
pub(super) const CATCH_UP: u16 = c::stack_record_kind::RECORD_CATCH_UP.0 as u16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StackSettings {
    pub frame_pointers: u32,
    pub max_frames: u32,
    pub page_size: u64,
    /// 0 if the programs are loaded only to name the code of page faults.
    pub unwinds: u32,
    /// The stacks of calls have the kernel's frames too.
    pub has_kernel_frames: u32,
}

pub(super) mod change_kind {
    use super::c::change_kind;

    pub(in crate::stacks) const ADOPT: u32 = change_kind::CHANGE_ADOPT.0;
    pub(in crate::stacks) const FORK: u32 = change_kind::CHANGE_FORK.0;
    pub(in crate::stacks) const EXEC: u32 = change_kind::CHANGE_EXEC.0;
    pub(in crate::stacks) const END: u32 = change_kind::CHANGE_END.0;
    /// This reports only a new root, which every change carries.
    pub(in crate::stacks) const ROOT: u32 = change_kind::CHANGE_ROOT.0;
    /// New memory of any kind has been mapped where there may have been JIT code.
    pub(in crate::stacks) const RENEW: u32 = change_kind::CHANGE_RENEW.0;
    pub(in crate::stacks) const MAP_FILE: u32 = change_kind::CHANGE_MAP_FILE.0;
    pub(in crate::stacks) const MAP_ANONYMOUS: u32 = change_kind::CHANGE_MAP_ANONYMOUS.0;
    pub(in crate::stacks) const MAP_VDSO_64: u32 = change_kind::CHANGE_MAP_VDSO_64.0;
    pub(in crate::stacks) const MAP_VDSO_32: u32 = change_kind::CHANGE_MAP_VDSO_32.0;
    /// The mapping that was at the address `offset` has been moved or resized.
    pub(in crate::stacks) const REMAP: u32 = change_kind::CHANGE_REMAP.0;
    /// Samples of the mapping that has just been reported follow.
    pub(in crate::stacks) const SAMPLES: u32 = change_kind::CHANGE_SAMPLES.0;
}

pub(super) const SAMPLES: usize = c::stack_number::SAMPLES.0 as usize;
pub(super) const SAMPLE_SIZE: usize = c::stack_number::SAMPLE_SIZE.0 as usize;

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
    /// Not 0 if the file has had a lock or a lease since the kernel read its inode.
    pub has_had_locks: u32,
    /// Not 0 if the target mapped the file through a descriptor that is open for writing.
    pub is_writable: u32,
}

pub(super) mod stack_flag {
    use super::c::stack_flag;

    pub(in crate::stacks) const IS_32_BIT: u32 = stack_flag::STACK_IS_32_BIT.0;
    pub(in crate::stacks) const MAPPINGS_LOST: u32 = stack_flag::STACK_MAPPINGS_LOST.0;
    pub(in crate::stacks) const COPY_AT_LIMIT: u32 = stack_flag::STACK_COPY_AT_LIMIT.0;
    pub(in crate::stacks) const COPY_SPARED_RING: u32 = stack_flag::STACK_COPY_SPARED_RING.0;
    pub(in crate::stacks) const PYTHON_AT_LIMIT: u32 = stack_flag::STACK_PYTHON_AT_LIMIT.0;
    pub(in crate::stacks) const PYTHON_UNREADABLE: u32 = stack_flag::STACK_PYTHON_UNREADABLE.0;
    /// It belongs to a tracepoint or a page fault, and not to a call.
    pub(in crate::stacks) const OF_EVENT: u32 = stack_flag::STACK_OF_EVENT.0;
    /// The thread entered the kernel by a fault or an interrupt, and not by a syscall.
    pub(in crate::stacks) const INTERRUPTED: u32 = stack_flag::STACK_INTERRUPTED.0;
    /// The kernel's frames were sent before it.
    pub(in crate::stacks) const AFTER_KERNEL: u32 = stack_flag::STACK_AFTER_KERNEL.0;
}

/// The general registers of this machine by their DWARF numbers, and then the instruction pointer.
pub(super) const DWARF_REGISTERS: usize = c::stack_number::DWARF_REGISTERS.0 as usize;

/// A thread can be on a signal stack, having come there from its own stack and a goroutine's.
pub(super) const MAX_PIECES: usize = c::stack_number::MAX_PIECES.0 as usize;

/// A stretch of a stack that was copied.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StackPiece {
    pub start: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StackHead {
    /// The time of the last change to the address space.
    pub changed: u64,
    pub registers: [u64; DWARF_REGISTERS],
    /// Their bytes end the record, in this order. The first is of the stack that the thread is on.
    pub pieces: [StackPiece; MAX_PIECES],
    /// The stack pointer with which the thread left its goroutine's stack, or 0.
    pub goroutine_sp: u64,
    pub process: u32,
    pub flags: u32,
    pub python_frames: u32,
    pub links: u32,
}

/// A thread that is inside a call. Its stack has yet to be copied.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct BlockedThread {
    pub stack: StackHead,
    pub first_stack: u64,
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
    /// An anchor places Python frames in the native stack. One call of the evaluation loop may run
    /// several Python frames. The outermost of them has an address within that call's native frame
    /// here, or `ANCHOR_UNKNOWN`. The others have 0.
    pub anchor: u64,
    /// In bytes of bytecode.
    pub offset: i64,
}

pub(super) const ANCHOR_UNKNOWN: u64 = c::stack_number::ANCHOR_UNKNOWN.0 as u64;

/// With subinterpreters, the frames of each thread state follow an entry with this anchor, whose
/// `offset` is a `state_kind`.
pub(super) const ANCHOR_NEW_STATE: u64 = c::stack_number::ANCHOR_NEW_STATE.0 as u64;

pub(super) mod state_kind {
    use super::c::state_kind;

    /// The state is the thread's, and its frames have anchors.
    pub(in crate::stacks) const ANCHORED: i64 = state_kind::STATE_ANCHORED.0 as i64;
    /// The state is the thread's. Each frame has its own address in place of an anchor.
    pub(in crate::stacks) const OWN: i64 = state_kind::STATE_OWN.0 as i64;
    /// Like `OWN`, but any thread may be the one that runs the state.
    pub(in crate::stacks) const UNSURE: i64 = state_kind::STATE_UNSURE.0 as i64;
}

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
    /// The number of bytes in each character.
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
pub(super) const CODE_GENERATION_BYTES: usize = c::stack_number::CODE_GENERATION_BYTES.0 as usize;

same_layout!(
    StackSettings = stack_settings {
        frame_pointers,
        max_frames,
        page_size,
        unwinds,
        has_kernel_frames
    }
);
same_layout!(
    RootId = root_id {
        namespace,
        mount,
        inode
    }
);
same_layout!(
    FileId = file_id {
        device,
        inode,
        size,
        modified_ns,
        changed_ns
    }
);
same_layout!(
    SpaceChange = space_change {
        time,
        born,
        started,
        kind,
        process,
        parent,
        pid,
        tid,
        inner_pid,
        root,
        first_stack,
        start,
        end,
        offset,
        file,
        has_had_locks,
        is_writable,
    }
);
same_layout!(StackPiece = stack_piece { start, size });
same_layout!(
    StackHead = stack_head {
        changed,
        registers,
        pieces,
        goroutine_sp,
        process,
        flags,
        python_frames,
        links
    }
);
same_layout!(
    BlockedThread = blocked_thread {
        stack,
        first_stack,
        thread_pointer,
        switches,
        tid,
        seq
    }
);
same_layout!(
    FrameLink = frame_link {
        address,
        caller,
        return_address
    }
);
same_layout!(
    PythonFrame = python_frame {
        code,
        anchor,
        offset
    }
);
same_layout!(
    CodePart = code_part {
        unread_at,
        size,
        width,
        is_cut
    }
);
same_layout!(
    CodeHead = code_head {
        id,
        changed,
        process,
        first_line,
        parts
    }
);
