//! The status of files.

use super::timespec::{Timespec, comment_date};
use crate::generated::files::{
    AT_FLAGS, FILE_TYPES, MODE_BITS, STATX_ATTRIBUTES, STATX_MASK, STATX_SYNC_TYPES,
};
use crate::prelude::*;

const STAT: Arg = &output::<Stat>();
const STAT64: Arg = &output::<Stat64>();
const OLD: &str = "the struct is an address";
pub const AT: Arg = &flags(&AT_FLAGS);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("stat lstat", FILE, &[PATH, STAT]),
    row("fstat", DESC, &[FD, STAT]),
    row("newfstatat", DESC | FILE, &[DIRFD, AUTO, STAT, AT]),
    row("statx", DESC | FILE, &[DIRFD, AUTO, STATX_FLAGS, &flags(&STATX_MASK), &output::<Statx>()]),
    row("cachestat", DESC, &[FD, &input::<CacheRange>(), &output::<CacheStat>(), HEX]),

    row("stat64 lstat64", FILE, &[PATH, STAT64]),
    row("fstat64", DESC, &[FD, STAT64]),
    row("fstatat64", DESC | FILE, &[DIRFD, AUTO, STAT64, AT]),
    row("oldstat oldlstat", FILE, &[]).partial(OLD),
    row("oldfstat", DESC, &[]).partial(OLD),
];

pub const TYPE_BITS: u64 = 0o170_000;
pub const DEVICE_TYPES: &[u64] = values!(FILE_TYPES: S_IFCHR S_IFBLK);

/// A file's type and its permissions.
pub fn write_file_mode(mode: u64, out: &mut dyn Sink) {
    let kind = mode & TYPE_BITS;
    out.group(Group::Flags, |out| {
        if kind != 0 {
            if FILE_TYPES.name(kind).is_none() {
                return out.octal(mode);
            }
            out.named(&FILE_TYPES, kind);
        }
        let permissions = out.bits(&MODE_BITS, mode & !TYPE_BITS);
        out.octal(permissions);
    });
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Stat {
    dev: u64,
    ino: u64,
    nlink: u64,
    mode: u32,
    uid: u32,
    gid: u32,
    padding: u32,
    rdev: u64,
    size: u64,
    blksize: u64,
    blocks: u64,
    times: [Timespec; 3],
    unused: [u64; 3],
}

impl Stat {
    /// As `strace -v` has it.
    fn write_unabridged(&self, is_device: bool, out: &mut dyn Sink) {
        out.field("st_dev").device(self.dev);
        out.field("st_ino").uint(self.ino);
        write_file_mode(self.mode.into(), out.field("st_mode"));
        out.field("st_nlink").uint(self.nlink);
        out.field("st_uid").id(self.uid);
        out.field("st_gid").id(self.gid);
        out.field("st_blksize").uint(self.blksize);
        out.field("st_blocks").uint(self.blocks);
        if is_device {
            out.field("st_rdev").device(self.rdev);
        } else {
            out.field("st_size").uint(self.size);
        }
        let names = [
            ("st_atime", "st_atime_nsec"),
            ("st_mtime", "st_mtime_nsec"),
            ("st_ctime", "st_ctime_nsec"),
        ];
        for ((seconds, nanoseconds), time) in names.into_iter().zip(self.times) {
            out.field(seconds).int(time.sec);
            comment_date(time.sec, time.nsec as u64, 9, out);
            out.field(nanoseconds).uint(time.nsec as u64);
        }
    }
}

impl Struct for Stat {
    const I386: Layout<Self> = Layout::of::<OldStat32>();
    const AARCH64: Layout<Self> = Layout::of::<GenericStat>();
    const ARM: Layout<Self> = Self::I386;

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        let is_device = DEVICE_TYPES.contains(&(u64::from(self.mode) & TYPE_BITS));
        if out.shows(Part::Unabridged) {
            return out.record(|out| self.write_unabridged(is_device, out));
        }
        out.record(|out| {
            write_file_mode(self.mode.into(), out.field("st_mode"));
            if is_device || out.shows(Part::Detail) {
                out.field("st_rdev").device(self.rdev);
            }
            if !is_device || out.shows(Part::Detail) {
                out.field("st_size").uint(self.size);
            }
            out.abridged(|out| {
                out.field("st_dev").device(self.dev);
                out.field("st_ino").uint(self.ino);
                out.field("st_nlink").uint(self.nlink);
                out.field("st_uid").id(self.uid);
                out.field("st_gid").id(self.gid);
                out.field("st_blksize").uint(self.blksize);
                out.field("st_blocks").uint(self.blocks);
                for (name, time) in ["st_atim", "st_mtim", "st_ctim"]
                    .into_iter()
                    .zip(self.times)
                {
                    time.decode(cx, when, out.field(name));
                }
            });
        });
    }
}

