//! Probes on the syscalls' own functions. Many kernels refuse them, so the tests that need them are
//! ignored, and `scripts/test` runs them in guests.

use std::fs;
use std::io::Write;
use std::process::Command;

use regex::Regex;

use crate::kernels::{
    assert_exec_storms_are_exact, assert_fork_storms_are_exact, assert_thread_storms_are_exact,
};
use crate::support::{
    Running, Tracer, assert_line, assert_lines_in_order, fixture, matching_lines, rtrace,
    rtrace_path, run, scratch, shell, trace, unpadded, wait_until,
};

const PROBES: &[&str] = &["--attachment", "probes"];

/// Whether rtrace has probes attached, and whether it has a syscall tracepoint.
fn attachments(tracer: &Tracer) -> (bool, bool) {
    let files = fs::read_dir(format!("/proc/{}/fdinfo", tracer.process.pid())).unwrap();
    let texts = files.flat_map(|file| fs::read_to_string(file?.path()));
    let links: String = texts.collect();
    let has = |pattern| Regex::new(pattern).unwrap().is_match(&links);
    // Older kernels do not say which classic tracepoint a link is for, but they use none by default.
    (
        has(r"link_type:\s+kprobe"),
        has(r"tp_name:\s+sys_(enter|exit)"),
    )
}

fn uses_probes(flags: &[&str]) -> bool {
    let mut tracer = Tracer::launch(flags, &["sh", "-c", "echo started; read -r _; true"]);
    tracer.process.wait_for("started");
    let (has_probes, has_tracepoints) = attachments(&tracer);
    assert!(!(has_probes && has_tracepoints));
    assert_eq!(tracer.finish().outcome.success().stderr, "");
    has_probes
}

#[test]
fn check_says_whether_they_are_used() {
    let findings = run(rtrace().args(["--check", "-e", "chdir"]))
        .success()
        .stdout;
    if uses_probes(&["-e", "chdir"]) {
        return assert_line(&findings, "probes` +`yes`*`used for this selection`*`");
    }
    assert_line(&findings, "probes` +`no `*`");
    if findings.contains("no kprobe sessions") {
        let outcome = shell("rtrace --attachment probes -e chdir true").exits_with(125);
        assert_line(
            &outcome.stderr,
            "cannot use probes: this kernel has no kprobe sessions`*`",
        );
    }
}

#[test]
fn asking_for_them_beside_stacks_is_an_error() {
    let outcome = shell("rtrace --attachment probes -k -e chdir true").exits_with(125);
    assert_line(
        &outcome.stderr,
        "cannot use probes: -k, `*` need the syscall tracepoints",
    );
}

#[test]
fn the_variable_holds_for_the_command_line_of_strace() {
    let refusal = |value: &str| {
        let variables = format!("RTRACE_BACKEND=bpf RTRACE_ATTACHMENT='{value}'");
        shell(&format!("{variables} rtrace --strace -k -e chdir true"))
            .exits_with(1)
            .stderr
    };
    assert_line(&refusal(" Probes "), "cannot use probes: -k, `*`");
    assert_line(
        &refusal("nope"),
        "RTRACE_ATTACHMENT is 'nope', and must be auto, `*`",
    );
}

#[test]
#[ignore = "needs probes"]
fn auto_picks_them_for_a_narrow_selection() {
    assert!(uses_probes(&["-e", "connect,openat"]));
}

#[test]
#[ignore = "needs probes"]
fn the_tracepoints_serve_where_probes_would_miss_calls_or_cost_more() {
    assert!(!uses_probes(&["-e", "connect,700"]));
    assert!(!uses_probes(&["-e", "!connect"]));
    let mut filtered = Command::new(fixture("sandbox"));
    filtered.arg("1000").arg(rtrace_path()).arg("--check");
    let findings = run(&mut filtered).success().stdout;
    assert_line(&findings, "probes` +`no `*`has a seccomp filter`*`");
}

