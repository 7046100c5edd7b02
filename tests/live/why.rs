//! The failure report of `--why`. The probes run in guests, since a host may refuse them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{
    Tracer, assert_line, assert_lines_in_order, compile, in_guest, json_lines, repository, rtrace,
    rtrace_path, run, scratch, trace, wait_until,
};

const INTEL_PT: &str = "/sys/bus/event_source/devices/intel_pt";

struct Case {
    name: &'static str,
    syscall: &'static str,
    errno: &'static str,
    origin: &'static str,
}

/// What a syscall or a function of x86-64 is called here.
fn on_this_machine(name: &str) -> &str {
    match name {
        _ if cfg!(target_arch = "x86_64") => name,
        "rmdir" => "unlinkat",
        "mkdir" => "mkdirat",
        "__x64_sys_mmap" => "__arm64_sys_mmap",
        "__x64_sys_openat" => "__arm64_sys_openat",
        _ => name,
    }
}

fn cases() -> Vec<Case> {
    let rows = include_str!("../fixtures/why_origins.txt").lines();
    let case = |row: &'static str| {
        let words = row.split_whitespace().take(4).map(on_this_machine);
        let [name, syscall, errno, origin] = words.collect::<Vec<_>>()[..] else {
            panic!("bad row: {row}")
        };
        Case {
            name,
            syscall,
            errno,
            origin,
        }
    };
    rows.filter(|row| !row.starts_with('#')).map(case).collect()
}

/// In Linux 6.15, mkdir's test for a positive dentry moved into the look-up.
const MOVED_BY_6_18: (&str, &str) = ("existing_directory", "lookup_one_qstr_excl");
/// In Linux 7.3, ext4's direct reads try a shorter path first, which checks the alignment itself.
const MOVED_BY_7_3: (&str, &str) = ("direct_file", "__iomap_dio_read_simple");

