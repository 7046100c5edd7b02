//! A thread's registers, and how each architecture numbers and uses them.

use super::stack_memory::StackMemory;

/// DWARF numbers arm64's registers from 0 to 31. rtrace puts the instruction pointer after them.
pub(in crate::stacks) const MAX_REGISTERS: usize = 33;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stacks) enum Machine {
    X86_64,
    I386,
    Arm64,
    /// Only the instruction pointer of a 32-bit Arm thread is used.
    Arm32,
}

/// Registers go by their DWARF numbers.
pub(in crate::stacks) struct Abi {
    pub machine: Machine,
    /// The size of an address.
    pub word: u8,
    pub fp: u8,
    pub sp: u8,
    pub ip: u8,
    /// The register in which a call leaves its return address, if it does not push it.
    pub link: Option<u8>,
    /// The registers that a function must restore before it returns, apart from `sp`.
    pub preserved: &'static [u8],
}

pub(in crate::stacks) const X86_64: Abi = Abi {
    machine: Machine::X86_64,
    word: 8,
    fp: 6,
    sp: 7,
    ip: 16,
    link: None,
    preserved: &[3, 6, 12, 13, 14, 15],
};
pub(in crate::stacks) const I386: Abi = Abi {
    machine: Machine::I386,
    word: 4,
    fp: 5,
    sp: 4,
    ip: 8,
    link: None,
    preserved: &[3, 5, 6, 7],
};
pub(in crate::stacks) const ARM64: Abi = Abi {
    machine: Machine::Arm64,
    word: 8,
    fp: 29,
    sp: 31,
    ip: 32,
    link: Some(30),
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
};
const ARM32: Abi = Abi {
    machine: Machine::Arm32,
    word: 4,
    ..ARM64
};

/// A record holds the registers of this machine's 64-bit mode, whatever the thread's mode.
pub(in crate::stacks) const HOST: &Abi = if cfg!(target_arch = "aarch64") {
    &ARM64
} else {
    &X86_64
};

/// Where Go code keeps the address of its goroutine.
pub(in crate::stacks) const GOROUTINE_REGISTER: usize = match HOST.machine {
    Machine::Arm64 => 28,
    _ => 14,
};

#[derive(Clone, Copy)]
pub(in crate::stacks) struct Registers {
    values: [u64; MAX_REGISTERS],
    /// Each bit says that the value of that number is known.
    known: u64,
    pub abi: &'static Abi,
    /// On arm64 a frame pointer may point anywhere in its frame, so the stack pointer that follows
    /// from it is only a lower bound.
    pub is_sp_exact: bool,
}

impl Registers {
    pub(in crate::stacks) fn unknown(abi: &'static Abi) -> Self {
        Self {
            values: [0; MAX_REGISTERS],
            known: 0,
            abi,
            is_sp_exact: true,
        }
    }

    pub(in crate::stacks) fn new(abi: &'static Abi, values: impl IntoIterator<Item = u64>) -> Self {
        let mut registers = Self::unknown(abi);
        for (number, value) in (0..=abi.ip).zip(values) {
            registers.set(number, Some(value));
        }
        registers
    }

    /// `captured` is in the order of `HOST`.
    pub(in crate::stacks) fn captured(captured: &[u64], is_32_bit: bool) -> Self {
        // The places in `captured` of eax, ecx, edx, ebx, esp, ebp, esi, edi and eip.
        const I386_ORDER: [usize; 9] = [0, 2, 1, 3, 7, 6, 4, 5, 16];
        let low_half = |place: usize| captured[place] & u64::from(u32::MAX);
        match (is_32_bit, HOST.machine) {
            (false, _) => Self::new(HOST, captured.iter().copied()),
            (true, Machine::X86_64) => Self::new(&I386, I386_ORDER.map(low_half)),
            (true, _) => Self::new(&ARM32, (0..captured.len()).map(low_half)),
        }
    }

    pub(in crate::stacks) fn get(&self, number: u8) -> Option<u64> {
        let value = self.values.get(usize::from(number))?;
        (self.known >> number & 1 != 0).then_some(*value)
    }

    /// Does nothing for a register that plays no part in unwinding.
    pub(in crate::stacks) fn set(&mut self, number: u8, value: Option<u64>) {
        if let Some(place) = self.values.get_mut(usize::from(number)) {
            *place = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }

    pub(in crate::stacks) fn ip(&self) -> Option<u64> {
        let ip = self.get(self.abi.ip)?;
        Some(self.without_signature(ip))
    }

    pub(in crate::stacks) fn sp(&self) -> Option<u64> {
        self.get(self.abi.sp)
    }

    pub(in crate::stacks) fn fp(&self) -> Option<u64> {
        self.get(self.abi.fp)
    }

    pub(in crate::stacks) fn link(&self) -> Option<u64> {
        self.get(self.abi.link?)
    }

    /// Pointer authentication signs a return address in the bits that no address uses.
    pub(in crate::stacks) fn without_signature(&self, address: u64) -> u64 {
        match self.abi.machine {
            Machine::Arm64 => address & address_mask(),
            _ => address,
        }
    }

    /// The caller's registers, if nothing has been pushed since the call.
    pub(in crate::stacks) fn caller_of_leaf(mut self, stack: &StackMemory) -> Option<Self> {
        let Abi { word, sp, ip, .. } = *self.abi;
        if let Some(link) = self.abi.link {
            self.set(ip, Some(self.get(link)?));
            self.set(link, None);
        } else {
            let at = self.sp()?;
            self.set(ip, Some(stack.word(at, word)?));
            self.set(sp, at.checked_add(word.into()));
        }
        Some(self)
    }

    /// The caller's registers, if the function keeps a frame pointer.
    pub(in crate::stacks) fn caller_by_frame_pointer(
        mut self,
        stack: &StackMemory,
    ) -> Option<Self> {
        let abi = self.abi;
        let word = u64::from(abi.word);
        let fp = self.fp().filter(|&fp| Some(fp) >= self.sp())?;
        self.set(abi.fp, Some(stack.word(fp, abi.word)?));
        self.set(abi.ip, Some(stack.word(fp.checked_add(word)?, abi.word)?));
        self.set(abi.sp, fp.checked_add(2 * word));
        if let Some(link) = abi.link {
            self.set(link, None);
            self.is_sp_exact = false;
        }
        Some(self)
    }
}

/// The bits that an address may use. The kernel's configuration decides that, and it puts each
/// program's first stack just under the limit, so rtrace's own shows it.
fn address_mask() -> u64 {
    // SAFETY: this call has no preconditions.
    let on_first_stack = unsafe { libc::getauxval(libc::AT_RANDOM) };
    u64::MAX >> on_first_stack.max(1).leading_zeros()
}
