//! Operations in the filters, the views and recordings.

use serde_json::{Value, json};

use super::{assert_operations, trace_case};
use crate::support::{fixture, json_lines, rtrace, run, scratch, trace};

fn of_type(text: &str, kind: &str) -> Vec<Value> {
    let mut lines = json_lines(text);
    lines.retain(|line| line["type"] == kind);
    lines
}

#[test]
fn json_has_a_type_of_its_own() {
    let text = trace_case(&["--json", "-e", "write"], "files");
    let [write] = &of_type(&text, "operation")[..] else {
        panic!("{text}")
    };
    let members = ["via", "user_data", "name", "ret"].map(|name| &write[name]);
    assert_eq!(json!(members), json!(["io_uring", 77, "write", 5]));
    assert_eq!(
        write["args"],
        json!({"fd": 4, "buf": "hello", "count": 5, "pos": 8})
    );
    assert!(of_type(&text, "syscall").is_empty(), "{text}");
}

#[test]
fn the_strace_format_leaves_them_out() {
    let script = format!(
        "rtrace -o - --format strace {0} files; rtrace --record r {0} files; rtrace -i r --format strace",
        fixture("operations").display()
    );
    let text = crate::support::shell(&script).success().stdout;
    assert_eq!(text.matches("io_uring_setup(").count(), 2, "{text}");
    assert!(!text.contains("fsync("), "{text}");
}

#[test]
fn summaries_count_them_by_name_and_by_path() {
    let rows = of_type(
        &trace_case(&["--json", "--by", "syscall"], "polled"),
        "summary",
    );
    let reads = rows.iter().find(|row| row["name"] == "io_uring:read");
    assert_eq!(reads.unwrap()["calls"], 3);

    let rows = of_type(
        &trace_case(&["--json", "--by", "path"], "linked"),
        "summary",
    );
    let row = |name| {
        rows.iter()
            .find(|row| row["path"].as_str().unwrap().ends_with(name))
    };
    assert_eq!(row("/original").unwrap()["bytes_read"], 5);
    assert_eq!(row("/copy").unwrap()["bytes_written"], 5);
    assert_eq!(row("/stale").unwrap()["bytes_read"], 0);
}

#[test]
fn a_path_selects_them() {
    let text = trace_case(&["-P", "**/copy"], "linked");
    assert_operations(
        &text,
        &[r#"write(fd: 5<DIR/copy>, buf: "right", count: 5) = 5"#],
    );
}

#[test]
fn perfetto_has_a_span_for_each() {
    let text = trace_case(&["--format", "perfetto", "-e", "read"], "workers");
    let trace: Value = serde_json::from_str(&text).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let edges: Vec<&Value> = events.filter(|it| it["name"] == "io_uring:read").collect();
    assert_eq!(edges.len(), 6);
    for span in edges.chunks(2) {
        assert_eq!(json!([span[0]["ph"], span[1]["ph"]]), json!(["b", "e"]));
        assert_eq!(span[0]["id"], span[1]["id"]);
    }
}

#[test]
fn a_recording_keeps_them() {
    let directory = scratch();
    let rtrace_with =
        |arguments: &[&str]| run(rtrace().current_dir(&directory).args(arguments)).success();
    rtrace_with(&[
        "--record",
        "saved",
        fixture("operations").to_str().unwrap(),
        "multishot",
    ]);
    assert_operations(
        &rtrace_with(&["-i", "saved", "-e", "accept4"]).stdout,
        &[
            "accept4(fd: 4) = 6",
            "accept4(fd: 4) = 8",
            "accept4(fd: 4) ...",
        ],
    );
}

fn has_frame(line: &Value, function: &str) -> bool {
    let frames = line["stack"].as_array();
    frames.is_some_and(|frames| frames.iter().any(|frame| frame["function"] == function))
}

#[test]
fn the_stack_is_that_of_the_submitter() {
    for selection in ["all", "read"] {
        let text = trace_case(&["--json", "-k", "-e", selection], "submitters");
        let reads = of_type(&text, "operation");
        assert_eq!(reads.len(), 3, "{text}");
        for read in reads {
            let submitter = match read["args"]["count"].as_u64() {
                Some(1) => "first_submitter",
                _ => "second_submitter",
            };
            assert!(has_frame(&read, submitter), "{read}");
        }
    }
}

#[test]
fn an_outcome_has_its_stack_even_if_its_call_is_left_out() {
    for filter in ["--failure", "--errno=ECONNREFUSED"] {
        let text = trace_case(&["--json", "-k", "-e", "connect", filter], "refused");
        let outcomes = of_type(&text, "operation");
        assert!(
            matches!(&outcomes[..], [outcome] if has_frame(outcome, "refused")),
            "{text}"
        );
    }
}

#[test]
fn a_summary_says_how_many_are_unfinished() {
    let text = trace_case(&["--json", "-s", "-e", "pread64,accept4"], "multishot");
    assert_eq!(of_type(&text, "total")[0]["in_progress"], 1, "{text}");
}

#[test]
fn the_strace_format_loads_no_program_for_them() {
    let programs = |format: &str| {
        let descriptors = "cat /proc/$PPID/fdinfo/*; exit 0";
        let trace = trace(&["--format", format], &["sh", "-c", descriptors]);
        let names = ["io_uring_cqe_overflow", "inet_sock_set_state"];
        names.map(|name| trace.outcome.stdout.contains(name))
    };
    assert_eq!(programs("perf"), [true; 2]);
    assert_eq!(programs("strace"), [false; 2]);
}

#[test]
fn a_missing_hook_gets_one_notice_and_the_rest_goes_on() {
    let script = format!(
        "LC_ALL=C sed s/btf_trace_io_uring_complete/btf_trace_io_uring_renamed_/ /sys/kernel/btf/vmlinux >types
        mount --bind types /sys/kernel/btf/vmlinux
        rtrace -o - sh -c '{0} files; {0} refused'",
        fixture("operations").display()
    );
    let outcome = crate::support::shell(&script).success();
    assert_eq!(
        outcome.stderr,
        "rtrace: this kernel lacks the tracepoint io_uring_complete, so the requests of io_uring cannot be shown\n"
    );
    assert!(outcome.stdout.contains("io_uring_enter("), "{outcome}");
    assert_operations(&outcome.stdout, &["connect(`*`) = -1 ECONNREFUSED `*`"]);
}
