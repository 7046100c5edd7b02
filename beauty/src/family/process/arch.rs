//! What only one architecture has: segments, register state and I/O ports on x86, and the private
//! calls of 32-bit Arm.

use crate::generated::process::{ARCH_PRCTL_CODES, XFEATURE_MASKS, XFEATURES};
use crate::prelude::*;

/// `struct user_desc`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Segment {
    entry_number: u32,
    base_addr: u32,
    limit: u32,
    bits: u32,
}

/// The bit fields and their widths. Only 64-bit code has the last.
#[rustfmt::skip]
const SEGMENT_BITS: [(&str, u32); 7] = [
    ("seg_32bit", 1), ("contents", 2), ("read_exec_only", 1), ("limit_in_pages", 1),
    ("seg_not_present", 1), ("useable", 1), ("lm", 1),
];

impl Struct for Segment {
    layouts!(Same);

    fn decode(&self, cx: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("entry_number").id(self.entry_number);
            for (name, value) in [("base_addr", self.base_addr), ("limit", self.limit)] {
                match (out.shows(Part::Strace), value) {
                    (false, _) => out.field(name).hex(value),
                    (true, 0) => out.field(name).symbol("00000000"),
                    (true, _) => out.field(name).word(format_args!("{value:#08x}")),
                }
            }
            let count = SEGMENT_BITS.len() - usize::from(cx.abi() == Abi::I386);
            let mut bits = self.bits;
            for &(name, width) in &SEGMENT_BITS[..count] {
                out.field(name).uint(bits & ((1 << width) - 1));
                bits >>= width;
            }
        });
    }
}

/// The kernel writes the entry that it chose into the argument.
const CHOSEN_ENTRY: Arg = &Custom {
    capture: |asm, _| output::<Uint>().capture(asm, Reg::arg(0)),
    decode: |cx, result, out| {
        out.uint(result);
        if let Some(Uint(entry)) = Uint::read(cx, When::Exit, cx.arg(0)) {
            out.group(Group::Aside, |out| out.field("entry_number").uint(entry));
        }
    },
};

const WANTED_SEGMENT: Arg = &Custom {
    capture: |asm, address| {
        input::<Uint>().capture(asm, address);
        output::<Segment>().capture(asm, address);
    },
    decode: |cx, address, out| match (cx.result(), Uint::read(cx, When::Entry, address)) {
        (None, Some(Uint(entry))) => out.record(|out| {
            out.field("entry_number").id(entry);
            out.more();
        }),
        _ => write_struct::<Segment>(cx, When::Exit, address, out),
    },
};

const LDT_ENTRY: Arg = &switch(
    2,
    &[(&[size_of::<Segment>() as u64], &input::<Segment>())],
    ADDRESS,
)
.mask(u64::MAX);

/// The kernel leaves the upper half of this result zero, so an error looks like a large number.
const LDT_RESULT: Arg = &Scalar(|_, result, out| {
    let error = u16::try_from((result as u32).wrapping_neg())
        .ok()
        .and_then(crate::errno::find);
    match error.filter(|_| out.shows(Part::Text)) {
        Some(error) => out.word(format_args!("{result} {} ({})", error.name, error.message)),
        None => out.uint(result),
    }
});

scalar!(Features(u64), Same, |features, out| {
    if !out.shows(Part::Strace) {
        return out.flags(&XFEATURE_MASKS, features);
    }
    out.hex(features);
    if features != 0 {
        out.group(Group::Comment, |out| out.flags(&XFEATURE_MASKS, features));
    }
});

const FEATURE: Arg = &Always(&Scalar(|_, feature, out| {
    out.numbered(&XFEATURES, feature, Leaf::Hex(feature));
}));

#[rustfmt::skip]
const OPERAND: Arg = &switch(0, &[
    (values!(ARCH_PRCTL_CODES: ARCH_SET_FS ARCH_SET_GS), &Scalar(|_, base, out| match base {
        0 => out.hex(base),
        _ => out.address(base),
    })),
    (values!(ARCH_PRCTL_CODES: ARCH_GET_FS ARCH_GET_GS), &output::<Address>()),
    (values!(ARCH_PRCTL_CODES: ARCH_GET_CPUID), UNUSED),
    (values!(ARCH_PRCTL_CODES: ARCH_GET_XCOMP_SUPP ARCH_GET_XCOMP_PERM ARCH_GET_XCOMP_GUEST_PERM), &output::<Features>()),
    (values!(ARCH_PRCTL_CODES: ARCH_REQ_XCOMP_PERM ARCH_REQ_XCOMP_GUEST_PERM), FEATURE),
], HEX_LONG);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("arch_prctl", NO_CLASS, &[&one_of(&ARCH_PRCTL_CODES), OPERAND]),
    row("modify_ldt", NO_CLASS, &[INT, LDT_ENTRY]).returns(LDT_RESULT).partial("entries that are read are not decoded"),
    row("set_thread_area", NO_CLASS, &[&input::<Segment>().overwritten()]).params(&["u_info"]).returns(CHOSEN_ENTRY),
    row("get_thread_area", NO_CLASS, &[WANTED_SEGMENT]).params(&["u_info"]),
    row("iopl", NO_CLASS, &[INT]),
    row("ioperm", NO_CLASS, &[HEX_LONG, HEX_LONG]),
    row("uretprobe", NO_CLASS, &[]),
    row("uprobe", NO_CLASS, &[]).partial("strace 7.2 does not know its name"),

    row("set_tls", NO_CLASS, &[ADDRESS]),
    row("get_tls", NO_CLASS, &[]).returns(ADDRESS),
    row("cacheflush", MEMORY, &[ADDRESS, ADDRESS, HEX]),
    row("breakpoint usr26 usr32", NO_CLASS, &[]),
    row("pciconfig_iobase pciconfig_read pciconfig_write", NO_CLASS, &[HEX_LONG, HEX_LONG, HEX_LONG])
        .partial("the arguments are numbers"),
];
