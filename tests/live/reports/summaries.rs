use serde_json::{Value, json};

use super::objects;
use crate::support::{
    Backend, Running, Tracer, as_user, assert_line, assert_lines_in_order, fixture, trace,
    under_both,
};

under_both!(eight_threads_are_counted_exactly);
fn eight_threads_are_counted_exactly() {
    let busy = fixture("busy");
    // Each call costs two stops under ptrace.
    let calls = if Backend::current() == Backend::Bpf {
        100_000
    } else {
        5000
    };
    let command = [busy.to_str().unwrap(), "8", &calls.to_string()];
    let rows = objects("summary", &["-s"], &command);
    let rows: Vec<_> = rows.iter().filter(|row| row["name"] == "getppid").collect();
    assert_eq!(rows.len(), 8);
    for row in rows {
        assert_eq!([&row["calls"], &row["errors"]], [calls, 0]);
        let times = ["min_ns", "p50_ns", "p99_ns", "max_ns", "total_ns"]
            .map(|name| row[name].as_u64().unwrap());
        assert!(times.is_sorted(), "{row}");
    }
}

under_both!(errors_and_unknown_syscalls);
fn errors_and_unknown_syscalls() {
    let work = [
        "perl",
        "-e",
        "syscall(999) for 1..3; chdir '/no'; chdir '/dev/null'; chdir '/'",
    ];
    let flags = ["--by", "syscall", "--errno-summary"];
    let text = trace(&flags, &work).text;
    assert_lines_in_order(&text, &["syscall_0x3e7` +3 +3 .*`", "ENOSYS: 3"]);
    assert_lines_in_order(&text, &["chdir` +3 +2 .*`", "ENOENT: 1", "ENOTDIR: 1"]);

    let rows = objects("summary", &["--by", "errno", "-e", "chdir"], &work);
    let mut rows: Vec<_> = rows
        .iter()
        .map(|row| format!("{} {}", row["errno"], row["calls"]))
        .collect();
    rows.sort();
    assert_eq!(rows, ["\"ENOENT\" 1", "\"ENOTDIR\" 1", "null 1"]);
}

under_both!(the_trace_then_its_summary_by_wall_time);
fn the_trace_then_its_summary_by_wall_time() {
    let text = trace(&["-S", "-e", "*nanosleep"], &["sleep", "0.1"]).text;
    let millis = text.split(['(', 'm']).nth(1).unwrap().trim();
    assert!(millis.parse::<f64>().unwrap() >= 100.0, "{text}");
    // The two may round a half differently.
    let whole = millis.split('.').next().unwrap();
    assert_lines_in_order(
        &text,
        &[
            "= 0",
            "sleep (`#`), 1 calls, 100.0%",
            &format!("clock_nanosleep` +1 +0 +`{whole}.`*`"),
        ],
    );
}

under_both!(ctrl_c_prints_the_summary_and_the_tree);
fn ctrl_c_prints_the_summary_and_the_tree() {
    let target = Running::start(as_user("sleep").arg("1000"));
    let tracer = Tracer::attach(&["-s", "--tree", "-p", &target.pid().to_string()]);
    let text = tracer.interrupt().text;
    assert_line(&text, " `#` calls, `#` errors");
    assert_line(
        &text,
        &format!("?` +`?` +`{}  running   sleep 1000", target.pid()),
    );
}

under_both!(the_tree_has_every_command_and_end);
fn the_tree_has_every_command_and_end() {
    let script = "(exit 3); sh -c 'kill -9 $$'; PATH=/no:/nor:$PATH env true 'a b'; true";
    let processes = objects("process", &["--tree"], &["sh", "-c", script]);
    let brief = |process: &Value| {
        let commands = process["commands"].as_array().unwrap();
        let commands: Value = commands
            .iter()
            .map(|command| command["argv"].clone())
            .collect();
        json!([
            process["depth"],
            process["status"],
            process["signal"],
            commands
        ])
    };
    assert_eq!(
        processes.iter().map(brief).collect::<Value>(),
        json!([
            [0, 0, null, [["sh", "-c", script]]],
            [1, 3, null, []],
            [1, null, "SIGKILL", [["sh", "-c", "kill -9 $$"]]],
            [1, 0, null, [["env", "true", "a b"], ["true", "a b"]]],
        ])
    );
    assert!(
        processes
            .iter()
            .all(|process| process["duration_ns"].as_u64() > Some(0))
    );
}

under_both!(perfs_names_for_a_summary_and_its_length);
fn perfs_names_for_a_summary_and_its_length() {
    let rows = |flags: &[&str]| objects("summary", flags, &["sh", "-c", "env true; true"]);
    let total = rows(&["--summary-mode", "total", "--max-summary", "3"]);
    assert_eq!(
        Vec::from_iter(total.iter().map(|row| &row["by"])),
        ["syscall"; 3]
    );
    let threads = rows(&["--summary-mode=thread", "--max-summary=1"]);
    assert!(
        threads.len() == 2 && threads[0]["tid"] != threads[1]["tid"],
        "{threads:?}"
    );
}
