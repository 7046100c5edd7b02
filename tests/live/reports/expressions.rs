//! `--filter`, live and on a recording.

use super::{live_and_replayed, objects};
use crate::support::{fixture, rtrace, run, shell, trace, under_both};

const WORK: [&str; 3] = [
    "sh",
    "-c",
    ": >a.conf; : <a.conf; : >>b.log; cat c.conf; echo 12345 >>b.log; echo 1 >a.conf",
];

/// The calls of `WORK` on its own files for which `expression` holds.
fn passing(expression: &str) -> String {
    let own_files = r#"filename ~ "?.*" || fd ~ "*/{a.conf,b.log}""#;
    let flags = [
        "-e",
        "openat,write",
        "--filter",
        own_files,
        "--filter",
        expression,
    ];
    live_and_replayed(&flags, &WORK, |line| {
        let args = &line["args"];
        let text = args["filename"].as_str().or(args["buf"].as_str());
        text.expect("not a call").trim().to_owned()
    })
}

under_both!(arguments_and_results_are_compared);
fn arguments_and_results_are_compared() {
    assert_eq!(passing("fd == 1 && count > 2"), "12345");
    assert_eq!(
        passing(r#"filename ~ "*.conf" && !(flags & O_CREAT)"#),
        "a.conf c.conf"
    );
    assert_eq!(passing("ret < 0 || flags & APPEND"), "b.log c.conf b.log");
    assert_eq!(
        passing(r#"comm == "cat" && errno == ENOENT && time_ns > 0"#),
        "c.conf"
    );
}

under_both!(a_pipe_is_compared_without_y_and_a_summary_counts_the_same);
fn a_pipe_is_compared_without_y_and_a_summary_counts_the_same() {
    let work = ["sh", "-c", "echo a | cat; echo b"];
    let flags = ["-e", "write", "--filter", "fd ~ 'pipe:*'"];
    let calls = objects("syscall", &flags, &work);
    assert_eq!(calls.len(), 1, "{calls:?}");
    let calls = objects("syscall", &["-e", "write", "--filter", "comm == sh"], &work);
    assert_eq!(calls[0]["fds"], serde_json::json!({}));
    let total = objects("total", &[&flags[..], &["-s"]].concat(), &work);
    assert_eq!(total[0]["calls"], 1);
}

#[test]
fn operations_are_compared_as_their_syscalls() {
    let program = fixture("operations");
    let flags = [
        "--filter",
        "via == async && uservaddr.addr == 127.0.0.1 && errno == ECONNREFUSED",
    ];
    let lines = live_and_replayed(&flags, &[program.to_str().unwrap(), "connects"], |line| {
        format!("{}:{}", line["type"], line["name"])
    });
    assert_eq!(lines, r#""operation":"connect""#);
}

under_both!(a_stack_is_compared_without_being_shown);
fn a_stack_is_compared_without_being_shown() {
    let count = |module: &str| {
        let expression = format!("stack[0].module ~ '*/{module}*'");
        let flags = ["-e", "exit_group", "--filter", &expression];
        let calls = objects("syscall", &flags, &["true"]);
        assert!(calls.iter().all(|call| call.get("stack").is_none()));
        calls.len()
    };
    assert_eq!([count("libc"), count("libnone")], [1, 0]);
}

under_both!(a_field_that_no_event_had_is_mentioned);
fn a_field_that_no_event_had_is_mentioned() {
    let stderr = |filter| {
        trace(&["--filter", filter], &["sleep", "0.001"])
            .outcome
            .stderr
    };
    assert!(stderr("rqtp.tv_nsce > 0").contains("no event had 'rqtp.tv_nsce'"));
    assert_eq!(stderr("rqtp.tv_nsec == 5"), "");
}

#[test]
fn a_name_that_no_selected_event_has_is_a_usage_error() {
    let flags = ["-e", "read", "--filter", "filename == a", "echo", "ran"];
    let outcome = run(rtrace().args(flags)).exits_with(2);
    assert!(
        outcome.stderr.contains("no selected event has 'filename'"),
        "{outcome}"
    );
    assert_eq!(outcome.stdout, "");
    let script = "rtrace --record r -e read true; rtrace -i r --filter 'filename == a'";
    let outcome = shell(script).exits_with(2);
    assert!(
        outcome.stderr.contains("no selected event has 'filename'"),
        "{outcome}"
    );
}
