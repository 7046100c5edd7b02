//! `--env` and `--hex`, which bring strace's `-v` and `-x` to rtrace's own command line.

use super::assert_has;
use crate::support::{shell, under_both};

under_both!(the_environment_is_captured_only_under_env);
fn the_environment_is_captured_only_under_env() {
    let script = r#"
        for format in perf strace json; do
            rtrace --env --format $format -o - -e execve env -i A=1 B= /bin/true
        done
        rtrace --env --record with -e execve env -i C=3 /bin/true
        rtrace -i with --env
        rtrace -i with
        rtrace --record without -e execve /bin/true
        rtrace -i without --env 2>&1 || echo refused"#;
    let expected = [
        r#"envp: ["A=1", "B="])"#,
        r#"["/bin/true"], ["A=1", "B="])"#,
        r#""envp":["A=1","B="]"#,
        r#"envp: ["C=3"])"#,
        " (1 var))",
        "record again with --env\nrefused",
    ];
    assert_has(&shell(script).success().stdout, &expected);
}

under_both!(hex_changes_buffers_and_leaves_paths);
fn hex_changes_buffers_and_leaves_paths() {
    let script = r#"
        for format in perf strace json; do
            rtrace --hex --strsize 2 --format $format -o - -e write,openat sh -c 'echo hi >file'
        done"#;
    let expected = [
        r#"buf: "\x68\x69"..., count: 3"#,
        r#"write(1, "\x68\x69"..., 3)"#,
        r#""buf":{"hex":"6869","cut":true}"#,
        r#"filename: "file""#,
    ];
    assert_has(&shell(script).success().stdout, &expected);
}
