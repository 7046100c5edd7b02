//! The golden cases: see `tests/golden/README.md`.

mod arm64;
mod batch;
mod case;
mod expected;
mod mask;

use std::collections::BTreeSet;
use std::env;

use crate::support::{
    Line, align, cannot_run, exact_syscalls, namespaces, run, strace, under_ptrace,
};
use batch::{Seen, Watchers, watch};
use case::{Case, Format};

const FORMATS: [Format; 3] = [Format::Perf, Format::Strace, Format::Json];

#[test]
fn cases_print_their_golden_files() {
    let cases = Case::selected();
    match env::var("RTRACE_GOLDEN").as_deref() {
        // What arm64 prints must not replace what x86-64 prints.
        Ok("bless" | "widen")
            if cfg!(target_arch = "aarch64")
                && cases.iter().any(|case| case.directive("only").is_empty()) =>
        {
            panic!("on arm64, name only cases that are for arm64 alone; see tests/golden/README.md")
        }
        Ok("bless") => {
            for_each_file(&cases, &FORMATS, &[], expected::bless);
            for_each_file(&cases, &FORMATS, &[], expected::widen);
        }
        Ok("widen") => for_each_file(&cases, &FORMATS, &[], expected::widen),
        _ => {}
    }
    compare_with_files(&cases, &FORMATS, &[]);
}

#[test]
fn cases_print_the_same_under_the_classic_attachment() {
    compare_with_files(
        &Case::selected(),
        &[Format::Perf],
        &["--attachment", "classic"],
    );
}

#[cfg(target_arch = "x86_64")]
mod probed {
    use super::*;

    /// A call that the kernel does not implement may pass no probe. `auto` does not probe for one.
    #[test]
    #[ignore = "needs probes"]
    fn the_cases_print_the_same() {
        let (mut cases, flags) = (Case::selected(), ["--attachment", "probes"]);
        // Some kernels implement none of their calls.
        cases.retain(|case| !["fchroot", "x32"].contains(&&*case.name));
        let may_be_unimplemented =
            |line: &str| line.contains("ENOSYS") || line.starts_with("- [?]");
        for_each_file(&cases, &[Format::Perf], &flags, |file, actual| {
            let mut differences = expected::differences(file, actual);
            differences.retain(|line| !(line.starts_with('-') && may_be_unimplemented(line)));
            assert!(
                differences.is_empty(),
                "{}: {differences:#?}",
                file.display()
            );
        });
    }
}

/// The cases that themselves need more than the root of a user namespace has.
const NEED_REAL_ROOT: &[&str] = &[
    // They take, or give files to, other users and groups.
    "attributes",
    "file-details",
    "i386",
    "net-options",
    "process-i386",
    "process-identity",
    "system",
    // They need a capability over the whole machine.
    "bpf",
    "bpf-log",
    "file-flags",
    "files-recent",
    "mounts",
    "notify",
    "perf-event",
    "quota",
    "stat",
];

fn selected_by_need_of_root(needs_root: bool) -> Vec<Case> {
    let mut cases = Case::selected();
    cases.retain(|case| NEED_REAL_ROOT.contains(&&*case.name) == needs_root);
    cases
}

under_ptrace!(an_ordinary_user_gets_the_same_lines);
fn an_ordinary_user_gets_the_same_lines() {
    compare_with_files(&selected_by_need_of_root(false), &FORMATS, &[]);
}

under_ptrace!(root_gets_the_same_lines_of_the_rest, PtraceAsRoot);
fn root_gets_the_same_lines_of_the_rest() {
    compare_with_files(&selected_by_need_of_root(true), &FORMATS, &[]);
}

