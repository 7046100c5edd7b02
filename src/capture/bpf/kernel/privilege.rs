//! Naming what keeps this user from loading tracing programs.

use std::os::unix::fs::MetadataExt;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::libbpf_sys::{BPF_FUNC_probe_read_kernel, bpf_map_create_opts};
use libbpf_rs::{ErrorKind, MapHandle, MapType, ProgramType};

const CAP_SYS_ADMIN: u32 = 21;
const CAP_SYS_NICE: u32 = 23;
const CAP_PERFMON: u32 = 38;
const CAP_BPF: u32 = 39;

/// The kernel gives its first user namespace this fixed inode number.
const FIRST_USER_NAMESPACE: u64 = 0xefff_fffd;

/// The value of a line of /proc/self/status.
fn own_status(name: &str) -> Result<String> {
    let status = fs::read("/proc/self/status").context("cannot read /proc/self/status")?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(name));
    Ok(value.unwrap_or_default().trim().to_owned())
}

fn effective_capabilities() -> Result<u64> {
    Ok(u64::from_str_radix(&own_status("CapEff:")?, 16).unwrap_or(0))
}

pub fn has_capability(capability: u32) -> bool {
    effective_capabilities().is_ok_and(|set| set & 1 << capability != 0)
}

pub fn can_raise_priority() -> bool {
    has_capability(CAP_SYS_NICE)
}

/// The error names the first obstacle, and the way round it.
pub fn check_privilege() -> Result<()> {
    ensure!(
        fs::metadata("/proc/self/ns/user").map_or(true, |link| link.ino() == FIRST_USER_NAMESPACE),
        "rtrace is in a user namespace, such as a rootless container, where even root may not trace. \
         Run it outside, and attach with -p"
    );
    check_capabilities()?;
    check_bpf_call()
}

pub fn check_capabilities() -> Result<()> {
    let effective = effective_capabilities()?;
    let has = |capability: u32| effective & (1 << capability | 1 << CAP_SYS_ADMIN) != 0;
    let missing = match (has(CAP_BPF), has(CAP_PERFMON)) {
        (true, true) => return Ok(()),
        (true, false) => "CAP_PERFMON is missing",
        (false, true) => "CAP_BPF is missing",
        (false, false) => "CAP_BPF and CAP_PERFMON are missing",
    };
    if nix::unistd::geteuid().is_root() {
        bail!(
            "rtrace runs as root, but {missing}. Start a container with `--cap-add BPF --cap-add PERFMON`"
        );
    }
    let program = env::current_exe().unwrap_or("rtrace".into());
    bail!(
        "permission denied, since {missing}. Run with sudo, or after `sudo setcap cap_bpf,cap_perfmon,cap_sys_nice+ep {}`",
        program.display()
    )
}

/// Tries the smallest map that there is.
fn check_bpf_call() -> Result<()> {
    let options = bpf_map_create_opts {
        sz: size_of::<bpf_map_create_opts>() as _,
        ..Default::default()
    };
    match MapHandle::create(MapType::Array, Some("trial"), 4, 4, 1, &options) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::Unsupported
            ) =>
        {
            let culprit = if own_status("Seccomp:")? == "2" {
                "a seccomp profile, such as a container's,"
            } else {
                "a security module, or the kernel's configuration,"
            };
            bail!("{culprit} denies the bpf syscall")
        }
        _ => Ok(()),
    }
}

/// Lockdown takes this helper away, and the verifier then says only that a program is invalid.
pub fn check_lockdown() -> Result<()> {
    let can_read = ProgramType::RawTracepoint.is_helper_supported(BPF_FUNC_probe_read_kernel);
    ensure!(
        can_read.unwrap_or(true),
        "the kernel is in lockdown for confidentiality, which forbids BPF to read its memory. \
         Boot it with lockdown=integrity"
    );
    Ok(())
}
