//! What Ctrl-C, SIGTERM and a hang-up do to a live trace. The handlers work even while output is blocked.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64};

use anyhow::{Context, Result};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::clock;

/// `timeout` and the like send one signal twice, to the process and to its group.
const SAME_SIGNAL_NS: u64 = 20_000_000;
/// After a repeated signal, the time left to print a summary.
const LAST_WORDS_US: libc::suseconds_t = 250_000;

static ASKED_TO_END: AtomicBool = AtomicBool::new(false);
static FORCED_STATUS: AtomicU8 = AtomicU8::new(0);
static FIRST_TERMINATE: AtomicU64 = AtomicU64::new(0);
static FIRST_INTERRUPT: AtomicU64 = AtomicU64::new(0);
static COMMAND_PIDFD: AtomicI32 = AtomicI32::new(-1);
static FORWARD_INTERRUPT: AtomicBool = AtomicBool::new(false);

/// The trace should end, once a launched command has.
pub fn asked_to_end() -> bool {
    ASKED_TO_END.load(SeqCst)
}

/// The status to exit with, if the trace should end now.
pub fn forced_status() -> Option<u8> {
    Some(FORCED_STATUS.load(SeqCst)).filter(|&status| status != 0)
}

/// Called after the fork, so that the command keeps the dispositions that rtrace was given.
/// `forward_interrupt` is for a command that the terminal's Ctrl-C does not reach.
pub fn install(command: Option<BorrowedFd>, forward_interrupt: bool) -> Result<()> {
    // The first reading sets the clock up, which a handler could not do.
    clock::now();
    COMMAND_PIDFD.store(command.map_or(-1, |pidfd| pidfd.as_raw_fd()), SeqCst);
    FORWARD_INTERRUPT.store(forward_interrupt, SeqCst);
    set(Signal::SIGINT, SigHandler::Handler(on_interrupt))?;
    set(Signal::SIGTERM, SigHandler::Handler(on_terminate))?;
    set(Signal::SIGALRM, SigHandler::Handler(on_last_moment))?;
    set(Signal::SIGCHLD, SigHandler::SigDfl)?;
    if matches!(set(Signal::SIGHUP, SigHandler::SigIgn)?, SigHandler::SigDfl) {
        set(Signal::SIGHUP, SigHandler::Handler(on_hang_up))?;
    }
    if command.is_some() {
        set(Signal::SIGQUIT, SigHandler::SigIgn)?;
    }
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGALRM]).thread_unblock()?;
    ignore_write_signals()
}

/// Makes a closed pipe or a file size limit an error of `write`.
pub fn ignore_write_signals() -> Result<()> {
    set(Signal::SIGPIPE, SigHandler::SigIgn)?;
    set(Signal::SIGXFSZ, SigHandler::SigIgn).map(drop)
}

/// Returns the disposition that it replaces.
fn set(signal: Signal, handler: SigHandler) -> Result<SigHandler> {
    // SAFETY: the handlers below use only atomics and async-signal-safe calls.
    unsafe {
        sigaction(
            signal,
            &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty()),
        )
    }
    .map(|old| old.handler())
    .with_context(|| format!("cannot handle {signal}"))
}

extern "C" fn on_interrupt(signal: libc::c_int) {
    if is_repeated(&FIRST_INTERRUPT) {
        end_at_once(signal);
    } else if FORWARD_INTERRUPT.load(SeqCst) {
        forward(signal);
    }
    ASKED_TO_END.store(true, SeqCst);
}

extern "C" fn on_terminate(signal: libc::c_int) {
    if !forward(signal) && is_repeated(&FIRST_TERMINATE) {
        end_at_once(signal);
    }
    ASKED_TO_END.store(true, SeqCst);
}

/// The terminal hangs up on the command itself.
extern "C" fn on_hang_up(_: libc::c_int) {
    ASKED_TO_END.store(true, SeqCst);
}

fn is_repeated(first: &AtomicU64) -> bool {
    let now = clock::now();
    first
        .compare_exchange(0, now, SeqCst, SeqCst)
        .is_err_and(|first| now.saturating_sub(first) > SAME_SIGNAL_NS)
}

/// False if there is no command, or it has gone.
fn forward(signal: libc::c_int) -> bool {
    let errno = nix::errno::Errno::last_raw();
    // SAFETY: no memory is passed, and a bad descriptor only makes the call fail.
    let result = unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            COMMAND_PIDFD.load(SeqCst),
            signal,
            0usize,
            0,
        )
    };
    nix::errno::Errno::set_raw(errno);
    result == 0
}

fn end_at_once(signal: libc::c_int) {
    if FORCED_STATUS.swap(128 + signal as u8, SeqCst) == 0 {
        let never = libc::timeval {
            tv_sec: 0,
            tv_usec: 0,
        };
        let timer = libc::itimerval {
            it_interval: never,
            it_value: libc::timeval {
                tv_usec: LAST_WORDS_US,
                ..never
            },
        };
        // SAFETY: `timer` outlives the call, and the old value is not asked for.
        unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut()) };
    }
}

extern "C" fn on_last_moment(signal: libc::c_int) {
    const WORDS: &[u8] = b"\nrtrace: ended at once; the trace may be cut short\n";
    let mut stderr = libc::pollfd {
        fd: libc::STDERR_FILENO,
        events: libc::POLLOUT,
        revents: 0,
    };
    // SAFETY: all three calls are async-signal-safe, and the pointers are valid for the sizes given.
    unsafe {
        if libc::poll(&mut stderr, 1, 0) == 1 {
            libc::write(stderr.fd, WORDS.as_ptr().cast(), WORDS.len());
        }
        libc::_exit(forced_status().map_or(128 + signal, i32::from))
    }
}
