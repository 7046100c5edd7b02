//! What only the ptrace backend does. Tests that hold for both backends are with their topics.

mod attach;
mod booted;
mod choice;
mod obstacles;
mod seccomp;

use crate::support::{
    Outcome, assert_line, fixture, mark, marks, privileged_shell, shell, under_ptrace,
};

/// Requires that rtrace failed, with one line that has `cause`, and that the command did not run.
#[track_caller]
fn assert_refused(outcome: Outcome, cause: &str) {
    let outcome = outcome.exits_with(125);
    assert_line(&outcome.stderr, &format!("rtrace: `*`{cause}`*`"));
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_eq!(outcome.stdout, "");
}

under_ptrace!(the_tests_run_as_an_ordinary_user_who_reaches_what_they_need);
fn the_tests_run_as_an_ordinary_user_who_reaches_what_they_need() {
    let script = r#"
        id -u; id -G; grep CapEff /proc/self/status; echo $RTRACE_BACKEND
        rtrace --version >/dev/null; mark here
        IFS=:; for python in ${RTRACE_PYTHONS-}; do $python -c 'import json'; done"#;
    assert_eq!(
        shell(script).success().stdout,
        "65534\n65534\nCapEff:\t0000000000000000\nptrace\n"
    );
    let map = privileged_shell("xargs </proc/self/uid_map").success();
    assert_eq!(map.stdout, "0 65534 1\n");
}

under_ptrace!(a_recording_holds_what_a_live_trace_shows);
fn a_recording_holds_what_a_live_trace_shows() {
    let script = format!(
        r#"work='echo data >file; "$MARK" one; {:?} leader_exits_first'
        rtrace --record saved sh -c "$work" || echo status $?
        stat -c %a saved
        rtrace -i saved -y -o -
        rtrace -i saved --by path >&2
        rtrace -i saved --tree >&2"#,
        fixture("lifecycle")
    );
    let outcome = shell(&script).success();
    assert!(outcome.stdout.starts_with("status 7\n600\n"), "{outcome}");
    assert_eq!(marks(&outcome.stdout), ["child", "one", "thread"]);
    assert_line(&outcome.stdout, &format!("mark/`#` {}", mark("one")));
    assert_line(
        &outcome.stdout,
        r#"write(fd: 1</`*`/file>, buf: "data\n", count: 5) = 5"#,
    );
    assert_line(&outcome.stderr, "` 0 +5 +/.*`/file");
    assert_line(&outcome.stderr, "` 7 .*`lifecycle leader_exits_first");
}
