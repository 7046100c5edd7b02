//! The requests of ptrace, and the stops that `waitpid` reports. nix has no type for real-time signals,
//! so these use libc. Any request fails with ESRCH if the thread has just been killed.

use std::mem::MaybeUninit;

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use rtrace_beauty::abi::Abi;

use crate::wire::SignalInfo;

const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;
const OPTIONS: i32 = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;

/// What has happened to a thread.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// At the entry or the exit of a call.
    Syscall,
    /// This signal is about to be delivered.
    Signal(i32),
    /// This signal has stopped the whole process.
    Group(i32),
    /// It has just been attached, or its process has been continued.
    Trap,
    Fork,
    Exec,
    Exiting,
    /// It has ended with this wait status, and needs no resuming.
    Gone(i32),
}

/// Waits for one of this thread's own tracees. EINTR and ECHILD are ordinary outcomes.
#[inline]
pub fn wait(may_block: bool) -> nix::Result<Option<(u32, Stop)>> {
    let flags = libc::__WALL | libc::__WNOTHREAD | if may_block { 0 } else { libc::WNOHANG };
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let tid = Errno::result(unsafe { libc::waitpid(-1, &mut status, flags) })?;
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Stop::Gone(status),
        (0, SYSCALL_STOP) | (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Syscall,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Trap,
        (libc::PTRACE_EVENT_STOP, signal) => Stop::Group(signal),
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Stop::Exiting,
        _ => Stop::Fork,
    };
    Ok((tid != 0).then_some((tid as u32, stop)))
}

/// For the requests whose data is a number.
#[inline]
fn command(request: libc::c_uint, tid: u32, data: i32) -> nix::Result<()> {
    // SAFETY: with a null address and a number as data, none of the callers' requests touches our memory.
    Errno::result(unsafe { libc::ptrace(request, tid, 0usize, data as usize) }).map(drop)
}

/// Attaches, and asks for a first stop.
pub fn seize(tid: u32, with_seccomp: bool, kills_on_exit: bool) -> nix::Result<()> {
    let seccomp = if with_seccomp {
        libc::PTRACE_O_TRACESECCOMP
    } else {
        0
    };
    let kill = if kills_on_exit {
        libc::PTRACE_O_EXITKILL
    } else {
        0
    };
    command(libc::PTRACE_SEIZE, tid, OPTIONS | seccomp | kill)?;
    command(libc::PTRACE_INTERRUPT, tid, 0)
}

/// How a stopped thread goes on.
#[derive(Clone, Copy, PartialEq)]
pub enum Resume {
    ToNextSyscall,
    ToNextEvent,
    /// It stays stopped with its process, until a SIGCONT.
    Listen,
    Detach,
}

/// A thread that has been killed cannot be resumed, and `wait` then reports its end.
#[inline]
pub fn resume(tid: u32, how: Resume, signal: i32) {
    let request = match how {
        Resume::ToNextSyscall => libc::PTRACE_SYSCALL,
        Resume::ToNextEvent => libc::PTRACE_CONT,
        Resume::Listen => libc::PTRACE_LISTEN,
        Resume::Detach => libc::PTRACE_DETACH,
    };
    let _ = command(request, tid, signal);
}

/// Detaches from a new task at its first stop, whether or not `wait` has reported that. Returns
/// whether it did.
pub fn detach_from_new_task(tid: u32) -> bool {
    // Each tick ends a wait. The task may need one that is stopped, so the waits must be few.
    const MOST_WAITS: usize = 10;
    let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::__WALL;
    let detach = || command(libc::PTRACE_DETACH, tid, 0).is_ok();
    detach()
        || (0..MOST_WAITS).any(|_| {
            let task = Id::Pid(Pid::from_raw(tid as i32));
            let _ = waitid(task, flags | WaitPidFlag::WNOWAIT);
            detach()
        })
}

