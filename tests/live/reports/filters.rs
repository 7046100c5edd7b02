use super::objects;
use crate::support::{MKDIR, rtrace, run, under_both};

const WORK: [&str; 3] = [
    "sh",
    "-c",
    "mkdir d; mkdir d; mkdir no/e; mkdir d/f.x; cd d; mkdir g; mkdir ../h.x",
];

/// The directories of `WORK` whose making passes `flags`. A summary must count the same.
fn made(flags: &[&str]) -> String {
    let flags = [flags, &["-e", MKDIR]].concat();
    let calls = objects("syscall", &flags, &WORK);
    let total = objects("total", &[&flags[..], &["-s"]].concat(), &WORK);
    assert_eq!(total[0]["calls"], calls.len(), "{flags:?}");
    let names: Vec<_> = calls
        .iter()
        .map(|call| call["args"]["pathname"].as_str().unwrap())
        .collect();
    names.join(" ")
}

under_both!(by_outcome);
fn by_outcome() {
    assert_eq!(made(&["--failure"]), "d no/e");
    assert_eq!(made(&["--success"]), "d d/f.x g ../h.x");
    assert_eq!(made(&["--errno", "enoent,13"]), "no/e");
    assert_eq!(made(&["--duration", "600000"]), "");
}

under_both!(by_path);
fn by_path() {
    assert_eq!(made(&["-P", "d"]), "d d d/f.x g");
    assert_eq!(made(&["-P", "*.x", "-P", "no"]), "no/e d/f.x ../h.x");
    assert_eq!(made(&["-P", "d/*"]), "d/f.x g");
}

under_both!(by_text_by_count_and_together);
fn by_text_by_count_and_together() {
    assert_eq!(made(&["--grep", r#"\.x"|EEXIST"#]), "d d/f.x ../h.x");
    assert_eq!(made(&["--max-events", "3"]), "d d no/e");
    assert_eq!(
        made(&["-z", "-P", "d", "--grep", "\"[dg]\"", "--max-events", "9"]),
        "d g"
    );
}

#[test]
fn what_cannot_work_is_a_usage_error() {
    for (flags, words) in [
        (["-P", "[a"], "bad pattern '[a'"),
        (["--format=perfetto", "-s"], "perfetto"),
    ] {
        let outcome = run(rtrace().args(flags).arg("true")).exits_with(2);
        assert!(outcome.stderr.contains(words), "{outcome}");
    }
}

under_both!(a_count_of_calls_ends_the_tree);
fn a_count_of_calls_ends_the_tree() {
    let flags = ["--tree", "-e", MKDIR, "--max-events", "1"];
    // The shell and its first child.
    assert_eq!(objects("process", &flags, &WORK).len(), 2);
}

under_both!(an_empty_path_is_not_the_working_directory);
fn an_empty_path_is_not_the_working_directory() {
    let flags = ["--errno", "ENOENT", "-P", "."];
    let calls = objects(
        "syscall",
        &flags,
        &["sh", "-c", "[ -e '' ]; [ -e no ]; true"],
    );
    let names: Vec<_> = calls.iter().map(|call| &call["args"]["filename"]).collect();
    assert_eq!(names, ["no"]);
}

under_both!(the_end_of_a_very_long_path_does_not_pass_for_a_whole_one);
fn the_end_of_a_very_long_path_does_not_pass_for_a_whole_one() {
    let name = "n".repeat(250);
    let script = format!("for i in $(seq 20); do mkdir {name}; cd {name}; done; echo hi >deep");
    let flags = ["--by", "path", "-P", "deep*", "-e", "write"];
    let rows = objects("summary", &flags, &["bash", "-c", &script]);
    let path = rows[0]["path"].as_str().unwrap();
    assert!(
        path.starts_with("/.../") && path.ends_with("n/deep"),
        "{path}"
    );
    assert_eq!(rows[0]["bytes_written"], 3);
}
