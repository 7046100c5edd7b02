//! The calls that do more to the table than to return one new descriptor.

use super::{FdChange, Tell};
use crate::call::When;
use crate::context::Context;
use crate::descriptor::{Descriptor, Endpoints};
use crate::family::network::message::passed_fds;
use crate::generated::descriptors::{CLOSE_RANGE_FLAGS, FCNTL_COMMANDS, FD_FLAGS};
use crate::generated::files::OPEN_FLAGS;
use crate::generated::io_uring::SETUP_FLAGS;
use crate::generated::ioctl::{KERNEL_OBJECTS, KVM, SOCKET, TTY};
use crate::generated::net::MESSAGE_FLAGS;
use crate::generated::process::CLONE_FLAGS;
use crate::generated::security::{SECCOMP_FLAGS, SECCOMP_OPERATIONS};
use crate::generated::sockopt;
use crate::lookup::{AbiValues, value, values, values_by_abi};
use crate::visit::{Value, visit_result};

/// The kernel defines the flags of sockets, epoll, eventfd, inotify, signalfd and timerfd as this.
pub const O_CLOEXEC: u64 = value!(OPEN_FLAGS: O_CLOEXEC);
const CLONE_FILES: u64 = value!(CLONE_FLAGS: CLONE_FILES);

/// The kernel ignores the upper half of the register.
fn int(cx: &Context, index: u8) -> u64 {
    (cx.arg(index) as u32).into()
}

fn opened(fd: Option<u32>, closes_on_exec: bool, tell: Tell) {
    tell(fd.map_or(FdChange::Unknown, |fd| FdChange::Opened {
        fd,
        closes_on_exec,
    }));
}

pub fn result(cx: &Context, closes_on_exec: bool, tell: Tell) {
    if let Some(fd) = cx.result() {
        opened(Some(fd as u32), closes_on_exec, tell);
    }
}

fn duplicated(cx: &Context, closes_on_exec: bool, tell: Tell) {
    if let Some(fd) = cx.result().map(|fd| fd as u32)
        && fd != cx.arg(0) as u32
    {
        tell(FdChange::Duplicated { fd, closes_on_exec });
    }
}

fn marked(cx: &Context, closes_on_exec: bool, tell: Tell) {
    if cx.result().is_some() {
        let fd = cx.arg(0) as u32;
        tell(FdChange::Marked {
            first: fd,
            last: fd,
            closes_on_exec,
        });
    }
}

/// The syscall frees the number whatever it returns. A request may be cancelled or refused first.
pub fn close(cx: &Context, tell: Tell) {
    if !(cx.call.snapshot.is_operation() && cx.call.errno().is_some()) {
        let fd = cx.arg(0) as u32;
        tell(FdChange::Closed {
            first: fd,
            last: fd,
        });
    }
}

pub fn close_range(cx: &Context, tell: Tell) {
    if cx.result().is_none() {
        return;
    }
    let (first, last) = (cx.arg(0) as u32, cx.arg(1) as u32);
    if cx.arg(2) & value!(CLOSE_RANGE_FLAGS: CLOSE_RANGE_UNSHARE) != 0 {
        tell(FdChange::Unshared);
    }
    tell(
        match cx.arg(2) & value!(CLOSE_RANGE_FLAGS: CLOSE_RANGE_CLOEXEC) {
            0 => FdChange::Closed { first, last },
            _ => FdChange::Marked {
                first,
                last,
                closes_on_exec: true,
            },
        },
    );
}

pub fn dup(cx: &Context, tell: Tell) {
    duplicated(cx, false, tell);
}

pub fn dup3(cx: &Context, tell: Tell) {
    duplicated(cx, cx.arg(2) & O_CLOEXEC != 0, tell);
}

pub fn fcntl(cx: &Context, tell: Tell) {
    let command = int(cx, 1);
    if command == value!(FCNTL_COMMANDS: F_DUPFD) {
        duplicated(cx, false, tell);
    } else if command == value!(FCNTL_COMMANDS: F_DUPFD_CLOEXEC) {
        duplicated(cx, true, tell);
    } else if command == value!(FCNTL_COMMANDS: F_SETFD) {
        marked(cx, cx.arg(2) & value!(FD_FLAGS: FD_CLOEXEC) != 0, tell);
    }
}

pub fn ioctl(cx: &Context, tell: Tell) {
    const OF_KVM: &[AbiValues] =
        values_by_abi!(KVM: KVM_CREATE_VM KVM_CREATE_VCPU KVM_GET_STATS_FD);
    let request = int(cx, 1);
    if values!(TTY: FIOCLEX FIONCLEX).contains(&request) {
        marked(cx, request == value!(TTY: FIOCLEX), tell);
    } else if request == value!(TTY: TIOCGPTPEER) {
        result(cx, cx.arg(2) & O_CLOEXEC != 0, tell);
    } else if values!(KERNEL_OBJECTS: NS_GET_USERNS NS_GET_PARENT).contains(&request)
        || request == value!(SOCKET: SIOCGSKNS)
        || OF_KVM
            .iter()
            .any(|it| it[cx.abi() as usize] == Some(request))
    {
        result(cx, true, tell);
    }
}

fn pair(cx: &Context, index: u8, flags: u64, tell: Tell) {
    if cx.result().is_some() {
        let ends = cx.pod::<[u32; 2]>(When::Exit, cx.arg(index));
        for end in 0..2 {
            opened(ends.map(|ends| ends[end]), flags & O_CLOEXEC != 0, tell);
        }
    }
}

