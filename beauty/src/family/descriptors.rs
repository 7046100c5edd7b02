//! Copying, closing, locking and tuning descriptors.

use super::open::{OPEN, write_open_flags};
use super::signal::{signal_name, write_signal_number};
use crate::generated::descriptors::{
    CLOSE_RANGE_FLAGS, DNOTIFY_EVENTS, FCNTL_COMMANDS, FD_FLAGS, FLOCK_OPERATIONS, LOCK_TYPES,
    OWNER_TYPES, SEALS, WHENCE, WRITE_HINTS,
};
use crate::generated::files::OPEN_FLAGS;
use crate::prelude::*;

const PIPE_ENDS: Arg = &output::<[NewFd; 2]>();
const COMMAND: Arg = &Always(&one_of(&FCNTL_COMMANDS));

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("close", DESC, &[]).changes_fds(fd_rules::close),
    row("close_range", NO_CLASS, &[&Always(UINT), UINT, &flags(&CLOSE_RANGE_FLAGS)]).changes_fds(fd_rules::close_range),
    row("dup dup2", DESC, &[]).returns(NEW_FD).changes_fds(fd_rules::dup),
    row("dup3", DESC, &[FD, FD, &flags_by_abi(&OPEN_FLAGS)]).returns(NEW_FD).changes_fds(fd_rules::dup3),
    row("pipe", DESC, &[PIPE_ENDS]).changes_fds(fd_rules::pipe),
    row("pipe2", DESC, &[PIPE_ENDS, &flags_by_abi(&OPEN_FLAGS)]).changes_fds(fd_rules::pipe2),
    row("flock", DESC, &[FD, &flags(&FLOCK_OPERATIONS)]),
    row("fcntl", DESC, &[FD, COMMAND, FCNTL_ARGUMENT]).returns(FCNTL_RESULT).changes_fds(fd_rules::fcntl),
    row("fcntl64", DESC, &[FD, COMMAND, FCNTL64_ARGUMENT]).returns(FCNTL_RESULT).changes_fds(fd_rules::fcntl),
];

#[rustfmt::skip]
static FCNTL_ARGUMENT: Arg = &switch(1, &[
    (values!(FCNTL_COMMANDS: F_GETFD F_GETFL F_GETOWN F_GETSIG F_GETLEASE F_GETPIPE_SZ F_GET_SEALS), UNUSED),
    (values!(FCNTL_COMMANDS: F_DUPFD F_DUPFD_CLOEXEC F_SETPIPE_SZ), &Always(LONG)),
    (values!(FCNTL_COMMANDS: F_DUPFD_QUERY), FD),
    (values!(FCNTL_COMMANDS: F_SETFD), &Always(&flags(&FD_FLAGS))),
    (values!(FCNTL_COMMANDS: F_SETFL), OPEN),
    (values!(FCNTL_COMMANDS: F_SETLK F_SETLKW), &input::<Lock<false>>()),
    (values!(FCNTL_COMMANDS: F_GETLK), &output::<Lock<false>>()),
    (values!(FCNTL_COMMANDS: F_OFD_SETLK F_OFD_SETLKW), &input::<Lock<true>>()),
    (values!(FCNTL_COMMANDS: F_OFD_GETLK), &output::<Lock<true>>()),
    (values!(FCNTL_COMMANDS: F_SETOWN), &Always(PID)),
    (values!(FCNTL_COMMANDS: F_SETOWN_EX), &input::<Owner>()),
    (values!(FCNTL_COMMANDS: F_GETOWN_EX), &output::<Owner>()),
    (values!(FCNTL_COMMANDS: F_SETSIG), &Always(&Scalar(|_, signal, out| write_signal_number(signal as i32, out)))),
    (values!(FCNTL_COMMANDS: F_SETLEASE), &Always(&one_of(&LOCK_TYPES).long())),
    (values!(FCNTL_COMMANDS: F_NOTIFY), &flags(&DNOTIFY_EVENTS).long()),
    (values!(FCNTL_COMMANDS: F_ADD_SEALS), &flags(&SEALS).long()),
    (values!(FCNTL_COMMANDS: F_SET_RW_HINT F_SET_FILE_RW_HINT), &input::<WriteHint>()),
    (values!(FCNTL_COMMANDS: F_GET_RW_HINT F_GET_FILE_RW_HINT), &output::<WriteHint>()),
    (values!(FCNTL_COMMANDS: F_SETDELEG), &input::<Delegation>()),
    (values!(FCNTL_COMMANDS: F_GETDELEG), &output::<Delegation>()),
], HEX_LONG);

