//! Restartable sequences.

use std::mem::offset_of;

use crate::generated::process::{RSEQ_CPU_STATES, RSEQ_FLAGS, RSEQ_SECTION_FLAGS};
use crate::prelude::*;

/// The size of the first version, and the alignment that the kernel asks for.
const LEAST: u64 = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Area {
    cpu_id_start: u32,
    cpu_id: u32,
    section: u64,
    flags: u32,
    node_id: u32,
    mm_cid: u32,
    request: u8,
    granted: u8,
    slice_reserved: u16,
}

const SECTION: Fields = fields_in(&[
    field("version", 4, UINT),
    field("flags", 4, const { &flags(&RSEQ_SECTION_FLAGS) }),
    field("start_ip", 8, HEX_LONG),
    field("post_commit_offset", 8, HEX_LONG),
    field("abort_ip", 8, HEX_LONG),
]);

fn capture(asm: &mut Asm, address: Reg) {
    asm.before_overwrite(|asm| {
        Len::Int(1).with_reg(asm, |asm, size| {
            asm.array(address, size, 1, LEAST as u32 + 1)
        })
    });
    asm.member(address, offset_of!(Area, section), 8, |asm, section| {
        SECTION.capture(asm, section);
    });
}

fn decode(cx: &Context, address: u64, out: &mut dyn Sink) {
    let bytes = cx.bytes(When::Entry, address, (cx.arg(1) as u32).into());
    let bytes = bytes.filter(|_| address.is_multiple_of(LEAST));
    let Some((area, bytes)) = bytes.and_then(pod::<Area>).zip(bytes) else {
        return out.address(address);
    };
    out.record(|out| {
        for (name, cpu) in [("cpu_id_start", area.cpu_id_start), ("cpu_id", area.cpu_id)] {
            match RSEQ_CPU_STATES.name(cpu.into()) {
                Some(_) => {
                    out.field(name).stands_for(Leaf::Int((cpu as i32).into()));
                    out.named(&RSEQ_CPU_STATES, cpu);
                }
                None => out.field(name).uint(cpu),
            }
        }
        SECTION.decode(cx, area.section, out.field("rseq_cs"));
        if cx.bytes(When::Entry, area.section, 1).is_some() {
            out.group(Group::Comment, |out| out.address(area.section));
        }
        out.field("flags").flags(&RSEQ_SECTION_FLAGS, area.flags);
        members!(out.uint, area: node_id mm_cid);
        out.field("slice_ctrl").record(|out| {
            members!(out.uint, area: request granted);
            out.only(Part::Strace, |out| {
                out.field("__reserved").hex(area.slice_reserved);
            });
        });
        out.only(Part::Strace, |out| {
            out.field("__reserved")
                .hex(unsigned(&bytes[size_of::<Area>()..]));
        });
    });
}

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("rseq", NO_CLASS, &[&Custom { capture, decode }, UINT, &flags(&RSEQ_FLAGS), HEX]),
    row("rseq_slice_yield", NO_CLASS, &[]),
];
