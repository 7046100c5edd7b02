//! Requests on any descriptor, on files and on block devices.

use super::{BeyondStrace, Cases, CasesByAbi};
use crate::generated::ioctl::{FILE, INODE_FLAGS, TTY};
use crate::prelude::*;

scalar!(InodeFlags(u32), Same, |value, out| out
    .flags(&INODE_FLAGS, value));

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CloneRange {
    source: i64,
    source_offset: u64,
    length: u64,
    offset: u64,
}

impl Struct for CloneRange {
    layouts!(Same);

    fn capture_members(asm: &mut Asm, address: Reg) {
        asm.member(address, 0, 4, Asm::fd);
    }

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("src_fd").fd(self.source as i32);
            out.field("src_offset").uint(self.source_offset);
            out.field("src_length").uint(self.length);
            out.field("dest_offset").uint(self.offset);
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct TrimRange {
    start: u64,
    length: u64,
    least: u64,
}

impl Struct for TrimRange {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("start").hex(self.start);
            out.field("len").uint(self.length);
            out.field("minlen").uint(self.least);
        });
    }
}

#[rustfmt::skip]
pub const CASES: Cases = &[
    (values!(TTY: FIOCLEX FIONCLEX), UNUSED),
    (values!(TTY: FIONBIO FIOASYNC), &input::<Int>()),
    (values!(TTY: FIONREAD), &output::<Int>()),
    (values!(FILE: FIGETBSZ), &BeyondStrace(&output::<Int>())),
    (values!(FILE: FICLONE), FD),
    (values!(FILE: FICLONERANGE), &input::<CloneRange>()),
    (values!(FILE: FITRIM), &input::<TrimRange>().overwritten()),
    (values!(FILE: FIFREEZE FITHAW BLKRRPART BLKFLSBUF BLKTRACESTART BLKTRACESTOP BLKTRACETEARDOWN), UNUSED),
    (values!(FILE: BLKROGET BLKSSZGET BLKALIGNOFF), &output::<Int>()),
    (values!(FILE: BLKIOMIN BLKIOOPT BLKPBSZGET BLKDISCARDZEROES), &output::<Uint>()),
    (values!(FILE: BLKRAGET BLKFRAGET), &output::<Long>()),
    (values!(FILE: BLKGETSIZE), &output::<Ulong>()),
    (values!(FILE: BLKGETDISKSEQ), &output::<Uint64>()),
    (values!(FILE: BLKROSET), &input::<Int>()),
    (values!(FILE: BLKRASET BLKFRASET), ULONG),
    (values!(FILE: BLKDISCARD BLKSECDISCARD BLKZEROOUT), &input::<[Uint64; 2]>()),
];

#[rustfmt::skip]
pub const CASES_BY_ABI: CasesByAbi = &[
    (values_by_abi!(TTY: FIOQSIZE), &BeyondStrace(&output::<Int64>())),
    (values_by_abi!(FILE: FS_IOC_GETFLAGS FS_IOC32_GETFLAGS), &output::<InodeFlags>()),
    (values_by_abi!(FILE: FS_IOC_SETFLAGS FS_IOC32_SETFLAGS), &input::<InodeFlags>()),
    (values_by_abi!(FILE: BLKBSZGET), &output::<Int>()),
    (values_by_abi!(FILE: BLKBSZSET), &input::<Int>()),
    (values_by_abi!(FILE: BLKGETSIZE64), &output::<Uint64>()),
];
