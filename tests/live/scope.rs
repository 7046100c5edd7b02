//! Namespaces, and the targets `-a`, `-u` and `-G`. Each test has a PID namespace of its own.

use std::process::Command;

use crate::support::{Running, assert_line, cannot_run, fixture, mark, marks, run, shell};

#[test]
fn ids_are_those_of_rtraces_namespace() {
    let outcome = shell(r#"rtrace -o - sh -c 'echo $$ >&2; exec "$MARK" inside'"#).success();
    assert_line(
        &outcome.stdout,
        &format!("mark/{} {}", outcome.stderr.trim(), mark("inside")),
    );
}

#[test]
fn target_in_a_nested_namespace() {
    let script = r#"rtrace -o - unshare --pid --fork sh -c '"$MARK" nested; kill -0 1'"#;
    let trace = shell(script).success().stdout;
    assert_line(
        &trace,
        &format!("mark/`[3-9]|[0-9][0-9]` {}", mark("nested")),
    );
    // Process 1 is bash to rtrace, and sh to the caller.
    assert_line(&trace, "kill(pid: 1 (sh)`*`) = 0");
}

#[test]
fn attach_to_a_target_in_a_nested_namespace() {
    let script = r#"
        mkfifo go
        unshare --pid --fork sh -c 'echo up >up; read line <go; "$MARK" nested; exit' &
        wait_for up up
        start_tracing -p $(pgrep -P $!)
        echo >go
        wait $tracer"#;
    assert_eq!(marks(&shell(script).success().stdout), ["nested"]);
}

#[test]
fn all_is_every_task_of_the_namespace_and_no_other() {
    let forever = format!(
        "while :; do {:?} outside; sleep 0.05; done",
        fixture("mark")
    );
    let _outsider = Running::start(Command::new("sh").args(["-c", &forever]));
    let script = r#"
        start_tracing -a
        mark sibling
        unshare --pid --fork "$MARK" nested
        sleep 0.2
        stop_tracing"#;
    let trace = shell(script).success().stdout;
    assert_eq!(marks(&trace), ["nested", "sibling"]);
    assert!(!trace.contains("bpf("), "rtrace traced itself:\n{trace}");
}

#[test]
fn all_with_a_command_lasts_while_it_runs() {
    let script = r#"
        mkfifo go done
        (read <go; mark stranger; echo >done; sleep 1000) &
        rtrace -a -o - sh -c 'echo >go; read line <done; "$MARK" command'"#;
    assert_eq!(
        marks(&shell(script).success().stdout),
        ["command", "stranger"]
    );
}

#[test]
fn all_into_a_pipeline_does_not_feed_on_itself() {
    let script = r#"mkfifo one two
        { read <one; read <two; rtrace -a -o - sh -c '"$MARK" seen; sleep 0.5'; } |
            { echo >one; exec cat; } | { echo >two; exec tr x x; }"#;
    let trace = shell(script).success().stdout;
    assert_eq!(marks(&trace), ["seen"]);
    assert!(
        !trace.contains(": cat/") && !trace.contains(": tr/"),
        "{trace}"
    );
}

#[test]
fn all_into_a_terminal_does_not_feed_on_itself() {
    let script = r#"mkfifo up
        { read <up; script -qec '"$RTRACE" -a --color never sh -c "$MARK seen; sleep 0.5"' /dev/null; } |
            { echo >up; exec cat; }"#;
    let trace = shell(script).success().stdout;
    assert_eq!(marks(&trace), ["seen"]);
    assert!(
        !trace.contains(": script/") && !trace.contains(": cat/"),
        "{trace}"
    );
}

#[test]
fn by_user() {
    let script = r#"
        cp "$MARK" mark
        start_tracing -u nobody
        mark root
        as_nobody ./mark nobody
        stop_tracing"#;
    assert_eq!(marks(&shell(script).success().stdout), ["nobody"]);
}

#[test]
fn by_cgroup_subtree() {
    let mount = run(Command::new("findmnt").args(["-nf", "-t", "cgroup2", "-o", "TARGET"]));
    if mount.status != 0 {
        return cannot_run("cgroup v2 is not mounted");
    }
    let Ok(group) = tempfile::Builder::new()
        .prefix("rtrace-test")
        .tempdir_in(mount.stdout.trim())
    else {
        return cannot_run("cannot create a cgroup");
    };
    let script = r#"
        mkdir -p $group/chosen/below $group/beside
        trap 'rmdir $group/chosen/below $group/chosen $group/beside $group' EXIT
        mark_in() { (echo 0 >$group/$1/cgroup.procs; exec "$MARK" $1); }
        start_tracing -G $group/chosen
        mark_in chosen
        mark_in chosen/below
        mark_in beside
        mark outside
        stop_tracing"#;
    let trace = shell(&format!("group={:?}{script}", group.path()))
        .success()
        .stdout;
    assert_eq!(marks(&trace), ["chosen", "chosen/below"]);
}
