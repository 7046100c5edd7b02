//! Scans arm64 code. The few encodings that matter are matched by their fixed bits, as the Arm
//! Architecture Reference Manual lists them.

use super::{CONDITION_LIFETIME, Code, Findings, PointerSource};
use crate::explain::{Text, errno_in};
use crate::wire::evidence::Symbols;

const BTI_C: u32 = 0xd503_245f;
/// `mov x9, x30`, which the kernel writes at boot into each function that ftrace can probe.
const SAVE_LINK: u32 = 0xaa1e_03e9;
/// The stack pointer or zero, depending on the instruction.
const REGISTER_31: usize = 31;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, bits: u32) -> bool {
        self.0 & mask == bits
    }

    fn field(self, low: u32, width: u32) -> u32 {
        self.0 >> low & ((1 << width) - 1)
    }

    fn signed(self, low: u32, width: u32) -> i64 {
        ((self.0 << (32 - low - width)) as i32 >> (32 - width)).into()
    }

    fn register(self, low: u32) -> usize {
        self.field(low, 5) as usize
    }

    /// How far a direct call or jump goes: `b`, `bl`, `b.cond`, `cbz`, `tbz` and their opposites.
    fn branch_distance(self) -> Option<i64> {
        let instructions = if self.is(0x7c00_0000, 0x1400_0000) {
            self.signed(0, 26)
        } else if self.is(0xff00_0010, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) {
            self.signed(5, 19)
        } else if self.is(0x7e00_0000, 0x3600_0000) {
            self.signed(5, 14)
        } else {
            return None;
        };
        Some(4 * instructions)
    }

    /// `br` or `blr`.
    fn is_indirect_branch(self) -> bool {
        self.is(0xffdf_fc1f, 0xd61f_0000)
    }

    /// The result of an `adrp` at `address`.
    fn page(self, address: u64) -> Option<u64> {
        let pages = self.signed(5, 19) << 2 | i64::from(self.field(29, 2));
        (self.is(0x9f00_0000, 0x9000_0000))
            .then(|| (address & !0xfff).wrapping_add_signed(pages << 12))
    }

    /// What an `add` or `sub` of an unshifted constant adds.
    fn addend(self) -> Option<i64> {
        let sign = if self.field(30, 1) == 0 { 1 } else { -1 };
        (self.is(0x3fc0_0000, 0x1100_0000)).then(|| sign * i64::from(self.field(10, 12)))
    }

    /// The constant of an `and` or `orr`, if it is one run of ones that fills the register.
    fn logical_mask(self) -> Option<i64> {
        let (ones, rotation) = (self.field(10, 6) + 1, self.field(16, 6));
        let run = u64::MAX >> (64 - ones);
        if self.is(0xdfc0_0000, 0x9240_0000) {
            Some(run.rotate_right(rotation) as i64)
        } else if self.is(0xdfc0_8000, 0x1200_0000) {
            Some(((run as u32).rotate_right(rotation) as i32).into())
        } else {
            None
        }
    }
}

fn words(bytes: &[u8]) -> Vec<Word> {
    let words = bytes.as_chunks().0.iter();
    words.map(|&word| Word(u32::from_le_bytes(word))).collect()
}

pub(super) fn scan(function: usize, symbols: &Symbols, text: &impl Text) -> Code {
    let mut scan = Scan {
        found: Findings::new(function, symbols),
        text,
        loads: [PointerSource::default(); 32],
        pages: [None; 32],
        condition_age: u8::MAX,
        mask: 0,
    };
    while let Some((start, bytes)) = scan.found.next_part(text) {
        let mut words = words(&bytes);
        // From Linux 6.3 ftrace keeps a kernel address before the next function, which is no code.
        if words
            .last()
            .is_some_and(|high| high.field(16, 16) == 0xffff)
        {
            words.truncate(words.len().saturating_sub(2));
        }
        scan.found.code.traceable |= scan.found.is_in_first_part()
            && matches!(
                words[..],
                [Word(SAVE_LINK), ..] | [Word(BTI_C), Word(SAVE_LINK), ..]
            );
        for (address, word) in (start..).step_by(4).zip(words) {
            scan.visit(address, word);
        }
    }
    scan.found.finish()
}

struct Scan<'a, T> {
    found: Findings<'a>,
    text: &'a T,
    /// What each register was last loaded from, in address order: a guess, blind to control flow.
    loads: [PointerSource; 32],
    /// The page that `adrp` last put in each register, which is as much of a guess.
    pages: [Option<u64>; 32],
    condition_age: u8,
    /// What the last condition was masked with.
    mask: i64,
}

