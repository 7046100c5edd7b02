//! Processes: their life, their ids, and handles on them.

pub mod arch;
pub mod clone;
pub mod ids;
pub mod limits;
pub mod prctl;
pub mod ptrace;
pub mod rseq;
pub mod sched;
pub mod wait;

use crate::generated::process::{KCMP_TYPES, PERSONALITIES, PERSONALITY_FLAGS, PIDFD_FLAGS};
use crate::prelude::*;

const EPOLL_SLOT: &[Field] = &[
    field("efd", 4, INT),
    field("tfd", 4, INT),
    field("toff", 4, UINT),
];

/// A descriptor of another process, which the caller's own table says nothing about.
const FOREIGN_FD: Arg = &Always(INT);

#[rustfmt::skip]
static COMPARISONS: Commands = Commands {
    on: 2,
    first: 3,
    mask: u32::MAX,
    cases: &[
        (values!(KCMP_TYPES: KCMP_FILE), &[FOREIGN_FD, FOREIGN_FD]),
        (values!(KCMP_TYPES: KCMP_EPOLL_TFD), &[FOREIGN_FD, &fields_in(EPOLL_SLOT)]),
        (values!(KCMP_TYPES: KCMP_VM KCMP_FILES KCMP_FS KCMP_SIGHAND KCMP_IO KCMP_SYSVSEM), &[]),
    ],
    default: &[HEX_LONG, HEX_LONG],
};

/// Some personalities have flags as part of their names.
fn write_personality(_: &Context, personality: u64, out: &mut dyn Sink) {
    match u64::from(personality as u32) {
        query @ 0xffff_ffff => out.hex(query),
        whole if PERSONALITIES.name(whole).is_some() => out.named(&PERSONALITIES, whole),
        parts => out.mixed(&PERSONALITIES, 0xff, &PERSONALITY_FLAGS, parts),
    }
}

const PREVIOUS_PERSONALITY: Arg = &Scalar(|cx, personality, out| {
    out.hex(personality);
    out.group(Group::Aside, |out| write_personality(cx, personality, out));
});

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("exit exit_group", PROCESS, &[]),
    row("getpid getppid gettid getpgrp setsid getpgid getsid set_tid_address", NO_CLASS, &[]).returns(RETURNED_PID),
    row("setpgid", NO_CLASS, &[]),
    row("pidfd_open", DESC, &[PID, &flags(&PIDFD_FLAGS)]).opens(Closes),
    row("pidfd_getfd", DESC, &[FD, FOREIGN_FD, HEX]).opens(Closes),
    row("process_mrelease", DESC, &[FD, HEX]),
    row("kcmp", NO_CLASS, &[PID, PID, &Always(&one_of(&KCMP_TYPES)), &Following(&COMPARISONS, 3), &Following(&COMPARISONS, 4)]),
    row("personality", NO_CLASS, &[&Always(&Scalar(write_personality))]).returns(PREVIOUS_PERSONALITY),
];
