//! What was captured of a thread: its registers and parts of its stack.

use crate::stacks::files::value_at;
use crate::stacks::records::{DWARF_REGISTERS, FrameLink};

/// Register values by DWARF number; `None` where one could not be recovered.
#[derive(Clone, Copy)]
pub(in crate::stacks) struct Registers {
    pub values: [Option<u64>; DWARF_REGISTERS],
    pub abi: &'static Abi,
}

/// The size of an address, and the DWARF numbers of the frame, stack and instruction pointers.
pub(in crate::stacks) struct Abi {
    pub word: u8,
    pub bp: usize,
    pub sp: usize,
    pub ip: usize,
}

const X86_64: Abi = Abi {
    word: 8,
    bp: 6,
    sp: 7,
    ip: 16,
};
const I386: Abi = Abi {
    word: 4,
    bp: 5,
    sp: 4,
    ip: 8,
};

impl Registers {
    /// `captured` is in the DWARF order of x86-64, whatever the thread's mode.
    pub(in crate::stacks) fn new(captured: [u64; DWARF_REGISTERS], is_32_bit: bool) -> Self {
        if !is_32_bit {
            return Self {
                values: captured.map(Some),
                abi: &X86_64,
            };
        }
        // The places in `captured` of eax, ecx, edx, ebx, esp, ebp, esi, edi and eip.
        const I386_ORDER: [usize; 9] = [0, 2, 1, 3, 7, 6, 4, 5, 16];
        let value = |number| {
            I386_ORDER
                .get(number)
                .map(|&from| captured[from] & u64::from(u32::MAX))
        };
        Self {
            values: std::array::from_fn(value),
            abi: &I386,
        }
    }

    pub(in crate::stacks) fn get(&self, number: usize) -> Option<u64> {
        *self.values.get(number)?
    }

    pub(in crate::stacks) fn ip(&self) -> Option<u64> {
        self.get(self.abi.ip)
    }

    pub(in crate::stacks) fn sp(&self) -> Option<u64> {
        self.get(self.abi.sp)
    }

    /// The caller's registers, if nothing has been pushed since the call.
    pub(in crate::stacks) fn caller_by_return_address(
        mut self,
        stack: &StackMemory,
    ) -> Option<Self> {
        let sp = self.sp()?;
        self.values[self.abi.ip] = Some(stack.word(sp, self.abi.word)?);
        self.values[self.abi.sp] = sp.checked_add(self.abi.word.into());
        Some(self)
    }

    /// The caller's registers, if the function keeps a frame pointer.
    pub(in crate::stacks) fn caller_by_frame_pointer(
        mut self,
        stack: &StackMemory,
    ) -> Option<Self> {
        let bp = self.get(self.abi.bp).filter(|&bp| Some(bp) >= self.sp())?;
        self.values[self.abi.bp] = Some(stack.word(bp, self.abi.word)?);
        self.values[self.abi.sp] = bp.checked_add(self.abi.word.into());
        self.caller_by_return_address(stack)
    }
}

pub(in crate::stacks) struct StackMemory<'a> {
    /// The address of `bytes`.
    pub start: u64,
    pub bytes: &'a [u8],
    /// The chain of frame pointers, at rising addresses.
    pub links: &'a [FrameLink],
}

impl StackMemory<'_> {
    pub(in crate::stacks) fn word(&self, address: u64, size: u8) -> Option<u64> {
        let offset = address.wrapping_sub(self.start) as usize;
        let copied = match size {
            4 => value_at::<u32>(self.bytes, offset).map(u64::from),
            _ => value_at(self.bytes, offset),
        };
        copied.or_else(|| {
            let link =
                self.links[..self.links.partition_point(|link| link.address <= address)].last()?;
            match address.checked_sub(link.address)? {
                0 => Some(link.caller),
                offset => (offset == u64::from(size)).then_some(link.return_address),
            }
        })
    }
}