#[rustfmt::skip]
static FCNTL64_ARGUMENT: Arg = &switch(1, &[
    (values!(FCNTL_COMMANDS: F_SETLK64 F_SETLKW64), &input::<Lock<true>>()),
    (values!(FCNTL_COMMANDS: F_GETLK64), &output::<Lock<true>>()),
], FCNTL_ARGUMENT);

#[rustfmt::skip]
const FCNTL_RESULT: Arg = &switch(1, &[
    (values!(FCNTL_COMMANDS: F_DUPFD F_DUPFD_CLOEXEC), NEW_FD),
    (values!(FCNTL_COMMANDS: F_GETFD), &Scalar(|_, bits, out| explain_bits("flags", &FD_FLAGS, bits, out))),
    (values!(FCNTL_COMMANDS: F_GET_SEALS), &Scalar(|_, bits, out| explain_bits("seals", &SEALS, bits, out))),
    (values!(FCNTL_COMMANDS: F_GETFL), &Scalar(|cx, bits, out| {
        out.hex(bits);
        explain("flags", out, |out| write_open_flags(cx, bits, out));
    })),
    (values!(FCNTL_COMMANDS: F_GETLEASE), &Scalar(|_, lease, out| {
        out.hex(lease);
        out.group(Group::Aside, |out| out.named(&LOCK_TYPES, lease));
    })),
    (values!(FCNTL_COMMANDS: F_GETSIG), &Scalar(|_, signal, out| {
        out.uint(signal);
        if let Some(name) = signal_name(signal as i32) {
            out.group(Group::Aside, |out| out.symbol(name));
        }
    })),
], LONG);

fn explain(label: &str, out: &mut dyn Sink, write: impl FnOnce(&mut dyn Sink)) {
    out.group(Group::Aside, |out| {
        out.group(Group::Phrase, |out| {
            out.word(format_args!("{label}"));
            write(out);
        });
    });
}

fn explain_bits(label: &str, table: &Table, bits: u64, out: &mut dyn Sink) {
    out.hex(bits);
    if bits != 0 {
        explain(label, out, |out| out.flags(table, bits));
    }
}

/// `struct flock`, or `struct flock64` if `LARGE`; they differ in 32-bit programs only.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Lock<const LARGE: bool> {
    kind: u16,
    whence: u16,
    padding: u32,
    start: i64,
    length: i64,
    pid: i32,
    end_padding: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Lock32<Offset>(u16, u16, Offset, Offset, i32);

impl<Offset: Into<i64>, const LARGE: bool> From<Lock32<Offset>> for Lock<LARGE> {
    fn from(Lock32(kind, whence, start, length, pid): Lock32<Offset>) -> Self {
        let (start, length) = (start.into(), length.into());
        Lock {
            kind,
            whence,
            start,
            length,
            pid,
            ..Lock::zeroed()
        }
    }
}

impl<const LARGE: bool> Struct for Lock<LARGE> {
    const I386: Layout<Self> = if LARGE {
        Layout::of::<Lock32<i64>>()
    } else {
        Layout::of::<Lock32<i32>>()
    };
    const AARCH64: Layout<Self> = Layout::Same;
    const ARM: Layout<Self> = if LARGE { Layout::Same } else { Self::I386 };

    fn decode(&self, _: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("l_type").named(&LOCK_TYPES, self.kind);
            out.field("l_whence").named(&WHENCE, self.whence);
            out.field("l_start").int(self.start);
            out.field("l_len").int(self.length);
            if when == When::Exit {
                out.field("l_pid").int(self.pid);
            }
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Owner {
    kind: u32,
    pid: i32,
}

impl Struct for Owner {
    layouts!(Same);

    fn capture_members(asm: &mut Asm, address: Reg) {
        asm.member(address, std::mem::offset_of!(Owner, pid), 4, |asm, pid| {
            asm.pid(pid)
        });
    }

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("type").named(&OWNER_TYPES, self.kind);
            out.field("pid").pid(self.pid);
        });
    }
}

scalar!(WriteHint(u64), Same, |hint, out| out
    .named(&WRITE_HINTS, hint));

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Delegation {
    flags: u32,
    kind: u16,
    padding: u16,
}

impl Struct for Delegation {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("d_flags").hex(self.flags);
            out.field("d_type").named(&LOCK_TYPES, self.kind);
            if self.padding != 0 || (self.flags != 0 && out.shows(Part::Strace)) {
                out.field("__pad").hex(self.padding);
            }
        });
    }
}
