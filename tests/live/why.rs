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

fn cases() -> Vec<Case> {
    let rows = include_str!("../fixtures/why_origins.txt").lines();
    let case = |row: &'static str| {
        let [name, syscall, errno, origin] = row.split_whitespace().take(4).collect::<Vec<_>>()[..]
        else {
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

/// Builds the fixture, and moves the test into a guest that is ready for it.
fn failures_in_guest(series: &str) -> Option<PathBuf> {
    let source = repository().join("tests/fixtures/why_failures.c");
    let fixture = compile(&source, &["-O1", "-Wall", "-Werror", "-static"]);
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

#[test]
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
            "    __x64_sys_openat = -EACCES",
            "  path_openat = -EACCES",
            "  generic_permission = -EACCES  <- origin",
            "  capable_wrt_inode_uidgid = false",
        ],
    );
    assert!(!text.contains("getname") && replay(&recording, &["-v"]).contains("getname"));

    the_third_occurrence_is_reported_and_stopped(&fixture);
    the_programs_of_intel_pt_load();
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

    let (_, rest) = trace
        .outcome
        .stderr
        .split_once("kill -CONT ")
        .expect("no way to resume");
    let pid: i32 = rest.split('`').next().unwrap().parse().unwrap();
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    wait_until("the process stops", || {
        read("status").contains("T (stopped)")
    });
    assert!(
        read("syscall").starts_with(&format!("{} ", libc::SYS_ftruncate)),
        "{}",
        read("syscall")
    );
    kill(Pid::from_raw(pid), Signal::SIGCONT).unwrap();
    wait_until("the process ends", || {
        fs::read_to_string(&output).unwrap() == "done\n"
    });
}

#[test]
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
fn intel_pt_names_an_origin_where_the_hardware_exists() {
    use std::io::Write;
    if !Path::new(INTEL_PT).exists() {
        return writeln!(
            std::io::stderr(),
            "SKIPPED the test of Intel PT capture: this CPU has none"
        )
        .unwrap();
    }
    let source = repository().join("tests/fixtures/why_failures.c");
    let fixture = compile(&source, &["-O1", "-Wall", "-Werror", "-static"]);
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
