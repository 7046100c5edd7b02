//! `--inject`, as an ordinary user.

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::support::{
    Backend, Outcome, Running, Trace, Tracer, as_user, assert_line, assert_lines_in_order, compile,
    fixture, json_lines, matching_lines, privileged_shell, repository, rtrace, run,
    runs_32_bit_programs, scratch, shell, trace, wait_until,
};

const FOR_EVER: &str = "fsync:delay=10h";
/// Each way in which rtrace can come to stop at a call.
const WAYS_TO_STOP: [&[&str]; 4] = [
    &[],
    &["-e", "chdir"],
    &["--seccomp-bpf"],
    &["--seccomp-bpf", "-e", "chdir"],
];

fn command(words: &str) -> Vec<String> {
    let program = if cfg!(target_arch = "aarch64") && words == "32" {
        compile(
            &repository().join("tests/fixtures/injected.c"),
            &["-m32", "-pthread"],
        )
    } else {
        fixture("injected")
    };
    [program.display().to_string()]
        .into_iter()
        .chain(words.split(' ').map(Into::into))
        .collect()
}

fn inject(flags: &[&str], rules: &[&str], words: &str) -> Trace {
    let rules = rules.iter().flat_map(|&rule| ["--inject", rule]);
    let flags: Vec<&str> = flags.iter().copied().chain(rules).collect();
    Backend::Ptrace.run(|| trace(&flags, &command(words)))
}

/// What the program's calls returned, with errors negated.
fn results(flags: &[&str], rules: &[&str], words: &str) -> String {
    inject(flags, rules, words)
        .outcome
        .stdout
        .trim_end()
        .to_owned()
}

/// Runs `script` with the fixture as `./injected`.
fn script(script: &str) -> Outcome {
    let copy = format!("cp {} injected", fixture("injected").display());
    Backend::Ptrace.run(|| shell(&format!("{copy}\n{script}")).success())
}

/// Runs a command of the cookbook on a `./program` that is this shell script, and then `after`.
fn recipe(command: &str, program: &str, after: &str) -> Outcome {
    let cookbook = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    assert!(cookbook.contains(command), "not in the cookbook: {command}");
    script(&format!(
        "cat >program <<'END'\n#!/bin/sh\n{program}\nEND\nchmod +x program\n{command}\n{after}"
    ))
}

/// Waits until some thread of the traced program is held in fsync, and returns its id.
fn wait_until_held(tracer: &Tracer) -> Pid {
    let held = || {
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", tracer.process.pid()))
                .ok()?;
        let tasks = children
            .split_whitespace()
            .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok());
        tasks.flatten().flatten().find_map(|task| {
            let call = fs::read_to_string(task.path().join("syscall")).ok()?;
            call.starts_with(&format!("{} ", libc::SYS_fsync))
                .then(|| task.file_name().to_str()?.parse().ok())?
        })
    };
    wait_until("fsync is held", || held().is_some());
    Pid::from_raw(held().unwrap())
}

#[test]
fn a_full_disk() {
    let outcome = recipe(
        "rtrace -Z -e write --inject 'write:error=ENOSPC:path=*.log:when=3+' ./program",
        "./injected write a.log b.txt c.log",
        "cat a.log b.txt c.log",
    );
    assert_eq!(outcome.stdout, "1 1 1 -28 1 -28 -28 1 -28 xxxxx");
    let failure = r#".log>, buf: "x", count: 1) = -1 ENOSPC (No space left on device) (INJECTED)"#;
    assert_eq!(
        matching_lines(&outcome.stderr, failure).len(),
        4,
        "{outcome}"
    );
}

#[test]
fn a_slow_fsync() {
    let outcome = recipe(
        "rtrace --seccomp-bpf -e '*sync' --inject 'fsync,fdatasync:delay=200ms' ./program",
        "sync program",
        "",
    );
    let lines = matching_lines(&outcome.stderr, "fsync(fd: 3<`*`/program>) = 0 (DELAYED)");
    assert_eq!(lines.len(), 1, "{outcome}");
    let millis = lines[0].split(['(', 'm']).nth(1).unwrap().trim();
    assert!(millis.parse::<f64>().unwrap() >= 200.0, "{outcome}");
}

#[test]
fn a_refused_connection() {
    let outcome = recipe(
        "rtrace -e connect --inject 'connect:error=ECONNREFUSED:when=1..2' ./program",
        r#"/usr/bin/python3 -ISc 'import socket
server = socket.create_server(("127.0.0.1", 0))
print([socket.socket().connect_ex(server.getsockname()) for _ in range(3)])'"#,
        "",
    );
    assert_eq!(outcome.stdout, "[111, 111, 0]\n");
    let refused = "= -1 ECONNREFUSED (Connection refused) (INJECTED)";
    assert_lines_in_order(&outcome.stderr, &[refused, refused, "addrlen: 16) = 0"]);
}

