//! What differs between kernels: preemption, and the reasons why tracing may be refused.
//! `scripts/test --guests` runs these under every kernel.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::support::{
    assert_line, compile, fixture, in_guest, json_lines, mark, repository, run, shell, trace,
};

/// These are races, and a faulty tracer sometimes wins one.
const ROUNDS: usize = 3;
const WORKERS: usize = 8;

/// Linked statically, since an emulated exec of a dynamic program takes several times as long.
fn storm() -> PathBuf {
    let source = repository().join("tests/fixtures/storm.c");
    compile(&source, &["-O1", "-Wall", "-Werror", "-pthread", "-static"])
}

/// Traces a storm in the strace format. It must end, lose nothing and leave the kernel content.
#[track_caller]
fn trace_storm(flags: &[&str], kind: &str, size: usize) -> String {
    let flags = [&["--format", "strace", "-e", "getppid,execve"], flags].concat();
    let storm = storm();
    let traced = trace(&flags, &[storm.to_str().unwrap(), kind, &size.to_string()]);
    assert_eq!(traced.outcome.stderr, "");
    assert_kernel_has_no_complaint();
    traced.text
}

/// Only a guest's log is ours to read.
#[track_caller]
fn assert_kernel_has_no_complaint() {
    if env::var_os("RTRACE_GUEST").is_some() {
        let log = run(&mut Command::new("dmesg")).success().stdout;
        assert!(
            !log.contains("BUG:") && !log.contains("Call Trace"),
            "{log}"
        );
    }
}

fn count(text: &str, part: &str) -> usize {
    text.matches(part).count()
}

pub fn assert_thread_storms_are_exact(attachment: &str, rounds: usize) {
    for _ in 0..rounds {
        let text = trace_storm(&["--attachment", attachment], "threads", 10_000);
        assert_eq!(count(&text, "getppid()"), WORKERS * 10_000);
    }
}

pub fn assert_fork_storms_are_exact(attachment: &str, rounds: usize) {
    for _ in 0..rounds {
        let text = trace_storm(&["--attachment", attachment], "forks", 150);
        assert_eq!(count(&text, "getppid()"), WORKERS * 150);
        assert_eq!(count(&text, "+++ exited with 0"), 1 + WORKERS * 151);
    }
}

pub fn assert_exec_storms_are_exact(attachment: &str, rounds: usize) {
    for _ in 0..rounds {
        let text = trace_storm(&["--attachment", attachment], "execs", 25);
        assert_eq!(count(&text, "getppid()"), WORKERS * 25);
        assert_eq!(count(&text, r#"["storm", "child", "1"]"#), WORKERS * 25);
        assert_eq!(count(&text, "+++ exited with 0"), 1 + WORKERS * 26);
    }
}

#[test]
fn a_storm_of_threads_loses_nothing() {
    assert_thread_storms_are_exact("tracepoints", ROUNDS);
}

#[test]
fn a_storm_of_forks_loses_nothing() {
    assert_fork_storms_are_exact("tracepoints", ROUNDS);
}

#[test]
fn a_storm_of_execs_loses_nothing() {
    assert_exec_storms_are_exact("tracepoints", ROUNDS);
}

#[test]
fn every_call_of_a_storm_has_its_stack() {
    let storm = storm();
    for (kind, size) in [("threads", 200), ("forks", 25), ("execs", 10)] {
        let command = [storm.to_str().unwrap(), kind, &size.to_string()];
        let traced = trace(&["-k", "--json", "-e", "getppid"], &command);
        let events = json_lines(&traced.text);
        let names_caller = |event: &&serde_json::Value| {
            let frames = event["stack"].as_array();
            frames.is_some_and(|frames| frames.iter().any(|frame| frame["function"] == "call"))
        };
        let named = events.iter().filter(names_caller).count();
        assert_eq!(named, WORKERS * size, "{kind}: {}", traced.outcome);
    }
    assert_kernel_has_no_complaint();
}

#[test]
fn a_real_time_thread_that_starts_many_threads_loses_none() {
    let text = trace_storm(&[], "burst", 60);
    assert_eq!(count(&text, "getppid()"), 60);
}

#[test]
fn the_kernel_is_tried_whatever_version_it_claims() {
    let script = r#"setarch --uname-2.6 uname -r; setarch --uname-2.6 "$RTRACE" "$MARK" old"#;
    let outcome = shell(script).success();
    assert!(outcome.stdout.starts_with("2.6."), "{outcome}");
    assert_line(&outcome.stderr, &mark("old"));
}

/// `wrapper` runs rtrace where it cannot trace. The error and a line of `--check` must name `cause`.
#[track_caller]
fn assert_refusal_names(wrapper: &str, subject: &str, cause: &str) {
    let outcome = shell(&format!(r#"{wrapper} "$RTRACE" true"#)).exits_with(125);
    assert_line(&outcome.stderr, &format!("rtrace: `.*`{cause}`*`"));
    let outcome = shell(&format!(r#"{wrapper} "$RTRACE" --check"#));
    assert_ne!(outcome.status, 0, "{outcome}");
    assert_line(&outcome.stdout, &format!("{subject}` +`no` .*`{cause}`*`"));
}

#[test]
fn a_user_namespace_is_named_as_the_obstacle() {
    assert_refusal_names("unshare --map-root-user", "privilege", "user namespace");
}

#[test]
fn root_without_capabilities_is_told_which_it_lacks() {
    assert_refusal_names(
        "setpriv --bounding-set -bpf,-perfmon,-sys_admin",
        "privilege",
        "runs as root, but CAP_BPF and CAP_PERFMON are missing",
    );
}

/// Tests that boot a kernel with options of their own.
mod booted {
    use super::*;

    #[test]
    fn lockdown_is_named_as_the_obstacle() {
        crate::support::fixture("mark");
        if in_guest("6.12", &["--append", "lockdown=confidentiality"]) {
            assert_refusal_names("", "kernel memory", "lockdown");
        }
    }

    /// Linux 7.3 no longer has this model. It ignores the option, and preempts all the same.
    #[test]
    fn the_command_line_is_not_believed() {
        storm();
        if in_guest("7.3", &["--append", "preempt=none"]) {
            let command_line = fs::read_to_string("/proc/cmdline").unwrap();
            assert!(command_line.contains("preempt=none"), "{command_line}");
            assert_thread_storms_are_exact("tracepoints", ROUNDS);
        }
    }

    #[test]
    fn full_preemption_loses_nothing() {
        storm();
        if in_guest("6.1", &["--append", "preempt=full"]) {
            assert_fork_storms_are_exact("tracepoints", ROUNDS);
            assert_exec_storms_are_exact("tracepoints", ROUNDS);
        }
    }
}

#[test]
fn a_state_that_was_never_freed_hides_no_later_task() {
    let stale = fixture("stale");
    let traced = trace(&["-e", "chdir"], &[stale.to_str().unwrap(), "200"]);
    assert_eq!(traced.outcome.stderr, "");
    assert_eq!(count(&traced.text, r#""new""#), 200);
}