pub fn pipe(cx: &Context, tell: Tell) {
    pair(cx, 0, 0, tell);
}

pub fn pipe2(cx: &Context, tell: Tell) {
    pair(cx, 0, cx.arg(1), tell);
}

pub fn socketpair(cx: &Context, tell: Tell) {
    pair(cx, 3, cx.arg(1), tell);
}

pub fn openat2(cx: &Context, tell: Tell) {
    let flags = cx.pod::<u64>(When::Entry, cx.arg(2));
    if flags.is_none() && cx.result().is_some() {
        tell(FdChange::Unknown);
    }
    result(cx, flags.unwrap_or(0) & O_CLOEXEC != 0, tell);
}

/// Given a descriptor, it changes that one and returns it.
pub fn signalfd<const HAS_FLAGS: bool>(cx: &Context, tell: Tell) {
    if cx.arg(0) as i32 == -1 {
        result(cx, HAS_FLAGS && cx.arg(3) & O_CLOEXEC != 0, tell);
    }
}

/// For a row that knows when its result is a descriptor, which an exec then always closes.
pub fn result_if_fd(cx: &Context, tell: Tell) {
    let mut visit = |_: Option<&str>, value: Value| {
        if matches!(value, Value::Fd { .. }) {
            result(cx, true, tell);
        }
    };
    visit_result(&cx.call, 0, cx.layouts, &mut visit);
}

pub fn seccomp(cx: &Context, tell: Tell) {
    if int(cx, 0) == value!(SECCOMP_OPERATIONS: SECCOMP_SET_MODE_FILTER)
        && cx.arg(1) & value!(SECCOMP_FLAGS: SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0
    {
        result(cx, true, tell);
    }
}

pub fn getsockopt(cx: &Context, tell: Tell) {
    if cx.result().is_some()
        && int(cx, 1) == value!(sockopt::LEVELS: SOL_SOCKET)
        && int(cx, 2) == value!(sockopt::SOCKET: SO_PEERPIDFD)
    {
        opened(cx.pod(When::Exit, cx.arg(3)), true, tell);
    }
}

pub fn io_uring_setup(cx: &Context, tell: Tell) {
    let params = cx.pod::<[u32; 3]>(When::Entry, cx.arg(1));
    let flags = params.map_or(0, |[_, _, flags]| u64::from(flags));
    if flags & value!(SETUP_FLAGS: IORING_SETUP_REGISTERED_FD_ONLY) == 0 {
        result(cx, true, tell);
    }
}

/// A request of io_uring with raw fields, whose one flag is `IORING_FIXED_FD_NO_CLOEXEC`.
pub fn fixed_fd_install(cx: &Context, tell: Tell) {
    result(cx, cx.arg(4) == 0, tell);
}

/// `count` messages were received, and their flags are in the argument of the index `flags`.
fn received(cx: &Context, count: u64, flags: u8, tell: Tell) {
    let closes_on_exec = cx.arg(flags) & value!(MESSAGE_FLAGS: MSG_CMSG_CLOEXEC) != 0;
    let mut each = |fd, is_pidfd| opened(Some(fd), closes_on_exec || is_pidfd, tell);
    let is_whole = passed_fds(cx, cx.arg(1), count, &mut each).is_some();
    let may_pass_fds = match cx.call.snapshot.descriptor(When::Entry, cx.arg(0) as i32) {
        Some(Descriptor::Socket(socket)) => matches!(socket.endpoints, Endpoints::Unix { .. }),
        _ => true,
    };
    if !is_whole && may_pass_fds {
        tell(FdChange::Unknown);
    }
}

pub fn recvmsg(cx: &Context, tell: Tell) {
    received(cx, cx.result().is_some().into(), 2, tell);
}

pub fn recvmmsg(cx: &Context, tell: Tell) {
    received(cx, cx.result().unwrap_or(0), 3, tell);
}

/// A pidfd is opened after the child's copy of the table was made.
fn cloned(cx: &Context, flags: u64, pidfd: u64, tell: Tell) {
    if cx.call.errno().is_some() {
        return;
    }
    tell(FdChange::Cloned {
        is_thread: flags & value!(CLONE_FLAGS: CLONE_THREAD) != 0,
        shares_table: flags & CLONE_FILES != 0,
    });
    if flags & value!(CLONE_FLAGS: CLONE_PIDFD) != 0 && cx.result().is_some() {
        opened(cx.pod(When::Exit, pidfd), true, tell);
    }
}

pub fn fork(cx: &Context, tell: Tell) {
    cloned(cx, 0, 0, tell);
}

pub fn clone(cx: &Context, tell: Tell) {
    cloned(cx, cx.arg(0), cx.arg(2), tell);
}

pub fn clone3(cx: &Context, tell: Tell) {
    match cx.pod(When::Entry, cx.arg(0)) {
        Some::<[u64; 2]>([flags, pidfd]) => cloned(cx, flags, pidfd, tell),
        None if cx.result().is_some() => tell(FdChange::Unknown),
        None => {}
    }
}

pub fn unshare(cx: &Context, tell: Tell) {
    if cx.result().is_some() && cx.arg(0) & CLONE_FILES != 0 {
        tell(FdChange::Unshared);
    }
}
