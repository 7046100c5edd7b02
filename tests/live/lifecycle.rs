//! Tasks that start, change and end in awkward ways: see `fixtures/lifecycle.c`.

use crate::support::{
    PAUSE, Trace, Tracer, VFORK, assert_line, assert_lines_in_order, compile, fixture, json_lines,
    mark, marks, matching_lines, on_x86_or_arm, privileged_shell, repository, runs_32_bit_programs,
    trace, under_both,
};

fn launch(flags: &[&str], life: &str) -> Tracer {
    Tracer::launch(flags, &[fixture("lifecycle"), life.into()])
}

pub fn live(flags: &[&str], life: &str, status: i32) -> String {
    let Trace { text, outcome } = launch(flags, life).finish();
    outcome.exits_with(status);
    text
}

/// `comm/tid` of the one line that ends with `pattern`.
#[track_caller]
fn task_of<'a>(trace: &'a str, pattern: &str) -> &'a str {
    let lines = matching_lines(trace, pattern);
    assert!(
        lines.len() == 1,
        "{} lines end with {pattern} in\n{trace}",
        lines.len()
    );
    lines[0]
        .split_once("): ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
}

const EXEC: &str = r#"execve(`*`"lifecycle", "execed"`*`) = 0"#;

under_both!(exec_from_a_thread_that_is_not_the_leader);
fn exec_from_a_thread_that_is_not_the_leader() {
    let trace = live(&[], "exec_from_thread", 0);
    assert_lines_in_order(&trace, &[EXEC, &mark("execed"), "+++ exited with 0 +++"]);
    assert_eq!(
        task_of(&trace, &format!("{PAUSE} = ?`*`")),
        task_of(&trace, &mark("execed"))
    );
    assert!(!trace.contains("LOST"), "{trace}");
}

under_both!(leader_that_exits_before_its_threads);
fn leader_that_exits_before_its_threads() {
    let trace = live(&[], "leader_exits_first", 7);
    assert_line(&trace, " exit() = ?");
    assert_lines_in_order(
        &trace,
        &[&mark("thread"), &mark("child"), "+++ exited with 7 +++"],
    );
}

under_both!(vfork_returns_after_the_childs_exec);
fn vfork_returns_after_the_childs_exec() {
    let trace = live(&[], "vfork_and_exec", 0);
    let child = task_of(&trace, EXEC);
    assert_eq!(child, task_of(&trace, &mark("execed")));
    let id = child.rsplit('/').next().unwrap();
    assert_ne!(child, task_of(&trace, &format!("{VFORK} = {id}`( .*)?`")));
    assert_eq!(
        matching_lines(&trace, &format!("{VFORK} = `*`")).len(),
        1,
        "{trace}"
    );
}

under_both!(read_that_a_signal_restarts);
fn read_that_a_signal_restarts() {
    let trace = live(&[], "restarted_read", 0);
    let expected = [
        "read(fd: 3, buf: `#`, count: 1) = `*`ERESTARTSYS`*`",
        "--- SIGUSR1 `*`---",
        r#"write(fd: 4, buf: "x", count: 1) = 1"#,
        // This is the restored register: the number of `read` on x86, and its first argument on arm64.
        on_x86_or_arm("rt_sigreturn(`*`) = 0", "rt_sigreturn(`*`) = 3"),
        r#"read(fd: 3, buf: "x", count: 1) = 1"#,
    ];
    assert_lines_in_order(&trace, &expected);
}

under_both!(call_that_seccomp_denies);
fn call_that_seccomp_denies() {
    let trace = live(&[], "denied_by_seccomp", 0);
    let denied = r#"chdir(filename: "denied") = -1 EPERM (Operation not permitted)"#;
    assert_lines_in_order(&trace, &[&mark("allowed"), denied]);
    assert!(!trace.contains("LOST"), "{trace}");
}

under_both!(daemon_that_outlives_the_command);
fn daemon_that_outlives_the_command() {
    let mut tracer = launch(&[], "leave_daemon");
    tracer.process.wait_for("rtrace: ");
    assert!(!tracer.process.has_ended());
    let Trace { text, outcome } = tracer.finish();
    assert_eq!(marks(&text), ["daemon"]);
    assert_eq!(outcome.exits_with(3).stderr.lines().count(), 1);
}

pub fn assert_every_child_has_its_name(flags: &[&str]) {
    let trace = live(
        &[flags, &["--json", "-e", "chdir"]].concat(),
        "many_children",
        0,
    );
    let events = json_lines(&trace);
    let calls: Vec<_> = events
        .iter()
        .filter(|event| event["type"] == "syscall")
        .collect();
    assert_eq!(calls.len(), 2000);
    for call in calls {
        assert_eq!(call["comm"], call["args"]["filename"]);
    }
}

under_both!(two_thousand_short_lived_children);
fn two_thousand_short_lived_children() {
    assert_every_child_has_its_name(&[]);
}

