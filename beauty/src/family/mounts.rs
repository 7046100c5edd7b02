//! Mounting filesystems, and swap.

use crate::generated::mounts::{
    FSCONFIG_COMMANDS, FSMOUNT_ATTRIBUTES, FSMOUNT_FLAGS, FSOPEN_FLAGS, FSPICK_FLAGS,
    MOUNT_AT_FLAGS, MOUNT_ATTRIBUTES, MOUNT_FLAGS, MOVE_MOUNT_FLAGS, OPEN_TREE_FLAGS, PROPAGATION,
    SWAP_FLAGS, UNMOUNT_FLAGS,
};
use crate::prelude::*;

const AT_PATH: Arg = &path_at(0);
const TREE: Arg = &flags(&OPEN_TREE_FLAGS);
const COMMAND: Arg = &Always(&one_of(&FSCONFIG_COMMANDS));

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("mount", FILE, &[PATH, PATH, &Setting(NO_TYPE), MOUNT, &Setting(NO_DATA)]),
    row("umount", FILE, &[PATH]),
    row("umount2", FILE, &[PATH, &flags(&UNMOUNT_FLAGS)]),
    row("pivot_root", FILE, &[PATH, PATH]),
    row("fsopen", DESC, &[STRING, &flags(&FSOPEN_FLAGS)]).opens(ClosesIf(1, value!(FSOPEN_FLAGS: FSOPEN_CLOEXEC))),
    row("fspick", DESC | FILE, &[DIRFD, AT_PATH, &flags(&FSPICK_FLAGS)]).opens(ClosesIf(2, value!(FSPICK_FLAGS: FSPICK_CLOEXEC))),
    row("fsconfig", DESC | FILE, &[FD, COMMAND, KEY, VALUE, AUXILIARY]),
    row("fsmount", DESC, &[FD, &flags(&FSMOUNT_FLAGS), &flags(&FSMOUNT_ATTRIBUTES)]).opens(ClosesIf(1, value!(FSMOUNT_FLAGS: FSMOUNT_CLOEXEC))),
    row("move_mount", DESC | FILE, &[DIRFD, AT_PATH, DIRFD, &path_at(2), &flags(&MOVE_MOUNT_FLAGS)]),
    row("open_tree", DESC | FILE, &[DIRFD, AT_PATH, TREE]).opens(ClosesIf(2, O_CLOEXEC)),
    row("open_tree_attr", DESC | FILE, &[DIRFD, AT_PATH, TREE, ATTRIBUTES]).opens(ClosesIf(2, O_CLOEXEC)),
    row("mount_setattr", DESC | FILE, &[DIRFD, AT_PATH, &flags(&MOUNT_AT_FLAGS), ATTRIBUTES]),
    row("swapon", FILE, &[PATH, SWAP]),
    row("swapoff", FILE, &[PATH]),
];

/// Whether the flags of `mount` have the old magic number in their high bits, and the flags without it.
fn without_magic(flags: u64) -> (bool, u64) {
    const MAGIC: u64 = 0xc0ed_0000;
    match flags & 0xffff_0000 {
        MAGIC => (true, flags & !MAGIC),
        _ => (false, flags),
    }
}

const MOUNT: Arg = &Scalar(|_, value, out| match without_magic(value) {
    (true, flags) => out.group(Group::Flags, |out| {
        out.leaf(Leaf::Constant("MS_MGC_VAL", MOUNT_FLAGS.prefix));
        out.all_bits(&MOUNT_FLAGS, flags);
    }),
    (false, flags) => out.flags(&MOUNT_FLAGS, flags),
});

const NO_DATA: u64 = value!(MOUNT_FLAGS: MS_BIND)
    | value!(MOUNT_FLAGS: MS_MOVE)
    | value!(MOUNT_FLAGS: MS_UNBINDABLE)
    | value!(MOUNT_FLAGS: MS_PRIVATE)
    | value!(MOUNT_FLAGS: MS_SLAVE)
    | value!(MOUNT_FLAGS: MS_SHARED);
const REMOUNT: u64 = value!(MOUNT_FLAGS: MS_REMOUNT);
const NO_TYPE: u64 = NO_DATA | REMOUNT;

/// A string of `mount` that the kernel ignores under any of these flags.
struct Setting(u64);

impl Kind for Setting {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        STRING.capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        // A remount goes before every other operation.
        let flags = match without_magic(cx.arg(3)).1 {
            flags if flags & REMOUNT != 0 => REMOUNT,
            flags => flags,
        };
        let ignored = flags & self.0 != 0;
        if ignored { ADDRESS } else { STRING }.decode(cx, value, out);
    }
}

const BY_PATH: &[u64] = values!(FSCONFIG_COMMANDS: FSCONFIG_SET_PATH FSCONFIG_SET_PATH_EMPTY);

#[rustfmt::skip]
const KEY: Arg = &switch(1, &[
    (values!(FSCONFIG_COMMANDS: FSCONFIG_SET_FLAG FSCONFIG_SET_STRING FSCONFIG_SET_BINARY FSCONFIG_SET_FD), STRING),
    (BY_PATH, STRING),
], ADDRESS);

#[rustfmt::skip]
const VALUE: Arg = &switch(1, &[
    (values!(FSCONFIG_COMMANDS: FSCONFIG_SET_STRING), STRING),
    (values!(FSCONFIG_COMMANDS: FSCONFIG_SET_BINARY), &UpTo(Len::Int(4), 1 << 20, &buffer_in(Len::Int(4)).binary())),
    (BY_PATH, &path_at(4)),
], ADDRESS);

const AUXILIARY: Arg = &switch(
    1,
    &[
        (BY_PATH, DIRFD),
        (values!(FSCONFIG_COMMANDS: FSCONFIG_SET_FD), FD),
    ],
    INT,
);

const MOUNT_ATTR: Extensible<[u64; 4]> = Extensible {
    when: When::Entry,
    size: SizeOf::Given(Len::Arg(4)),
    least: 32,
    decode: |&[set, clear, propagation, namespace], size, cx, out| {
        out.record(|out| {
            out.field("attr_set").flags(&MOUNT_ATTRIBUTES, set);
            out.field("attr_clr").flags(&MOUNT_ATTRIBUTES, clear);
            out.field("propagation").named(&PROPAGATION, propagation);
            let mapped = (set | clear) & value!(MOUNT_ATTRIBUTES: MOUNT_ATTR_IDMAP) != 0;
            match i32::try_from(namespace) {
                Ok(fd) if mapped => out.field("userns_fd").fd(fd),
                _ => out.field("userns_fd").uint(namespace),
            }
            write_unknown_tail(cx, When::Entry, cx.arg(3), (32, size), out);
        });
    },
};

const ATTRIBUTES: Arg = &Custom {
    capture: |asm, address| {
        MOUNT_ATTR.capture(asm, address);
        asm.member(address, 24, 4, |asm, fd| FD.capture(asm, fd));
    },
    decode: |cx, address, out| MOUNT_ATTR.decode(cx, address, out),
};

/// Flags, and a priority in the low bits.
const SWAP: Arg = &Scalar(|_, value, out| {
    const PRIORITY: u32 = 0x7fff;
    out.group(Group::Flags, |out| {
        out.hinted_bits(
            &SWAP_FLAGS,
            (value as u32 & !PRIORITY).into(),
            SWAP_FLAGS.prefix,
        );
        out.uint(value as u32 & PRIORITY);
    });
});
