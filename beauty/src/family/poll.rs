//! Waiting for descriptors.

mod epoll;
mod pollfd;
mod select;

use self::epoll::{EPOLL_MASK, EVENT, EVENTS, UnlessFailed};
use self::pollfd::{POLLFDS, Polled};
pub use self::select::MaskArgument;
use self::select::{FD_SET, OldSelect, Selected};
use super::sigset::SigsetIn;
use super::timespec::{Timespec, Timespec64, Timeval};
use super::waiting::{count_and_time_left as left, counted_down};
use crate::generated::poll::{EPOLL_FLAGS, EPOLL_OPERATIONS, EVENTFD_FLAGS};
use crate::prelude::*;

const TIMEVAL: Arg = &counted_down::<Timeval>();
const TIMESPEC: Arg = &counted_down::<Timespec>();
const TIMESPEC64: Arg = &counted_down::<Timespec64>();
const MASK: Arg = &input::<MaskArgument>();

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("poll", DESC, &[POLLFDS, UINT, INT]).returns(&Polled::<Timespec>(None)),
    row("ppoll", DESC, &[POLLFDS, UINT, TIMESPEC, &SigsetIn(4), ULONG])
        .returns(&Polled(Some(left::<Timespec>(2)))),
    row("ppoll_time64", DESC, &[POLLFDS, UINT, TIMESPEC64, &SigsetIn(4), ULONG])
        .returns(&Polled(Some(left::<Timespec64>(2)))),
    row("select _newselect", DESC, &[INT, FD_SET, FD_SET, FD_SET, TIMEVAL]).returns(&Selected(left::<Timeval>(4))),
    row("select", DESC, &[&input::<OldSelect>()]).only_on(Abi::I386).partial("the sets and the timeout are addresses"),
    row("pselect6", DESC, &[INT, FD_SET, FD_SET, FD_SET, TIMESPEC, MASK]).returns(&Selected(left::<Timespec>(4))),
    row("pselect6_time64", DESC, &[INT, FD_SET, FD_SET, FD_SET, TIMESPEC64, MASK])
        .returns(&Selected(left::<Timespec64>(4))),
    row("epoll_create", DESC, &[INT]).opens(Stays),
    row("epoll_create1", DESC, &[&flags(&EPOLL_FLAGS)]).opens(ClosesIf(0, O_CLOEXEC)),
    row("epoll_ctl", DESC, &[FD, &one_of(&EPOLL_OPERATIONS), FD, EVENT]),
    row("epoll_wait", DESC, &[FD, EVENTS, INT, INT]),
    row("epoll_pwait", DESC, &[FD, EVENTS, INT, INT, EPOLL_MASK, ULONG]),
    row("epoll_pwait2", DESC, &[FD, EVENTS, INT, &UnlessFailed(&input::<Timespec64>()), EPOLL_MASK, ULONG]),
    row("eventfd", DESC, &[UINT]).opens(Stays),
    row("eventfd2", DESC, &[UINT, &flags(&EVENTFD_FLAGS)]).opens(ClosesIf(1, O_CLOEXEC)),
];
