//! Wakers in each format and in recordings, and where they are refused.

use serde_json::Value;

use super::trace_case;
use crate::support::{assert_line, fixture, repository, rtrace, run, shell};

#[test]
fn a_recording_keeps_them_for_every_format() {
    let script = format!(
        r#"rtrace --wakers --record saved sh -c 'for case in pipe death terminal corked_tcp; do {woken} $case; done'
        rtrace -i saved -e read
        rtrace -i saved --wakers --format strace --grep 'by waker.* in write'
        rtrace -i saved --json | grep woken_by | /usr/bin/python3 -c '
import json, sys, jsonschema
validator = jsonschema.Draft202012Validator(json.load(open(sys.argv[1])))
for line in sys.stdin: validator.validate(json.loads(line))' {schema}"#,
        woken = fixture("woken").display(),
        schema = repository().join("docs/schema.json").display(),
    );
    let text = shell(&script).success().stdout;
    for line in [
        r#"buf: "x", count: 1) = 1 (woken by waker/`#` in write`*`)"#,
        "= 0 (woken by waker/`#` as it died`*`)",
        "= 1 (woken by the kernel's kworker/`*`)",
        "= 1 (woken by a network interrupt`*`)",
        r#"read(3, "x", 1) = 1 (woken by waker/`#` in write`*`)"#,
    ] {
        assert_line(&text, line);
    }
}

#[test]
fn perfetto_has_an_arrow_from_a_waker_that_is_not_traced() {
    let text = trace_case(&["--format", "perfetto", "--no-inherit"], "pipe");
    let file: Value = serde_json::from_str(&text).unwrap();
    let events = file["traceEvents"].as_array().unwrap();
    let nanos = |micros: &Value| (micros.as_f64().unwrap() * 1000.0).round() as u64;
    let slices_around = |end: &Value| -> Vec<&Value> {
        let time = nanos(&end["ts"]);
        let encloses = |slice: &&Value| {
            let start = nanos(&slice["ts"]);
            slice["tid"] == end["tid"] && start < time && time < start + nanos(&slice["dur"])
        };
        let slices = events.iter().filter(|event| event["ph"] == "X");
        slices.filter(encloses).collect()
    };
    let mut heads = events.iter().filter(|event| event["ph"] == "f");
    let head = heads.find(|&head| slices_around(head)[0]["args"]["args"]["buf"] == "x");
    let head = head.expect("no arrow ends in the read");
    let is_its_tail = |event: &&Value| event["ph"] == "s" && event["id"] == head["id"];
    let tail = events.iter().find(is_its_tail).unwrap();
    let ([read, woken], [wake]) = (&slices_around(head)[..], &slices_around(tail)[..]) else {
        panic!("{text}")
    };
    assert_eq!(
        [read, woken, wake].map(|slice| &slice["name"]),
        ["read", "woken", "wake"]
    );
    assert_eq!(tail["tid"], read["args"]["woken_by"]["tid"]);
    assert!(nanos(&tail["ts"]) < nanos(&head["ts"]));
    let is_its_name = |event: &Value| event["ph"] == "M" && event["tid"] == tail["tid"];
    assert!((events.iter()).any(|event| is_its_name(event) && event["args"]["name"] == "waker"));
}

#[test]
fn what_cannot_show_them_is_refused() {
    let old = repository().join("tests/recordings/1-plain.rtrace");
    for (flags, message) in [
        (&["--backend", "ptrace", "true"][..], "--wakers needs BPF"),
        (&["--inject", "read:delay=1", "true"], "--wakers needs BPF"),
        (&["-s", "true"], "this report has no such lines"),
        (&["-i", old.to_str().unwrap()], "record again with --wakers"),
    ] {
        let outcome = run(rtrace()
            .env_remove("RTRACE_BACKEND")
            .arg("--wakers")
            .args(flags));
        assert!(
            outcome.status != 0 && outcome.stderr.contains(message),
            "{outcome}"
        );
    }
}