/// arm64's `struct stat`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GenericStat {
    dev: u64,
    ino: u64,
    mode: u32,
    nlink: u32,
    uid: u32,
    gid: u32,
    rdev: u64,
    padding: u64,
    size: u64,
    blksize: u32,
    more_padding: u32,
    blocks: u64,
    times: [[i64; 2]; 3],
    unused: u64,
}

/// The 32-bit `struct stat`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct OldStat32 {
    dev: u32,
    ino: u32,
    mode: u16,
    nlink: u16,
    uid: u16,
    gid: u16,
    rdev: u32,
    size: u32,
    blksize: u32,
    blocks: u32,
    times: [[u32; 2]; 3],
    unused: [u32; 2],
}

/// i386's `struct stat64`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct LargeStat32 {
    dev: u64,
    padding_and_short_ino: [u32; 2],
    mode: u32,
    nlink: u32,
    uid: u32,
    gid: u32,
    rdev: u64,
    padding: u32,
    size: u64,
    blksize: u32,
    blocks: u64,
    times: [[u32; 2]; 3],
    ino: u64,
}

/// That of 32-bit Arm.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AlignedLargeStat32 {
    dev: u64,
    padding_and_short_ino: [u32; 2],
    mode: u32,
    nlink: u32,
    uid: u32,
    gid: u32,
    rdev: u64,
    padding: u64,
    size: u64,
    blksize: u32,
    more_padding: u32,
    blocks: u64,
    times: [[u32; 2]; 3],
    ino: u64,
}

macro_rules! widen_stat {
    ($($narrow:ty),+) => {$(
        impl From<$narrow> for Stat {
            fn from(stat: $narrow) -> Stat {
                let times = stat.times;
                Stat {
                    dev: stat.dev.into(),
                    ino: stat.ino.into(),
                    nlink: stat.nlink.into(),
                    mode: stat.mode.into(),
                    uid: stat.uid.into(),
                    gid: stat.gid.into(),
                    rdev: stat.rdev.into(),
                    size: stat.size.into(),
                    blksize: stat.blksize.into(),
                    blocks: stat.blocks.into(),
                    times: times.map(|[sec, nsec]| Timespec { sec: sec.into(), nsec: nsec.into() }),
                    ..Stat::zeroed()
                }
            }
        }
    )+};
}
widen_stat!(GenericStat, OldStat32, LargeStat32, AlignedLargeStat32);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Stat64(Stat);

impl Stat64 {
    const fn laid_out_as<T: Pod + Into<Stat>>() -> Layout<Self> {
        Layout::Other(size_of::<T>(), |bytes| Stat64(padded::<T>(bytes).into()))
    }
}

impl Struct for Stat64 {
    const I386: Layout<Self> = Self::laid_out_as::<LargeStat32>();
    const ARM: Layout<Self> = Self::laid_out_as::<AlignedLargeStat32>();

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        self.0.decode(cx, when, out);
    }
}

const STATX_FLAGS: Arg = &Scalar(|_, value, out| {
    let flags = u64::from(value as u32);
    out.group(Group::Flags, |out| {
        let rest = out.bits(&STATX_SYNC_TYPES, flags);
        if rest == flags {
            out.named(&STATX_SYNC_TYPES, 0u64);
        }
        out.end_number();
        out.all_bits(&AT_FLAGS, rest);
    });
});

/// The members of `struct statx` up to the mount's id.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Statx {
    mask: u32,
    blksize: u32,
    attributes: u64,
    nlink: u32,
    uid: u32,
    gid: u32,
    mode: u16,
    padding: u16,
    ino: u64,
    size: u64,
    blocks: u64,
    attributes_mask: u64,
    /// The high half of each `nsec` is reserved, and zero.
    times: [Timespec; 4],
    devices: [u32; 4],
    mnt_id: u64,
}

const STATX_MOUNT: u64 = value!(STATX_MASK: STATX_MNT_ID) | value!(STATX_MASK: STATX_MNT_ID_UNIQUE);

impl Statx {
    fn has(&self, bits: u64) -> bool {
        u64::from(self.mask) & bits != 0
    }

