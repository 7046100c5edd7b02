//! Launching the command: forked at once, and held before its `execve` until tracing is ready.

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::{env, ptr};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{ForkResult, Gid, Pid, Uid, getpgid, setpgid};

use super::before_exec::{CANCELLED, FilterInstruction, become_command};
use super::cannot_run::{CannotRun, runnable, status_for};
use super::fork::fork;
use super::signals;
use crate::raw_fd::own_fd;

/// The exit status for a failure of rtrace itself, in the parent or in the child.
pub const OWN_FAILURE: u8 = 125;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Debug, Default)]
pub struct Command {
    /// Not empty.
    pub argv: Vec<OsString>,
    pub user: Option<Identity>,
    /// For a command that may be left stopped: the kernel hangs up on the stopped members of a
    /// process group when the group's last link to its session exits.
    pub own_session: bool,
    /// Each `NAME=VALUE` sets a variable, and each `NAME` removes one.
    pub environment: Vec<OsString>,
    /// Given to the program in place of its name.
    pub argv0: Option<OsString>,
    /// Fail as strace does: with its messages and status, and with no shell for a script that lacks `#!`.
    pub as_strace: bool,
}

#[derive(Debug)]
pub struct Identity {
    pub uid: Uid,
    pub gid: Gid,
    /// A user that has one gets its other groups too.
    pub name: Option<String>,
}

pub struct Child {
    pid: Pid,
    pidfd: OwnedFd,
    program: PathBuf,
    own_session: bool,
    as_strace: bool,
    /// Closing this with nothing written makes the child leave without running the command.
    go: PipeWriter,
    /// A successful exec closes this. Otherwise it gives the error's number, or 0 and a message.
    failure: PipeReader,
    told: Once,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    status: Option<ExitStatus>,
    /// A thread of rtrace is its ptracer. Any other thread's wait would take that one's stops, so
    /// the ptracer says what becomes of it.
    is_traced: bool,
    /// Kept only while it is traced.
    stopped_by: Option<Signal>,
}

