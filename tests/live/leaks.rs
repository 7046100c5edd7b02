//! `--leaks`, against the kernel's own list and against programs whose leaks are known.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    assert_line, assert_lines_in_order, fixture, json_lines, repository, rtrace, run, scratch,
    shell, trace, under_both,
};

fn leaky(case: &str) -> [String; 2] {
    [fixture("leaky").display().to_string(), case.into()]
}

/// The count and the call of each group.
fn groups(text: &str) -> Vec<String> {
    let leaks = json_lines(text)
        .into_iter()
        .filter(|it| it["type"] == "leak");
    let word = |member: &Value| member.as_str().map_or(String::new(), |it| format!(" {it}"));
    let group = |it: Value| format!("{}{}{}", it["count"], word(&it["via"]), word(&it["name"]));
    leaks.map(group).collect()
}

fn descriptors(text: &str) -> Vec<u64> {
    let leaks = json_lines(text);
    assert!(
        leaks.iter().all(|it| it["may_be_wrong"].is_null()),
        "{text}"
    );
    let examples = leaks
        .iter()
        .flat_map(|it| it["examples"].as_array().unwrap());
    let mut fds = Vec::from_iter(examples.map(|it| it["fd"].as_u64().unwrap()));
    fds.sort_unstable();
    fds
}

under_both!(the_table_equals_that_of_the_kernel);
fn the_table_equals_that_of_the_kernel() {
    let seeds = std::env::var("RTRACE_LEAK_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (command, flags) = (leaky(&seed.to_string()), ["--leaks", "-v", "--json"]);
        let (text, listed) = if seed % 2 == 0 {
            let live = trace(&flags, &command);
            (live.text, live.outcome.stdout)
        } else {
            let directory = scratch();
            let recorded = run(rtrace()
                .current_dir(&directory)
                .args(["--record", "r"])
                .args(&command));
            let replayed = run(rtrace()
                .current_dir(&directory)
                .args(["-i", "r"])
                .args(flags));
            (replayed.success().stdout, recorded.success().stdout)
        };
        let listed: Vec<u64> = listed.lines().map(|fd| fd.parse().unwrap()).collect();
        assert!(listed.len() > 20, "seed {seed}: {listed:?}");
        assert_eq!(descriptors(&text), listed, "seed {seed}");
    }
}

under_both!(threads_that_take_each_others_numbers);
fn threads_that_take_each_others_numbers() {
    let text = trace(&["--leaks", "--json"], &leaky("threads")).text;
    assert_eq!(groups(&text), ["80 eventfd2"]);
    assert_eq!(descriptors(&text).len(), 3);
}

#[test]
fn requests_of_io_uring_open_and_close() {
    let text = trace(&["--leaks", "--json"], &leaky("requests")).text;
    assert_eq!(groups(&text), ["2 io_uring openat", "1 io_uring_setup"]);
}

#[test]
fn what_ptrace_cannot_see_is_a_doubt() {
    let text = trace(&["--leaks", "--backend", "ptrace"], &leaky("requests")).text;
    assert_line(
        &text,
        "WARNING: `*` may be wrong: the requests of io_uring were not captured",
    );
}

#[test]
fn a_window_is_a_doubt() {
    let text = trace(&["--leaks", "--last", "1h"], &["true"]).text;
    assert_line(&text, "WARNING: `*` may be wrong: --last leaves out `*`");
}