under_both!(reused_pid_gets_its_new_name);
fn reused_pid_gets_its_new_name() {
    let script = format!("rtrace -o - {:?} reused_pid", fixture("lifecycle"));
    let trace = privileged_shell(&script).success().stdout;
    assert_eq!(task_of(&trace, &mark("first")), "first/5000");
    assert_eq!(task_of(&trace, &mark("second")), "second/5000");
}

under_both!(an_id_that_is_named_again_has_the_name_of_that_moment);
fn an_id_that_is_named_again_has_the_name_of_that_moment() {
    let script = format!("rtrace -o - -e kill {:?} named_again", fixture("lifecycle"));
    let trace = privileged_shell(&script).success().stdout;
    let named = trace
        .lines()
        .filter_map(|line| line.split_once("kill(pid: ")?.1.split(',').next());
    // A process that has ended keeps its name until its id is used again.
    let (first, second) = ("5000 (first)", "5000 (second)");
    assert_eq!(
        named.collect::<Vec<_>>(),
        [first, first, first, second, second, second]
    );
}

under_both!(reused_pid_of_a_stranger_is_not_traced);
fn reused_pid_of_a_stranger_is_not_traced() {
    let script = r#"
        mkfifo go never
        bash -c 'read <go; echo 4999 >/proc/sys/kernel/ns_last_pid; "$MARK" ours; echo >done; read <never' &
        start_tracing -e chdir -p $!
        echo >go
        until [ -e done ]; do :; done
        echo 4999 >/proc/sys/kernel/ns_last_pid
        "$MARK" strangers
        stop_tracing"#;
    let trace = privileged_shell(script).success().stdout;
    assert_eq!(marks(&trace), ["ours"]);
    assert_eq!(task_of(&trace, &mark("ours")), "mark/5000");
}

under_both!(killed_child_and_the_signal_that_its_parent_ignores);
fn killed_child_and_the_signal_that_its_parent_ignores() {
    let trace = live(&[], "killed_child", 0);
    assert_lines_in_order(
        &trace,
        &[&format!("{PAUSE} = ?`*`"), "+++ killed by SIGKILL +++"],
    );
    assert_line(&trace, "--- SIGCHLD `*`KILLED`*`---");
}

under_both!(no_inherit_follows_threads_but_not_children);
fn no_inherit_follows_threads_but_not_children() {
    assert_eq!(
        marks(&live(&["--no-inherit"], "leader_exits_first", 7)),
        ["thread"]
    );
}

under_both!(sleep_that_a_stop_restarts);
fn sleep_that_a_stop_restarts() {
    let expected = [
        "nanosleep(rqtp: { .tv_sec: 1000, `*`ERESTART_RESTARTBLOCK`*`",
        "--- SIGSTOP `*`---",
        "restart_syscall(`*`) = ?`*`",
        "+++ killed by SIGKILL +++",
    ];
    assert_lines_in_order(&live(&[], "restarted_sleep", 0), &expected);
}

under_both!(every_thread_stays_stopped_until_it_is_continued);
fn every_thread_stays_stopped_until_it_is_continued() {
    let trace = live(&[], "stopped_threads", 0);
    let stops = matching_lines(&trace, "--- SIGSTOP `*`---");
    assert_eq!(stops.len(), 3, "{trace}");
}

pub fn assert_every_victim_ends_once(flags: &[&str]) {
    let flags = [flags, &["--json"]].concat();
    let Trace { text, outcome } = launch(&flags, "killed_at_any_moment").finish();
    let outcome = outcome.success();
    assert_eq!(outcome.stderr, "");
    let events = json_lines(&text);
    let killed = events
        .iter()
        .filter(|event| event["whole_process"] == true && event["signal"] == "SIGKILL");
    let mut killed: Vec<_> = killed.map(|event| event["pid"].to_string()).collect();
    let mut victims: Vec<_> = outcome.stdout.lines().collect();
    killed.sort_unstable();
    victims.sort_unstable();
    assert_eq!(killed, victims);
    assert!(events.iter().all(|event| event["type"] != "lost"));
}

under_both!(children_that_are_killed_at_any_moment);
fn children_that_are_killed_at_any_moment() {
    assert_every_victim_ends_once(&[]);
}

pub fn assert_execs_between_32_and_64_bits_are_followed(flags: &[&str]) {
    if !runs_32_bit_programs() {
        return;
    }
    let source = repository().join("tests/fixtures/relay.c");
    let [narrow, wide] = ["-m32", "-m64"].map(|width| compile(&source, &[width]));
    let [narrow, wide] = [&narrow, &wide].map(|path| path.to_str().unwrap());
    let command = [narrow, "first", wide, "second", narrow, "third"];
    let text = trace(&[flags, &["-e", "chdir"]].concat(), &command).text;
    let expected = [
        &mark("first"),
        &mark("second"),
        &mark("third"),
        "+++ exited with 0 +++",
    ];
    assert_lines_in_order(&text, &expected);
    assert_eq!(text.lines().count(), 4, "{text}");
}

under_both!(execs_between_32_and_64_bits);
fn execs_between_32_and_64_bits() {
    assert_execs_between_32_and_64_bits_are_followed(&[]);
}
