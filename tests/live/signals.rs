//! rtrace's exit status, what it does on signals, and what the command inherits.

mod once;
mod terminal;

use std::fs;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, killpg};

use crate::support::{
    Running, Trace, Tracer, as_user, assert_line, assert_lines_in_order, fixture, program, rtrace,
    run, scratch, shell, under_both, wait_until,
};

fn script(text: &str) -> Tracer {
    Tracer::launch(&[], &["sh", "-c", text])
}

/// A terminal sends it to the whole foreground group.
fn press_ctrl_c(tracer: &Tracer) {
    killpg(tracer.process.pid(), Signal::SIGINT).unwrap();
}

under_both!(status_is_the_commands);
fn status_is_the_commands() {
    script("exit 42").finish().outcome.exits_with(42);
    script("kill -USR1 $$")
        .finish()
        .outcome
        .exits_with(128 + libc::SIGUSR1);
}

under_both!(status_is_the_commands_when_sigchld_is_ignored);
fn status_is_the_commands_when_sigchld_is_ignored() {
    shell(r#"env --ignore-signal=CHLD "$RTRACE" -o /dev/null sh -c 'exit 42'"#).exits_with(42);
}

under_both!(command_inherits_what_it_would_have_without_rtrace);
fn command_inherits_what_it_would_have_without_rtrace() {
    let script = r#"
        describe() {
            "$@" env -u _
            "$@" grep -E '^(Umask|Sig[BI]|Cpus_allowed:|NoNewPrivs)' /proc/self/status
            echo input | "$@" sh -c 'pwd; cat; ls /proc/$$/fd; ulimit -a; nice; chrt -p $$ | cut -d: -f2'
        }
        ulimit -Sn 500
        for signals in --default-signal '--ignore-signal=HUP,PIPE,INT --block-signal=USR1,TERM'; do
            describe env $signals 7<. >plain
            describe env $signals "$RTRACE" -o /dev/null 7<. >traced
            diff plain traced
        done"#;
    shell(script).success();
}

under_both!(ctrl_c_reaches_the_command_and_its_last_calls_are_shown);
fn ctrl_c_reaches_the_command_and_its_last_calls_are_shown() {
    let mut tracer =
        script("trap 'echo caught; exit 7' INT; echo ready; while :; do sleep 0.05; done");
    tracer.process.wait_for("ready");
    press_ctrl_c(&tracer);
    let Trace { text, outcome } = tracer.finish();
    assert_eq!(outcome.exits_with(7).stdout, "ready\ncaught\n");
    assert_lines_in_order(
        &text,
        &[
            "--- SIGINT `*`",
            r#""caught\n", count: 7) = 7"#,
            "+++ exited with 7 +++",
        ],
    );
}

under_both!(ctrl_c_works_under_load);
fn ctrl_c_works_under_load() {
    let mut command = rtrace();
    command
        .args(["-o", "/dev/null"])
        .arg(fixture("busy"))
        .args(["8", "100000000000"]);
    let mut process = Running::start(&mut command);
    process.wait_for("busy: started");
    killpg(process.pid(), Signal::SIGINT).unwrap();
    process.finish().exits_with(-libc::SIGINT);
}

under_both!(second_ctrl_c_ends_rtrace_and_not_a_command_that_only_times_the_trace);
fn second_ctrl_c_ends_rtrace_and_not_a_command_that_only_times_the_trace() {
    let target = Running::start(as_user("sleep").arg("1000"));
    let timer = "trap 'echo caught' INT; echo ready; until read line; do :; done; echo survived";
    let mut tracer = Tracer::launch(&["-p", &target.pid().to_string()], &["sh", "-c", timer]);
    tracer.process.wait_for("ready");
    let input = tracer.process.child.stdin.take().unwrap();
    press_ctrl_c(&tracer);
    tracer.process.wait_for("caught");
    assert!(!tracer.process.has_ended());
    wait_until("rtrace ends", || {
        press_ctrl_c(&tracer);
        tracer.process.has_ended()
    });
    nix::unistd::write(input, b"\n").unwrap();
    wait_until("the command goes on", || {
        tracer.process.stdout().contains("survived")
    });
}

under_both!(second_ctrl_c_ends_a_blocked_rtrace_once_the_command_has_gone);
fn second_ctrl_c_ends_a_blocked_rtrace_once_the_command_has_gone() {
    let mut command = rtrace();
    command.args(["-o", "-"]).arg(fixture("busy"));
    let unread = Some(Stdio::piped());
    let mut process = Running::start_writing_to(command.args(["1", "100000"]), unread);
    process.wait_for("busy: done");
    wait_until("rtrace ends", || {
        killpg(process.pid(), Signal::SIGINT).unwrap();
        process.has_ended()
    });
    let outcome = process.finish().exits_with(130);
    assert_line(&outcome.stderr, "rtrace: ended at once`*`");
}

under_both!(rtrace_dies_by_sigint_after_its_output_if_the_command_did);
fn rtrace_dies_by_sigint_after_its_output_if_the_command_did() {
    let tracer = Tracer::launch(&["-S"], &["sh", "-c", "kill -INT $$"]);
    let Trace { text, outcome } = tracer.finish();
    outcome.exits_with(-libc::SIGINT);
    assert_lines_in_order(&text, &["+++ killed by SIGINT +++", " kill `*`"]);
    script("exit 130").finish().outcome.exits_with(130);
}

under_both!(recording_whose_reader_goes_away_is_an_error_only_after_a_signal);
fn recording_whose_reader_goes_away_is_an_error_only_after_a_signal() {
    let record = |first_step: &str| {
        shell(&format!(
            r#"command='{first_step}; touch ready; until [ -e gone ]; do sleep 0.05; done; exit 5'
            rtrace --record - sh -c "$command" |
                {{ until [ -e ready ]; do sleep 0.05; done; exec <&-; touch gone; }}"#
        ))
    };
    assert_eq!(record("true").exits_with(5).stderr, "");
    let signalled = r#"trap "got=1" TERM; kill $PPID; until [ "$got" ]; do sleep 0.05; done"#;
    let outcome = record(signalled).exits_with(125);
    assert_line(&outcome.stderr, "rtrace: the recording is incomplete`*`");
}

under_both!(sigterm_is_passed_on);
fn sigterm_is_passed_on() {
    let mut tracer = script("trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done");
    tracer.process.wait_for("ready");
    tracer.process.signal(Signal::SIGTERM);
    let Trace { text, outcome } = tracer.finish();
    outcome.exits_with(9);
    assert_line(&text, "--- SIGTERM `*`");
}

under_both!(reader_that_goes_away_leaves_the_command_unharmed);
fn reader_that_goes_away_leaves_the_command_unharmed() {
    let script = r#"
        command='until [ -e gone ]; do sleep 0.05; done; sleep 0.3; echo unharmed >&2; exit 5'
        rtrace -o - sh -c "$command" | { head -1; exec <&-; touch gone; }"#;
    let outcome = shell(script).exits_with(5);
    assert_eq!(
        (outcome.stdout.lines().count(), &*outcome.stderr),
        (1, "unharmed\n")
    );
}

under_both!(max_events_detaches_and_waits_for_the_command);
fn max_events_detaches_and_waits_for_the_command() {
    let Trace { text, outcome } = Tracer::launch(
        &["--max-events", "3"],
        &["sh", "-c", "sleep 0.3; echo unharmed; exit 5"],
    )
    .finish();
    assert_eq!(text.lines().count(), 3, "{text}");
    let outcome = outcome.exits_with(5);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("unharmed\n", ""));
}

