//! What the forked child does before it becomes the command.

use std::ffi::{CString, OsStr};
use std::io::{PipeReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::{env, ptr};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::unistd::{getgid, getuid, initgroups, setgid, setgroups, setsid, setuid};

use super::Command;

/// Sent in place of the length of a filter, it tells the child to leave.
pub(super) const CANCELLED: u32 = u32::MAX;

/// One instruction of a seccomp filter: the kernel's `struct sock_filter`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct FilterInstruction {
    pub code: u16,
    pub if_true: u8,
    pub if_false: u8,
    pub operand: u32,
}

/// Returns only on failure: with the error of the exec, if it came that far.
pub(super) fn become_command(
    command: &Command,
    path: &CString,
    argv: &[CString],
    mut wait: PipeReader,
) -> Result<Errno> {
    let mut length = 0u32;
    wait.read_exact(bytemuck::bytes_of_mut(&mut length))?;
    ensure!(length != CANCELLED, "it was cancelled");
    let mut filter = bytemuck::zeroed_vec::<FilterInstruction>(length as usize);
    wait.read_exact(bytemuck::cast_slice_mut(&mut filter))?;
    take_identity(command)?;
    command
        .environment
        .iter()
        .for_each(|change| change_environment(change));
    let pointers: Vec<_> = argv
        .iter()
        .map(|word| word.as_ptr())
        .chain([ptr::null()])
        .collect();
    if !filter.is_empty() {
        install_filter(&filter).context("cannot install the filter of --seccomp-bpf")?;
    }
    let exec = if command.as_strace {
        libc::execv
    } else {
        libc::execvp
    };
    // SAFETY: the strings and the NULL-terminated vector outlive the call. The path has a slash, so
    // execvp searches nothing; it is used because it hands a script without `#!` to the shell.
    unsafe { exec(path.as_ptr(), pointers.as_ptr()) };
    Ok(Errno::last())
}

fn change_environment(change: &OsStr) {
    let mut halves = change
        .as_bytes()
        .splitn(2, |&byte| byte == b'=')
        .map(OsStr::from_bytes);
    let Some(name) = halves.next().filter(|name| !name.is_empty()) else {
        return;
    };
    // SAFETY: a forked child has one thread.
    unsafe {
        match halves.next() {
            Some(value) => env::set_var(name, value),
            None => env::remove_var(name),
        }
    }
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
            None if command.as_strace => setgroups(&[]),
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

fn install_filter(filter: &[FilterInstruction]) -> nix::Result<()> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    // Without this flag, some kernels slow a filtered process down with a mitigation of Spectre.
    let (mode, flags) = (
        libc::SECCOMP_SET_MODE_FILTER,
        libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW,
    );
    let install = || {
        // SAFETY: the kernel only reads the program, whose instructions have its own layout.
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })
    };
    match install() {
        // An ordinary user may filter only a process that can gain no privilege.
        Err(Errno::EACCES) => nix::sys::prctl::set_no_new_privs().and_then(|()| install()),
        installed => installed,
    }
    .map(drop)
}