#[test]
fn loss_is_a_doubt() {
    // rtrace is stopped while the calls are made, so they cannot fit.
    let script = format!(
        r#"rtrace --record r -m 1 --spool-limit 0 sh -c 'kill -STOP $PPID; {} flood; kill -CONT $PPID' 2>/dev/null
        rtrace -i r --leaks; rtrace -i r --leaks --json; rtrace --diff r r"#,
        fixture("leaky").display()
    );
    let outcome = shell(&script).success();
    assert_line(
        &outcome.stdout,
        "WARNING: `*` may be wrong: `#` calls or operations were lost",
    );
    assert_line(&outcome.stdout, r#"{"type":"lost","calls":`#`}"#);
    assert_line(
        &outcome.stderr,
        "rtrace: the list of leaks may be wrong: `#` calls`*`",
    );
    assert_line(
        &outcome.stderr,
        "rtrace: the differences may be wrong: 'r' lost `#` calls`*`",
    );
}

under_both!(filters_choose_openings_and_hide_no_close);
fn filters_choose_openings_and_hide_no_close() {
    let script = "import os\nfor _ in range(5): os.close(os.open('/', 0))\n\
        os.open('/dev/null', 0); os.pipe(); os.dup2(0, 1)";
    let leaks = |flags: &[&str]| {
        let flags = [&["--leaks", "--json"], flags].concat();
        groups(&trace(&flags, &["/usr/bin/python3", "-ISc", script]).text)
    };
    assert_eq!(leaks(&[]), ["2 pipe2", "1 openat"]);
    assert_eq!(leaks(&["-e", "openat"]), ["1 openat"]);
    assert_eq!(leaks(&["-P", "/dev/null"]), ["1 openat"]);
}

under_both!(a_running_child_holds_what_its_parent_closed);
fn a_running_child_holds_what_its_parent_closed() {
    let script = r#"mkfifo go
        sh -c 'echo ready; read _ <go; exec 7>lock; sleep 1000 & exec 7>&-; echo $! >child; wait' >out & target=$!
        wait_for ready out
        start_tracing --leaks --json -P lock -o leaks -p $target
        echo >go; wait_for . child; wait_for '(sleep) S' /proc/$(cat child)/stat
        stop_tracing; cat leaks"#;
    let leaks = json_lines(&shell(script).success().stdout);
    let [leak] = &leaks[..] else {
        panic!("{leaks:?}")
    };
    let example = &leak["examples"][0];
    assert_eq!(
        [
            &leak["count"],
            &example["comm"],
            &example["fd"],
            &example["held_by"]["comm"]
        ],
        [&json!(1), &json!("sh"), &json!(7), &json!("sleep")]
    );
}

under_both!(the_line_that_leaks_in_a_python_server);
fn the_line_that_leaks_in_a_python_server() {
    let command = "rtrace --leaks --frames own -p $PID";
    let cookbook = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    assert!(cookbook.contains(command));
    let script = format!(
        r#"cp {server} server.py; /usr/bin/python3 server.py >port & PID=$!
        wait_for . port
        get() {{ exec 9<>/dev/tcp/127.0.0.1/$(cat port); printf 'GET %s HTTP/1.0\r\n\r\n' $1 >&9; while read -u9 _; do :; done; }}
        rtrace() {{ start_tracing -o leaks "$@"; }}
        {command}
        for _ in {{1..20}}; do get /admin; get /index; done
        stop_tracing; cat leaks"#,
        server = repository()
            .join("tests/fixtures/leaky_server.py")
            .display(),
    );
    let text = shell(&script).success().stdout;
    let lines = [
        "20 from openat",
        "audit `*`server.py:9",
        "`*`do_GET `*`server.py:19",
        "python3/`#` fd `#`<`*`/audit.log>",
    ];
    assert_lines_in_order(&text, &lines);
    // `start_tracing` gives `-v`, so every descriptor is listed.
    assert_eq!(text.matches("/audit.log>").count(), 20, "{text}");
    assert_eq!(text.matches("from openat").count(), 1, "{text}");
}

#[test]
fn json_holds_to_the_schema() {
    let script = format!(
        r#"rtrace -k --record r {leaky} requests; rtrace --record other sh -c ': </; : >file; ! test -e none'
        rtrace -i r --leaks --json >all; rtrace --diff r other --json >>all || [ $? = 1 ]
        /usr/bin/python3 -c "import json, jsonschema, sys
validator = jsonschema.Draft202012Validator(json.load(open('{schema}')))
for line in sys.stdin: validator.validate(json.loads(line))" <all
        cat all"#,
        leaky = fixture("leaky").display(),
        schema = repository().join("docs/schema.json").display(),
    );
    let objects = json_lines(&shell(&script).success().stdout);
    assert!(objects[0]["type"] == "leak" && objects[0]["stack"][0].is_object());
    assert!(objects.iter().any(|it| it["type"] == "difference"));
}

#[test]
fn what_would_hide_a_close_is_refused() {
    let script = r#"rtrace --record narrow -e openat true; rtrace --record failed --failure true
        ! rtrace -i narrow --leaks; ! rtrace -i failed --leaks
        ! rtrace --leaks --record r true; ! rtrace --leaks -C 0 true; ! rtrace --leaks --format strace true
        ! rtrace --leaks -e read,close true"#;
    let lines = [
        "rtrace: 'narrow' did not capture calls of `*`; record again with a wider -e",
        "rtrace: 'failed' did not capture every call that opens or closes; record again `*`",
        "rtrace: --record prints nothing, so --leaks has no effect`*`",
        "rtrace: --leaks must see every call that opens or closes, and -C would hide some",
        "rtrace: --leaks comes as text or with --json`*`",
        "rtrace: the filters choose which openings --leaks lists, and these leave none",
    ];
    assert_lines_in_order(&shell(script).success().stderr, &lines);
}
