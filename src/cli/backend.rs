//! Which backend the flags ask for, or need.

use anyhow::{Result, bail, ensure};

use super::flags::Flags;
use super::kernel_events;
use crate::capture::{Backend, Targets};
use crate::notice::notice;
use crate::report;

/// Refuses what ptrace cannot do, if that is what was asked for.
pub(super) fn backend(
    flags: &Flags,
    options: &report::Options,
    targets: &Targets,
) -> Result<Backend> {
    let backend = flags.other.backend.unwrap_or_default();
    let injects = !flags.other.inject.is_empty();
    ensure!(
        !injects || backend != Backend::Bpf,
        "--inject needs ptrace, but --backend or RTRACE_BACKEND asks for bpf"
    );
    let for_events = kernel_events::beyond_ptrace(flags, options);
    if backend != Backend::Ptrace && !injects {
        // These must not fall back on ptrace.
        return Ok(for_events.map_or(backend, |_| Backend::Bpf));
    }
    let target = &flags.target;
    let beyond_ptrace = [
        (!target.name.is_empty(), "--name"),
        (target.all, "-a"),
        (target.uid.is_some(), "-u"),
        (target.cgroup.is_some(), "-G"),
        (flags.cause.why, "--why"),
    ];
    let flag = beyond_ptrace.iter().find(|(given, _)| *given);
    if let Some(flag) = flag.map(|(_, flag)| *flag).or(for_events.as_deref()) {
        let other = if injects {
            "--inject, which needs ptrace"
        } else {
            "ptrace"
        };
        bail!("{flag} needs BPF, and does not work with {other}");
    }
    if flags.other.seccomp_bpf && !matches!(targets, Targets::Command) {
        notice(
            "--seccomp-bpf has no effect, since no filter can be put on a process that is running",
        );
    }
    Ok(Backend::Ptrace)
}
