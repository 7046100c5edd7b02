//! Reading the kernel's descriptions of its tracepoints.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use rtrace_beauty::tracepoint::Tracepoint;

use crate::raw_fd::own_fd;

const USUAL_PLACE: &str = "/sys/kernel/tracing";
const OLD_PLACE: &str = "/sys/kernel/debug/tracing";

/// The root of a tracefs.
pub struct Tracefs(OwnedFd);

impl Tracefs {
    pub fn open() -> Result<Tracefs> {
        let mounted_at = |place: &str| {
            fs::metadata(format!("{place}/events"))?;
            File::open(place).map(OwnedFd::from)
        };
        let root = mounted_at(USUAL_PLACE).or_else(|usual| {
            let error = match mount_privately() {
                Ok(root) => return Ok(root),
                Err(error) => error,
            };
            mounted_at(OLD_PLACE).map_err(|_| match (usual.kind(), error.raw_os_error()) {
                (_, Some(libc::ENODEV)) => anyhow!("this kernel was built without tracefs"),
                (io::ErrorKind::NotFound, _) => anyhow!(
                    "tracefs is not mounted at {USUAL_PLACE}, and rtrace cannot mount it for itself: \
                     {error}. Run with sudo, or mount it there"
                ),
                _ => anyhow!("cannot read {USUAL_PLACE}: {usual}. Run with sudo"),
            })
        });
        root.map(Tracefs)
    }

    fn read(&self, path: &str) -> Result<String> {
        let bytes = fs::read(format!("/proc/self/fd/{}/{path}", self.0.as_raw_fd()));
        let bytes = bytes.with_context(|| format!("cannot read {path} in tracefs"))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// `point` is `SUBSYSTEM/NAME`.
    pub fn id(&self, point: &str) -> Result<u64> {
        let text = self.read(&format!("events/{point}/id"))?;
        let id = text.trim().parse();
        id.with_context(|| format!("tracefs has no number for {point}"))
    }

    /// Each as `SUBSYSTEM:NAME`, in order. Those of single syscalls are left out, since `-e` takes
    /// syscalls by their plain names.
    pub fn tracepoint_names(&self) -> Result<Vec<String>> {
        let text = self.read("available_events")?;
        let names = text.lines().filter(|name| !name.starts_with("syscalls:"));
        let mut names: Vec<String> = names.map(String::from).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub fn describe(&self, name: &str) -> Result<Tracepoint> {
        let text = self.read(&format!("events/{}/format", name.replace(':', "/")))?;
        Tracepoint::parse(name, &text)
            .with_context(|| format!("cannot understand the kernel's description of {name}"))
    }
}

/// Makes a mount that is attached nowhere, and so changes nothing on the machine.
fn mount_privately() -> io::Result<OwnedFd> {
    const TRACEFS: &CStr = c"tracefs";
    const CLOEXEC: libc::c_uint = 1;
    const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
    // SAFETY: the name is a C string that outlives the call. The result is a new descriptor.
    let context = unsafe { own_fd(libc::syscall(libc::SYS_fsopen, TRACEFS.as_ptr(), CLOEXEC)) }?;
    let (fd, none) = (context.as_raw_fd(), 0usize);
    // SAFETY: this command reads no memory.
    if unsafe { libc::syscall(libc::SYS_fsconfig, fd, FSCONFIG_CMD_CREATE, none, none, 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: fsmount takes no pointer, and returns a new descriptor.
    unsafe { own_fd(libc::syscall(libc::SYS_fsmount, fd, CLOEXEC, 0)) }
}
