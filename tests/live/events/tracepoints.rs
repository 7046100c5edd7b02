//! `-e SUBSYSTEM:NAME`.

use serde_json::json;

use super::{of_type, script, trace_case};
use crate::support::{assert_line, assert_lines_in_order, marks, program, rtrace, run, trace};

/// In a PID namespace, a task has one id before its name and another in the kernel's fields.
const RENAME: &str = r#"task:task_rename(pid: `#` (events), oldcomm: "events", newcomm: "new")"#;

#[test]
fn named_alone_they_select_no_syscall_and_span_the_whole_program() {
    let text = trace_case(&["-e", "sched:sched_process_ex*,task:task_rename"], "new");
    let expected = [
        r#"0.000 events/`#` sched:sched_process_exec(filename: "/`*`/events", pid: `#` (events), old_pid: `#` (events))"#,
        &format!("`[0-9]` events/`#` {RENAME}"),
        r#"`[0-9]` new/`#` sched:sched_process_exit(comm: "new", pid: `#` (new), prio: `#``(, group_dead: 1)?`)"#,
        "`[0-9]` new/`#` +++ exited with 0 +++",
    ];
    assert_lines_in_order(&text, &expected);
    assert_eq!(text.lines().count(), expected.len(), "{text}");
}

#[test]
fn they_come_in_order_among_calls_and_pass_the_filters_for_calls() {
    let text = trace_case(&["--failure", "-e", "chdir,task:task_rename"], "new");
    let rename = format!("(         ): events/`#` {RENAME}");
    assert_lines_in_order(&text, &["before`*`", &rename, "after`*`"]);
    let flags = ["--grep", "newcomm|exit", "--max-events", "1"];
    let events = ["-e", "chdir,task:task_rename,sched:sched_process_ex*"];
    let text = trace_case(&[&flags[..], &events].concat(), "new");
    assert_eq!(text.lines().count(), 1, "{text}");
    assert_line(&text, RENAME);
}

#[test]
fn one_that_only_turns_a_switch_changes_no_name_of_a_filter() {
    let flags = [
        "-e",
        "kill",
        "--filter",
        "pid == 4000000",
        "--switch-off",
        "sched:sched_process_fork",
    ];
    let text = trace(&flags, &["sh", "-c", "kill -0 4000000; true"]).text;
    assert_line(&text, "kill(pid: 4000000`*`) = -1 ESRCH `*`");
}

#[test]
fn they_turn_switches_and_take_filters() {
    let flags = ["-qq", "-e", "chdir", "--switch-on", "task:task_rename"];
    assert_eq!(marks(&trace_case(&flags, "new")), ["after"]);
    let filter = r#"newcomm == "new" || address == 0"#;
    let flags = [
        "-F",
        "all",
        "-e",
        "task:*,sched:sched_process_exit",
        "--filter",
        filter,
    ];
    let text = trace_case(&flags, "new");
    assert_eq!(text.lines().count(), 1, "{text}");
    assert_line(&text, RENAME);
}

/// Without `--sort-events`, perf takes the events of one CPU after those of another.
#[test]
fn the_lines_are_those_of_perf() {
    if program("perf").is_none() {
        return;
    }
    let outcome = script(
        r#"
        mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null || true
        events=task:task_newtask,sched:sched_process_fork,sched:sched_process_exit,oom:oom_score_adj_update
        work='echo 7 >/proc/self/oom_score_adj; "$0" new; exit'
        # perf looks the kernel's ids up among those of its own namespace, so it finds no names here.
        plain() { sed -nE 's/^ *[0-9.]+ [^ ]+ ([a-z]+:)/\1/; T; s/pid: [0-9]+( \([a-z]*\))?/pid: N/g; p' "$1"; }
        perf trace --sort-events -o perf -e $events sh -c "$work" "$EVENTS"
        rtrace -o ours -e $events sh -c "$work" "$EVENTS"
        diff <(plain perf) <(plain ours) >&2
        plain ours"#,
    );
    assert_eq!(outcome.stdout.lines().count(), 5, "{outcome}");
}

