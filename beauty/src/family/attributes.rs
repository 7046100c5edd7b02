//! Modes, owners and times of files.

use super::stat::AT;
use super::timespec::{Timespec, Timeval, comment_date};
use crate::generated::files::{FILE_ATTRIBUTES, LOOKUP_FLAGS, SPECIAL_TIMES};
use crate::prelude::*;

pub const LOOKUP: Arg = &flags(&LOOKUP_FLAGS);
const NEW_MODE: Arg = &Always(MODE);
const MICROSECONDS: Arg = &input::<[MicroStamp; 2]>();

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("chmod", FILE, &[PATH, NEW_MODE]),
    row("fchmod", DESC, &[FD, NEW_MODE]),
    row("fchmodat", DESC | FILE, &[DIRFD, AUTO, NEW_MODE]),
    row("fchmodat2", DESC | FILE, &[DIRFD, AUTO, NEW_MODE, LOOKUP]),
    row("chown lchown chown32 lchown32", FILE, &[]),
    row("fchown fchown32", DESC, &[]),
    row("fchownat", DESC | FILE, &[DIRFD, AUTO, AUTO, AUTO, AT]),
    row("utime", FILE, &[PATH, &input::<Seconds>()]),
    row("utimes", FILE, &[PATH, MICROSECONDS]),
    row("futimesat", DESC | FILE, &[DIRFD, AUTO, MICROSECONDS]),
    row("utimensat", DESC | FILE, &[DIRFD, AUTO, &input::<[NanoStamp; 2]>(), AT]),
    row("utimensat_time64", DESC | FILE, &[DIRFD, AUTO, &input::<Wide<[NanoStamp; 2]>>(), AT]),
    row("file_getattr", DESC | FILE, &[DIRFD, AUTO, &FileAttr::kind::<true>(), ULONG, LOOKUP]),
    row("file_setattr", DESC | FILE, &[DIRFD, AUTO, &FileAttr::kind::<false>(), ULONG, LOOKUP]),
];

/// `struct utimbuf`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Seconds([i64; 2]);

impl Struct for Seconds {
    layouts!(Longs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            for (name, seconds) in ["actime", "modtime"].into_iter().zip(self.0) {
                out.field(name).int(seconds);
                comment_date(seconds, 0, 0, out);
            }
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct MicroStamp(Timeval);

impl Struct for MicroStamp {
    layouts!(Longs);

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        self.0.decode(cx, when, out);
        comment_date(self.0.sec, self.0.usec as u64, 6, out);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct NanoStamp(Timespec);

impl Struct for NanoStamp {
    layouts!(Longs);

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        let nanoseconds = self.0.nsec as u64;
        if SPECIAL_TIMES.name(nanoseconds).is_some() {
            return out.named(&SPECIAL_TIMES, nanoseconds);
        }
        self.0.decode(cx, when, out);
        comment_date(self.0.sec, nanoseconds, 9, out);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FileAttr {
    xflags: u64,
    extsize: u32,
    nextents: u32,
    projid: u32,
    cowextsize: u32,
}

impl FileAttr {
    const fn kind<const GET: bool>() -> Extensible<FileAttr> {
        Extensible {
            when: if GET { When::Exit } else { When::Entry },
            size: SizeOf::Given(Len::Arg(3)),
            least: size_of::<FileAttr>() as u32,
            decode: |attr, size, cx, out| {
                if size > MAX_EXTENSIBLE.into() && out.shows(Part::Strace) {
                    return out.address(cx.arg(2));
                }
                out.record(|out| {
                    out.field("fa_xflags").flags(&FILE_ATTRIBUTES, attr.xflags);
                    out.field("fa_extsize").uint(attr.extsize);
                    if GET {
                        out.field("fa_nextents").uint(attr.nextents);
                    }
                    out.field("fa_projid").hex(attr.projid);
                    out.field("fa_cowextsize").uint(attr.cowextsize);
                    let when = if GET { When::Exit } else { When::Entry };
                    write_unknown_tail(cx, when, cx.arg(2), (size_of::<Self>(), size), out);
                });
            },
        }
    }
}
