//! Probes on the selected syscalls' own functions, and when they take the place of the tracepoints.
//! A syscall tracepoint slows every call on the machine, and a probe only those of its function.

mod functions;
mod handover;
mod link;
mod symbols;

use std::fmt::Display;
use std::fs;

use anyhow::{Context, Result, ensure};
use rtrace_beauty::abi::Abi;

use super::AttachmentChoice;
use super::btf::{Btf, kind};
use super::kernel::Preemption;
use super::parallel_load::Refused;
use super::skeletons::core::OpenCoreProgs;
use crate::arch;
use crate::capture::{Request, Targets};
use crate::notice::notice;
pub use functions::Functions;
pub use handover::Handover;
pub use link::Probes;

/// A probed call costs more than one at the tracepoints, so a wide selection gains nothing.
pub const MOST_SYSCALLS: usize = 64;
const SECTION: &str = "kprobe.session";

/// The probes were loaded or attached in vain, so the programs have to be loaded again.
#[derive(Debug, thiserror::Error)]
#[error("cannot use probes: {0:#}")]
pub struct NoProbes(anyhow::Error);

pub fn are_refused(error: &anyhow::Error) -> bool {
    let program = error.downcast_ref::<Refused>();
    error.is::<NoProbes>() || program.is_some_and(|program| program.section == SECTION)
}

/// The functions to probe, or `None` for the tracepoints.
pub fn choose(request: &Request, types: &Btf, preemption: Preemption) -> Result<Option<Functions>> {
    match request.attachment {
        AttachmentChoice::Auto => Ok(find(request, types, preemption).ok()),
        AttachmentChoice::Probes => Ok(Some(find(request, types, preemption).map_err(NoProbes)?)),
        _ => Ok(None),
    }
}

/// Fails, with the reason, where probes cannot work. Unless they were asked for, it also fails where
/// the tracepoints would show more or lose less. The exception is a number of x32 that the kernel does
/// not serve: it reaches no function on any kernel, and any selection has such numbers.
pub fn find(request: &Request, types: &Btf, preemption: Preemption) -> Result<Functions> {
    let content = &request.content;
    let is_forced = request.attachment == AttachmentChoice::Probes;
    ensure!(arch::NATIVE == Abi::X86_64, "they are for x86-64 only");
    ensure!(
        !content.stacks && !content.why && !content.wakers && !content.events.any(),
        "-k, --why, --wakers, --sched, page faults and the kernel's events need the syscall tracepoints"
    );
    ensure!(
        is_forced || content.selection.syscalls(arch::NATIVE).count() <= MOST_SYSCALLS,
        "more than {MOST_SYSCALLS} syscalls are selected"
    );
    let fprobe = (types.find(kind::STRUCT, "fprobe").map(|id| types.get(id)))
        .filter(|_| return_function(types).is_some())
        .context("this kernel has no kprobe sessions, which need CONFIG_FPROBE and Linux 6.10")?;
    let has_pool = (fprobe.members()).any(|member| types.name(member.name) == b"rethook");
    if !is_forced {
        ensure!(
            preemption != Preemption::OutsideSyscalls,
            "this kernel may skip them under load, and does not skip the tracepoints"
        );
        ensure!(
            !starts_with_filter(&request.targets),
            "a target has a seccomp filter, and its calls cost less at the tracepoints"
        );
        ensure!(
            !has_pool || count_threads()? <= link::POOL / 2,
            "this kernel limits the probed calls in progress, and the machine has too many threads"
        );
    }
    let functions = Functions::find(&content.selection, has_pool)?;
    if let Err(gap) = check_coverage(request, &functions) {
        ensure!(is_forced, gap);
        notice(gap);
    }
    Ok(functions)
}

fn check_coverage(request: &Request, functions: &Functions) -> Result<()> {
    if let Targets::Everyone { uid, cgroup } = &request.targets {
        ensure!(
            uid.is_none() && cgroup.is_none(),
            "probes miss the call during which a task comes into the scope of -u or -G"
        );
    }
    ensure!(
        !matches!(request.targets, Targets::Named(_)),
        "probes may miss the exec that gives a process the name of --name"
    );
    check_compiler(&fs::read_to_string("/proc/version").context("cannot read /proc/version")?)?;
    functions.check_complete()
}

/// Clang's link-time optimisation may inline a syscall's function, or seccomp's check, into its caller
/// and still keep the symbol. It decides for each function, so a trial would have to make every
/// selected call in every ABI, and have one denied. Only Clang builds Linux in that way, and the
/// kernel's configuration is often not at hand, so the compiler is the sign.
fn check_compiler(version: &str) -> Result<()> {
    ensure!(
        !version.contains("clang version"),
        "probes may miss calls, since Clang built this kernel and may have inlined their functions"
    );
    Ok(())
}

/// The id of the function that tells a session's return from its entry.
pub fn return_function(types: &Btf) -> Option<u32> {
    types.find(kind::FUNC, "bpf_session_is_return")
}

/// Every call under a filter passes the probe on seccomp's check. A command inherits rtrace's filter.
fn starts_with_filter(targets: &Targets) -> bool {
    let has_filter = |id: &dyn Display| {
        let status = fs::read(format!("/proc/{id}/status")).unwrap_or_default();
        (status.split(|&byte| byte == b'\n')).any(|line| line == b"Seccomp:\t2")
    };
    match targets {
        Targets::Attach { processes, threads } => {
            processes.iter().chain(threads).any(|id| has_filter(id))
        }
        _ => has_filter(&"self"),
    }
}

/// Of the whole machine, in any PID namespace.
fn count_threads() -> Result<usize> {
    let load = fs::read_to_string("/proc/loadavg").context("cannot read /proc/loadavg")?;
    let count = load
        .split_once('/')
        .and_then(|(_, rest)| rest.split(' ').next());
    Ok(count.context("/proc/loadavg has no count")?.parse()?)
}

/// Keeps the programs of either the probes or the tracepoints.
pub fn keep_programs(progs: &mut OpenCoreProgs, has_probes: bool, attaching: bool) {
    progs.on_probe.set_autoload(has_probes);
    for program in [
        &mut progs.leave_unprobed_raw,
        &mut progs.leave_unprobed_classic,
        &mut progs.count_unprobed,
    ] {
        program.set_autoload(has_probes && attaching);
    }
    if has_probes {
        progs.enter_raw.set_autoload(false);
        progs.enter_classic.set_autoload(false);
        progs.leave_raw.set_autoload(false);
        progs.leave_classic.set_autoload(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_clang_built_is_doubted() {
        let check =
            |tools| check_compiler(&format!("Linux version 6.18.1 (me@clang) ({tools}) #1 SMP"));
        check("gcc (Debian 14.2.0-19) 14.2.0, GNU ld (GNU Binutils for Debian) 2.44").unwrap();
        check("clang version 21.1.6, LLD 21.1.6").unwrap_err();
        check("Debian clang version 19.1.7 (3), Debian LLD 19.1.7").unwrap_err();
    }
}