/// The new task's id at a fork, the former id at an exec, and the wait status at an exit.
pub fn event_message(tid: u32) -> nix::Result<u32> {
    let mut message: libc::c_ulong = 0;
    // SAFETY: the request writes one unsigned long.
    Errno::result(unsafe {
        libc::ptrace(libc::PTRACE_GETEVENTMSG, tid, 0usize, &raw mut message)
    })?;
    Ok(message as u32)
}

type WholeSignalInfo = [u8; size_of::<libc::siginfo_t>()];

pub fn signal_info(tid: u32) -> Option<SignalInfo> {
    let mut info: WholeSignalInfo = [0; _];
    // SAFETY: the request writes one siginfo_t.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_GETSIGINFO, tid, 0usize, &raw mut info) })
        .ok()?;
    info.first_chunk().copied()
}

/// Whether a seccomp filter has just answered the thread's call with SIGSYS.
pub fn has_sigsys_pending(tid: u32) -> bool {
    const MOST: usize = 32;
    let mut queue: [WholeSignalInfo; MOST] = [[0; _]; _];
    let which = libc::ptrace_peeksiginfo_args {
        off: 0,
        flags: 0,
        nr: MOST as i32,
    };
    // SAFETY: the request reads `which`, and writes at most that many siginfo_t.
    let count = unsafe {
        libc::ptrace(
            libc::PTRACE_PEEKSIGINFO,
            tid,
            &raw const which,
            &raw mut queue,
        )
    };
    let mut queued = queue.iter().take(count.max(0) as usize);
    queued.any(|info| info.starts_with(&libc::SIGSYS.to_ne_bytes()))
}

/// A call as its registers give it.
#[derive(Clone, Copy)]
pub struct Registers {
    pub abi: Abi,
    pub nr: i32,
    /// Zero-extended under a 32-bit ABI.
    pub args: [u64; 6],
    pub stack_pointer: u64,
}

impl Registers {
    pub fn new(abi: Abi, nr: i32, args: [u64; 6], stack_pointer: u64) -> Registers {
        let mask = u64::MAX >> (64 - 8 * abi.word());
        Registers {
            abi,
            nr,
            args: args.map(|arg| arg & mask),
            stack_pointer,
        }
    }
}

pub enum SyscallInfo {
    Entry(Registers),
    /// rtrace's seccomp filter chose the call. If every call is stopped at, the entry has come already.
    Chosen(Registers),
    Exit(i64),
    /// The thread is stopped elsewhere.
    Outside(Abi),
}

/// Fails with EOPNOTSUPP for a call of an ABI that rtrace does not know.
#[inline]
pub fn syscall_info(tid: u32) -> nix::Result<SyscallInfo> {
    let mut info = MaybeUninit::<libc::ptrace_syscall_info>::zeroed();
    // SAFETY: the request writes at most the size that it is given, and all zeros is a valid value. The
    // members of the union are integers, and a seccomp stop's start as an entry's do.
    let (info, entry, exit) = unsafe {
        let size = size_of_val(&info);
        Errno::result(libc::ptrace(
            libc::PTRACE_GET_SYSCALL_INFO,
            tid,
            size,
            info.as_mut_ptr(),
        ))?;
        let info = info.assume_init();
        (info, info.u.entry, info.u.exit)
    };
    if info.op == libc::PTRACE_SYSCALL_INFO_EXIT {
        return Ok(SyscallInfo::Exit(exit.sval));
    }
    let abi = Abi::from_audit_code(info.arch).ok_or(Errno::EOPNOTSUPP)?;
    let registers = Registers::new(abi, entry.nr as i32, entry.args, info.stack_pointer);
    Ok(match info.op {
        libc::PTRACE_SYSCALL_INFO_ENTRY => SyscallInfo::Entry(registers),
        libc::PTRACE_SYSCALL_INFO_SECCOMP => SyscallInfo::Chosen(registers),
        _ => SyscallInfo::Outside(abi),
    })
}
