//! What the running kernel, and this user, can do.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::utsname::uname;

use crate::btf;

const OLDEST: (u32, u32) = (6, 1);

const CAP_SYS_ADMIN: u32 = 21;
const CAP_SYS_NICE: u32 = 23;
const CAP_PERFMON: u32 = 38;
const CAP_BPF: u32 = 39;

pub struct Kernel {
    pub release: String,
    pub version: (u32, u32),
    pub preemptible: bool,
}

impl Kernel {
    pub fn running() -> Result<Kernel> {
        let names = uname().context("cannot ask for the kernel's version")?;
        let command_line = fs::read_to_string("/proc/cmdline").unwrap_or_default();
        Ok(Kernel::from_names(
            &names.release().to_string_lossy(),
            &names.version().to_string_lossy(),
            &command_line,
        ))
    }

    fn from_names(release: &str, build: &str, command_line: &str) -> Kernel {
        let mut numbers = release
            .split(|c: char| !c.is_ascii_digit())
            .map(|number| number.parse().unwrap_or(0));
        let boot_mode = command_line
            .split_whitespace()
            .rev()
            .find_map(|word| word.strip_prefix("preempt="));
        let turned_off =
            build.contains("PREEMPT_DYNAMIC") && matches!(boot_mode, Some("none" | "voluntary"));
        Kernel {
            release: release.into(),
            version: (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)),
            preemptible: build.contains("PREEMPT") && !turned_off,
        }
    }

    pub fn check_version(&self) -> Result<()> {
        let (major, minor) = OLDEST;
        ensure!(
            self.version >= OLDEST,
            "Linux {} is too old: rtrace needs {major}.{minor} or later",
            self.release
        );
        Ok(())
    }

    /// `bpf_rdonly_cast` came with Linux 6.2.
    pub fn can_cast(&self) -> bool {
        self.version >= (6, 2)
    }
}

/// Returns where the kernel's types are.
pub fn check_btf() -> Result<String> {
    let path = format!("{}/{}", btf::DIRECTORY, btf::KERNEL);
    ensure!(
        Path::new(&path).exists(),
        "this kernel has no BTF at {path}: rtrace needs one built with CONFIG_DEBUG_INFO_BTF, and /sys mounted"
    );
    Ok(path)
}

fn effective_capabilities() -> Result<u64> {
    let status =
        fs::read_to_string("/proc/self/status").context("cannot read /proc/self/status")?;
    let set = status
        .lines()
        .find_map(|line| line.strip_prefix("CapEff:"))
        .unwrap_or_default();
    Ok(u64::from_str_radix(set.trim(), 16).unwrap_or(0))
}

pub fn can_raise_priority() -> bool {
    effective_capabilities().is_ok_and(|set| set & 1 << CAP_SYS_NICE != 0)
}

/// Names what is missing of the privilege to load tracing programs.
pub fn check_privilege() -> Result<()> {
    let effective = effective_capabilities()?;
    let has = |capability: u32| effective & (1 << capability | 1 << CAP_SYS_ADMIN) != 0;
    match (has(CAP_BPF), has(CAP_PERFMON)) {
        (true, true) => Ok(()),
        (true, false) => bail!("CAP_PERFMON is missing"),
        (false, true) => bail!("CAP_BPF is missing"),
        (false, false) => bail!("CAP_BPF and CAP_PERFMON are missing"),
    }
}

/// The inode number of rtrace's PID namespace.
pub fn pid_namespace() -> Result<u32> {
    let path = "/proc/self/ns/pid";
    Ok(fs::metadata(path)
        .with_context(|| format!("cannot read {path}; is /proc mounted?"))?
        .ino() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::Attachment;

    #[test]
    fn classic_tracepoints_are_chosen_where_programs_can_be_preempted() {
        let choice = |release, build, command_line| {
            Attachment::safest(&Kernel::from_names(release, build, command_line))
        };
        assert_eq!(
            choice("7.2.15", "#1 SMP PREEMPT_DYNAMIC", "ro"),
            Attachment::Classic
        );
        assert_eq!(
            choice("7.10.0-rt", "#1 SMP PREEMPT_RT", "preempt=none"),
            Attachment::Classic
        );
        assert_eq!(
            choice("7.3.0", "#1 SMP PREEMPT_DYNAMIC", "preempt=none ro"),
            Attachment::Btf
        );
        assert_eq!(
            choice("6.12.9", "#1 SMP PREEMPT_DYNAMIC", "preempt=full"),
            Attachment::Btf
        );
    }

    #[test]
    fn an_old_kernel_is_refused_by_name() {
        let error = Kernel::from_names("5.15.0-91", "", "")
            .check_version()
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "Linux 5.15.0-91 is too old: rtrace needs 6.1 or later"
        );
        assert!(
            Kernel::from_names("6.1.0-40-amd64", "", "")
                .check_version()
                .is_ok()
        );
    }
}
