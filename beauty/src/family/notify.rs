//! Notification of changes to files.

use super::open::OPEN;
use crate::generated::notify::{
    FANOTIFY_CLASSES, FANOTIFY_EVENTS, FANOTIFY_FLAGS, FANOTIFY_MARK_FLAGS, INOTIFY_EVENTS,
    INOTIFY_FLAGS,
};
use crate::prelude::*;

const CLASS_BITS: u64 =
    value!(FANOTIFY_CLASSES: FAN_CLASS_CONTENT) | value!(FANOTIFY_CLASSES: FAN_CLASS_PRE_CONTENT);
const INIT: Arg = &Scalar(|_, value, out| {
    out.group(Group::Flags, |out| {
        out.named(&FANOTIFY_CLASSES, value & CLASS_BITS);
        out.hinted_bits(
            &FANOTIFY_FLAGS,
            u64::from(value as u32) & !CLASS_BITS,
            FANOTIFY_FLAGS.prefix,
        );
    });
});
const MARK: Arg = &flags(&FANOTIFY_MARK_FLAGS);
const EVENTS: Arg = &Scalar(|cx, low, out| out.flags(&FANOTIFY_EVENTS, Split(3).join(cx, low)));

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("inotify_init", DESC, &[]).opens(Stays),
    row("inotify_init1", DESC, &[&flags(&INOTIFY_FLAGS)]).opens(ClosesIf(0, O_CLOEXEC)),
    row("inotify_add_watch", DESC | FILE, &[FD, PATH, &flags(&INOTIFY_EVENTS)]),
    row("inotify_rm_watch", DESC, &[]),
    row("fanotify_init", DESC, &[INIT, OPEN]).opens(ClosesIf(0, value!(FANOTIFY_FLAGS: FAN_CLOEXEC))),
    row("fanotify_mark", DESC | FILE, &[FD, MARK, EVENTS, &directory_or_none(3)]),
    row("fanotify_mark", DESC | FILE, &[FD, MARK, &Always(EVENTS), HIGH_HALF, &directory_or_none(4)]).only_on_32_bits()
        .params(&["fanotify_fd", "flags", "mask", "mask_hi", "dfd", "pathname"]),
];

const fn directory_or_none(index: u8) -> Switch {
    const NONE: Arg = &Scalar(|_, _, out| out.leaf(Leaf::Constant("FAN_NOFD", "FAN_")));
    switch(index, &[(&[u32::MAX as u64], NONE)], DIRFD)
}