#[test]
fn a_filter_chooses_what_it_does_in_perf() {
    if program("perf").is_none() {
        return;
    }
    let outcome = script(
        r#"
        mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null || true
        work='for n in 3 7 9 11 12; do echo $n >/proc/self/oom_score_adj; done'
        filter='comm ~ "s?" && !(oom_score_adj == 7 || oom_score_adj < 4) && oom_score_adj & 1'
        perf trace --sort-events -o perf -e oom:oom_score_adj_update --filter "$filter" sh -c "$work"
        rtrace -o ours -e oom:oom_score_adj_update --filter "$filter" sh -c "$work"
        for file in perf ours; do sed -nE 's/.*oom_score_adj: ([0-9]+).*/\1/p' $file | xargs; done"#,
    );
    assert_eq!(outcome.stdout, "9 11\n9 11\n", "{outcome}");
}

#[test]
fn addresses_are_decoded_as_the_kernel_prints_them() {
    let command = [
        "unshare",
        "-n",
        "bash",
        "-c",
        "ip link set lo up; ! : <>/dev/tcp/127.0.0.1/81",
    ];
    let text = trace(&["--json", "-e", "sock:inet_sock_set_state"], &command).text;
    // A softirq can change a stranger's socket while a target is on the CPU.
    let hits = of_type(&text, "tracepoint");
    let args = &hits.iter().find(|hit| hit["args"]["dport"] == 81).unwrap()["args"];
    let members = ["dport", "daddr", "daddr_v6"].map(|name| &args[name]);
    assert_eq!(json!(members), json!([81, "127.0.0.1", "::ffff:127.0.0.1"]));
}

#[test]
fn a_stack_goes_from_the_kernel_to_the_program() {
    let text = trace_case(&["-k", "-e", "task:task_rename"], "new");
    let frames = [
        RENAME,
        " __set_task_comm [kernel]+`#`",
        "sys_prctl [kernel]+`#`",
        " rename_self `*`",
        " main `*`",
    ];
    assert_lines_in_order(&text, &frames);
    assert!(!text.contains("stack cut"), "{text}");
}

#[test]
fn a_task_that_comes_into_scope_is_traced_from_then_on() {
    let outcome = script(
        r#"
        start_tracing -u 65534 -e task:task_rename
        "$EVENTS" root
        "$EVENTS" nobody
        stop_tracing"#,
    );
    assert_line(&outcome.stdout, r#"newcomm: "nobody")"#);
    assert!(!outcome.stdout.contains("root"), "{outcome}");
}

#[test]
fn the_list_has_their_fields() {
    let list = run(rtrace().args(["--list", "Sched:sched_process_ex?c,close"])).success();
    let expected =
        "close(unsigned int fd)  exact\nsched:sched_process_exec(filename, pid, old_pid)\n";
    assert_eq!(list.stdout, expected);
}

#[test]
fn what_cannot_be_traced_is_refused_by_name() {
    let cases = [
        ("-e sched:sched_swich", "did you mean 'sched:sched_switch'?"),
        ("-e syscalls:sys_enter_read", "as in -e 'read'"),
        ("-e sched:* -e !sched:*", "leaves out every tracepoint"),
        ("-e *:*", "a trace takes at most 512"),
        ("-e lock:contention_end", "the lock of rtrace's own ring"),
        (
            "--backend ptrace -e sched:*",
            "the tracepoint sched:* needs BPF",
        ),
        ("--backend ptrace -F all", "-F needs BPF"),
        ("--backend ptrace --sched", "--sched needs BPF"),
        (
            "--format strace -F all",
            "the perf, json and perfetto formats only",
        ),
        ("--no-syscalls", "leaves nothing to trace"),
    ];
    for (flags, message) in cases {
        let outcome = run(rtrace().args(flags.split(' ')).args(["echo", "ran"]));
        let is_refused = outcome.status != 0 && outcome.stdout.is_empty();
        assert!(
            is_refused && outcome.stderr.contains(message),
            "{flags}: {outcome}"
        );
    }
}

#[test]
fn tracefs_is_mounted_nowhere_or_else_asked_for() {
    let outcome = script(
        r#"
        mount -t tmpfs none /sys/kernel/tracing
        mount -t tmpfs none /sys/kernel/debug
        before=$(cat /proc/self/mounts)
        rtrace -o - -e task:task_rename "$EVENTS" new
        [[ $before == "$(cat /proc/self/mounts)" ]]
        ! setpriv --bounding-set -sys_admin "$RTRACE" -e task:task_rename true"#,
    );
    assert_line(&outcome.stdout, RENAME);
    let message = "tracefs is not mounted at /sys/kernel/tracing";
    assert!(outcome.stderr.contains(message), "{outcome}");
}