impl Child {
    /// Must be called while rtrace has one thread.
    pub fn fork(command: &Command) -> Result<Child> {
        let name = &command.argv[0];
        let program = if command.as_strace {
            find_as_strace(name)?
        } else {
            find_program(name).map_err(|errno| CannotRun::at_search(name, errno))?
        };
        let path = CString::new(program.as_os_str().as_bytes())?;
        let argv = [command.argv0.as_ref().unwrap_or(name)]
            .into_iter()
            .chain(&command.argv[1..])
            .map(|word| CString::new(word.as_bytes()))
            .collect::<Result<Vec<_>, _>>()?;
        let (wait, go) = io::pipe().context("cannot make a pipe")?;
        let (failure, mut report) = io::pipe().context("cannot make a pipe")?;
        match fork()? {
            ForkResult::Child => {
                drop(go);
                let (status, words) = match become_command(command, &path, &argv, wait) {
                    Ok(errno) => (status_for(errno), vec![errno as u8]),
                    Err(error) => (OWN_FAILURE, format!("\0{error:#}").into_bytes()),
                };
                let status = if command.as_strace { 1 } else { status };
                let _ = report.write_all(&words);
                // SAFETY: ends the child without running the parent's exit handlers.
                unsafe { libc::_exit(status.into()) }
            }
            ForkResult::Parent { child } => {
                // While SIGCHLD is ignored, the kernel keeps no status.
                signals::restore_default(Signal::SIGCHLD);
                // SAFETY: pidfd_open takes no pointer, and returns a new descriptor.
                let pidfd =
                    unsafe { own_fd(libc::syscall(libc::SYS_pidfd_open, child.as_raw(), 0)) };
                Ok(Child {
                    pid: child,
                    pidfd: pidfd.context("cannot open a pidfd")?,
                    program,
                    own_session: command.own_session,
                    as_strace: command.as_strace,
                    go,
                    failure,
                    told: Once::new(),
                    state: Mutex::default(),
                    changed: Condvar::new(),
                })
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    pub fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    pub fn release(&self) {
        self.release_under(&[]);
    }

    /// The command runs under this seccomp filter, unless that is empty.
    pub fn release_under(&self, filter: &[FilterInstruction]) {
        self.tell(filter.len() as u32, bytemuck::cast_slice(filter));
    }

    pub fn cancel_unless_released(&self) {
        self.tell(CANCELLED, &[]);
    }

    fn tell(&self, length: u32, filter: &[u8]) {
        // A child that a signal has already ended cannot be told, and its status says so.
        self.told
            .call_once(|| _ = (&self.go).write_all(&[&length.to_ne_bytes(), filter].concat()));
    }

    /// Ends a child that has not been released, even if it is stopped by ptrace.
    pub fn discard(self) {
        self.signal(libc::SIGKILL);
        // It may stop once more on its way out.
        while let Ok(WaitStatus::PtraceEvent(..)) = waitpid(self.pid, None) {
            let _ = nix::sys::ptrace::detach(self.pid, None);
        }
    }

    pub fn set_traced(&self, is_traced: bool) {
        self.change(|state| state.is_traced = is_traced);
    }

    /// For its ptracer: a signal has stopped it, or it has been continued.
    pub fn note_stop(&self, signal: Option<i32>) {
        self.change(|state| state.stopped_by = signal.and_then(|signal| signal.try_into().ok()));
        signals::announce_change_of_child();
    }

    /// For its ptracer, which has reaped it.
    pub fn note_exit(&self, status: i32) {
        self.change(|state| _ = state.status.get_or_insert(ExitStatus::from_raw(status)));
        signals::announce_change_of_child();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// After [`Child::release`], waits until the command has been executed, or says why it was not.
    pub fn await_exec(&self) -> Result<()> {
        let mut words = Vec::new();
        (&self.failure).read_to_end(&mut words)?;
        let error = match words[..] {
            [] => return Ok(()),
            [0, ref message @ ..] => anyhow!("{}", String::from_utf8_lossy(message)),
            [errno, ..] if self.as_strace => {
                anyhow!("exec: {}", Errno::from_raw(errno.into()).desc())
            }
            [errno, ..] => CannotRun::at_exec(&self.program, Errno::from_raw(errno.into())).into(),
        };
        self.wait();
        Err(error)
    }

    pub fn has_exited(&self) -> bool {
        self.reap().is_some()
    }

    pub fn wait(&self) -> Option<ExitStatus> {
        drop(self.changed.wait_while(self.state(), |state| {
            state.is_traced && state.status.is_none()
        }));
        // Another thread may reap it first, and then this fails.
        while self.peek(WaitPidFlag::WEXITED) == Err(Errno::EINTR) {}
        self.reap()
    }

    /// The signal that has stopped it, if it is stopped now.
    pub(super) fn stopped_by(&self) -> Option<Signal> {
        let state = self.state();
        if state.is_traced {
            return state.stopped_by;
        }
        match self.peek(WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG) {
            Ok(WaitStatus::Stopped(_, signal)) => Some(signal),
            _ => None,
        }
    }

    pub(super) fn has_own_session(&self) -> bool {
        self.own_session
    }

    /// Its process group, while it runs.
    pub(super) fn group(&self) -> Option<Pid> {
        getpgid(Some(self.pid)).ok().filter(|_| !self.has_exited())
    }

    /// Works only before [`Child::release`].
    pub(super) fn join_group(&self, group: Pid) {
        // It fails only for a child that has ended, and its status says so.
        let _ = setpgid(self.pid, group);
    }

    /// Does nothing once it has gone.
    pub(super) fn signal(&self, signal: i32) {
        let pidfd = self.pidfd.as_raw_fd();
        // SAFETY: no memory is passed.
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd, signal, 0usize, 0) };
    }

    /// The same, for a signal that carries a value.
    pub(super) fn queue_signal(&self, signal: i32, value: u64) {
        let sival_ptr = ptr::without_provenance_mut(value as usize);
        // The lock keeps it from being reaped, so the pid is still its own.
        let state = self.state();
        if state.status.is_none() {
            // SAFETY: the value is only copied, and never followed as a pointer.
            unsafe { libc::sigqueue(self.pid.as_raw(), signal, libc::sigval { sival_ptr }) };
        }
    }

    fn peek(&self, flags: WaitPidFlag) -> nix::Result<WaitStatus> {
        waitid(Id::PIDFd(self.pidfd()), flags | WaitPidFlag::WNOWAIT)
    }

    fn reap(&self) -> Option<ExitStatus> {
        let mut state = self.state();
        let mut raw = 0;
        if state.status.is_none()
            && !state.is_traced
            // SAFETY: `raw` outlives the call.
            && unsafe { libc::waitpid(self.pid.as_raw(), &mut raw, libc::WNOHANG) } > 0
        {
            state.status = Some(ExitStatus::from_raw(raw));
        }
        state.status
    }
}

/// strace tries any file that is named by its path, so the trace shows why it cannot run.
fn find_as_strace(name: &OsStr) -> Result<PathBuf> {
    if !name.as_bytes().contains(&b'/') {
        return find_program(name)
            .map_err(|_| anyhow!("Cannot find executable '{}'", name.display()));
    }
    match nix::sys::stat::stat(name) {
        Ok(_) => Ok(name.into()),
        Err(errno) => Err(anyhow!(
            "Cannot stat '{}': {}",
            name.display(),
            errno.desc()
        )),
    }
}

/// Searches PATH beforehand, so that the trace starts with one `execve`.
fn find_program(name: &OsStr) -> Result<PathBuf, Errno> {
    if name.as_bytes().contains(&b'/') {
        return runnable(Path::new(name)).map(|()| name.into());
    }
    let mut error = Errno::ENOENT;
    for directory in env::split_paths(&env::var_os("PATH").unwrap_or(DEFAULT_PATH.into())) {
        let path = if directory.as_os_str().is_empty() {
            Path::new(".")
        } else {
            &directory
        }
        .join(name);
        match runnable(&path) {
            Ok(()) => return Ok(path),
            Err(Errno::EACCES) if path.is_file() => error = Errno::EACCES,
            Err(_) => {}
        }
    }
    Err(error)
}
