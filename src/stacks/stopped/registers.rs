//! A stopped thread's registers, in the order of their DWARF numbers.

use crate::stacks::records::DWARF_REGISTERS;

#[derive(Clone, Copy)]
pub(super) struct ThreadRegisters {
    pub values: [u64; DWARF_REGISTERS],
    pub thread_pointer: u64,
    pub is_32_bit: bool,
}

#[cfg(target_arch = "x86_64")]
impl ThreadRegisters {
    /// `None` unless the thread is stopped, and traced by the calling thread.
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
}

#[cfg(target_arch = "aarch64")]
impl ThreadRegisters {
    /// `None` unless the thread is stopped, and traced by the calling thread.
    pub(super) fn of(tid: u32) -> Option<Self> {
        const NT_ARM_TLS: libc::c_int = 0x401;
        const ARM32_PC: usize = 15;
        // The kernel gives x0 to x30, sp and pc, and then the flags.
        let mut all = [0; DWARF_REGISTERS + 1];
        let is_32_bit = read_set(tid, libc::NT_PRSTATUS, &mut all)? < size_of_val(&all);
        let (mut values, mut thread_pointer) = ([0; DWARF_REGISTERS], [0]);
        if is_32_bit {
            values[DWARF_REGISTERS - 1] = bytemuck::cast_slice::<_, u32>(&all)[ARM32_PC].into();
        } else {
            values.copy_from_slice(&all[..DWARF_REGISTERS]);
            read_set(tid, NT_ARM_TLS, &mut thread_pointer)?;
        }
        Some(Self {
            values,
            thread_pointer: thread_pointer[0],
            is_32_bit,
        })
    }
}

/// Returns how many bytes the kernel wrote.
#[cfg(target_arch = "aarch64")]
fn read_set(tid: u32, set: libc::c_int, words: &mut [u64]) -> Option<usize> {
    let mut place = libc::iovec {
        iov_base: words.as_mut_ptr().cast(),
        iov_len: size_of_val(words),
    };
    // SAFETY: the kernel writes at most `iov_len` bytes to `words`, for which any bytes are valid.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid, set as usize, &raw mut place) };
    (result == 0).then_some(place.iov_len)
}
