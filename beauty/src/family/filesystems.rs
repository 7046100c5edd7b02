//! The status of filesystems and mounts.

use crate::generated::mounts::{
    FILESYSTEM_TYPES, LISTMOUNT_FLAGS, MOUNT_ATTRIBUTES, MOUNT_FLAGS, PROPAGATION, STATFS_FLAGS,
    STATMOUNT_FLAGS, STATMOUNT_MASK,
};
use crate::prelude::*;

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("statfs", FILE, &[PATH, &output::<Statfs<false>>()]),
    row("fstatfs", DESC, &[FD, &output::<Statfs<false>>()]),
    row("statfs64", FILE, &[PATH, ULONG, &output::<Statfs<true>>()]),
    row("fstatfs64", DESC, &[FD, ULONG, &output::<Statfs<true>>()]),
    row("ustat", NO_CLASS, &[DEVICE, &output::<Ustat>()]),
    row("sysfs", NO_CLASS, &[HEX_LONG, HEX_LONG, HEX_LONG]),
    row("statmount", NO_CLASS, &[STATMOUNT_REQUEST, STATMOUNT, ULONG, &flags(&STATMOUNT_FLAGS)]),
    row("listmount", NO_CLASS, &[LISTMOUNT_REQUEST, &array_out::<MountId>(Len::RetUpTo(2)), ULONG, &flags(&LISTMOUNT_FLAGS)]),
];

/// `struct statfs`, or the 32-bit `struct statfs64` if `LARGE`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Statfs<const LARGE: bool> {
    kind: u64,
    bsize: u64,
    counts: [u64; 5],
    fsid: [u32; 2],
    namelen: u64,
    frsize: u64,
    flags: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Statfs32<Count>([u32; 2], [Count; 5], [u32; 2], [u32; 3]);

impl<Count: Into<u64>, const LARGE: bool> From<Statfs32<Count>> for Statfs<LARGE> {
    fn from(Statfs32(head, counts, fsid, tail): Statfs32<Count>) -> Self {
        let ([kind, bsize], [namelen, frsize, flags]) = (head.map(u64::from), tail.map(u64::from));
        let counts = counts.map(Into::into);
        Statfs {
            kind,
            bsize,
            counts,
            fsid,
            namelen,
            frsize,
            flags,
        }
    }
}

impl<const LARGE: bool> Struct for Statfs<LARGE> {
    const I386: Layout<Self> = if LARGE {
        Layout::of::<Statfs32<u64>>()
    } else {
        Layout::of::<Statfs32<u32>>()
    };
    const AARCH64: Layout<Self> = Layout::Same;
    const ARM: Layout<Self> = Self::I386;

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("f_type").named(&FILESYSTEM_TYPES, self.kind);
            out.field("f_bsize").uint(self.bsize);
            let names = ["f_blocks", "f_bfree", "f_bavail", "f_files", "f_ffree"];
            for (name, count) in names.into_iter().zip(self.counts) {
                out.field(name).uint(count);
            }
            out.field("f_fsid").record(|out| {
                out.field("val")
                    .list_of(self.fsid, 2, |out, half| out.hex(half));
            });
            out.field("f_namelen").uint(self.namelen);
            out.field("f_frsize").uint(self.frsize);
            if self.flags & value!(STATFS_FLAGS: ST_VALID) != 0 {
                out.field("f_flags").flags(&STATFS_FLAGS, self.flags);
            }
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Ustat {
    /// An `int`, and padding.
    blocks: u64,
    inodes: u64,
}

impl Struct for Ustat {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("f_tfree").uint(self.blocks as u32);
            out.field("f_tinode").uint(self.inodes);
        });
    }
}

scalar!(MountId(u64), Same, |id, out| out.hex(id));

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    size: u32,
    namespace_fd: i32,
    mount: u64,
    param: u64,
    namespace: u64,
}

impl Request {
    const fn kind(decode: fn(&Request, u64, &Context, &mut dyn Sink)) -> Extensible<Request> {
        Extensible {
            when: When::Entry,
            size: SizeOf::Leading,
            least: 24,
            decode,
        }
    }

    fn write(&self, cx: &Context, out: &mut dyn Sink, mount_and_param: impl FnOnce(&mut dyn Sink)) {
        out.record(|out| {
            out.field("size").uint(self.size);
            out.field("mnt_ns_fd").int(self.namespace_fd);
            mount_and_param(out);
            if self.size as usize >= size_of::<Request>() {
                out.field("mnt_ns_id").hex(self.namespace);
            }
            write_unknown_tail(
                cx,
                When::Entry,
                cx.arg(0),
                (size_of::<Self>(), self.size.into()),
                out,
            );
        });
    }
}

const STATMOUNT_REQUEST: Arg = &Request::kind(|request, _, cx, out| {
    request.write(cx, out, |out| {
        out.field("mnt_id").hex(request.mount);
        out.field("param").flags(&STATMOUNT_MASK, request.param);
    });
});

const LISTMOUNT_REQUEST: Arg = &Request::kind(|request, _, cx, out| {
    request.write(cx, out, |out| {
        match request.mount {
            u64::MAX => out.field("mnt_id").symbol("LSMT_ROOT"),
            id => out.field("mnt_id").hex(id),
        }
        out.field("param").hex(request.param);
    });
});

/// Where the strings of `struct statmount` start.
const STRINGS: usize = 512;

