//! Stopping a process that is known only by an id from a while ago.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::time::{ClockId, clock_gettime};

use crate::raw_fd::own_fd;

/// The unit of times in /proc, which is the same on every architecture that rtrace runs on.
const TICK: Duration = Duration::from_millis(10);
/// The place of the start time in `/proc/PID/stat`, among the fields that follow the name.
const START_TIME: usize = 19;

/// Sends SIGSTOP to the process that had `pid` at `age` before now, and to no later owner of that id.
pub fn stop_process(pid: u32, age: Duration) -> Result<()> {
    const ENDED: &str = "it has ended since the call";
    ensure!(
        pid != 1,
        "the first process of a PID namespace ignores SIGSTOP from inside it"
    );
    let seen = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?).saturating_sub(age);
    // SAFETY: pidfd_open takes no pointer, and returns a new descriptor.
    let pidfd = match unsafe { own_fd(libc::syscall(libc::SYS_pidfd_open, pid, 0)) } {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => bail!(ENDED),
        pidfd => pidfd?,
    };
    let mut exit = [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)];
    let has_exited = poll(&mut exit, PollTimeout::ZERO) == Ok(1);
    ensure!(
        !has_exited && start_time(pid).is_none_or(|start| start <= seen),
        ENDED
    );
    let (fd, signal) = (pidfd.as_raw_fd(), libc::SIGSTOP);
    // SAFETY: the one pointer is null.
    let sent = unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal, 0usize, 0) };
    Ok(Errno::result(sent).map(drop)?)
}

/// Since boot, rounded down. `None` if /proc is another PID namespace's.
fn start_time(pid: u32) -> Option<Duration> {
    let own_id = fs::read_link("/proc/self").ok()?;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks: u64 = fields.nth(START_TIME)?.parse().ok()?;
    (own_id == Path::new(&std::process::id().to_string()))
        .then(|| Duration::from_millis(ticks * TICK.as_millis() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_is_younger_than_the_call_is_left_alone() {
        let mut young = std::process::Command::new("sleep")
            .arg("60")
            .spawn()
            .unwrap();
        let refused = stop_process(young.id(), Duration::MAX);
        young.kill().unwrap();
        young.wait().unwrap();
        assert!(refused.unwrap_err().to_string().contains("has ended"));
    }
}
