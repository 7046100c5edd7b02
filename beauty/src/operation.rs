//! io_uring's requests, each described as the syscall that it stands for.
//!
//! An operation has a number of its own below zero. That number means something only to a call whose
//! [`Snapshot`](crate::Snapshot) says that it is an operation.

mod opcodes;

use std::sync::OnceLock;

use crate::abi::Abi;
use crate::call::Call;
use crate::kind::{ADDRESS, HEX_LONG, INT, LONG, UINT, ULONG};
use crate::registry::{Syscall, syscall, syscalls};
use crate::row::{NO_CLASS, Row, row};
pub use opcodes::{Field, Opcode, Traits};
use opcodes::{KNOWN, RAW_FIELDS};

use crate::generated::io_uring::OPERATIONS;

pub const OPCODES: usize = 256;
/// An `fsync` that has this flag is an `fdatasync`, which has the number after all opcodes.
const DATASYNC: u64 = 1;
const FSYNC: u8 = 3;
const FDATASYNC: usize = 2 * OPCODES;

static RAW: Row = row("", NO_CLASS, &[INT, ULONG, ADDRESS, UINT, HEX_LONG, UINT]).params(&[
    "fd",
    "off",
    "addr",
    "len",
    "op_flags",
    "file_index",
]);

/// The place of each in a table is its opcode, and then come all opcodes again with raw fields.
fn table(abi: Abi) -> &'static [Syscall] {
    static TABLES: [OnceLock<Vec<Syscall>>; Abi::ALL.len()] = [const { OnceLock::new() }; _];
    TABLES[abi as usize].get_or_init(|| {
        let raw = |opcode: usize| {
            let name = match OPERATIONS.name(opcode as u64) {
                Some(name) => name[OPERATIONS.prefix.len()..].to_lowercase(),
                None => format!("opcode_{opcode}"),
            };
            // The tables are built once and never dropped.
            Syscall::of_row(abi, name.leak(), &RAW)
        };
        let borrowed = |opcode: &Opcode| {
            let lender = syscalls(abi).find(|syscall| syscall.name() == opcode.lender)?;
            let values = (opcode.by_value.iter()).map(|&index| (index, LONG));
            Some(lender.renamed(opcode.name, values))
        };
        let decoded = (0..OPCODES).map(|code| {
            let known = opcode(code as u8).and_then(borrowed);
            known.unwrap_or_else(|| raw(code))
        });
        let fdatasync = borrowed(&opcodes::FDATASYNC);
        let all = decoded.chain((0..OPCODES).map(raw)).chain(fdatasync);
        all.collect()
    })
}

/// `None` for one that is shown by its raw fields.
pub fn opcode(code: u8) -> Option<&'static Opcode> {
    KNOWN.iter().find(|opcode| opcode.code == code)
}

/// The fields of a request that stand as its arguments, where it is not decoded.
pub fn raw_fields() -> [Field; 6] {
    RAW_FIELDS
}

/// The number of a request with this opcode, whose arguments are `args`.
pub fn number(code: u8, is_raw: bool, args: &[u64; 6]) -> i32 {
    let place = match code {
        _ if is_raw => OPCODES + usize::from(code),
        FSYNC if args[1] & DATASYNC != 0 => FDATASYNC,
        _ => code.into(),
    };
    !(place as i32)
}

pub fn described(abi: Abi, nr: i32) -> Option<&'static Syscall> {
    table(abi).get(usize::try_from(!nr).ok()?)
}

/// The numbers of the syscalls that select the operation `nr`. One with raw fields has none.
pub fn selectors(abi: Abi, nr: i32) -> &'static [i32] {
    static TABLES: [OnceLock<Vec<Vec<i32>>>; Abi::ALL.len()] = [const { OnceLock::new() }; _];
    let of = |opcode: &Opcode| {
        let names = [opcode.name, opcode.lender];
        let named = syscalls(abi).filter(|syscall| names.contains(&syscall.name()));
        named.map(|syscall| syscall.nr() as i32).collect()
    };
    let all = TABLES[abi as usize].get_or_init(|| {
        let mut all = vec![Vec::new(); FDATASYNC];
        KNOWN
            .iter()
            .for_each(|opcode| all[usize::from(opcode.code)] = of(opcode));
        all.push(of(&opcodes::FDATASYNC));
        all
    });
    let place = usize::try_from(!nr).ok();
    place
        .and_then(|place| all.get(place))
        .map_or(&[], Vec::as_slice)
}

/// The numbers that a request with this opcode can get, unless it is raw.
pub fn numbers(code: u8) -> [i32; 2] {
    [[0; 6], [u64::MAX; 6]].map(|args| number(code, false, &args))
}

impl<A: Copy + Into<Abi>> Call<'_, A> {
    /// What it is a call of. `None` for a number that no syscall has.
    #[inline]
    pub fn syscall(&self) -> Option<&'static Syscall> {
        match self.nr {
            nr @ ..0 if self.snapshot.is_operation() => described(self.abi.into(), nr),
            nr => syscall(self.abi, nr),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_opcode_borrows_from_a_syscall_that_both_machines_have() {
        let machines = [Abi::X86_64, Abi::Aarch64];
        for (opcode, abi) in KNOWN.iter().flat_map(|it| machines.map(|abi| (it, abi))) {
            let nr = number(opcode.code, false, &[0; 6]);
            assert_eq!(described(abi, nr).unwrap().name(), opcode.name);
            assert!(!selectors(abi, nr).is_empty(), "{}", opcode.name);
        }
    }
}
