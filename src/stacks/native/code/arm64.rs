//! The instructions of arm64, by the encodings of the Arm Architecture Reference Manual.

use super::instruction::{Effect, Flow, Instruction};
use crate::stacks::files::value_at;

/// This number means the stack pointer in some fields, and a register of zeros in the others.
const SP_OR_ZERO: u8 = 31;
const NOP: u32 = 0xd503_201f;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn field(self, lowest: u32, width: u32) -> i64 {
        i64::from(self.0 >> lowest & ((1 << width) - 1))
    }

    fn signed(self, lowest: u32, width: u32) -> i64 {
        self.field(lowest, width) << (64 - width) >> (64 - width)
    }

    fn has(self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    fn register(self, lowest: u32) -> u8 {
        self.field(lowest, 5) as u8
    }

    /// `None` for the register of zeros.
    fn general(self, lowest: u32) -> Option<u8> {
        Some(self.register(lowest)).filter(|&number| number != SP_OR_ZERO)
    }
}

pub(super) fn decode(
    bytes: &[u8],
    address: u64,
    effects: Option<&mut Vec<Effect>>,
) -> Option<Instruction> {
    let word = Word(value_at(bytes, 0)?);
    if let Some(effects) = effects {
        if word.is(0x0a00_0000, 0x0800_0000) {
            add_transfer(word, effects);
        } else {
            effects.extend(computation(word));
        }
    }
    Some(Instruction {
        length: 4,
        flow: flow(word, address),
        mentions: value_at(bytes, 4).and_then(|next| computed_address(word, Word(next), address)),
    })
}

fn flow(word: Word, address: u64) -> Flow {
    let target = |lowest, width| address.wrapping_add_signed(4 * word.signed(lowest, width));
    match word.0 {
        NOP => Flow::Padding,
        _ if word.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
        _ if word.is(0xfc00_0000, 0x9400_0000) => Flow::Call(Some(target(0, 26))),
        // b.cond, then cbz and cbnz.
        _ if word.is(0xff00_0000, 0x5400_0000) || word.is(0x7e00_0000, 0x3400_0000) => {
            Flow::Branch(target(5, 19))
        }
        // tbz and tbnz.
        _ if word.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
        // blr and ret, with their forms that authenticate.
        _ if word.is(0xfeff_f000, 0xd63f_0000) => Flow::Call(None),
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Flow::Return,
        // `br x17` ends an entry of the procedure linkage table.
        0xd61f_0220 => Flow::Leave,
        _ if word.is(0xfe00_0000, 0xd600_0000) => Flow::Computed,
        // brk, hlt and udf.
        _ if word.is(0xffe0_0000, 0xd420_0000)
            || word.is(0xffe0_0000, 0xd440_0000)
            || word.is(0xffff_0000, 0) =>
        {
            Flow::Trap
        }
        _ => Flow::Next,
    }
}

/// What `adrp` and the `add` that follows it compute.
fn computed_address(first: Word, second: Word, address: u64) -> Option<u64> {
    let is_pair = first.is(0x9f00_0000, 0x9000_0000)
        && second.is(0xffc0_0000, 0x9100_0000)
        && second.register(5) == first.register(0);
    let pages = first.signed(5, 19) << 2 | first.field(29, 2);
    is_pair.then(|| (address & !0xfff).wrapping_add_signed((pages << 12) + second.field(10, 12)))
}

