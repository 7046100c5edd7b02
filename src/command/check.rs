//! `--check`: what this kernel and this user can do, and how to get the rest.

use std::fmt::Write;

use anyhow::{Context, Result, bail};
use nix::sys::utsname::uname;

use crate::capture::bpf::btf::{Btf, BtfFile, KERNEL};
use crate::capture::bpf::kernel::{self, Preemption, Trial};
use crate::capture::bpf::{Attachment, AttachmentChoice, Tracer, probes};
use crate::capture::{Backend, Request, Targets, ptrace};
use crate::select::{Outcome, Selection};
use crate::wire::Content;

/// The findings, and whether tracing works.
pub fn check(
    backend: Backend,
    chosen: AttachmentChoice,
    selection: Option<&Selection>,
) -> Result<(String, bool)> {
    // First, since it forks, which takes a process with one thread.
    let by_ptrace = ptrace::check();
    let file = kernel::check_btf().and_then(|_| BtfFile::open(KERNEL));
    let types = file
        .as_ref()
        .ok()
        .map(|file| file.parse(None))
        .transpose()?;
    let privilege = kernel::check_privilege();
    let is_allowed = privilege.is_ok();
    let mut findings = vec![("BTF", kernel::check_btf())];
    findings.extend(types.as_ref().map(|types| ("kernel", features(types))));
    findings.push((
        "privilege",
        privilege.map(|()| "CAP_BPF and CAP_PERFMON".to_owned()),
    ));
    // The rest can only be tried with the privilege.
    if is_allowed {
        let lockdown =
            kernel::check_lockdown().map(|()| "BPF may read the kernel's memory".to_owned());
        findings.push(("kernel memory", lockdown));
    }
    findings.push((
        "BPF programs",
        load(chosen.tracepoints()).map(|()| "they load".to_owned()),
    ));
    let mut has_bpf = findings.iter().all(|(_, finding)| finding.is_ok());
    if let Some(types) = types.filter(|_| is_allowed) {
        let preemption = Preemption::new(&Trial::run(), &types);
        findings.push(("attachment", attachment(preemption, chosen.tracepoints())));
        let by_probes = try_probes(&types, preemption, chosen, selection);
        has_bpf &= by_probes.is_ok() || chosen != AttachmentChoice::Probes;
        findings.push(("probes", by_probes));
    }
    findings.push(("priority", priority()));
    let used = used_backend(backend, has_bpf, by_ptrace.is_ok());
    let works = used.is_ok();
    findings.push((
        "ptrace",
        by_ptrace.map(|()| "a launched command can be traced".to_owned()),
    ));
    findings.push(("backend", used.map(str::to_owned)));

    let engines = crate::why::check().into_iter().map(|(engine, finding)| {
        (
            format!("--why {engine}"),
            finding.map_err(anyhow::Error::msg),
        )
    });
    let findings = findings
        .into_iter()
        .map(|(subject, finding)| (subject.to_owned(), finding));

    let mut text = String::new();
    for (subject, finding) in findings.chain(engines) {
        match finding {
            Ok(detail) => writeln!(text, "{subject:<14} yes  {detail}")?,
            Err(reason) => writeln!(text, "{subject:<14} no   {reason:#}")?,
        }
    }
    Ok((text, works))
}

fn used_backend(asked: Backend, has_bpf: bool, has_ptrace: bool) -> Result<&'static str> {
    match asked {
        Backend::Auto | Backend::Bpf if has_bpf => Ok("bpf"),
        Backend::Auto if has_ptrace => Ok("ptrace, which is slower; -p needs --backend ptrace"),
        Backend::Ptrace if has_ptrace => Ok("ptrace"),
        Backend::Auto => bail!("neither BPF nor ptrace can be used"),
        Backend::Bpf | Backend::Ptrace => bail!("the one that was asked for cannot be used"),
    }
}

fn features(types: &Btf) -> Result<String> {
    kernel::check_features(types)?;
    let names = uname().context("cannot ask for the kernel's name")?;
    Ok(format!("Linux {}", names.release().display()))
}

fn request(selection: Selection, attachment: AttachmentChoice) -> Request {
    let plans = rtrace_beauty::plan::Options {
        strsize: 32,
        memory: true,
        paths: true,
        cwd: true,
        fd_arrays: true,
    };
    let content = Content {
        selection,
        outcome: Outcome::Any,
        min_duration: 0,
        plans,
        describe_all: true,
        environment: false,
        stacks: false,
        why: false,
        operations: true,
        cgroups: false,
        wakers: false,
        total_times: false,
        events: Default::default(),
        children: true,
    };
    Request {
        strace: Default::default(),
        rules: Vec::new(),
        backend: Backend::Bpf,
        seccomp_filter: false,
        targets: Targets::Attach {
            processes: Vec::new(),
            threads: Vec::new(),
        },
        content,
        may_count: false,
        cpus: Vec::new(),
        filtered_pids: Vec::new(),
        ring_size: None,
        ring_count: None,
        spool_limit: 0,
        attachment,
    }
}

fn load(chosen: Option<Attachment>) -> Result<()> {
    let attachment = match chosen {
        Some(Attachment::Classic) => AttachmentChoice::Classic,
        _ => AttachmentChoice::Btf,
    };
    Tracer::load(request(Selection::ALL, attachment), None).map(drop)
}

/// Whether probes would take the place of the tracepoints for `selection`, or else for a narrow one.
fn try_probes(
    types: &Btf,
    preemption: Preemption,
    chosen: AttachmentChoice,
    selection: Option<&Selection>,
) -> Result<String> {
    anyhow::ensure!(
        matches!(chosen, AttachmentChoice::Auto | AttachmentChoice::Probes),
        "the tracepoints are chosen"
    );
    let (selection, which) = match selection {
        Some(selection) => (selection.clone(), "this selection".into()),
        None => (
            Selection::parse(&["connect".into()])?,
            format!("a selection of up to {} syscalls", probes::MOST_SYSCALLS),
        ),
    };
    let mut request = request(selection, chosen);
    if chosen == AttachmentChoice::Auto {
        let for_command = Request {
            targets: Targets::Command,
            ..request.clone()
        };
        probes::find(&for_command, types, preemption)?;
    }
    request.attachment = AttachmentChoice::Probes;
    Tracer::load(request, None)?;
    Ok(format!(
        "used for {which}; they miss x32 numbers that the kernel refuses"
    ))
}

fn attachment(preemption: Preemption, chosen: Option<Attachment>) -> Result<String> {
    let safest = Attachment::safest(preemption);
    let used = chosen.unwrap_or(safest);
    used.check().context(if chosen.is_some() {
        "as chosen"
    } else {
        "this kernel may skip calls under load, unless tracefs is mounted and readable"
    })?;
    Ok(match (used, safest) {
        (Attachment::Btf, Attachment::Btf) => "BTF tracepoints",
        (Attachment::Btf, Attachment::Classic) => {
            "BTF tracepoints, as chosen; this kernel may skip them under load"
        }
        (Attachment::Classic, Attachment::Btf) => "classic tracepoints, as chosen",
        (Attachment::Classic, Attachment::Classic) => {
            "classic tracepoints, since this kernel can preempt the others"
        }
    }
    .to_owned())
}

fn priority() -> Result<String> {
    anyhow::ensure!(
        kernel::can_raise_priority(),
        "without CAP_SYS_NICE, a target with more busy threads than CPUs may overrun the ring; raise -m"
    );
    Ok("the drain thread can run ahead of the target".to_owned())
}