/// Checks the main lines of the fixture's scenes, and returns them all without what varies.
fn trace_scenes(attachment: &str) -> Vec<String> {
    let calls = "chdir,fchdir,listen,getpgrp,rt_sigsuspend,rt_sigreturn,execve,exit_group";
    let flags = [
        "--attachment",
        attachment,
        "--format",
        "strace",
        "-y",
        "-e",
        calls,
    ];
    let traced = trace(&flags, &[fixture("probed").to_str().unwrap(), "scenes"]);
    assert_eq!(traced.outcome.stderr, "");
    assert_lines_in_order(
        &traced.text,
        &[
            r#"chdir("denied") = -1 EACCES (Permission denied)"#,
            r#"chdir("denied32") = -1 EACCES (Permission denied)"#,
            "fchdir(-1) = -1 EBADF (Bad file descriptor)",
            r#"chdir("faked") = 0"#,
            r#"chdir("trapped") = ?"#,
            r#"chdir("killed") = ?"#,
            r#"chdir("after execveat") = -1 EROFS (Read-only file system)"#,
            r#"chdir("plain32") = -1 ENOENT (No such file or directory)"#,
            "listen(-1, 7) = -1 EBADF (Bad file descriptor)",
            "getpgrp() = `#`",
            "getpgrp() = `#`",
            "listen(`#`</dev/null>, 8) = -1 ENOTSOCK (Socket operation on non-socket)",
            "rt_sigsuspend([], 8) = ? ERESTARTNOHAND`*`",
            "rt_sigreturn(`*`) = -1 EINTR (Interrupted system call)",
        ],
    );
    let varying = r"^\d+ +|0x[0-9a-f]+|si_(pid|[us]time)=\d+( /\*.*?\*/)?|getpgrp\(\) = \d+";
    let varying = Regex::new(varying).unwrap();
    let mask = |line| varying.replace_all(&unpadded(line), "#").into_owned();
    // The parent's SIGCHLD may come before or after the next child's lines.
    let mut lines: Vec<_> = traced.text.lines().map(mask).collect();
    lines.sort();
    lines
}

/// This also builds the fixture, which a guest would take long to do.
#[test]
fn the_tracepoints_show_the_calls_that_pass_no_function() {
    trace_scenes("tracepoints");
}

#[test]
#[ignore = "needs probes"]
fn the_lines_are_those_of_the_tracepoints() {
    assert_eq!(trace_scenes("probes"), trace_scenes("tracepoints"));
}

/// The kernel counts these, so the program for the probes holds other code than for a trace.
#[test]
#[ignore = "needs probes"]
fn a_summary_counts_each_call() {
    let summary = ["--by", "syscall", "-e", "chdir,fchdir,getpgrp"];
    let command = [fixture("probed"), "scenes".into()];
    let traced = trace(&[PROBES, &summary].concat(), &command);
    assert_eq!(traced.outcome.stderr, "");
    assert_line(&traced.text, " chdir` +`7` +`4 `*`");
    assert_line(&traced.text, "fchdir` +`1` +`1 `*`");
    assert_line(&traced.text, "getpgrp` +`2` +`0 `*`");
    assert_line(&traced.text, "10 calls, 5 errors");
}

/// By itself, Linux 6.12 would follow four calls for each function on two CPUs.
#[test]
#[ignore = "needs probes"]
fn hundreds_of_calls_can_be_in_progress() {
    let blocked = fixture("probed");
    let flags = [PROBES, &["--format", "strace", "-e", "read"]].concat();
    let traced = trace(&flags, &[blocked.to_str().unwrap(), "blocked", "300"]);
    assert_eq!(traced.outcome.stderr, "");
    assert_eq!(
        matching_lines(&traced.text, r#"read(3, "x", 1) = 1"#).len(),
        300
    );
}

#[test]
#[ignore = "needs probes"]
fn the_tracepoint_stays_until_the_call_found_in_progress_returns() {
    let directory = scratch();
    let fifo = directory.path().join("fifo");
    run(Command::new("mkfifo").arg(&fifo)).success();
    let mut pipe = fs::File::options()
        .read(true)
        .write(true)
        .open(&fifo)
        .unwrap();
    let mut cat = Running::start(Command::new("cat").arg(&fifo));
    let pid = cat.pid().to_string();
    let mut feed = |word: &str| {
        pipe.write_all(word.as_bytes()).unwrap();
        cat.wait_for(word);
        let call = || fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap();
        wait_until("cat reads again", || call().starts_with("0 "));
    };
    feed("before");
    let tracer =
        Tracer::attach(&[PROBES, &["--format", "strace", "-e", "read", "-p", &pid]].concat());
    assert_eq!(attachments(&tracer), (true, true));
    feed("first");
    feed("second");
    wait_until("only probes are left", || {
        attachments(&tracer) == (true, false)
    });
    feed("third");
    let text = tracer.interrupt().text;
    for word in ["first", "second", "third"] {
        let line = format!(r#"read`*`"{word}", `#`) = {}"#, word.len());
        assert_eq!(matching_lines(&text, &line).len(), 1, "{text}");
    }
}

#[test]
#[ignore = "needs probes"]
fn storms_lose_nothing() {
    assert_thread_storms_are_exact("probes", 1);
    assert_fork_storms_are_exact("probes", 1);
    assert_exec_storms_are_exact("probes", 1);
}
