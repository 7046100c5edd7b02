//! Who is to be traced.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};

#[derive(Debug)]
pub enum Targets {
    /// The launched command.
    Command,
    Attach {
        processes: Vec<u32>,
        threads: Vec<u32>,
    },
    /// Every task in rtrace's PID namespace that meets the conditions.
    Everyone {
        uid: Option<u32>,
        cgroup: Option<PathBuf>,
    },
}

/// `name` is a directory of the cgroup v2 hierarchy, or a path from that hierarchy's root.
pub fn cgroup_id(name: &Path) -> Result<u64> {
    let is_cgroup = |path: &Path| {
        statfs(path).is_ok_and(|stats| stats.filesystem_type() == CGROUP2_SUPER_MAGIC)
    };
    let path = if name.is_absolute() && is_cgroup(name) {
        name.to_owned()
    } else {
        let mounts =
            fs::read_to_string("/proc/self/mounts").context("cannot read /proc/self/mounts")?;
        let root = mounts
            .lines()
            .filter_map(|line| {
                line.split(' ')
                    .nth(1)
                    .filter(|_| line.contains(" cgroup2 "))
            })
            .next();
        Path::new(root.context("-G needs cgroup v2, which is not mounted")?)
            .join(name.strip_prefix("/").unwrap_or(name))
    };
    ensure!(
        is_cgroup(&path) && path.is_dir(),
        "no such cgroup: {}",
        path.display()
    );
    Ok(fs::metadata(&path)?.ino())
}

/// By a signal or a debugger. False if /proc is another PID namespace's.
pub fn is_stopped(id: u32) -> bool {
    let own_proc = fs::read_link("/proc/self")
        .is_ok_and(|link| link == Path::new(&std::process::id().to_string()));
    let stat = fs::read(format!("/proc/{id}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|&byte| byte == b')').next();
    own_proc && matches!(after_name, Some([b' ', b'T' | b't', ..]))
}

/// The error for a process or thread, as `what` says, that could not be attached to.
pub fn explain_missing(id: u32, what: &str) -> anyhow::Error {
    anyhow!("no such {what}: {id}")
}
