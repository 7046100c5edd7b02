//! A compiler's unwind table is the truth about its code, so each call in a C library is a test case.

use std::fs::File;
use std::path::Path;

use proptest::prelude::*;

use super::instruction::{Flow, Text};
use super::outline::Outline;
use super::paths::{Finding, Paths};
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::native::registers::{ARM64, Abi, I386, Registers, X86_64};
use crate::stacks::native::stack_memory::StackMemory;
use crate::stacks::native::unwind_table::UnwindTable;

const CALLS_PER_SAMPLE: usize = 7;
const SP: u64 = 0x1000;
const FP: u64 = 0x10_0000;

#[derive(Debug, Default)]
struct Score {
    right: usize,
    unknown: usize,
    /// The return addresses, in hexadecimal.
    wrong: Vec<String>,
}

/// Reads the code at a sample of the calls, knowing only the symbols that a stripped file keeps.
fn score(path: &str, abi: &'static Abi) -> Score {
    let file = File::open(path).unwrap();
    let elf = Elf::parse(&file).unwrap();
    let table = UnwindTable::load(&elf, None, &mut Budget::new(0));
    let first = elf.section_address(".text").unwrap();
    let range = elf
        .code_ranges()
        .into_iter()
        .find(|range| range.contains(&first))
        .unwrap();
    let bytes = elf
        .segments
        .read(&file, range.start, range.end - range.start)
        .unwrap();
    let text = Text {
        abi,
        start: range.start,
        bytes,
    };
    let symbols = elf.symbols(".dynsym").unwrap_or_default().all;
    let functions = symbols.iter().filter(|symbol| symbol.is_function);
    let outline = Outline::of(&text, functions.map(|symbol| symbol.address).collect());

    // Each word of this stack holds its own address.
    let word = usize::from(abi.word);
    let words = (0..2 * FP).step_by(word);
    let bytes: Vec<u8> = words
        .flat_map(|at| at.to_le_bytes().into_iter().take(word))
        .collect();
    let mut stack = StackMemory::default();
    stack.pieces[0].1 = &bytes;

    let mut address = first;
    let instructions = std::iter::from_fn(|| {
        let instruction = text.decode(address, None)?;
        address += instruction.length;
        Some((address, instruction.flow))
    });
    let calls = instructions.filter(|(_, flow)| matches!(flow, Flow::Call(_)));
    let mut score = Score::default();
    for (address, _) in calls.step_by(CALLS_PER_SAMPLE) {
        let mut registers = Registers::new(abi, 0..);
        registers.set(abi.sp, Some(SP));
        registers.set(abi.fp, Some(FP));
        let Some(rule) = table.rule(address - 1).filter(|rule| !rule.is_outermost) else {
            continue;
        };
        let Some(truth) = table.apply(&rule, &registers, &stack) else {
            continue;
        };
        // A call overwrites the link register, so such a table is itself wrong.
        if truth.ip() == registers.link() {
            continue;
        }
        // A function may keep a frame pointer that its table has no need of.
        let needs_fp = truth.sp() > Some(FP);
        if !needs_fp {
            registers.set(abi.fp, truth.fp());
        }
        let found = match Paths::new(&text, &outline).find(address, true) {
            None => {
                score.unknown += 1;
                continue;
            }
            Some(Finding::Outermost) => None,
            Some(Finding::Caller(recipe)) => recipe.apply(&registers, &stack),
        };
        match found.map(|found| (found.ip(), found.sp())) {
            // The table does not say how far apart the two pointers are, so there is nothing to compare.
            Some((_, sp)) if needs_fp && sp < Some(FP) => {}
            found if found == Some((truth.ip(), truth.sp())) => score.right += 1,
            _ => score.wrong.push(format!("{address:x}")),
        }
    }
    score
}

/// `places` are where Debian has this library on a machine of its own kind, and on the other.
#[track_caller]
fn assert_agreement(places: [&str; 2], abi: &'static Abi, percent: usize) {
    let Some(path) = places.into_iter().find(|path| Path::new(path).exists()) else {
        return eprintln!("cannot run: there is no {}", places[0]);
    };
    let score = score(path, abi);
    println!("{path}: {score:?}");
    let Score {
        right,
        unknown,
        wrong,
    } = &score;
    assert!(wrong.is_empty() && *right > 500, "{path}: {score:?}");
    assert!(
        right * 100 >= (right + unknown) * percent,
        "{path}: {score:?}"
    );
}

#[test]
fn the_code_of_x86_64_s_libc_agrees_with_its_table() {
    assert_agreement(
        [
            "/lib/x86_64-linux-gnu/libc.so.6",
            "/usr/x86_64-linux-gnu/lib/libc.so.6",
        ],
        &X86_64,
        94,
    );
}

#[test]
fn and_so_does_that_of_i386() {
    assert_agreement(
        ["/lib32/libc.so.6", "/usr/i686-linux-gnu/lib/libc.so.6"],
        &I386,
        90,
    );
}

#[test]
fn and_that_of_arm64() {
    assert_agreement(
        [
            "/lib/aarch64-linux-gnu/libc.so.6",
            "/usr/aarch64-linux-gnu/lib/libc.so.6",
        ],
        &ARM64,
        94,
    );
}

proptest! {
    #[test]
    fn no_code_causes_a_panic(
        bytes in prop::collection::vec(any::<u8>(), 1..256),
        start in prop::sample::select(vec![0, 4096, u64::MAX - 256]),
        abi in 0..3_usize,
    ) {
        let text = Text { abi: [&X86_64, &I386, &ARM64][abi], start, bytes };
        let outline = Outline::of(&text, vec![start]);
        let stack = StackMemory::default();
        for address in start..start + text.bytes.len() as u64 {
            for is_return in [false, true] {
                if let Some(Finding::Caller(recipe)) = Paths::new(&text, &outline).find(address, is_return) {
                    // With no stack to read, only a register can hold the return address.
                    let registers = Registers::new(text.abi, std::iter::repeat(0));
                    let ip = recipe.formula(text.abi.ip).unwrap();
                    let is_in_register = ip.offset_from(ip.register).is_some();
                    prop_assert!(is_in_register || recipe.apply(&registers, &stack).is_none());
                }
            }
        }
    }
}

#[test]
fn the_windows_of_many_binaries_share_one_limit() {
    let reads = std::cell::Cell::new(0);
    let look = |windows: &super::Windows| {
        windows.around(&X86_64, 0, 0..super::PART, |range| {
            reads.set(reads.get() + 1);
            Some(vec![0; range.end as usize])
        });
    };
    let fitting = super::MAX_KEPT_SIZE / super::PART as usize;
    let binaries: Vec<_> = (0..=fitting).map(|_| super::Windows::default()).collect();
    binaries.iter().for_each(look);
    binaries[1..].iter().for_each(look);
    assert_eq!(reads.get(), fitting + 1);
    look(&binaries[0]);
    assert_eq!(reads.get(), fitting + 2);
}
