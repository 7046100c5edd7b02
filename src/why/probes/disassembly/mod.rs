//! Reads one function's machine code for what it calls and which errors it can make.

mod aarch64;
mod x86_64;

use crate::explain::Text;
use crate::wire::evidence::Symbols;

const MAX_FUNCTION_SIZE: u64 = 64 << 10;
/// How many instructions after a condition became a number may still be turning it into an errno.
const CONDITION_LIFETIME: u8 = 4;

/// Where a pointer was loaded from. For `file->f_op->open`, the offsets of `open` and of `f_op`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct PointerSource {
    pub offset: Option<u32>,
    pub table_offset: Option<u32>,
}

#[derive(Default)]
pub(super) struct Code {
    /// Whether it starts with the site that ftrace patches.
    pub traceable: bool,
    /// The symbols that it calls or jumps to.
    pub callees: Vec<usize>,
    /// The symbols whose address it takes.
    pub callbacks: Vec<usize>,
    pub indirect_calls: Vec<PointerSource>,
    /// The errnos that stand in it as constants.
    pub errors: Vec<u16>,
}

impl Code {
    /// Whether it has one of `errnos` as a constant; any errno, if there are none.
    pub fn makes_any(&self, errnos: &[u16]) -> bool {
        self.errors
            .iter()
            .any(|errno| errnos.is_empty() || errnos.contains(errno))
    }
}

/// Scans a function of the running kernel.
pub(super) fn scan(function: usize, symbols: &Symbols, text: &impl Text) -> Code {
    if cfg!(target_arch = "aarch64") {
        aarch64::scan(function, symbols, text)
    } else {
        x86_64::scan(function, symbols, text)
    }
}

/// What has been found in a function so far.
struct Findings<'a> {
    symbols: &'a Symbols,
    /// The function, and the cold part that the compiler split from it.
    parts: Vec<usize>,
    parts_read: usize,
    code: Code,
}

impl<'a> Findings<'a> {
    fn new(function: usize, symbols: &'a Symbols) -> Self {
        Findings {
            symbols,
            parts: vec![function],
            parts_read: 0,
            code: Code::default(),
        }
    }

    /// The address and the bytes of a part that has not been read yet. There are none if it is unreadable.
    fn next_part(&mut self, text: &impl Text) -> Option<(u64, Vec<u8>)> {
        let symbol = *self.parts.get(self.parts_read)?;
        self.parts_read += 1;
        let start = self.symbols.all()[symbol].address;
        let size = (self.symbols.after(symbol)).map_or(0x1000, |next| next.address - start);
        let mut bytes = vec![0; size.min(MAX_FUNCTION_SIZE) as usize];
        if text.read(start, &mut bytes).is_none() {
            bytes.clear();
        }
        Some((start, bytes))
    }

    fn is_in_first_part(&self) -> bool {
        self.parts_read == 1
    }

    /// The symbol that a branch goes to, unless it stays in the function or its cold part.
    fn branch_out(&mut self, target: u64) -> Option<usize> {
        let index = self.symbols.index_at(target)?;
        if self.parts.contains(&index) {
            return None;
        }
        if self.symbols.all()[index].name.contains(".cold") {
            self.parts.push(index);
            return None;
        }
        Some(index)
    }

    fn function_at(&self, address: u64) -> Option<usize> {
        self.symbols
            .index_at(address)
            .filter(|&index| self.symbols.all()[index].address == address)
    }

    fn finish(self) -> Code {
        let mut code = self.code;
        code.callees.sort_unstable();
        code.callees.dedup();
        code.errors.sort_unstable();
        code.errors.dedup();
        code
    }
}