/// The effect of an instruction that does not touch memory.
fn computation(word: Word) -> Option<Effect> {
    let (to, from, by) = (word.register(0), word.register(5), word.register(16));
    let sign = if word.has(30) { -1 } else { 1 };
    Some(match word.0 {
        // add and sub, with a number.
        _ if word.is(0xbf80_0000, 0x9100_0000) => {
            let amount = sign * (word.field(10, 12) << (12 * word.field(22, 1)));
            Effect::Add { to, from, amount }
        }
        // add and sub, with a whole register, in the form that can name the stack pointer.
        _ if word.is(0xbfe0_fc00, 0x8b20_6000) && by != SP_OR_ZERO => {
            Effect::AddRegister { to, from, by, sign }
        }
        // mov, between registers.
        _ if word.is(0xffe0_ffe0, 0xaa00_03e0) => match (word.general(0)?, word.general(16)) {
            (to, Some(from)) => Effect::Add {
                to,
                from,
                amount: 0,
            },
            (to, None) => Effect::SetNumber { to, number: 0 },
        },
        // movz.
        _ if word.is(0x7f80_0000, 0x5280_0000) => Effect::SetNumber {
            to: word.general(0)?,
            number: word.field(5, 16) << (16 * word.field(21, 2)),
        },
        // The rest of what can set the stack pointer: other forms of add and sub, logic with a number
        // that sets no flags, and the addvl and addpl of scalable vectors.
        _ if word.is(0x3f00_0000, 0x1100_0000)
            || word.is(0x3fe0_0000, 0x0b20_0000)
            || (word.is(0x1f80_0000, 0x1200_0000) && word.field(29, 2) != 3)
            || word.is(0xffa0_f000, 0x0420_5000) =>
        {
            Effect::Forget(to)
        }
        // A conditional comparison has flags where others have their result.
        _ if word.is(0x1fe0_0000, 0x1a40_0000) => return None,
        // svc.
        _ if word.is(0xffe0_001f, 0xd400_0001) => Effect::Forget(0),
        // Other arithmetic, then mrs.
        _ if word.is(0x1c00_0000, 0x1000_0000)
            || word.is(0x0e00_0000, 0x0a00_0000)
            || word.is(0xfff0_0000, 0xd530_0000) =>
        {
            Effect::Forget(word.general(0)?)
        }
        _ => return None,
    })
}

/// A load or a store of one or two registers, at a fixed offset from another.
struct Transfer {
    count: usize,
    offset: i64,
    /// What is added to the base afterwards.
    advance: i64,
    is_load: bool,
    /// It moves all 64 bits of general registers.
    is_whole: bool,
}

impl Transfer {
    fn of(word: Word) -> Option<Self> {
        const AFTER: i64 = 1;
        const BEFORE: i64 = 3;
        let (size, is_vector) = (word.field(30, 2), word.has(26));
        let is_pair = word.is(0x3a00_0000, 0x2800_0000);
        let (amount, indexing) = if is_pair {
            let scale = if is_vector { 2 + size } else { 2 + size / 2 };
            (word.signed(15, 7) << scale, word.field(23, 2))
        } else if word.is(0x3b20_0000, 0x3800_0000) {
            (word.signed(12, 9), word.field(10, 2))
        } else if word.is(0x3b00_0000, 0x3900_0000) {
            (word.field(10, 12) << size, 0)
        } else {
            return None;
        };
        Some(Self {
            count: 1 + usize::from(is_pair),
            offset: if indexing == AFTER { 0 } else { amount },
            advance: if matches!(indexing, AFTER | BEFORE) {
                amount
            } else {
                0
            },
            is_load: word.has(22) || (!is_pair && word.has(23)),
            is_whole: if is_pair {
                size == 2
            } else {
                size == 3 && !word.has(23)
            },
        })
    }
}

fn add_transfer(word: Word, effects: &mut Vec<Effect>) {
    let (base, is_vector) = (word.register(5), word.has(26));
    let Some(transfer) = Transfer::of(word) else {
        // The other forms build no frame. Some store their register, which is then forgotten in vain.
        effects.extend(word.general(0).filter(|_| !is_vector).map(Effect::Forget));
        return;
    };
    let first = effects.len();
    let registers = [word.general(0), word.general(10)];
    let count = if is_vector { 0 } else { transfer.count };
    for (register, offset) in registers.into_iter().zip([0, 8]).take(count) {
        let offset = transfer.offset + offset;
        effects.extend(match (transfer.is_load, transfer.is_whole) {
            (true, true) => register.map(|to| Effect::Load { to, base, offset }),
            (true, false) => register.map(Effect::Forget),
            (false, true) => Some(Effect::Store {
                from: register,
                base,
                offset,
            }),
            (false, false) => None,
        });
    }
    // The base must keep its value until both of a pair have been loaded.
    if registers[0] == Some(base) {
        effects[first..].reverse();
    }
    if transfer.advance != 0 {
        effects.push(Effect::Add {
            to: base,
            from: base,
            amount: transfer.advance,
        });
    }
}
