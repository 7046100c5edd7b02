//! Reads the kernel's machine code, from the running kernel or from the copy in a snapshot.

use std::cell::RefCell;

use iced_x86::{Instruction, Mnemonic, OpKind};

use crate::wire::evidence::{TEXT_CHUNK, TextChunks};

pub trait Text {
    /// Fills `buffer` with the bytes at `address`, if they are all there.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;
}

/// Fills `buffer` from the chunks that `chunk` gives for aligned addresses.
fn read_chunks(
    address: u64,
    buffer: &mut [u8],
    mut chunk: impl FnMut(u64) -> Option<[u8; TEXT_CHUNK]>,
) -> Option<()> {
    let mut done = 0;
    while done < buffer.len() {
        let at = address.checked_add(done as u64)?;
        let skip = at as usize % TEXT_CHUNK;
        let len = (TEXT_CHUNK - skip).min(buffer.len() - done);
        buffer[done..done + len].copy_from_slice(&chunk(at - skip as u64)?[skip..skip + len]);
        done += len;
    }
    Some(())
}

impl Text for TextChunks {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        read_chunks(address, buffer, |start| self.0.get(&start).copied())
    }
}

/// Keeps whatever is read through it.
pub(super) struct Copier<'a, T> {
    pub original: &'a T,
    pub copy: RefCell<TextChunks>,
}

impl<T: Text> Text for Copier<'_, T> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let copy = &mut self.copy.borrow_mut().0;
        read_chunks(address, buffer, |start| {
            copy.get(&start).copied().or_else(|| {
                let mut chunk = [0; TEXT_CHUNK];
                self.original.read(start, &mut chunk)?;
                Some(*copy.entry(start).or_insert(chunk))
            })
        })
    }
}

/// The signed number that an instruction brings to its result: negated for `sub`, and the
/// displacement for `lea`.
pub fn constant(instruction: &Instruction) -> Option<i64> {
    if instruction.mnemonic() == Mnemonic::Lea {
        return Some((instruction.memory_displacement32() as i32).into());
    }
    if instruction.op_count() != 2 {
        return None;
    }
    let value = match instruction.op1_kind() {
        OpKind::Immediate32 => (instruction.immediate32() as i32).into(),
        OpKind::Immediate8to32
        | OpKind::Immediate8to64
        | OpKind::Immediate32to64
        | OpKind::Immediate64 => instruction.immediate(1) as i64,
        _ => return None,
    };
    Some(if instruction.mnemonic() == Mnemonic::Sub {
        value.wrapping_neg()
    } else {
        value
    })
}