#[test]
fn rules_apply_whatever_is_shown() {
    let rules = [
        "write:error=EIO:path=a:when=2",
        "openat:error=EROFS:path=b:when=1+2",
    ];
    for flags in WAYS_TO_STOP
        .into_iter()
        .chain([&["-s"][..], &["-z"], &["-k"]])
    {
        assert_eq!(
            results(flags, &rules, "write a b"),
            "1 -30 -5 1 1 -30",
            "{flags:?}"
        );
    }
    assert!(
        !inject(&["-e", "chdir"], &rules, "write a b")
            .text
            .contains("INJECTED")
    );
}

#[test]
fn each_rule_counts_for_itself_and_the_first_result_wins() {
    let rules = [
        "write:retval=9:path=a:when=2",
        "write:error=EIO:path=a:when=2+",
        "write:delay=1us:path=a:when=3",
    ];
    let trace = inject(
        &["--format", "strace", "--grep", "INJECTED"],
        &rules,
        "write a",
    );
    assert_eq!(trace.outcome.stdout, "1 9 -5 ");
    assert_eq!(trace.text.matches("write(").count(), 2);
    assert_lines_in_order(
        &trace.text,
        &[
            "= 9 (INJECTED)",
            "= -1 EIO (Input/output error) (INJECTED) (DELAYED)",
        ],
    );
}

#[test]
fn one_count_covers_all_processes() {
    let outcome = script(
        "rtrace -o trace --inject fsync:retval=0:when=2 sh -c './injected; ./injected; ./injected'
        rtrace -o trace --no-inherit --seccomp-bpf --inject fsync:retval=0 sh -c './injected; true'",
    );
    assert_eq!(outcome.stdout, "-9 0 -9 -9 ");
}

#[test]
fn a_path_is_found_through_links_as_by_the_filter() {
    let outcome = script(
        r#"mkdir real; ln -s real link
        for pattern in real "$PWD/real/*.log" link/a.log; do
            rtrace -o trace --inject "openat:error=EIO:path=$pattern:when=1..2" ./injected write link/a.log; echo
        done"#,
    );
    assert_eq!(outcome.stdout, "-5 -5 1 \n".repeat(3));
}

