//! Mappings, and their placement on NUMA nodes.

use super::open::HUGE_SHIFT;
use crate::errno::errno_name;
use crate::generated::memory::{
    MADVISE_ADVICE, MBIND_FLAGS, MLOCK_FLAGS, MLOCKALL_FLAGS, MMAP_FLAGS, MMAP_TYPES,
    MOVE_PAGES_FLAGS, MREMAP_FLAGS, MSYNC_FLAGS, PKEY_ACCESS, POLICIES, POLICY_FLAGS,
    POLICY_QUERIES, PROT, SECRET_FLAGS, SHADOW_STACK_FLAGS, USERFAULTFD_FLAGS,
};
use crate::prelude::*;

/// `mmap2` counts in these, whatever the size of a page.
const OFFSET_UNIT: u64 = 4096;
const PROTECTION: Arg = &Always(&Scalar(|cx, bits, out| write_rights(&PROT, cx, bits, out)));
const KEY_RIGHTS: Arg = &Scalar(|cx, bits, out| write_rights(&PKEY_ACCESS, cx, bits, out));
const ADVICE: Arg = &Always(&one_of(&MADVISE_ADVICE));
const PAGE_OFFSET: Arg = &Scalar(|_, pages, out| out.hex(pages.wrapping_mul(OFFSET_UNIT)));
const ANONYMOUS: u64 = value!(MMAP_FLAGS: MAP_ANONYMOUS);
/// An anonymous mapping has no file, whatever number is passed.
const MAPPED: Arg = &switch(3, &[(&[ANONYMOUS], &Always(INT))], FD).mask(ANONYMOUS);
const PAGES: Len = Len::Arg(1);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("brk", MEMORY, &[ADDRESS]).returns(ADDRESS),
    row("mmap", DESC | MEMORY, &[ADDRESS, ULONG, PROTECTION, MAP, MAPPED, HEX_LONG]).returns(ADDRESS),
    row("mmap2", DESC | MEMORY, &[ADDRESS, ULONG, PROTECTION, MAP, MAPPED, PAGE_OFFSET]).returns(ADDRESS)
        .params(&["addr", "len", "prot", "flags", "fd", "off"]),
    row("mmap", DESC | MEMORY, &[&array_in::<Address>(Len::Fixed(6))]).returns(ADDRESS).only_on(Abi::I386)
        .partial("the arguments are an array of numbers"),
    row("mremap", MEMORY, &[ADDRESS, ULONG, ULONG, &flags(&MREMAP_FLAGS).long(), NEW_ADDRESS]).returns(ADDRESS),
    row("munmap mlock munlock munlockall", MEMORY, &[]),
    row("mprotect pkey_mprotect", MEMORY, &[ADDRESS, ULONG, PROTECTION]),
    row("pkey_alloc", NO_CLASS, &[HEX_LONG, KEY_RIGHTS]),
    row("pkey_free", NO_CLASS, &[]),
    row("mseal", MEMORY, &[ADDRESS, ULONG, HEX_LONG]),
    row("msync", MEMORY, &[ADDRESS, ULONG, &flags(&MSYNC_FLAGS)]),
    row("mincore", MEMORY, &[ADDRESS, ULONG, RESIDENCY]),
    row("madvise", MEMORY, &[ADDRESS, ULONG, ADVICE]),
    row("process_madvise", DESC, &[FD, &array_in::<Iovec>(Len::Arg(2)), ULONG, ADVICE, HEX]),
    row("mlock2", MEMORY, &[ADDRESS, ULONG, &flags(&MLOCK_FLAGS)]),
    row("mlockall", MEMORY, &[&flags(&MLOCKALL_FLAGS)]),
    row("remap_file_pages", MEMORY, &[ADDRESS, ULONG, PROTECTION, ULONG, MAP]),
    row("map_shadow_stack", MEMORY, &[ADDRESS, ULONG, &flags(&SHADOW_STACK_FLAGS)]).returns(ADDRESS),
    row("userfaultfd", DESC, &[&flags(&USERFAULTFD_FLAGS)]).opens(ClosesIf(0, O_CLOEXEC)),
    row("memfd_secret", DESC, &[&flags(&SECRET_FLAGS).hint("")]).opens(ClosesIf(0, O_CLOEXEC)),

    row("mbind", MEMORY, &[ADDRESS, ULONG, &Scalar(write_policy), &Nodes(When::Entry, 4), ULONG, &flags(&MBIND_FLAGS)]),
    row("set_mempolicy", MEMORY, &[&Always(POLICY), &Nodes(When::Entry, 2)]),
    row("get_mempolicy", MEMORY,
        &[&output::<Policy>(), &Nodes(When::Exit, 2), ULONG, ADDRESS, &flags(&POLICY_QUERIES).long()]),
    row("set_mempolicy_home_node", MEMORY, &[ADDRESS, ULONG, ULONG, HEX_LONG]),
    row("migrate_pages", MEMORY, &[PID, ULONG, &Nodes(When::Entry, 1), &Nodes(When::Entry, 1)]),
    row("move_pages", MEMORY, &[
        PID, ULONG, &array_in::<Address>(PAGES), &array_in::<Int>(PAGES), &array_out::<PageStatus>(PAGES),
        &flags(&MOVE_PAGES_FLAGS),
    ]),
];

