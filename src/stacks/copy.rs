//! Copies the stacks of a thread that is not running, by the rules of `src/bpf/stacks/native.h`.

use std::ops::Range;

use super::Unwind;
use super::go_thread::GoThread;
use super::memory::Memory;
use super::native::registers::HOST;
use super::native::signal_frame::StackSwitch;
use super::records::{FrameLink, StackHead, StackPiece, stack_flag};

const MAX_COPY: u64 = 256 << 10;
/// For a stack whose end is unknown, or further than `MAX_COPY`.
const OPEN_ENDED_COPY: u64 = 64 << 10;
/// With frame pointers, this is enough to unwind libc's wrappers, which keep none.
const LEAF_COPY: u64 = 512;
/// A function that did not stop for a syscall may have this much in use below its stack pointer.
const RED_ZONE: u64 = 128;
const MAX_LINKS: usize = 1024;

/// The places at which a thread's own stack may end.
#[derive(Clone, Copy)]
pub(super) struct StackEnds {
    /// Where `execve` began the stack.
    pub first_stack: u64,
    /// libc puts the descriptor of any other thread just above its stack.
    pub thread_pointer: u64,
}

impl StackEnds {
    /// The stack from `sp` on, and whether that is all of it.
    pub(super) fn measure(self, sp: u64) -> (Range<u64>, bool) {
        let start = sp & !7;
        let [of_main, of_thread] =
            [self.first_stack, self.thread_pointer].map(|end| end.wrapping_sub(start));
        limit(start, of_main.min(of_thread))
    }
}

fn limit(start: u64, size: u64) -> (Range<u64>, bool) {
    let is_whole = size <= MAX_COPY;
    let size = if is_whole { size } else { OPEN_ENDED_COPY };
    (
        start..start.saturating_add(size.next_multiple_of(8)),
        is_whole,
    )
}

pub(super) fn stack_pointer(head: &StackHead) -> u64 {
    head.registers[usize::from(HOST.sp)]
}

/// 32-bit Arm code is not unwound, so nothing of its stack is needed.
fn is_unwound(head: &StackHead) -> bool {
    HOST.link.is_none() || head.flags & stack_flag::IS_32_BIT == 0
}

/// Describes the pieces in `head`, and returns their bytes.
pub(super) fn copy_stacks(
    head: &mut StackHead,
    memory: &Memory,
    ends: StackEnds,
    go: Option<&GoThread>,
    unwind: Unwind,
) -> Vec<u8> {
    let mut copier = Copier {
        memory,
        bytes: Vec::new(),
        count: 0,
        head,
    };
    let sp = stack_pointer(copier.head);
    if !is_unwound(copier.head) {
        return Vec::new();
    }
    if unwind == Unwind::FramePointer {
        let (stack, _) = ends.measure(sp);
        copier.add((
            stack.start..stack.end.min(stack.start.saturating_add(LEAF_COPY)),
            true,
        ));
        return copier.bytes;
    }
    copier.add(measure(sp, 0, ends, go));
    let mut sp = sp;
    if let Some(switch) = StackSwitch::find(sp & !7, &copier.bytes) {
        copier.end_first_piece(switch.alternate_end);
        sp = switch.interrupted_sp;
        copier.add(measure(sp, RED_ZONE, ends, go));
    }
    if let Some(go) = go
        && let Some(goroutine) = &go.goroutine
    {
        let other = if goroutine.stack.contains(&sp) {
            &go.system
        } else {
            copier.head.goroutine_sp = goroutine.saved_sp;
            goroutine
        };
        if other.stack.contains(&other.saved_sp) {
            let start = other.saved_sp.saturating_sub(RED_ZONE) & !7;
            copier.add(limit(start, other.stack.end - start));
        }
    }
    copier.bytes
}

/// The stack that `sp` is on, from `below` bytes under it.
fn measure(sp: u64, below: u64, ends: StackEnds, go: Option<&GoThread>) -> (Range<u64>, bool) {
    let start = sp.saturating_sub(below) & !7;
    let goroutine = go.and_then(|go| go.goroutine.as_ref());
    let (own, is_whole) = ends.measure(start);
    // Go only estimates the end of a stack that libc has made.
    let system = go.map(|go| &go.system).filter(|_| !is_whole);
    match goroutine
        .into_iter()
        .chain(system)
        .find(|go| go.stack.contains(&sp))
    {
        Some(go) => limit(start, go.stack.end - start),
        None => (own, is_whole),
    }
}

struct Copier<'a> {
    memory: &'a Memory,
    head: &'a mut StackHead,
    bytes: Vec<u8>,
    count: usize,
}

impl Copier<'_> {
    fn add(&mut self, (range, is_whole): (Range<u64>, bool)) {
        let mut bytes = self.memory.copy(range.start, range.end - range.start);
        self.head.pieces[self.count] = StackPiece {
            start: range.start,
            size: bytes.len() as u64,
        };
        self.count += 1;
        if !is_whole {
            self.head.flags |= stack_flag::COPY_AT_LIMIT;
        }
        if self.bytes.is_empty() {
            self.bytes = bytes;
        } else {
            self.bytes.append(&mut bytes);
        }
    }

    /// Gives an end to a first piece that had none.
    fn end_first_piece(&mut self, end: u64) {
        if self.head.flags & stack_flag::COPY_AT_LIMIT != 0 {
            self.head.flags &= !stack_flag::COPY_AT_LIMIT;
            let piece = &mut self.head.pieces[0];
            piece.size = piece.size.min((end - piece.start).next_multiple_of(8));
            self.bytes.truncate(piece.size as usize);
        }
    }
}

pub(super) fn follow_links(head: &StackHead, memory: &Memory, max_stack: usize) -> Vec<FrameLink> {
    let link_at = |address| {
        let [caller, return_address] = if head.flags & stack_flag::IS_32_BIT != 0 {
            memory.value::<[u32; 2]>(address)?.map(u64::from)
        } else {
            memory.value(address)?
        };
        Some(FrameLink {
            address,
            caller,
            return_address,
        })
    };
    let fp = head.registers[usize::from(HOST.fp)];
    let first = (is_unwound(head) && fp >= stack_pointer(head).saturating_sub(8)).then_some(fp);
    let next = |link: &FrameLink| (link.caller > link.address).then(|| link_at(link.caller))?;
    std::iter::successors(first.and_then(link_at), next)
        .take(max_stack.min(MAX_LINKS))
        .collect()
}
