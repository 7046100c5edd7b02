//! A stopped thread's registers, and what to copy of its stack, by the rules of
//! `src/bpf/stacks/native.h`.

use crate::stacks::Unwind;
use crate::stacks::memory::Memory;
use crate::stacks::records::{DWARF_REGISTERS, FrameLink, StackHead, stack_flag};

const MAX_COPY: u64 = 256 << 10;
/// For a stack whose end is unknown, or further than `MAX_COPY`.
const OPEN_ENDED_COPY: u64 = 64 << 10;
/// With frame pointers, this is enough to unwind libc's wrappers, which keep none.
const LEAF_COPY: u64 = 512;
const MAX_LINKS: usize = 1024;

const DWARF_BP: usize = 6;
const DWARF_SP: usize = 7;

#[derive(Clone, Copy)]
pub(super) struct ThreadRegisters {
    /// In the DWARF order of x86-64.
    pub values: [u64; DWARF_REGISTERS],
    pub thread_pointer: u64,
    is_32_bit: bool,
}

impl ThreadRegisters {
    /// `None` unless the thread is stopped, and traced by the calling thread.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn of(tid: u32) -> Option<Self> {
        const USER32_CS: u64 = 0x23;
        // SAFETY: the struct holds only integers, and the kernel writes exactly one such struct.
        // Unlike PTRACE_GETREGSET, this request uses the tracer's layout for a 32-bit thread too.
        let r = unsafe {
            let mut registers: libc::user_regs_struct = std::mem::zeroed();
            let result = libc::ptrace(libc::PTRACE_GETREGS, tid, 0usize, &raw mut registers);
            (result == 0).then_some(registers)?
        };
        Some(Self {
            values: [
                r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
                r.r12, r.r13, r.r14, r.r15, r.rip,
            ],
            thread_pointer: r.fs_base,
            is_32_bit: r.cs == USER32_CS,
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub(super) fn of(_: u32) -> Option<Self> {
        None
    }

    pub(super) fn flags(&self) -> u32 {
        if self.is_32_bit {
            stack_flag::IS_32_BIT
        } else {
            0
        }
    }

    /// Sets the start, and returns the size: up to where `execve` began the stack, or up to the
    /// thread's descriptor.
    pub(super) fn plan_copy(&self, stack: &mut StackHead, first_stack: u64, unwind: Unwind) -> u64 {
        stack.start = self.values[DWARF_SP] & !7;
        let [of_main, of_thread] =
            [first_stack, self.thread_pointer].map(|end| end.wrapping_sub(stack.start));
        let size = match (unwind, of_main.min(of_thread)) {
            (Unwind::FramePointer, size) => size.min(LEAF_COPY),
            (Unwind::Dwarf, size @ ..=MAX_COPY) => size,
            (Unwind::Dwarf, _) => {
                stack.flags |= stack_flag::COPY_AT_LIMIT;
                OPEN_ENDED_COPY
            }
        };
        size.next_multiple_of(8)
    }

    pub(super) fn follow_links(&self, memory: &Memory, max_stack: usize) -> Vec<FrameLink> {
        let link_at = |address| {
            let [caller, return_address] = if self.is_32_bit {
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
        let first = Some(self.values[DWARF_BP]).filter(|&bp| bp >= self.values[DWARF_SP]);
        let next = |link: &FrameLink| (link.caller > link.address).then(|| link_at(link.caller))?;
        std::iter::successors(first.and_then(link_at), next)
            .take(max_stack.min(MAX_LINKS))
            .collect()
    }
}