#[test]
fn cases_agree_with_strace() {
    let Some(strace) = strace() else { return };
    let cases = Case::selected();
    let cases: Vec<_> = cases
        .iter()
        .filter(|case| case.directive("no-strace").is_empty())
        .collect();
    let exact = exact_syscalls();
    let same = |case: &Case, theirs: &Line, ours: &Line| {
        let is_promised = exact.contains(theirs.name()) || ["---", "+++"].contains(&theirs.name());
        if is_promised || case.is_exact() {
            theirs.text == ours.text
        } else {
            theirs.name() == ours.name()
        }
    };
    let watchers = Watchers {
        rtrace: Some((Format::Strace, &[])),
        strace: Some(&strace),
    };
    let mut report = String::new();
    for Seen {
        case,
        by_rtrace,
        by_strace,
        ..
    } in watch(&cases, watchers)
    {
        let [theirs, ours] =
            [by_strace, by_rtrace].map(|tasks| tasks.0.into_values().flatten().collect::<Vec<_>>());
        assert!(!theirs.is_empty(), "strace saw no region in {}", case.name);
        for pair in align(&theirs, &ours, |theirs, ours| same(case, theirs, ours)) {
            match pair {
                (Some(line), None) => report += &format!("{}: strace {}\n", case.name, line.text),
                (None, Some(line)) => report += &format!("{}: rtrace {}\n", case.name, line.text),
                _ => {}
            }
        }
    }
    assert!(report.is_empty(), "rtrace and strace disagree:\n{report}");
}

#[test]
#[ignore = "a tool for writing cases: scripts/golden --strace"]
fn show_what_strace_sees() {
    let Some(strace) = strace() else { return };
    let cases = Case::selected();
    let watchers = Watchers {
        rtrace: None,
        strace: Some(&strace),
    };
    for Seen {
        case,
        ids,
        by_strace,
        ..
    } in watch(&Vec::from_iter(&cases), watchers)
    {
        let lines = mask::masked(&by_strace, &ids, case.is_32_bit());
        println!("== {}\n{}", case.name, lines.join("\n"));
    }
}

#[test]
fn every_syscall_of_this_kernel_has_a_golden_line() {
    let list = "mount -t tracefs tracefs /mnt && ls /mnt/events/syscalls";
    let events = run(namespaces().args(["sh", "-c", list]));
    if events.status != 0 {
        return cannot_run("this kernel does not list its syscalls in tracefs");
    }
    let mut covered = BTreeSet::new();
    let is_native = |case: &&Case| case.is_for_this_architecture() && !case.is_32_bit();
    for case in Case::all().iter().filter(is_native) {
        let lines = expected::lines(&case.expected_file(Format::Perf));
        let names = lines
            .iter()
            .filter_map(|line| line.split_once('(')?.0.rsplit(' ').next());
        covered.extend(names.map(str::to_owned));
    }
    let entry_points = events
        .stdout
        .lines()
        .filter_map(|event| event.strip_prefix("sys_enter_"));
    let names = entry_points.map(|entry_point| match entry_point {
        "newstat" | "newfstat" | "newlstat" | "newuname" => &entry_point[3..],
        "sendfile64" => "sendfile",
        "fadvise64_64" => "fadvise64",
        "arm64_personality" => "personality",
        "umount" => "umount2",
        name => name,
    });
    let missing: Vec<_> = names.filter(|&name| !covered.contains(name)).collect();
    assert!(
        missing.is_empty(),
        "no golden line for {} syscalls: {}",
        missing.len(),
        missing.join(" ")
    );
}

fn compare_with_files(cases: &[Case], formats: &[Format], flags: &[&str]) {
    let mut report = String::new();
    for_each_file(cases, formats, flags, |file, actual| {
        let mut differences = expected::differences(file, actual);
        if actual.is_empty() {
            differences.push("the trace has no region".to_owned());
        }
        differences.extend(
            actual
                .iter()
                .filter(|line| line.contains("golden:failed"))
                .cloned(),
        );
        if !differences.is_empty() {
            report += &format!("{}\n{}\n", file.display(), differences.join("\n"));
        }
    });
    assert!(
        report.is_empty(),
        "expected (-) and printed (+) differ:\n{report}"
    );
}

/// Runs the cases, and gives `action` each golden file with the lines that were printed for it.
fn for_each_file(
    cases: &[Case],
    formats: &[Format],
    flags: &[&str],
    mut action: impl FnMut(&std::path::Path, &[String]),
) {
    for &format in formats {
        let has_file = |case: &&Case| format == Format::Perf || case.expected_file(format).exists();
        let cases: Vec<_> = cases.iter().filter(has_file).collect();
        let watchers = Watchers {
            rtrace: Some((format, flags)),
            strace: None,
        };
        for Seen {
            case,
            ids,
            by_rtrace,
            ..
        } in watch(&cases, watchers)
        {
            action(
                &case.expected_file(format),
                &mask::masked(&by_rtrace, &ids, case.is_32_bit()),
            );
        }
    }
}
