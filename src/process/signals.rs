//! When Ctrl-C, SIGTERM or a hang-up ends a live trace.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use anyhow::{Context, Result};
use nix::sys::signal::{SigHandler, SigSet, Signal, raise};

use super::Role;

/// `timeout` and the like send one signal twice, to the process and to its group.
const SAME_SIGNAL: Duration = Duration::from_millis(20);

static ENDING_SIGNAL: AtomicU8 = AtomicU8::new(0);
static FORCED_STATUS: AtomicU8 = AtomicU8::new(0);
static KEEPS_SIGUSR1: AtomicBool = AtomicBool::new(false);
static WANTS_WINDOW: AtomicBool = AtomicBool::new(false);

/// Makes SIGUSR1 ask for the window of `--last`, in place of going on to the command.
pub fn keep_sigusr1() {
    KEEPS_SIGUSR1.store(true, SeqCst);
}

pub(super) fn asks_for_window(signal: i32) -> bool {
    signal == libc::SIGUSR1 && KEEPS_SIGUSR1.load(SeqCst)
}

/// Whether that signal has come since this was last asked.
pub fn take_request_for_window() -> bool {
    WANTS_WINDOW.swap(false, SeqCst)
}

pub(super) fn request_window() {
    WANTS_WINDOW.store(true, SeqCst);
}

/// The trace should end, once a launched command has.
pub fn asked_to_end() -> bool {
    ending_signal().is_some()
}

/// The first signal that asked for that.
pub fn ending_signal() -> Option<i32> {
    Some(ENDING_SIGNAL.load(SeqCst).into()).filter(|&signal| signal != 0)
}

/// The status to exit with, if the trace should end now.
pub fn forced_status() -> Option<u8> {
    Some(FORCED_STATUS.load(SeqCst)).filter(|&status| status != 0)
}

/// Decides what each signal means for the trace, and sets the two values above.
pub(super) struct Ending {
    /// `None` without a command.
    role: Option<Role>,
    command_ended: Option<Instant>,
    /// As under `nohup`.
    ignores_hang_up: bool,
    first_interrupt: Option<Instant>,
    first_terminate: Option<Instant>,
}

impl Ending {
    pub fn new(role: Option<Role>) -> Ending {
        Ending {
            role,
            command_ended: None,
            ignores_hang_up: is_ignored(libc::SIGHUP),
            first_interrupt: None,
            first_terminate: None,
        }
    }

    pub fn note_end_of_command(&mut self) {
        self.command_ended.get_or_insert_with(Instant::now);
    }

    pub fn note_signal(&mut self, signal: i32) {
        // The signal that ended the command may be noted just after that end.
        let was_for_command = self.role.is_some()
            && self
                .command_ended
                .is_none_or(|end| end.elapsed() < SAME_SIGNAL);
        let at_once = match signal {
            libc::SIGINT => {
                is_repeated(&mut self.first_interrupt)
                    && !(was_for_command && self.role == Some(Role::Target))
            }
            libc::SIGTERM => !was_for_command && is_repeated(&mut self.first_terminate),
            libc::SIGHUP if !self.ignores_hang_up => false,
            libc::SIGQUIT if self.role.is_none() => true,
            _ => return,
        };
        if at_once {
            FORCED_STATUS.store(128 + signal as u8, SeqCst);
        }
        let _ = ENDING_SIGNAL.compare_exchange(0, signal as u8, SeqCst, SeqCst);
    }
}

fn is_repeated(first: &mut Option<Instant>) -> bool {
    first.get_or_insert_with(Instant::now).elapsed() > SAME_SIGNAL
}

/// Makes a closed pipe or a file size limit an error of `write`.
pub fn ignore_write_signals() -> Result<()> {
    for signal in [Signal::SIGPIPE, Signal::SIGXFSZ] {
        // SAFETY: ignoring a signal runs no code.
        unsafe { nix::sys::signal::signal(signal, SigHandler::SigIgn) }
            .with_context(|| format!("cannot ignore {signal}"))?;
    }
    Ok(())
}

/// Lets `signal` do to rtrace what it does by default. For a stop, it returns once rtrace goes on.
pub fn take_default_action(signal: Signal) {
    restore_default(signal);
    let only = SigSet::from(signal);
    // These fail only for a signal that does not exist.
    let _ = raise(signal)
        .and(only.thread_unblock())
        .and(only.thread_block());
}

/// Ends rtrace by any signal that can kill, and leaves no core file.
pub fn die_by(signal: i32) {
    // Were it to fail, the only harm would be a core file.
    let _ = nix::sys::prctl::set_dumpable(false);
    // SAFETY: the default action runs no code of ours. nix has no type for real-time signals.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    let _ = SigSet::all().thread_unblock();
}

/// The kernel's own SIGCHLD for a traced command comes before its ptracer knows what has happened.
pub(super) fn announce_change_of_child() {
    // This cannot fail, since a process may signal itself.
    let _ = nix::sys::signal::kill(nix::unistd::Pid::this(), Signal::SIGCHLD);
}

pub(super) fn restore_default(signal: Signal) {
    // SAFETY: the default action runs no code of ours.
    let _ = unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) };
}

pub(super) fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