impl<T: Text> Scan<'_, T> {
    fn visit(&mut self, address: u64, word: Word) {
        self.note_constants(word);
        let (to, from) = (word.register(0), word.register(5));
        if let Some(distance) = word.branch_distance() {
            self.note_branch(address.wrapping_add_signed(distance));
        } else if word.is_indirect_branch() {
            self.found.code.indirect_calls.push(self.loads[from]);
        } else if word.is(0xffc0_0000, 0xf940_0000) {
            // ldr to, [from, #offset]
            self.loads[to] = self.source(from, 8 * i64::from(word.field(10, 12)));
        } else if word.is(0xffc0_0000, 0xa940_0000) {
            // ldp to, second, [from, #offset]
            let offset = 8 * word.signed(15, 7);
            (self.loads[to], self.loads[word.register(10)]) =
                (self.source(from, offset), self.source(from, offset + 8));
        } else if word.is(0xffe0_ffe0, 0xaa00_03e0) {
            // mov to, other
            self.loads[to] = self.loads[word.register(16)];
        } else if let Some(page) = word.page(address) {
            (self.pages[to], self.loads[to]) = (Some(page), PointerSource::default());
        } else if let Some((page, offset)) = self.pages[from].zip(word.addend()) {
            let function = self.found.function_at(page.wrapping_add_signed(offset));
            self.found.code.callbacks.extend(function);
            self.pages[to] = None;
        }
    }

    fn source(&self, base: usize, offset: i64) -> PointerSource {
        if base == REGISTER_31 {
            return PointerSource::default();
        }
        PointerSource {
            offset: offset.try_into().ok(),
            table_offset: self.loads[base].offset,
        }
    }

    fn note_branch(&mut self, target: u64) {
        if self.found.branch_out(target).is_some() {
            let callee = (self.found.function_at(target)).or_else(|| self.behind_veneer(target));
            self.found.code.callees.extend(callee);
        }
    }

    /// A module reaches a far function through `adrp x16; add x16, x16; br x16`.
    fn behind_veneer(&self, address: u64) -> Option<usize> {
        let mut bytes = [0; 12];
        self.text.read(address, &mut bytes)?;
        let [page, offset, jump] = words(&bytes)[..] else {
            return None;
        };
        let target = page.page(address)?.wrapping_add_signed(offset.addend()?);
        (self.found.function_at(target)).filter(|_| jump.is_indirect_branch())
    }

    /// An errno is moved into place, or computed from a condition, as in `csetm; and #-ENOENT`.
    fn note_constants(&mut self, word: Word) {
        self.condition_age = self.condition_age.saturating_add(1);
        let after_condition = self.condition_age <= CONDITION_LIFETIME;
        let errors = &mut self.found.code.errors;
        let copies_sign = word.is(0xffff_fc00, 0x131f_7c00) || word.is(0xffff_fc00, 0x937f_fc00);
        if word.is(0x7fe0_0000, 0x1280_0000) {
            // movn, which is how every small negative number is written.
            errors.extend(errno_in(!i64::from(word.field(5, 16))));
        } else if word.is(0x7fff_0c00, 0x5a9f_0000) {
            // csinv with zero, which gives -1 or something else.
            errors.push(libc::EPERM as u16);
            (self.condition_age, self.mask) = (0, 0);
        } else if word.is(0x7fff_0fe0, 0x1a9f_07e0) || copies_sign {
            // cset, or asr by all but one bit.
            (self.condition_age, self.mask) = (0, 0);
        } else if let Some(mask) = word.logical_mask().filter(|_| after_condition) {
            errors.extend(errno_in(mask));
            self.mask = mask;
        } else if let Some(addend) = word.addend().filter(|_| after_condition)
            && word.register(0) != REGISTER_31
        {
            errors.extend(errno_in(addend));
            errors.extend(errno_in(addend.wrapping_add(self.mask)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::testing::Program;

    /// The bytes are as clang's assembler gives them.
    #[test]
    fn finds_callees_slots_callbacks_and_errors() {
        let mut program = Program::default();
        for name in ["callee", "far", "callback", "last_of_a_module"] {
            program.function(name, "c0035fd6");
        }
        program.bytes("10000090 10120091 00021fd6"); // A veneer to `far`.
        let start = program.function("f", "5f2403d5 e9031eaa 1f2003d5"); // bti c; the ftrace site
        program.bytes("21ec7c92 1f080031"); // and x1, x1, #-16; cmn w0, #2
        program.bytes("021440f9 439041a9"); // ldr x2, [x0, #40]; ldp x3, x4, [x2, #24]
        program.bytes("e50304aa a0003fd6"); // mov x5, x4; blr x5
        program.bytes("f0ffff97 40000034 f2ffff17"); // bl callee; cbz w0, .+8; b veneer
        program.bytes("01000090 21200091"); // adrp x1, callback; add x1, x1, :lo12:callback
        program.bytes("80018012 a0028092"); // mov w0, #-EACCES; mov x0, #-EINVAL
        program.bytes("e0039f5a 00741e12"); // csetm w0, ne; and w0, w0, #-EINTR
        program.bytes("e0179f1a 00440051 c0035fd6"); // cset w0, eq; sub w0, w0, #EEXIST; ret
        program.bytes("60058012 0080ffff"); // An address whose low half reads as mov w0, #-44.
        program.function("end", "c0035fd6");

        let symbols = program.symbols();
        let code = scan(symbols.index_at(start).unwrap(), &symbols, &program);
        assert!(code.traceable);
        assert_eq!((code.callees, code.callbacks), (vec![0, 1], vec![2]));
        assert_eq!(
            code.indirect_calls,
            [PointerSource {
                offset: Some(32),
                table_offset: Some(40)
            }]
        );
        assert_eq!(code.errors, [1, 4, 13, 17, 22]);
        assert!(!scan(0, &symbols, &program).traceable);
    }
}