/// The cases for a later kernel, in whose source these have another origin.
fn cases_with(moved: &[(&str, &'static str)]) -> Vec<Case> {
    let mut cases = cases();
    for &(name, origin) in moved {
        let case = cases.iter_mut().find(|case| case.name == name);
        case.unwrap().origin = origin;
    }
    cases
}

fn static_fixture(name: &str) -> PathBuf {
    let source = repository().join("tests/fixtures").join(name);
    compile(&source, &["-O1", "-Wall", "-Werror", "-static"])
}

/// Builds the fixture, and moves the test into a guest that is ready for it.
fn failures_in_guest(series: &str) -> Option<PathBuf> {
    let fixture = static_fixture("why_failures.c");
    in_guest(series, &[]).then(|| {
        run(Command::new(&fixture).arg("prepare")).success();
        fixture
    })
}

/// Records one run of all `cases`, and gives their calls.
fn explain(fixture: &Path, cases: &[Case], recording: &Path) -> Vec<Value> {
    let list = |field: fn(&Case) -> &str| cases.iter().map(field).collect::<Vec<_>>().join(",");
    let occurrences: Vec<String> = (1..=cases.len()).map(|number| number.to_string()).collect();
    let mut command = rtrace();
    command.args([
        "-v",
        "--why",
        "-k",
        "-e",
        &list(|case| case.syscall),
        "--errno",
        &list(|case| case.errno),
    ]);
    command
        .args(["--occurrence", &occurrences.join(","), "--record"])
        .arg(recording);
    let outcome = run(command
        .arg(fixture)
        .args(cases.iter().map(|case| case.name)))
    .success();
    println!("{}{}", replay(recording, &[]), outcome.stderr);

    let mut calls = json_lines(&replay(recording, &["--json"]));
    calls.retain(|line| line["type"] == "syscall");
    calls
}

fn assert_origins(calls: &[Value], cases: &[Case]) {
    let found = calls.iter().map(|call| {
        // The compiler's copy of a function has a suffix such as `.isra.0`.
        let origin = call["why"]["origin"]
            .as_str()
            .and_then(|name| name.split('.').next());
        (call["name"].as_str(), call["errno"].as_str(), origin)
    });
    let expected = cases
        .iter()
        .map(|case| (Some(case.syscall), Some(case.errno), Some(case.origin)));
    assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

fn replay(recording: &Path, flags: &[&str]) -> String {
    run(rtrace().arg("-i").arg(recording).args(flags))
        .success()
        .stdout
}

/// Debian's kernels for arm64 have fentry in 6.12, plain kprobes in 6.1, and kprobe.multi in 7.3.
#[cfg(target_arch = "aarch64")]
#[test]
fn probes_name_the_origins_on_arm64() {
    if std::env::var_os("RTRACE_GUEST").is_none() && !in_guest("6.12", &[]) {
        return;
    }
    let named = ["listen_datagram", "misaligned_mapping", "sealed_file"];
    let mut cases = cases();
    cases.retain(|case| named.contains(&case.name));
    let recording = scratch();
    let calls = explain(
        &static_fixture("why_failures.c"),
        &cases,
        &recording.path().join("recording"),
    );
    assert_origins(&calls, &cases);
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its 6.12 has no kprobe.multi")]
fn kprobe_multi_names_the_origins_in_linux_6_12() {
    let Some(fixture) = failures_in_guest("6.12") else {
        return;
    };
    let directory = scratch();
    let recording = directory.path().join("recording");
    let calls = explain(&fixture, &cases(), &recording);
    assert_origins(&calls, &cases());
    assert!(
        calls
            .iter()
            .all(|call| call["why"]["inferred"] == false && call["stack"][0].is_object())
    );

    let text = replay(&recording, &[]);
    assert_lines_in_order(
        &text,
        &[
            "= -1 EACCES (Permission denied)",
            "  origin: generic_permission",
            &format!("    {} = -EACCES", on_this_machine("__x64_sys_openat")),
            "  path_openat = -EACCES",
            "  generic_permission = -EACCES  <- origin",
            "  capable_wrt_inode_uidgid = false",
        ],
    );
    assert!(!text.contains("getname") && replay(&recording, &["-v"]).contains("getname"));

    the_third_occurrence_is_reported_and_stopped(&fixture);
    the_programs_of_intel_pt_load();
}

fn stopped_process(notices: &str) -> Pid {
    let (_, rest) = notices.split_once("kill -CONT ").expect(notices);
    Pid::from_raw(rest.split('`').next().unwrap().parse().unwrap())
}

fn the_third_occurrence_is_reported_and_stopped(fixture: &Path) {
    let flags = [
        "--why",
        "-e",
        "listen,ftruncate",
        "--occurrence",
        "3",
        "--stop",
    ];
    let script = r#""$0" listen_datagram listen_datagram sealed_file listen_datagram >"$1""#;
    let directory = scratch();
    let output = directory.path().join("output");
    let trace = trace(
        &flags,
        &[
            Path::new("sh"),
            Path::new("-c"),
            Path::new(script),
            fixture,
            &output,
        ],
    );
    assert_lines_in_order(
        &trace.text,
        &[
            "ftruncate(`*`) = -1 EPERM (Operation not permitted)",
            "origin: shmem_setattr",
        ],
    );
    assert!(!trace.text.contains("listen"), "{}", trace.text);

    let pid = stopped_process(&trace.outcome.stderr);
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    wait_until("the process stops", || {
        read("status").contains("T (stopped)")
    });
    assert!(
        read("syscall").starts_with(&format!("{} ", libc::SYS_ftruncate)),
        "{}",
        read("syscall")
    );
    kill(pid, Signal::SIGCONT).unwrap();
    wait_until("the process ends", || {
        fs::read_to_string(&output).unwrap() == "done\n"
    });
}

#[test]
fn kprobe_multi_names_the_origins_in_linux_6_18() {
    if let Some(fixture) = failures_in_guest("6.18") {
        let calls = explain(&fixture, &cases(), &scratch().path().join("recording"));
        assert_origins(&calls, &cases_with(&[MOVED_BY_6_18]));
    }
}

#[test]
fn kprobe_multi_names_the_origins_and_bears_preemption_in_linux_7_3() {
    let preempted = static_fixture("why_preempted.c");
    let Some(fixture) = failures_in_guest("7.3") else {
        return;
    };
    let calls = explain(&fixture, &cases(), &scratch().path().join("recording"));
    assert_origins(&calls, &cases_with(&[MOVED_BY_6_18, MOVED_BY_7_3]));
    let notices = reports_are_right_or_admit_a_gap(&preempted, "maps");
    assert_line(&notices, "is stopped where the call`*`");
    the_programs_of_intel_pt_load();
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its 6.1 has no fentry")]
fn fentry_bears_preemption_in_a_real_time_linux_6_1() {
    let preempted = static_fixture("why_preempted.c");
    if in_guest("6.1-rt", &[]) {
        let notices = reports_are_right_or_admit_a_gap(&preempted, "probes");
        assert_line(&notices, "has real-time priority and may have run on`*`");
        the_programs_of_intel_pt_load();
    }
}

/// Explains many failures while `rival` makes the kernel skip programs, and gives rtrace's notices.
fn reports_are_right_or_admit_a_gap(fixture: &Path, rival: &str) -> String {
    const FAILURES: usize = 400;
    let occurrences: Vec<String> = (1..=FAILURES).map(|number| number.to_string()).collect();
    let flags = [
        "--why",
        "-v",
        "--json",
        "--stop",
        "--no-inherit",
        "-e",
        "rt_sigtimedwait",
        "--occurrence",
        &occurrences.join(","),
    ];
    let trace = trace(
        &flags,
        &[
            fixture.to_str().unwrap(),
            rival,
            &FAILURES.to_string(),
            Tracer::OUTPUT,
        ],
    );
    kill(stopped_process(&trace.outcome.stderr), Signal::SIGKILL).unwrap();

    let lines = json_lines(&trace.text);
    let reports: Vec<&Value> = lines.iter().filter_map(|line| line.get("why")).collect();
    assert_eq!(reports.len(), FAILURES);
    let admits_gap = |report: &Value| {
        report["partial"][0].is_string()
            || report["may_lie_deeper"].to_string().contains("was missed")
    };
    assert!(!admits_gap(reports[0]), "it had no rival: {}", reports[0]);
    let whole: Vec<&Value> = reports
        .into_iter()
        .filter(|report| !admits_gap(report))
        .collect();
    println!(
        "{} of {FAILURES} are whole. {}",
        whole.len(),
        trace.outcome.stderr
    );
    for report in whole {
        let calls = report["calls"].as_array().unwrap();
        let outermost = calls.iter().filter(|call| call["depth"] == 0).count();
        let origin = report["origin"]
            .as_str()
            .and_then(|name| name.split('.').next());
        assert_eq!(
            (origin, outermost),
            (Some("do_sigtimedwait"), 1),
            "{report}"
        );
    }
    let log = run(&mut Command::new("dmesg")).success().stdout;
    assert!(
        !log.contains("BUG:") && !log.contains("Call Trace"),
        "{log}"
    );
    trace.outcome.stderr
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its 6.1 has no fentry")]
fn fentry_names_the_origins_in_linux_6_1() {
    let Some(fixture) = failures_in_guest("6.1") else {
        return;
    };
    let probed = [
        "search_permission",
        "existing_directory",
        "listen_datagram",
        "not_a_mount",
        "misaligned_mapping",
    ];
    // One origin is far beyond 150 probes, and the other has more arguments than 6.1's fentry takes.
    let unprobed = ["direct_file", "read_only_mapping"];
    let named = |name: &&str| cases().into_iter().find(|case| case.name == *name).unwrap();
    let cases: Vec<Case> = probed.iter().chain(&unprobed).map(named).collect();
    let calls = explain(&fixture, &cases, &scratch().path().join("recording"));
    let (right, shallow) = calls.split_at(probed.len());
    assert_origins(right, &cases[..probed.len()]);
    let doubt = |call: usize| shallow[call]["why"]["may_lie_deeper"].as_str().unwrap();
    assert!(
        doubt(0).contains("function pointers") && doubt(1).contains("do_mmap"),
        "{shallow:?}"
    );

    the_programs_of_intel_pt_load();
}

/// With a description of a unit that is not there, rtrace gets as far as opening it. For guests.
fn the_programs_of_intel_pt_load() {
    let script = r#"mount -t tmpfs none "${1%/*}" && mkdir -p "$1/format" "$1/caps" && cd "$1" &&
        echo 99 >type && echo 1 >caps/topa_multiple_entries &&
        for field in pt branch noretcomp; do echo config:0 >format/$field; done &&
        exec "$0" --why --engine pt true"#;
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "sh", "-c", script])
        .arg(rtrace_path())
        .arg(INTEL_PT);
    assert_line(
        &run(&mut command).exits_with(125).stderr,
        "pt: cannot start Intel PT on CPU 0: `*`",
    );
}

#[test]
fn check_and_why_agree_on_what_cannot_run() {
    let directory = scratch();
    let started = directory.path().join("started");
    let check = run(rtrace().arg("--check")).stdout;
    let outcome = run(rtrace()
        .args(["--why", "-e", "listen", "touch"])
        .arg(&started));
    if started.exists() {
        return assert_line(
            &outcome.success().stderr,
            "nothing to explain: no selected call failed",
        );
    }
    let stderr = outcome.exits_with(125).stderr;
    let (pt, probes) = stderr
        .split_once(" pt: ")
        .unwrap()
        .1
        .split_once("; probes: ")
        .unwrap();
    assert!(
        check.contains(pt) && check.contains(probes.trim_end()),
        "{stderr}{check}"
    );
    assert!(Path::new(INTEL_PT).exists() || pt == "no Intel PT on this CPU");
}

/// The one test of PT capture itself.
#[test]
#[ignore = "needs a CPU with Intel PT"]
fn intel_pt_names_an_origin() {
    let fixture = static_fixture("why_failures.c");
    let flags = ["--why", "--engine", "pt", "--branches", "-e", "listen"];
    let trace = Tracer::launch(&flags, &[&fixture, Path::new("listen_datagram")]).finish();
    assert_lines_in_order(
        &trace.text,
        &[
            "origin: sock_no_listen (inferred)",
            "=> `*` sock_no_listen+0x0",
        ],
    );
}
