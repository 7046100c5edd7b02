//! Stated limits, tried with too little memory and processor time for anything unbounded.

mod crafted;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Outcome, assert_line, fixture, json_lines, mark, rtrace_path, run, scratch};
use crafted::{CALL, FRAMES, PENDING, Record, TASK, replay};

const MAX_LINE: usize = 4 << 20;

/// An rtrace under `ulimit -v`, and under `ulimit -t` for what would otherwise take many minutes.
fn confined(mebibytes: u32) -> Command {
    let mut command = Command::new("sh");
    let script = format!(
        r#"ulimit -v {} && ulimit -t 60 && exec "$@""#,
        mebibytes << 10
    );
    command.args(["-c", &script, "sh"]).arg(rtrace_path());
    command
}

fn trace_aliases(kind: &str, flags: &[&str]) -> String {
    let directory = scratch();
    let mut command = confined(1024);
    command.current_dir(&directory).args(flags);
    command.args(["-o", "trace", "--strsize", "1024", "-e", "sendmmsg,chdir"]);
    run(command.arg(fixture("aliases")).arg(kind)).success();
    fs::read_to_string(directory.path().join("trace")).unwrap()
}

fn only_sendmmsg(trace: &str) -> &str {
    let lines: Vec<_> = trace
        .lines()
        .filter(|line| line.contains("sendmmsg"))
        .collect();
    assert_eq!(lines.len(), 1);
    let length = lines[0].len();
    assert!((MAX_LINE..MAX_LINE + 65536).contains(&length), "{length}");
    lines[0]
}

#[test]
fn a_line_of_text_is_cut_and_keeps_its_result() {
    for kind in ["buffers", "descriptors"] {
        for format in ["perf", "strace"] {
            let trace = trace_aliases(kind, &["--format", format, "-y"]);
            let end = &only_sendmmsg(&trace)[MAX_LINE - 200..];
            assert!(end.contains("... /* line cut at 4 MiB */]"), "{end}");
            assert!(end.contains(") = "), "{end}");
            assert!(trace.contains(r#""after")"#));
        }
    }
}

#[test]
fn a_line_of_json_is_cut_and_says_so() {
    let trace = trace_aliases("buffers", &["--json"]);
    let call: Value = serde_json::from_str(only_sendmmsg(&trace)).unwrap();
    assert_eq!(call["line_cut"], true);
    let messages = call["args"]["mmsg"].as_array().unwrap();
    assert_eq!(messages.last(), Some(&json!({"cut": true})));
    assert_eq!(call["args"]["vlen"], 1024);
    assert_eq!(trace.matches("line_cut").count(), 1);
}

#[test]
fn grep_searches_a_line_as_far_as_it_is_shown() {
    let trace = trace_aliases("buffers", &["--grep", "after"]);
    assert_line(&trace, &mark("after"));
    assert_eq!(trace.lines().count(), 1);
}

fn last_object(outcome: &Outcome) -> Value {
    json_lines(outcome.stdout.lines().last().unwrap()).remove(0)
}

#[test]
fn threads_past_the_limit_are_forgotten_aloud() {
    let threads = (1..2_000_000).map(|tid| Record::new(FRAMES, tid, vec![0; 8]));
    let records = threads.chain([Record::getpid(CALL, 7)]);
    let outcome = replay(confined(512).arg("--json"), records).success();
    assert!(
        outcome.stderr.contains("256 MiB kept for threads is full"),
        "{outcome}"
    );
    assert_eq!(json_lines(&outcome.stdout)[0]["type"], "possible_loss");
    assert_eq!(last_object(&outcome)["name"], "getpid");
}

#[test]
fn the_stacks_of_calls_that_have_ended_are_not_kept() {
    let calls = (1..200).flat_map(|tid| [Record::stack(tid, 1 << 20), Record::getpid(CALL, tid)]);
    let outcome = replay(confined(128).args(["--json", "-s"]), calls).success();
    assert_eq!(outcome.stderr, "");
    assert_eq!(last_object(&outcome)["calls"], 199);
}

#[test]
fn one_stack_cannot_be_printed_without_end() {
    let showings = (0..1000).map(|_| Record::getpid(PENDING, 7));
    let records = [Record::stack(7, 1000)].into_iter().chain(showings);
    let outcome = replay(&mut confined(128), records).exits_with(125);
    assert!(outcome.stderr.contains("is damaged"), "{outcome}");
}

#[test]
fn calls_in_progress_past_the_limit_are_counted() {
    // A new task takes each id, so that only the report still holds the call.
    let records = || {
        (1..400).flat_map(|tid| {
            let task = Record::new(TASK, tid, vec![0; 24]);
            [
                Record::stack(tid, 1 << 20),
                Record::getpid(PENDING, tid),
                task,
            ]
        })
    };
    for (format, words) in [
        ("folded", " calls in progress did not fit] 1"),
        ("perfetto", r#""name":"LOST","args":{"calls":0,"events":3"#),
    ] {
        let outcome = replay(confined(256).args(["--format", format]), records()).success();
        assert!(outcome.stdout.contains(words), "{}", outcome.stderr);
    }
}

#[test]
fn an_exec_does_not_search_all_calls_in_progress() {
    let blocked = (2..300_002).map(|tid| Record::getpid(PENDING, tid));
    let records = blocked.chain((0..300_000).map(|_| Record::exec(1, b"")));
    let outcome = replay(confined(512).args(["--json", "-s"]), records).success();
    assert_eq!(last_object(&outcome)["in_progress"], 300_000);
}

#[test]
fn commands_that_were_replaced_give_their_room_back_to_the_tree() {
    let long = (0..3000).map(|_| Record::exec(1, &[b'x'; 24 << 10]));
    let records = long.chain([Record::exec(2, b"last\0")]);
    let outcome = replay(confined(128).args(["--json", "--tree"]), records).success();
    assert_eq!(
        last_object(&outcome)["commands"][0]["argv"],
        json!(["last"])
    );
}

#[test]
fn processes_that_are_each_others_parents_stay_in_the_tree() {
    let records = [(1, 2), (2, 1)].map(|(pid, parent)| Record::found_task(pid, parent));
    let outcome = replay(confined(128).args(["--json", "--tree"]), records).success();
    let rows = json_lines(&outcome.stdout);
    let rows = Value::from_iter(rows.iter().map(|row| json!([row["pid"], row["depth"]])));
    assert_eq!(rows, json!([[1, 0], [2, 1]]));
}
