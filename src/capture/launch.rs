//! Launching the command: forked at once, and held before its `execve` until tracing is ready.

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, ptr};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::{
    AccessFlags, ForkResult, Gid, Pid, Uid, access, fork, getgid, getuid, initgroups, setgid,
    setgroups, setsid, setuid,
};

use super::descriptor::own_fd;
use crate::notice::notice;

/// The exit status for a failure of rtrace itself, in the parent or in the child.
pub const OWN_FAILURE: u8 = 125;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Debug)]
pub struct Command {
    /// Not empty.
    pub argv: Vec<OsString>,
    pub user: Option<Identity>,
    /// For a command that may be left stopped: the kernel hangs up on the stopped members of a
    /// process group when the group's last link to its session exits.
    pub own_session: bool,
}

#[derive(Debug)]
pub struct Identity {
    pub uid: Uid,
    pub gid: Gid,
    /// A user that has one gets its other groups too.
    pub name: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run '{name}': {}", if *.errno == Errno::ENOENT { "command not found" } else { .errno.desc() })]
pub struct CannotRun {
    name: String,
    errno: Errno,
}

impl CannotRun {
    pub fn status(&self) -> u8 {
        status_for(self.errno)
    }
}

fn status_for(errno: Errno) -> u8 {
    if errno == Errno::ENOENT { 127 } else { 126 }
}

pub struct Child {
    pid: Pid,
    pidfd: OwnedFd,
    /// Closing this with nothing written makes the child leave without running the command.
    go: PipeWriter,
    status: OnceLock<u8>,
}

impl Child {
    /// Must be called while rtrace has one thread.
    pub fn fork(command: &Command) -> Result<Child> {
        let name = &command.argv[0];
        let path = find_program(name).map_err(|errno| CannotRun {
            name: name.to_string_lossy().into(),
            errno,
        })?;
        let path = CString::new(path.as_os_str().as_bytes())?;
        let argv = command
            .argv
            .iter()
            .map(|word| CString::new(word.as_bytes()))
            .collect::<Result<Vec<_>, _>>()?;
        let (wait, go) = io::pipe().context("cannot make a pipe")?;
        // SAFETY: with one thread, the child may do anything that the parent could.
        match unsafe { fork() }.context("cannot fork")? {
            ForkResult::Child => {
                drop(go);
                let status = become_command(command, &path, &argv, wait);
                // SAFETY: ends the child without running the parent's exit handlers.
                unsafe { libc::_exit(status.into()) }
            }
            ForkResult::Parent { child } => {
                // SAFETY: pidfd_open takes no pointer.
                let pidfd =
                    own_fd(unsafe { libc::syscall(libc::SYS_pidfd_open, child.as_raw(), 0) });
                Ok(Child {
                    pid: child,
                    pidfd: pidfd.context("cannot open a pidfd")?,
                    go,
                    status: OnceLock::new(),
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
        // A child that a signal has already ended cannot be told, and its status says so.
        let _ = (&self.go).write_all(&[1]);
    }

    pub fn has_exited(&self) -> bool {
        self.reap(libc::WNOHANG).is_some()
    }

    /// The status as a shell gives it.
    pub fn wait(&self) -> Option<u8> {
        self.reap(0)
    }

    fn reap(&self, options: libc::c_int) -> Option<u8> {
        if let Some(&status) = self.status.get() {
            return Some(status);
        }
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        if unsafe { libc::waitpid(self.pid.as_raw(), &mut status, options) } > 0 {
            let code = if libc::WIFSIGNALED(status) {
                128 + libc::WTERMSIG(status)
            } else {
                libc::WEXITSTATUS(status)
            };
            self.status.get_or_init(|| code as u8);
        }
        self.status.get().copied()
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

fn runnable(path: &Path) -> Result<(), Errno> {
    access(path, AccessFlags::X_OK)?;
    if fs::metadata(path).is_ok_and(|file| file.is_dir()) {
        Err(Errno::EISDIR)
    } else {
        Ok(())
    }
}

/// Returns only on failure, with the status to exit with.
fn become_command(command: &Command, path: &CString, argv: &[CString], mut wait: PipeReader) -> u8 {
    if wait.read_exact(&mut [0]).is_err() {
        return OWN_FAILURE;
    }
    if let Err(error) = take_identity(command) {
        notice(format_args!("{error:#}"));
        return OWN_FAILURE;
    }
    let pointers: Vec<_> = argv
        .iter()
        .map(|word| word.as_ptr())
        .chain([ptr::null()])
        .collect();
    // SAFETY: the strings and the NULL-terminated vector outlive the call. The path has a slash, so
    // execvp searches nothing; it is used because it hands a script without `#!` to the shell.
    unsafe { libc::execvp(path.as_ptr(), pointers.as_ptr()) };
    let errno = Errno::last();
    notice(format_args!(
        "cannot run '{}': {}",
        path.to_string_lossy(),
        errno.desc()
    ));
    status_for(errno)
}

fn take_identity(command: &Command) -> Result<()> {
    if command.own_session {
        setsid().context("cannot start a session")?;
    }
    if let Some(user) = &command.user
        && (user.uid != getuid()
            || (user.name.is_none() && (getuid().is_root() || user.gid != getgid())))
    {
        match &user.name {
            Some(name) => initgroups(&CString::new(name.as_str())?, user.gid),
            None => setgroups(&[user.gid]),
        }
        .and_then(|()| setgid(user.gid))
        .and_then(|()| setuid(user.uid))
        .with_context(|| {
            format!(
                "cannot become the user {}",
                user.name.clone().unwrap_or(user.uid.to_string())
            )
        })?;
    }
    if !getuid().is_root() {
        drop_capabilities().context("cannot drop capabilities")?;
    }
    Ok(())
}

/// Emptying the permitted and inheritable sets empties the ambient one too.
fn drop_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: the arrays have the sizes of version 3's header and data, and outlive the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), sets.as_ptr()) })
        .map(drop)
}
