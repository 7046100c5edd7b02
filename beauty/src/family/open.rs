//! Opening files.

use crate::generated::files::{
    ACCESS_AT_FLAGS, ACCESS_MODES, HANDLE_AT_FLAGS, MEMFD_FLAGS, OPEN_ACCESS_MODES, OPEN_FLAGS,
    RESOLVE_FLAGS,
};
use crate::prelude::*;

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("open", DESC | FILE, &[PATH, OPEN, &mode_if_created_by_flags_in(1)]).opens(ClosesIf(1, O_CLOEXEC)),
    row("openat", DESC | FILE, &[DIRFD, AUTO, OPEN, &mode_if_created_by_flags_in(2)]).opens(ClosesIf(2, O_CLOEXEC)),
    row("openat2", DESC | FILE, &[DIRFD, AUTO, OPEN_HOW]).returns(NEW_FD).changes_fds(fd_rules::openat2),
    row("creat", DESC | FILE, &[]).opens(Stays),
    row("memfd_create", DESC, &[STRING, MEMFD]).opens(ClosesIf(1, value!(MEMFD_FLAGS: MFD_CLOEXEC))),
    row("name_to_handle_at", DESC | FILE, &[DIRFD, &path_at(0), NEW_HANDLE, MOUNT_ID, &flags(&HANDLE_AT_FLAGS)]),
    row("open_by_handle_at", DESC, &[MOUNT_FD, HANDLE, OPEN]).opens(ClosesIf(2, O_CLOEXEC)),
    row("access", FILE, &[PATH, ACCESS]),
    row("faccessat", DESC | FILE, &[DIRFD, AUTO, ACCESS]),
    row("faccessat2", DESC | FILE, &[DIRFD, AUTO, ACCESS, &flags(&ACCESS_AT_FLAGS)]),
    row("umask", NO_CLASS, &[&Always(MODE)]).returns(MODE),
    row("uselib", FILE, &[PATH]).params(&["library"]),
];

/// The flags of `open`, with their access mode.
pub const OPEN: Arg = &Always(&Scalar(|cx, value, out| {
    write_open_flags(cx, (value as u32).into(), out)
}));
const ACCESS: Arg = &Always(&flags(&ACCESS_MODES).hint("?_OK"));
const CREATING: u64 = value!(OPEN_FLAGS: O_CREAT) | value!(OPEN_FLAGS: __O_TMPFILE);

pub fn write_open_flags(cx: &Context, flags: u64, out: &mut dyn Sink) {
    out.mixed(
        &OPEN_ACCESS_MODES,
        value!(OPEN_ACCESS_MODES: O_ACCMODE),
        OPEN_FLAGS.on(cx.abi()),
        flags,
    );
}

/// A mode that counts only if the flags in the argument of this index create a file.
pub const fn mode_if_created_by_flags_in(flags: u8) -> IfAny {
    IfAny(flags, CREATING, &Always(MODE))
}

const OPEN_HOW: Arg = &Extensible::<[u64; 3]> {
    when: When::Entry,
    size: SizeOf::Given(Len::Arg(3)),
    least: 24,
    decode: |&[flags, mode, resolve], size, cx, out| {
        out.record(|out| {
            write_open_flags(cx, flags, out.field("flags"));
            if flags & CREATING != 0 || mode != 0 {
                out.field("mode").octal(mode);
            }
            out.field("resolve").flags(&RESOLVE_FLAGS, resolve);
            write_unknown_tail(cx, When::Entry, cx.arg(2), (24, size), out);
        });
    },
};

/// Flags of `mmap` and `memfd_create` hold the logarithm of a huge page's size from this bit on.
pub const HUGE_SHIFT: u32 = 26;

const MEMFD: Arg = &Scalar(|_, value, out| {
    let (huge, flags) = (value as u32 >> HUGE_SHIFT, value & ((1 << HUGE_SHIFT) - 1));
    out.group(Group::Flags, |out| {
        out.hinted_bits(&MEMFD_FLAGS, flags, MEMFD_FLAGS.prefix);
        if huge != 0 {
            out.word(format_args!("{huge}<<MFD_HUGE_SHIFT"));
        }
    });
});

/// strace does not know that it may be `AT_FDCWD`.
const MOUNT_FD: Arg = &Always(&Custom {
    capture: |asm, fd| DIRFD.capture(asm, fd),
    decode: |cx, fd, out| if out.shows(Part::Strace) { FD } else { DIRFD }.decode(cx, fd, out),
});

const UNIQUE_ID: u64 = value!(HANDLE_AT_FLAGS: AT_HANDLE_MNT_ID_UNIQUE);
const MOUNT_ID: Arg = &switch(4, &[(&[0], &output::<Int>())], &output::<Uint64>()).mask(UNIQUE_ID);

/// `struct file_handle` has a length and a type, and then up to `MAX_HANDLE_SZ` bytes.
const HANDLE_HEADER: usize = 8;
const MAX_HANDLE: u32 = 128;
const EOVERFLOW: u16 = 75;

fn capture_handle(asm: &mut Asm, address: Reg) {
    asm.member(address, 0, 4, |asm, count| {
        let (scale, extra) = (1, HANDLE_HEADER as i64);
        asm.sized(
            address,
            Size {
                count,
                scale,
                extra,
            },
            HANDLE_HEADER as u32 + MAX_HANDLE,
        );
    });
}

fn write_handle_contents(cx: &Context, when: When, address: u64, out: &mut dyn Sink) {
    let bytes = cx.readable(when, address, u64::MAX).unwrap_or_default();
    if let Some([length, kind]) = pod::<[u32; 2]>(bytes) {
        let handle = &bytes[HANDLE_HEADER..];
        let handle = &handle[..handle.len().min(length as usize)];
        out.field("handle_type").int(kind as i32);
        if cx.before_fault(when, address).is_some() && out.shows(Part::Strace) {
            out.field("f_handle").word(format_args!("???"));
        } else if length > 0 || (when == When::Entry && out.shows(Part::Strace)) {
            out.field("f_handle")
                .text(Form::Binary, handle, handle.len() < length as usize);
        }
    }
}

const HANDLE: Arg = &Custom {
    capture: |asm, address| asm.at_entry(|asm| capture_handle(asm, address)),
    decode: |cx, address, out| match cx
        .readable(When::Entry, address, 8)
        .and_then(pod::<[u32; 2]>)
    {
        Some([length, _]) => out.record(|out| {
            out.field("handle_bytes").uint(length);
            write_handle_contents(cx, When::Entry, address, out);
        }),
        None => out.address(address),
    },
};

/// The call says how much room it needs even when it fails for lack of it.
const NEW_HANDLE: Arg = &Custom {
    capture: |asm, address| {
        asm.before_overwrite(|asm| asm.fixed(address, 4));
        asm.at_exit(|asm| asm.fixed(address, 4));
        asm.on_success(|asm| capture_handle(asm, address));
    },
    decode: |cx, address, out| {
        let Some(room) = cx.pod::<u32>(When::Entry, address) else {
            return out.address(address);
        };
        let written = cx.has(When::Exit) || cx.call.errno() == Some(EOVERFLOW);
        let length = cx.pod(When::Exit, address).filter(|_| written);
        out.record(|out| {
            out.field("handle_bytes")
                .changed(room, length, |out, length| out.uint(length));
            if cx.has(When::Exit) {
                write_handle_contents(cx, When::Exit, address, out);
            }
        });
    },
};
