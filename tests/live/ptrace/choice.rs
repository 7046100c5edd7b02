//! Which backend runs, and what rtrace says about it.

use super::assert_refused;
use crate::support::{
    Outcome, assert_line, mark, privileged_shell, repository, shell, under_ptrace,
};

const WHO_TRACES: &str = "grep TracerPid /proc/self/status";
const NOBODY_TRACES: &str = "TracerPid:\t0\n";

fn unasked(script: &str) -> Outcome {
    shell(&format!("unset RTRACE_BACKEND\n{script}"))
}

under_ptrace!(an_ordinary_user_gets_a_trace_and_one_line_of_notice);
fn an_ordinary_user_gets_a_trace_and_one_line_of_notice() {
    for flags in ["", "--backend auto"] {
        let script =
            format!("rtrace {flags} -o - -e 'connect*' bash -c ': 2>&- >/dev/udp/127.0.0.1/9'");
        let outcome = unasked(&script).success();
        assert_line(
            &outcome.stdout,
            "connect(`*`port: 9, addr: 127.0.0.1 }`*`) = 0",
        );
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        for word in ["ptrace", "slower", "CAP_BPF"] {
            assert_line(&outcome.stderr, &format!("rtrace: `*`{word}`*`"));
        }
    }
}

under_ptrace!(the_root_of_a_container_is_told_why);
fn the_root_of_a_container_is_told_why() {
    let outcome = privileged_shell(r#"rtrace --backend auto -o - "$MARK" inside"#).success();
    assert_line(&outcome.stdout, &mark("inside"));
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_line(&outcome.stderr, "rtrace: `*`user namespace`*`");
}

#[test]
fn root_gets_bpf_unless_it_asks_and_no_notice_either_way() {
    for (flags, is_bpf) in [("", true), ("--backend ptrace", false)] {
        let outcome = unasked(&format!("rtrace {flags} -o trace {WHO_TRACES}")).success();
        assert_eq!(outcome.stdout == NOBODY_TRACES, is_bpf, "{outcome}");
        assert_eq!(outcome.stderr, "");
    }
}

under_ptrace!(bpf_by_name_never_falls_back);
fn bpf_by_name_never_falls_back() {
    assert_refused(shell("rtrace --backend bpf echo ran"), "CAP_BPF");
    assert_refused(shell("RTRACE_BACKEND=bpf rtrace echo ran"), "CAP_BPF");
}

under_ptrace!(check_says_that_ptrace_would_run);
fn check_says_that_ptrace_would_run() {
    let outcome = unasked("rtrace --check").success();
    assert_line(&outcome.stdout, "backend` +yes +`ptrace`*`");
    assert_line(&outcome.stdout, "privilege` +no .*`CAP_BPF`*`");
    assert_ne!(shell("rtrace --check --backend bpf").status, 0);
}

#[test]
fn check_says_that_bpf_would_run() {
    let outcome = unasked("rtrace --check").success();
    assert_line(&outcome.stdout, "backend` +yes +(?i:bpf).*`");
}

under_ptrace!(a_running_process_is_never_seized_unasked);
fn a_running_process_is_never_seized_unasked() {
    let number = libc::SYS_clock_nanosleep;
    for flags in ["-p $!", "-t $!", "-p $! echo ran"] {
        // A sleep that has been seized goes on as restart_syscall.
        let script = format!(
            "sleep 1000 &
            wait_for '^{number} ' /proc/$!/syscall
            rtrace {flags} || status=$?
            grep -q '^{number} ' /proc/$!/syscall
            exit $status"
        );
        assert_refused(unasked(&script), "--backend ptrace");
    }
}

under_ptrace!(what_ptrace_cannot_do_is_refused_by_name);
fn what_ptrace_cannot_do_is_refused_by_name() {
    for (flag, value) in [("-a", ""), ("-u", "nobody"), ("-G", "/"), ("--why", "")] {
        let outcome = shell(&format!("rtrace {flag} {value} -- echo ran")).exits_with(2);
        assert_line(&outcome.stderr, &format!("{flag}`\\b.*`"));
        assert_line(&outcome.stderr, "ptrace`*`");
        assert_eq!(outcome.stdout, "");

        let script = format!("rtrace {flag} {value} -- echo ran");
        assert_refused(unasked(&script), "CAP_BPF");
    }
}

under_ptrace!(the_script_that_builds_and_runs_asks_for_no_root);
fn the_script_that_builds_and_runs_asks_for_no_root() {
    // A build takes minutes, so cargo's stand-in delivers the binary under test.
    let script = format!(
        r#"mkdir bin
        tool() {{ printf '#!/bin/sh\n%s\n' "$2" >bin/$1; chmod +x bin/$1; }}
        tool sudo 'echo sudo was asked >&2; exit 1'
        tool rustc 'echo rustc 9.0.0'
        tool cargo 'mkdir -p built/quick; ln -s "$RTRACE" built/quick/rtrace'
        PATH=$PWD/bin:$PATH CARGO_TARGET_DIR=$PWD/built {:?} -o - "$MARK" ran"#,
        repository().join("scripts/run")
    );
    let outcome = unasked(&script).success();
    assert_line(&outcome.stdout, &mark("ran"));
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_line(&outcome.stderr, "rtrace: `*`slower`*`");
}
