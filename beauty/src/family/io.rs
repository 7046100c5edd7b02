//! Reading, writing and moving data.

use super::network::data::Plain;
use crate::generated::descriptors::{FALLOCATE_FLAGS, READ_WRITE_FLAGS, SPLICE_FLAGS, WHENCE};
use crate::generated::files::{FADVISE_ADVICE, SYNC_FILE_RANGE_FLAGS};
use crate::prelude::*;

const READ: Arg = &buffer_out(Len::Ret);
const WRITTEN: Arg = &buffer_in(Len::Arg(2));
const SCATTERED: Arg = &iovecs_out(Len::Arg(2));
const GATHERED: Arg = &iovecs_in(Len::Arg(2));
const REMOTE: Arg = &array_in::<Iovec>(Len::Arg(4));
const OFFSET: Arg = &input::<Int64>().overwritten();
const SPLICE: Arg = &flags(&SPLICE_FLAGS);
const RWF: Arg = &flags(&READ_WRITE_FLAGS);
const ADVICE: Arg = &one_of(&FADVISE_ADVICE);
const SEEK: Arg = &Always(&one_of(&WHENCE));
const SYNC_RANGE: Arg = &flags(&SYNC_FILE_RANGE_FLAGS);
/// strace has no name for the plain mode.
const FALLOCATE: Arg = &Scalar(|_, mode, out| match mode as u32 {
    0 if out.shows(Part::Strace) => out.uint(0u32),
    mode => out.flags(&FALLOCATE_FLAGS, mode),
});
/// On a pipe's read end, `vmsplice` fills its buffers. strace shows what they held before.
const SPLICED: Arg = &Custom {
    capture: |asm, vector| {
        GATHERED.capture(asm, vector);
        if asm.options.memory {
            asm.on_success(|asm| {
                asm.unless(Op::JumpEq, Asm::KEPT, 0, |asm| {
                    SCATTERED.capture(asm, vector)
                })
            });
        }
    },
    decode: |cx, vector, out| {
        let is_read = cx.call.snapshot.is_read_only(cx.arg(0) as i32) && out.shows(Part::Native);
        if is_read { SCATTERED } else { GATHERED }.decode(cx, vector, out);
    },
};

/// `_llseek` has the high half first.
const LLSEEK_OFFSET: Arg = &Always(&Scalar(|cx, low, out| {
    out.int((cx.arg(1) << 32 | low) as i64)
}));

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("read", DESC, &[FD, &Plain(When::Exit, Len::Ret)]).reads(),
    row("write", DESC, &[FD, &Plain(When::Entry, Len::Arg(2))]).writes(),
    row("pread64", DESC, &[FD, READ]).reads(),
    row("pwrite64", DESC, &[FD, WRITTEN]).writes(),
    row("readv", DESC, &[FD, SCATTERED]).reads(),
    row("writev", DESC, &[FD, GATHERED]).writes(),
    row("preadv", DESC, &[FD, SCATTERED, ULONG, &Split(4), HIGH_HALF]).reads(),
    row("pwritev", DESC, &[FD, GATHERED, ULONG, &Split(4), HIGH_HALF]).writes(),
    row("preadv2", DESC, &[FD, SCATTERED, ULONG, &Split(4), HIGH_HALF, RWF]).reads(),
    row("pwritev2", DESC, &[FD, GATHERED, ULONG, &Split(4), HIGH_HALF, RWF]).writes(),
    row("sendfile", DESC | NETWORK, &[FD, FD, &updated::<Ulong>()]).moves(Some(1), Some(0)),
    row("sendfile64", DESC | NETWORK, &[FD, FD, &updated::<Uint64>()]).moves(Some(1), Some(0)),
    row("splice", DESC, &[FD, OFFSET, FD, OFFSET, ULONG, SPLICE]).moves(Some(0), Some(2)),
    row("tee", DESC, &[FD, FD, ULONG, SPLICE]).moves(Some(0), Some(1)),
    row("vmsplice", DESC, &[FD, SPLICED, ULONG, SPLICE]).writes().or_reads(),
    row("copy_file_range", DESC, &[FD, OFFSET, FD, OFFSET]).moves(Some(0), Some(2)),
    row("process_vm_readv", NO_CLASS, &[PID, SCATTERED, ULONG, REMOTE]),
    row("process_vm_writev", NO_CLASS, &[PID, GATHERED, ULONG, REMOTE]),
    row("lseek", DESC, &[FD, &Always(LONG), SEEK]),
    row("fsync fdatasync syncfs readahead", DESC, &[]),
    row("ftruncate", DESC, &[FD, ULONG]),
    row("sync", NO_CLASS, &[]),
    row("truncate", FILE, &[PATH, ULONG]),
    row("sync_file_range", DESC, &[FD, LONG, LONG, SYNC_RANGE]),
    row("fadvise64", DESC, &[FD, LONG, ULONG, ADVICE]),
    row("fallocate", DESC, &[FD, FALLOCATE]),

    row("pread64", DESC, &[FD, READ, ULONG, &Split(4), HIGH_HALF]).reads().only_on(Abi::I386),
    row("pwrite64", DESC, &[FD, WRITTEN, ULONG, &Split(4), HIGH_HALF]).writes().only_on(Abi::I386),
    row("_llseek", DESC, &[FD, HIGH_HALF, LLSEEK_OFFSET, &output::<Uint64>(), SEEK])
        .params(&["fd", "offset_high", "offset", "result", "whence"]),
    row("readahead", DESC, &[FD, &Split(2), HIGH_HALF]).only_on(Abi::I386),
    row("truncate64", FILE, &[PATH, &Split(2), HIGH_HALF]),
    row("ftruncate64", DESC, &[FD, &Split(2), HIGH_HALF]),
    row("sync_file_range", DESC, &[FD, &Split(2), HIGH_HALF, &Split(4), HIGH_HALF, SYNC_RANGE]).only_on(Abi::I386),
    row("fadvise64", DESC, &[FD, &Split(2), HIGH_HALF, ULONG, ADVICE]).only_on(Abi::I386),
    row("fadvise64_64", DESC, &[FD, &Split(2), HIGH_HALF, &Split(4), HIGH_HALF, ADVICE]),
    row("fallocate", DESC, &[FD, FALLOCATE, &Split(3), HIGH_HALF, &Split(5), HIGH_HALF]).only_on_32_bits(),

    row("pread64", DESC, &[FD, READ, ULONG, SKIPPED, &Split(5), HIGH_HALF]).reads().only_on(Abi::Arm),
    row("pwrite64", DESC, &[FD, WRITTEN, ULONG, SKIPPED, &Split(5), HIGH_HALF]).writes().only_on(Abi::Arm),
    row("readahead", DESC, &[FD, SKIPPED, &Split(3), HIGH_HALF]).only_on(Abi::Arm),
    row("truncate64", FILE, &[PATH, SKIPPED, &Split(3), HIGH_HALF]).only_on(Abi::Arm),
    row("ftruncate64", DESC, &[FD, SKIPPED, &Split(3), HIGH_HALF]).only_on(Abi::Arm),
    row("sync_file_range2", DESC, &[FD, SYNC_RANGE, &Split(3), HIGH_HALF, &Split(5), HIGH_HALF]),
    row("fadvise64_64", DESC, &[FD, ADVICE, &Split(3), HIGH_HALF, &Split(5), HIGH_HALF])
        .strace_order(&[(0, ""), (2, ""), (4, ""), (1, "")]).only_on(Abi::Arm),
];