/// strace has no names for the rights that only arm64 has, such as `PROT_BTI`.
fn write_rights(tables: &ByAbi, cx: &Context, bits: u64, out: &mut dyn Sink) {
    let abi = if out.shows(Part::Strace) {
        Abi::X86_64
    } else {
        cx.abi()
    };
    out.flags(tables.on(abi), bits);
}

const MAP: Arg = &Scalar(|cx, value, out| {
    const TYPE_BITS: u64 = 0xf;
    let huge = value as u32 >> HUGE_SHIFT;
    out.group(Group::Flags, |out| {
        out.named(&MMAP_TYPES, value & TYPE_BITS);
        out.all_bits(
            MMAP_FLAGS.on(cx.abi()),
            value & !TYPE_BITS & ((1 << HUGE_SHIFT) - 1),
        );
        if huge != 0 {
            out.word(format_args!("{huge}<<MAP_HUGE_SHIFT"));
        }
    });
});

const NEW_ADDRESS: Arg = &IfAny(
    3,
    value!(MREMAP_FLAGS: MREMAP_MAYMOVE),
    &IfAny(
        3,
        value!(MREMAP_FLAGS: MREMAP_FIXED) | value!(MREMAP_FLAGS: MREMAP_DONTUNMAP),
        ADDRESS,
    ),
);

/// Gives `build` the number of units of `1 << shift` that hold `amount + extra`.
fn units(asm: &mut Asm, amount: Reg, extra: i64, shift: u32, build: impl FnOnce(&mut Asm, Reg)) {
    asm.with_temp(|asm, count| {
        asm.set(count, amount, 1, extra + (1 << shift) - 1);
        asm.bits(count, count, shift, u64::MAX);
        build(asm, count);
    });
}

scalar!(Resident(u8), Same, |bits, out| out.uint(bits & 1));

const RESIDENCY: Arg = &Custom {
    capture: |asm, vector| {
        asm.on_success(|asm| {
            units(
                asm,
                Reg::arg(1),
                0,
                asm.page_size().ilog2(),
                |asm, pages| asm.buffer(vector, pages),
            )
        });
    },
    decode: |cx, vector, out| match cx.result() {
        Some(_) => write_array::<Resident>(
            cx,
            When::Exit,
            vector,
            cx.arg(1).div_ceil(cx.layouts.page_size()),
            out,
        ),
        None if vector != 0 && cx.arg(1) == 0 && out.shows(Part::Strace) => out.list(|_| {}),
        None => out.address(vector),
    },
};

const POLICY: Arg = &Scalar(|cx, value, out| write_policy(cx, (value as u32).into(), out));

fn write_policy(_: &Context, value: u64, out: &mut dyn Sink) {
    let flags = POLICY_FLAGS
        .entries
        .iter()
        .fold(0, |all, entry| all | entry.0)
        & value;
    out.group(Group::Flags, |out| match POLICIES.name(value & !flags) {
        None if flags != 0 => out.all_bits(&POLICY_FLAGS, value),
        _ => {
            out.named(&POLICIES, value & !flags);
            out.all_bits(&POLICY_FLAGS, flags);
        }
    });
}

scalar!(Policy(u32), Same, |policy, out| out
    .named(&POLICIES, policy));

scalar!(
    /// A node, or why the page is on none.
    PageStatus(i32), Same,
    |status, out| match u16::try_from(-i64::from(status)).ok().and_then(errno_name) {
        Some(name) => out.word(format_args!("-{name}")),
        None => out.int(status),
    }
);

/// A bit mask of nodes. The argument of this index is one more than its number of bits.
struct Nodes(When, u8);

impl Kind for Nodes {
    fn capture(&self, asm: &mut Asm, mask: Reg) {
        let shift = (asm.word() * 8).ilog2();
        asm.at(self.0, |asm| {
            units(asm, Reg::arg(self.1), -1, shift, |asm, count| {
                capture_array::<Ulong>(asm, mask, count)
            });
        });
    }

    fn decode(&self, cx: &Context, mask: u64, out: &mut dyn Sink) {
        let word = cx.abi().word() as usize;
        let count = cx.arg(self.1).saturating_sub(1).div_ceil(word as u64 * 8);
        let is_empty = cx.arg(self.1) == 0 && out.shows(Part::Strace);
        match (cx.has(self.0) || is_empty) && cx.arg(self.1) != 1 {
            true => write_elements(
                cx,
                self.0,
                (mask, count),
                out,
                |out, Ulong(bits)| match bits {
                    _ if out.shows(Part::Native) => out.hex(bits),
                    0 => out.word(format_args!("{bits:0width$}", width = 2 * word)),
                    _ => out.word(format_args!("{bits:#0width$x}", width = 2 * word)),
                },
            ),
            false => out.address(mask),
        }
    }
}
