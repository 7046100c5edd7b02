//! A small process that sits in the command's process group, and reports the signals that it gets.
//!
//! Nothing in a signal says whether it was sent to one process or to a group. If the witness got it
//! too, it went to the group, and so the command has it already.

use std::ffi::CStr;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::{fs, ptr};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{ForkResult, Pid, getpgrp, getpid};

use super::fork::fork;

/// It must not hold "rtrace": a signal from `pkill rtrace` would pass for one sent to the group.
const NAME: &CStr = c"signal-witness";
/// How often either side looks whether a stopped process needs to be continued.
const CHECK_MS: u8 = 50;

/// rtrace sends this, and the witness sends it back after all the signals that it has had. Every
/// other byte from the witness is a signal's number.
const CAUGHT_UP: u8 = 0;
/// rtrace sends this before it stops along with the command.
const WATCH_COMMAND: u8 = 1;

pub struct Witness {
    pid: Pid,
    socket: UnixStream,
    dismissed: OnceLock<()>,
}

impl Witness {
    /// Must be called while rtrace has one thread.
    pub fn fork(command: Option<u32>) -> Result<Witness> {
        let (socket, far_end) = UnixStream::pair().context("cannot make a socket pair")?;
        let (rtrace, job) = (getpid(), getpgrp());
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let forked = fork();
        if let Ok(ForkResult::Child) = forked {
            let _ = serve(far_end, rtrace, job, command);
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(0) }
        }
        mask.thread_set_mask()?;
        let ForkResult::Parent { child } = forked? else {
            unreachable!("the child has exited");
        };
        Ok(Witness {
            pid: child,
            socket,
            dismissed: OnceLock::new(),
        })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Readable when there is something for [`Witness::signals`].
    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Every signal that it has had since the last call, but those from rtrace. Fails if it has gone.
    pub(super) fn signals(&self) -> io::Result<Vec<i32>> {
        (&self.socket).write_all(&[CAUGHT_UP])?;
        let mut signals = Vec::new();
        loop {
            while !is_readable(self.as_fd(), CHECK_MS.into()) {
                // A SIGSTOP to the group stops it too, and a SIGCONT to rtrace alone leaves it so.
                let stopped = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG;
                if let Ok(WaitStatus::Stopped(..)) = waitid(Id::Pid(self.pid), stopped) {
                    kill(self.pid, Signal::SIGCONT)?;
                }
            }
            match read_byte(&self.socket)? {
                CAUGHT_UP => return Ok(signals),
                signal => signals.push(signal.into()),
            }
        }
    }

    /// Until the next call of [`Witness::signals`], it continues rtrace if the command is continued.
    /// A stopped rtrace could not notice that by itself.
    pub(super) fn watch_command(&self) -> io::Result<()> {
        (&self.socket).write_all(&[WATCH_COMMAND])
    }

    pub(super) fn is_dismissed(&self) -> bool {
        self.dismissed.get().is_some()
    }

    /// Ends it and reaps it, since a container's first process may never do so.
    pub(super) fn dismiss(&self) {
        self.dismissed.get_or_init(|| {
            let _ = kill(self.pid, Signal::SIGKILL);
            let _ = waitpid(self.pid, None);
        });
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.dismiss();
    }
}

/// The life of the witness. All signals are blocked.
fn serve(mut socket: UnixStream, rtrace: Pid, job: Pid, command: Option<u32>) -> io::Result<()> {
    let kept = socket.as_raw_fd() as libc::c_uint;
    for (first, last) in [(0, kept.saturating_sub(1)), (kept + 1, libc::c_uint::MAX)] {
        // SAFETY: this process uses none of them again, and exits without dropping their owners.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
    // The end of the socket is not enough, as the witness may be stopped.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_name(NAME)?;
    replace_command_line();

    let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
    let mut watched = None;
    loop {
        let mut sources =
            [socket.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _ = poll(&mut sources, watched.map(|_| CHECK_MS));
        let is_asked = sources[0].any() == Some(true);
        let request = is_asked.then(|| read_byte(&socket)).transpose()?;
        while let Some(signal) = signals.read_signal()? {
            if signal.ssi_pid != rtrace.as_raw() as u32 {
                socket.write_all(&[signal.ssi_signo as u8])?;
            }
        }
        match request {
            Some(WATCH_COMMAND) => watched = command,
            Some(_) => {
                watched = None;
                socket.write_all(&[CAUGHT_UP])?;
            }
            None if watched.is_none_or(is_stopped) => {}
            None if getpgrp() == job => kill(rtrace, Signal::SIGCONT)?,
            // The reader of the recording was stopped along with rtrace.
            None => killpg(job, Signal::SIGCONT)?,
        }
    }
}

/// Hides the witness from `pkill -f`.
fn replace_command_line() -> Option<()> {
    const ARG_START: usize = 48;
    let address = |field| stat_field("self", field)?.parse::<usize>().ok();
    let (start, end) = (address(ARG_START)?, address(ARG_START + 1)?);
    let mut title = NAME.to_bytes().to_vec();
    title.resize(end.checked_sub(start + 1)?, 0);
    // /proc/self/mem would do, but a process with file capabilities may not open it.
    // SAFETY: the kernel put the arguments there, on the stack, and this process never reads them again.
    unsafe { ptr::with_exposed_provenance_mut::<u8>(start).copy_from(title.as_ptr(), title.len()) };
    Some(())
}

/// A command that rtrace traces stays stopped until rtrace runs again, and its SIGCONT waits meanwhile.
fn is_stopped(pid: u32) -> bool {
    const STATE: usize = 3;
    let awaits_sigcont = || {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let pending = status
            .lines()
            .find_map(|line| line.strip_prefix("ShdPnd:\t"))?;
        Some(u64::from_str_radix(pending, 16).ok()? >> (libc::SIGCONT - 1) & 1 != 0)
    };
    match stat_field(&pid.to_string(), STATE).as_deref() {
        Some("t") => awaits_sigcont() == Some(false),
        state => state == Some("T"),
    }
}

/// Fields are numbered as in proc_pid_stat(5). The second is the name, which may hold anything.
fn stat_field(process: &str, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let after_name = stat.rsplit_once(") ")?.1;
    after_name.split(' ').nth(number - 3).map(String::from)
}

fn is_readable(fd: BorrowedFd, timeout: PollTimeout) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], timeout).is_ok_and(|ready| ready > 0)
}

fn read_byte(mut socket: &UnixStream) -> io::Result<u8> {
    let mut byte = [0];
    socket.read_exact(&mut byte).map(|()| byte[0])
}
