//! What Ctrl-C and SIGTERM do to a live trace. The handlers work even while output is blocked.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use anyhow::{Context, Result};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::clock;

pub const INTERRUPTED_STATUS: u8 = 128 + libc::SIGINT as u8;
/// `timeout` and the like send one signal twice, to the process and to its group.
const SAME_INTERRUPT_NS: u64 = 20_000_000;
/// After a second Ctrl-C, the time left to print a summary.
const LAST_WORDS_US: libc::suseconds_t = 250_000;

static ASKED_TO_END: AtomicBool = AtomicBool::new(false);
static MUST_END: AtomicBool = AtomicBool::new(false);
static FIRST_INTERRUPT: AtomicU64 = AtomicU64::new(0);
static COMMAND_PIDFD: AtomicI32 = AtomicI32::new(-1);
static FORWARD_INTERRUPT: AtomicBool = AtomicBool::new(false);

/// The trace should end, once a launched command has.
pub fn asked_to_end() -> bool {
    ASKED_TO_END.load(SeqCst)
}

/// The trace should end now.
pub fn must_end() -> bool {
    MUST_END.load(SeqCst)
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
    if command.is_some() {
        set(Signal::SIGQUIT, SigHandler::SigIgn)?;
    }
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGALRM]).thread_unblock()?;
    ignore_write_signals()
}

/// Makes a closed pipe or a file size limit an error of `write`.
pub fn ignore_write_signals() -> Result<()> {
    set(Signal::SIGPIPE, SigHandler::SigIgn)?;
    set(Signal::SIGXFSZ, SigHandler::SigIgn)
}

fn set(signal: Signal, handler: SigHandler) -> Result<()> {
    // SAFETY: the handlers below use only atomics and async-signal-safe calls.
    unsafe {
        sigaction(
            signal,
            &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty()),
        )
    }
    .with_context(|| format!("cannot handle {signal}"))?;
    Ok(())
}

extern "C" fn on_interrupt(signal: libc::c_int) {
    let now = clock::now();
    match FIRST_INTERRUPT.compare_exchange(0, now, SeqCst, SeqCst) {
        Ok(_) if FORWARD_INTERRUPT.load(SeqCst) => on_terminate(signal),
        Ok(_) => ASKED_TO_END.store(true, SeqCst),
        Err(first)
            if now.saturating_sub(first) > SAME_INTERRUPT_NS && !MUST_END.swap(true, SeqCst) =>
        {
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
        Err(_) => {}
    }
}

extern "C" fn on_terminate(signal: libc::c_int) {
    ASKED_TO_END.store(true, SeqCst);
    let errno = nix::errno::Errno::last_raw();
    // SAFETY: no memory is passed; with no command, or one that has gone, the call just fails.
    unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            COMMAND_PIDFD.load(SeqCst),
            signal,
            0usize,
            0,
        )
    };
    nix::errno::Errno::set_raw(errno);
}

extern "C" fn on_last_moment(signal: libc::c_int) {
    let status = if must_end() {
        INTERRUPTED_STATUS.into()
    } else {
        128 + signal
    };
    // SAFETY: `_exit` is async-signal-safe.
    unsafe { libc::_exit(status) }
}
