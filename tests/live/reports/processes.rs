//! Each process's CPU time in the tree, and its life in Perfetto.

use serde_json::{Value, json};

use crate::support::{Backend, fixture, json_lines, shell, trace, under_both};

under_both!(the_tree_has_the_cpu_time_of_a_process_s_own_threads);
fn the_tree_has_the_cpu_time_of_a_process_s_own_threads() {
    // The shell's `times` has all that the kernel charged to the two processes, in milliseconds.
    let script = format!(
        r#"rtrace --record saved -e execve bash -c '{}; times >times' >used
        rtrace -i saved --json --tree; cat used
        tail -1 times | sed -E 's/0m([0-9]+)\.([0-9]+)s/"\1\2"/g; s/ /,/; s/.*/[&]/'"#,
        fixture("burning").display()
    );
    let lines = json_lines(&shell(&script).success().stdout);
    let [_, parent, child, used, charged] = &lines[..] else {
        panic!("{lines:?}")
    };
    let [parent, child] = [parent, child].map(|process| process["cpu_ns"].as_u64().unwrap());
    // ptrace does not see the time that the thread took to exit.
    let least = match Backend::current() {
        Backend::Bpf => used.as_u64().unwrap(),
        _ => 40_000_000,
    };
    assert!(parent >= least && child >= 60_000_000, "{lines:?}");
    let millis = |time: &Value| time.as_str().unwrap().parse::<u64>().unwrap() + 1;
    let charged: u64 = charged.as_array().unwrap().iter().map(millis).sum();
    // A process runs on a little after its parent has been told of its end, so this only shows that
    // the child's time has not been counted twice.
    assert!(
        parent + child < charged * 1_000_000 + 60_000_000,
        "{lines:?}"
    );
}

under_both!(a_process_shorter_than_a_tick_has_cpu_time);
fn a_process_shorter_than_a_tick_has_cpu_time() {
    let text = trace(&["--tree"], &["sh", "-c", "(:); (:); (:); :"]).text;
    let rows: Vec<_> = text.lines().skip(2).collect();
    assert!(text.contains(" wall (ms)    cpu (ms) ") && rows.len() == 4);
    for row in rows {
        let cpu = row.split_whitespace().nth(2).unwrap();
        assert!(cpu.parse::<f64>().unwrap() > 0.0, "{text}");
    }
}

under_both!(perfetto_has_each_process_s_life_and_command_line);
fn perfetto_has_each_process_s_life_and_command_line() {
    // No call is selected, and no exit is shown.
    let flags = ["--format", "perfetto", "-e", "mount", "-qq"];
    let script = "env true 'a b'; (exit 3); :";
    let text = trace(&flags, &["sh", "-c", script]).text;
    let file: Value = serde_json::from_str(&text).unwrap();
    let mut edges = file["traceEvents"].as_array().unwrap().clone();
    edges.retain(|event| event["cat"] == "process");
    let brief = |edge: &Value| json!([edge["ph"], edge["name"], edge["args"]["status"]]);
    let title = format!("sh -c \"{script}\"");
    assert_eq!(
        Value::from_iter(edges.iter().map(brief)),
        json!([
            ["b", title, 0],
            ["e", title, null],
            ["b", "true \"a b\"", 0],
            ["e", "true \"a b\"", null],
            ["b", "[sh]", 3],
            ["e", "[sh]", null],
        ])
    );
    let first_command = &edges[2]["args"]["commands"][0]["argv"];
    assert_eq!(*first_command, json!(["env", "true", "a b"]));
    let times = [0, 2, 3, 4, 5, 1].map(|edge| edges[edge]["ts"].as_f64().unwrap());
    assert!(times.is_sorted_by(|one, next| one < next), "{times:?}");
}
