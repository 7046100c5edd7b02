//! The two ways to attach to syscall entry and exit.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_TYPE_TRACEPOINT, perf_event_attr};

use super::kernel::Preemption;
use super::program::{Link, Program};
use crate::raw_fd::own_fd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// BTF tracepoints: the cheaper way, which needs no tracefs.
    Btf,
    /// `raw_syscalls` tracepoints, whose programs cannot be preempted.
    Classic,
}

impl Attachment {
    /// The cheapest one whose programs the kernel does not skip.
    pub fn safest(preemption: Preemption) -> Attachment {
        match preemption {
            Preemption::Everywhere => Attachment::Classic,
            Preemption::Never | Preemption::OutsideSyscalls => Attachment::Btf,
        }
    }

    pub fn check(self) -> Result<()> {
        match self {
            Attachment::Btf => Ok(()),
            Attachment::Classic => tracepoint_id("raw_syscalls/sys_enter").map(drop),
        }
    }
}

/// To the tracepoint that the program's section names, in the way that it names.
pub(super) fn attach(program: &Program) -> Result<Link> {
    match program.section.strip_prefix("tracepoint/") {
        // The link keeps the event open.
        Some(point) => program.attach_to_event(open_tracepoint(point)?.as_fd()),
        None => program.attach(),
    }
}

/// A program attached to one CPU's event runs on all of them.
fn open_tracepoint(point: &str) -> Result<OwnedFd> {
    let mut attr = perf_event_attr {
        type_: PERF_TYPE_TRACEPOINT,
        size: size_of::<perf_event_attr>() as u32,
        config: tracepoint_id(point)?,
        ..Default::default()
    };
    // SAFETY: `attr` is initialised, and its `size` is its size. The result is a new descriptor.
    let fd = unsafe {
        own_fd(perf_event_open_sys::perf_event_open(
            &mut attr,
            -1,
            0,
            -1,
            PERF_FLAG_FD_CLOEXEC.into(),
        ))
    };
    fd.with_context(|| format!("cannot open the tracepoint {point}"))
}

fn tracepoint_id(point: &str) -> Result<u64> {
    let path = format!("events/{point}/id");
    let text = fs::read_to_string(format!("/sys/kernel/tracing/{path}"))
        .or_else(|_| fs::read_to_string(format!("/sys/kernel/debug/tracing/{path}")))
        .or_else(|_| read_from_private_tracefs(&path))
        .context("cannot read /sys/kernel/tracing, which classic tracepoints need")?;
    text.trim()
        .parse()
        .with_context(|| format!("tracefs has no number in {path}"))
}

/// Reads through a mount that is attached nowhere, and so changes nothing on the machine.
fn read_from_private_tracefs(path: &str) -> io::Result<String> {
    const TRACEFS: &CStr = c"tracefs";
    const CLOEXEC: libc::c_uint = 1;
    const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
    // SAFETY: the name is a C string that outlives the call. The result is a new descriptor.
    let context = unsafe { own_fd(libc::syscall(libc::SYS_fsopen, TRACEFS.as_ptr(), CLOEXEC)) }?;
    // SAFETY: this command reads no memory.
    if unsafe {
        libc::syscall(
            libc::SYS_fsconfig,
            context.as_raw_fd(),
            FSCONFIG_CMD_CREATE,
            0usize,
            0usize,
            0,
        )
    } < 0
    {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: fsmount takes no pointer, and returns a new descriptor.
    let mount = unsafe {
        own_fd(libc::syscall(
            libc::SYS_fsmount,
            context.as_raw_fd(),
            CLOEXEC,
            0,
        ))
    }?;
    let mut text = String::new();
    File::from(openat(
        &mount,
        path,
        OFlag::O_RDONLY | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?)
    .read_to_string(&mut text)?;
    Ok(text)
}