under_both!(full_output_is_an_error);
fn full_output_is_an_error() {
    let outcome = run(rtrace().args(["-o", "/dev/full", "true"])).exits_with(125);
    assert_line(&outcome.stderr, "rtrace: `*`No space left on device`*`");
}

#[test]
fn sigkill_leaves_the_target_running_and_nothing_behind() {
    let Some(bpftool) = program("bpftool") else {
        return;
    };
    let temporary = scratch();
    let mut command = rtrace();
    command.env("TMPDIR", temporary.path()).args([
        "-o",
        "/dev/null",
        "sh",
        "-c",
        "echo ready; cat; echo survived",
    ]);
    let mut process = Running::start(&mut command);
    process.wait_for("ready");
    let input = process.child.stdin.take();
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", process.pid())).unwrap();
    let details: String = descriptors
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
        .collect();
    let objects: Vec<_> = details
        .lines()
        .filter_map(|line| {
            line.split_once("_id:\t")
                .filter(|(kind, _)| ["prog", "map"].contains(kind))
        })
        .collect();
    assert!(!objects.is_empty());

    process.signal(Signal::SIGKILL);
    for (kind, id) in objects {
        let is_gone = || run(Command::new(&bpftool).args([kind, "show", "id", id])).status != 0;
        wait_until("the kernel has freed what rtrace loaded", is_gone);
    }
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    drop(input);
    wait_until("the command goes on", || {
        process.stdout().contains("survived")
    });
}

#[test]
fn perf_is_not_blinded() {
    let Some(_) = program("perf") else { return };
    let number = libc::SYS_getppid;
    for way in ["btf", "classic"] {
        let script = format!(
            "mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null || true
            rtrace --attachment {way} -e getppid -o trace \
                perf stat -x, -o counts -e raw_syscalls:sys_enter --filter 'id == {number}' \
                -e raw_syscalls:sys_exit --filter 'id == {number}' {:?} 1 1000
            grep -c 'busy/.*getppid' trace; grep -o '^[0-9]*' counts",
            fixture("busy"),
        );
        assert_eq!(
            shell(&script).success().stdout,
            "1000\n1000\n1000\n",
            "{way}"
        );
    }
}