    /// As `strace -v` has it.
    fn write_unabridged(&self, cx: &Context, out: &mut dyn Sink) {
        let number = |out: &mut dyn Sink, name, bits, value: u64| {
            if self.has(bits) {
                out.field((name, name)).uint(value);
            }
        };
        out.field("stx_mask").flags(&STATX_MASK, self.mask);
        out.field("stx_blksize").uint(self.blksize);
        out.field("stx_attributes")
            .flags(&STATX_ATTRIBUTES, self.attributes);
        number(
            out,
            "stx_nlink",
            value!(STATX_MASK: STATX_NLINK),
            self.nlink.into(),
        );
        number(
            out,
            "stx_uid",
            value!(STATX_MASK: STATX_UID),
            self.uid.into(),
        );
        number(
            out,
            "stx_gid",
            value!(STATX_MASK: STATX_GID),
            self.gid.into(),
        );
        if self.has(value!(STATX_MASK: STATX_TYPE) | value!(STATX_MASK: STATX_MODE)) {
            write_file_mode(self.mode.into(), out.field("stx_mode"));
        }
        number(out, "stx_ino", value!(STATX_MASK: STATX_INO), self.ino);
        number(out, "stx_size", value!(STATX_MASK: STATX_SIZE), self.size);
        number(
            out,
            "stx_blocks",
            value!(STATX_MASK: STATX_BLOCKS),
            self.blocks,
        );
        out.field("stx_attributes_mask")
            .flags(&STATX_ATTRIBUTES, self.attributes_mask);
        self.write_times(cx, out);
        self.write_devices(out);
        if self.has(STATX_MOUNT) {
            out.field("stx_mnt_id").hex(self.mnt_id);
        }
    }

    fn write_details(&self, cx: &Context, out: &mut dyn Sink) {
        let numbers = [
            (
                "stx_nlink",
                value!(STATX_MASK: STATX_NLINK),
                self.nlink.into(),
            ),
            ("stx_uid", value!(STATX_MASK: STATX_UID), self.uid.into()),
            ("stx_gid", value!(STATX_MASK: STATX_GID), self.gid.into()),
            ("stx_ino", value!(STATX_MASK: STATX_INO), self.ino),
            ("stx_blocks", value!(STATX_MASK: STATX_BLOCKS), self.blocks),
            ("stx_mnt_id", STATX_MOUNT, self.mnt_id),
        ];
        for (name, _, number) in numbers.into_iter().filter(|number| self.has(number.1)) {
            out.field(name).uint(number);
        }
        self.write_times(cx, out);
        out.field("stx_blksize").uint(self.blksize);
        out.field("stx_attributes_mask")
            .flags(&STATX_ATTRIBUTES, self.attributes_mask);
        self.write_devices(out);
    }

    fn write_times(&self, cx: &Context, out: &mut dyn Sink) {
        let names = ["stx_atime", "stx_btime", "stx_ctime", "stx_mtime"];
        let bits = values!(STATX_MASK: STATX_ATIME STATX_BTIME STATX_CTIME STATX_MTIME);
        for ((name, &bit), time) in names.into_iter().zip(bits).zip(self.times) {
            if self.has(bit) {
                time.decode(cx, When::Exit, out.field(name));
                comment_date(time.sec, time.nsec as u64, 9, out);
            }
        }
    }

    fn write_devices(&self, out: &mut dyn Sink) {
        let names = [
            "stx_rdev_major",
            "stx_rdev_minor",
            "stx_dev_major",
            "stx_dev_minor",
        ];
        for (name, number) in names.into_iter().zip(self.devices) {
            out.field(name).uint(number);
        }
    }
}

impl Struct for Statx {
    layouts!(Same);

    fn decode(&self, cx: &Context, _: When, out: &mut dyn Sink) {
        if out.shows(Part::Unabridged) {
            return out.record(|out| self.write_unabridged(cx, out));
        }
        out.record(|out| {
            out.field("stx_mask").flags(&STATX_MASK, self.mask);
            out.field("stx_attributes")
                .flags(&STATX_ATTRIBUTES, self.attributes);
            if self.has(value!(STATX_MASK: STATX_TYPE) | value!(STATX_MASK: STATX_MODE)) {
                write_file_mode(self.mode.into(), out.field("stx_mode"));
            }
            if self.has(value!(STATX_MASK: STATX_SIZE)) {
                out.field("stx_size").uint(self.size);
            }
            out.abridged(|out| self.write_details(cx, out));
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CacheRange {
    offset: u64,
    length: u64,
}

impl Struct for CacheRange {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("off").hex(self.offset);
            out.field("len").uint(self.length);
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct CacheStat([u64; 5]);

impl Struct for CacheStat {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        let names = [
            "nr_cache",
            "nr_dirty",
            "nr_writeback",
            "nr_evicted",
            "nr_recently_evicted",
        ];
        out.record(|out| {
            for (name, pages) in names.into_iter().zip(self.0) {
                out.field(name).uint(pages);
            }
        });
    }
}