#[test]
fn a_path_in_a_chroot_goes_by_both_its_names() {
    let jailed = fixture("jailed");
    for pattern in ["/in/absolute", "jail/in/absolute"] {
        let script = format!(
            "rtrace -o - --grep INJECTED --inject truncate:retval=0:path={pattern} {}",
            jailed.display()
        );
        let text = Backend::Ptrace.run(|| privileged_shell(&script).success().stdout);
        assert_eq!(text.matches("(INJECTED)").count(), 1, "{text}");
        assert_line(&text, r#""/in/absolute", length: 6) = 0 (INJECTED)"#);
    }
}

#[test]
fn calls_of_32_bits_and_socketcall() {
    if !runs_32_bit_programs() {
        return;
    }
    let rules = [
        "connect:error=ECONNREFUSED:path=absent",
        "mkdir:error=EDQUOT:path=absent",
        "getppid:retval=77",
    ];
    for flags in WAYS_TO_STOP {
        assert_eq!(results(flags, &rules, "32"), "-111 0 -122 77", "{flags:?}");
    }
    let expected = [
        "connect(`*`) = -1 ECONNREFUSED (Connection refused) (INJECTED)",
        "bind(`*`) = 0",
    ];
    assert_lines_in_order(&inject(&[], &rules, "32").text, &expected);
}

#[test]
fn a_sandboxed_program_survives() {
    for flags in WAYS_TO_STOP {
        assert_eq!(
            results(flags, &["fsync:error=EIO"], "sandbox"),
            "-5",
            "{flags:?}"
        );
    }
}

#[test]
fn a_thread_that_is_given_a_sandbox_survives() {
    for flags in WAYS_TO_STOP {
        let outcome = inject(flags, &["fsync:error=EIO"], "shared-sandbox").outcome;
        assert_eq!(outcome.stdout, "-5 ", "{flags:?}");
    }
}

#[test]
fn a_sandboxed_program_gets_no_false_result_as_the_trace_ends() {
    // The trace may end at the call's entry or at its exit.
    for flags in [&[][..], &["--seccomp-bpf"]].repeat(8) {
        let flags = [flags, &["-e", "fsync", "--max-events", "1"]].concat();
        let result = results(&flags, &["fsync:error=EIO"], "busy-sandbox");
        assert_eq!(result, "-9", "{flags:?}");
    }
}

#[test]
fn the_command_is_launched_but_its_own_execs_fail() {
    let outcome = script("rtrace -o - -e execve --inject execve:error=EACCES env true || echo $?");
    assert_lines_in_order(
        &outcome.stdout,
        &["= 0", "= -1 EACCES (Permission denied) (INJECTED)", "126"],
    );
}

#[test]
fn json_and_recordings_keep_the_marks() {
    let outcome = script(&format!(
        r#"rtrace --record run -e write --inject write:error=EIO:path=a:when=1 --inject write:delay=1:path=a:when=2 \
            ./injected write a >/dev/null
        rtrace -i run -P a --json -o - | tee json
        rtrace -i run -P a -o - >&2
        /usr/bin/python3 -c "import json, jsonschema, sys
for line in sys.stdin: jsonschema.validate(json.loads(line), json.load(open('{}')))" <json"#,
        repository().join("docs/schema.json").display()
    ));
    let calls = json_lines(&outcome.stdout)
        .into_iter()
        .filter(|line| line["type"] == "syscall");
    let marks: Vec<_> = calls
        .map(|call| (call["injected"].as_bool(), call["delayed"].as_bool()))
        .collect();
    assert_eq!(
        marks,
        [(Some(true), None), (Some(true), Some(true)), (None, None)]
    );
    assert_lines_in_order(&outcome.stderr, &["(INJECTED)", "= 1 (DELAYED)", "= 1"]);
}

#[test]
fn a_running_process_is_injected_into() {
    Backend::Ptrace.run(|| {
        let words = command("wait");
        let target = Running::start(as_user(&words[0]).args(&words[1..]));
        let pid = target.pid().to_string();
        let flags = [
            "--backend=auto",
            "--inject",
            "getppid:retval=4242424:when=3",
            "-p",
            &pid,
        ];
        let text = Tracer::attach(&flags).finish().text;
        target.finish().success();
        assert_eq!(
            matching_lines(&text, "getppid() = 4242424`*` (INJECTED)").len(),
            1,
            "{text}"
        );
    });
}

#[test]
fn a_delay_holds_up_no_other_thread() {
    Backend::Ptrace.run(|| {
        let tracer = Tracer::launch(&["--inject", FOR_EVER], &command("overtake"));
        wait_until_held(&tracer);
        fs::write(tracer.directory.path().join("go"), "").unwrap();
        let trace = tracer.finish();
        assert_eq!(trace.outcome.success().stdout, "");
        assert_line(&trace.text, "fsync(fd: -1) = ? (DELAYED)");
    });
}

#[test]
fn a_delay_ends_for_ctrl_c_and_for_a_fatal_signal() {
    Backend::Ptrace.run(|| {
        for (mode, status) in [("plain", -libc::SIGINT), ("handle", 7)] {
            let tracer = Tracer::launch(&["--inject", FOR_EVER], &command(mode));
            wait_until_held(&tracer);
            killpg(tracer.process.pid(), Signal::SIGINT).unwrap();
            tracer.finish().outcome.exits_with(status);
        }
        for signal in [Signal::SIGUSR1, Signal::SIGKILL] {
            let tracer = Tracer::launch(&["--inject", FOR_EVER], &command("plain"));
            kill(wait_until_held(&tracer), signal).unwrap();
            tracer.finish().outcome.exits_with(128 + signal as i32);
        }
    });
}

#[test]
fn a_signal_that_is_handled_does_not_shorten_a_delay() {
    let text = inject(&["--json", "-e", "fsync"], &["fsync:delay=0.5s"], "handle").text;
    let calls = json_lines(&text);
    let call = calls.iter().find(|line| line["type"] == "syscall").unwrap();
    assert!(
        Duration::from_nanos(call["duration_ns"].as_u64().unwrap()) >= Duration::from_millis(500)
    );
}

#[test]
fn a_held_process_goes_on_when_the_trace_ends() {
    let outcome = script(&format!(
        r#"mkfifo gate
        for signal in INT KILL; do
            sh -c 'read line <gate; exec ./injected' & target=$!
            start_tracing -o trace --inject {FOR_EVER}:error=EIO -p $target
            echo >gate
            wait_for '^{} ' /proc/$target/syscall
            kill -$signal $tracer
            wait $target
            wait $tracer || true
            rm log
        done"#,
        libc::SYS_fsync
    ));
    assert_eq!(outcome.stdout, "-9 -9 ");
}

#[test]
fn it_implies_ptrace_and_refuses_before_the_command_starts() {
    let directory = scratch();
    let attempt = |flags: &[&str]| {
        let mut rtrace = rtrace();
        rtrace
            .current_dir(&directory)
            .args(["--backend=auto", "-o", "/dev/null"]);
        run(rtrace.args(flags).args(["mkdir", "ran"]))
    };
    for (flags, cause) in [
        (
            &["--inject", "write:error=ENOPE"][..],
            "bad --inject 'write:error=ENOPE': error=ENOPE: not an errno",
        ),
        (
            &["--inject", "write:error=EIO", "--backend=bpf"],
            "--inject needs ptrace",
        ),
        (
            &["--inject", "write:error=EIO", "--why"],
            "--why needs BPF, and does not work with --inject",
        ),
    ] {
        let outcome = attempt(flags).exits_with(2);
        assert!(outcome.stderr.contains(cause), "{outcome}");
    }
    assert_eq!(
        attempt(&["--inject", "mkdir*:retval=0"]).success().stderr,
        ""
    );
    assert!(!directory.path().join("ran").exists());
}