#[derive(Clone, Copy)]
enum Member {
    Count,
    Hex,
    Names(&'static Table),
    Magic,
    /// The offset of a string.
    Text,
    /// The offset of as many strings as the member before it counts.
    Texts,
}

/// Each member of `struct statmount` with its size, and the bit that says that it was written.
#[rustfmt::skip]
static MEMBERS: [(&str, usize, u64, Member); 31] = {
    use Member::*;
    const SUPER: u64 = value!(STATMOUNT_MASK: STATMOUNT_SB_BASIC);
    const MOUNT: u64 = value!(STATMOUNT_MASK: STATMOUNT_MNT_BASIC);
    const OPTIONS: u64 = value!(STATMOUNT_MASK: STATMOUNT_OPT_ARRAY);
    const SECURITY: u64 = value!(STATMOUNT_MASK: STATMOUNT_OPT_SEC_ARRAY);
    const USERS: u64 = value!(STATMOUNT_MASK: STATMOUNT_MNT_UIDMAP);
    const GROUPS: u64 = value!(STATMOUNT_MASK: STATMOUNT_MNT_GIDMAP);
    [
        ("size", 4, 0, Count),
        ("mnt_opts", 4, value!(STATMOUNT_MASK: STATMOUNT_MNT_OPTS), Text),
        ("mask", 8, 0, Names(&STATMOUNT_MASK)),
        ("sb_dev_major", 4, SUPER, Count),
        ("sb_dev_minor", 4, SUPER, Count),
        ("sb_magic", 8, SUPER, Magic),
        ("sb_flags", 4, SUPER, Names(&MOUNT_FLAGS)),
        ("fs_type", 4, value!(STATMOUNT_MASK: STATMOUNT_FS_TYPE), Text),
        ("mnt_id", 8, MOUNT, Hex),
        ("mnt_parent_id", 8, MOUNT, Hex),
        ("mnt_id_old", 4, MOUNT, Hex),
        ("mnt_parent_id_old", 4, MOUNT, Hex),
        ("mnt_attr", 8, MOUNT, Names(&MOUNT_ATTRIBUTES)),
        ("mnt_propagation", 8, MOUNT, Names(&PROPAGATION)),
        ("mnt_peer_group", 8, MOUNT, Hex),
        ("mnt_master", 8, MOUNT, Hex),
        ("propagate_from", 8, value!(STATMOUNT_MASK: STATMOUNT_PROPAGATE_FROM), Hex),
        ("mnt_root", 4, value!(STATMOUNT_MASK: STATMOUNT_MNT_ROOT), Text),
        ("mnt_point", 4, value!(STATMOUNT_MASK: STATMOUNT_MNT_POINT), Text),
        ("mnt_ns_id", 8, value!(STATMOUNT_MASK: STATMOUNT_MNT_NS_ID), Hex),
        ("fs_subtype", 4, value!(STATMOUNT_MASK: STATMOUNT_FS_SUBTYPE), Text),
        ("sb_source", 4, value!(STATMOUNT_MASK: STATMOUNT_SB_SOURCE), Text),
        ("opt_num", 4, OPTIONS, Count),
        ("opt_array", 4, OPTIONS, Texts),
        ("opt_sec_num", 4, SECURITY, Count),
        ("opt_sec_array", 4, SECURITY, Texts),
        ("supported_mask", 8, value!(STATMOUNT_MASK: STATMOUNT_SUPPORTED_MASK), Names(&STATMOUNT_MASK)),
        ("mnt_uidmap_num", 4, USERS, Count),
        ("mnt_uidmap", 4, USERS, Texts),
        ("mnt_gidmap_num", 4, GROUPS, Count),
        ("mnt_gidmap", 4, GROUPS, Texts),
    ]
};

const STATMOUNT: Arg = &Custom {
    capture: |asm, address| {
        asm.on_success(|asm| {
            asm.member(address, 0, 4, |asm, size| {
                asm.array(address, size, 1, 16384)
            })
        });
    },
    decode: |cx, address, out| match cx
        .bytes(When::Exit, address, cx.arg(2))
        .filter(|_| cx.has(When::Exit))
    {
        Some(bytes) if bytes.len() >= 16 => out.record(|out| write_statmount(cx, bytes, out)),
        _ => out.address(address),
    },
};

fn write_statmount(cx: &Context, bytes: &[u8], out: &mut dyn Sink) {
    let mask = unsigned(&bytes[8..]);
    let strings = bytes.get(STRINGS..).unwrap_or_default();
    let (mut rest, mut previous) = (bytes, 0);
    for (name, size, bit, member) in MEMBERS {
        let Some(value) = rest.split_off(..size).map(unsigned) else {
            return;
        };
        let count = std::mem::replace(&mut previous, value);
        if mask & bit != bit {
            continue;
        }
        out.field(name);
        match (
            member,
            strings
                .get(value as usize..)
                .filter(|text| !text.is_empty()),
        ) {
            (Member::Count, _) => out.uint(value),
            (Member::Names(table), _) => out.flags(table, value),
            (Member::Magic, _) => out.named(&FILESYSTEM_TYPES, value),
            (Member::Text, Some(text)) => write_string(text, out),
            (Member::Texts, Some(texts)) => {
                let texts = texts.split_inclusive(|&byte| byte == 0);
                let shown = texts.take(cx.strsize.min(count as usize));
                out.list_of(shown, count, |out, text| write_string(text, out));
            }
            (Member::Hex | Member::Text | Member::Texts, _) => out.hex(value),
        }
    }
}

fn write_string(bytes: &[u8], out: &mut dyn Sink) {
    let text = until_nul(bytes);
    out.text(Form::Long, text, text.len() == bytes.len());
}
