//! `-F` and `--no-syscalls`.

use serde_json::json;

use super::{of_type, script, trace_case};
use crate::support::{assert_line, assert_lines_in_order, program, repository};

const MAJOR: &str = "majfault [touch+0x0] => /`*`/LICENSE-MIT@0x3 (d.)";

#[test]
fn each_names_its_function_and_what_its_address_maps() {
    let text = trace_case(&["-F", "all", "--no-syscalls"], "faults");
    let expected = [
        "(         ): events/`#` minfault [touch+0x0] => //anon@0x200000001 (d.)",
        "minfault [touch+0x0] => /`*`/data@0x10002 (d.)",
        "minfault [`[_a-z]\\w+`+`#`] => //anon@`0x2000(01|04|10)000` (dk)",
        "minfault [touch+0x0] => [heap]@`#` (d.)",
        "minfault [touch+0x0] => [stack]@`#` (d.)",
        MAJOR,
    ];
    assert_lines_in_order(&text, &expected);
    assert_line(&text, "fault [`*`] => /`*`/libc.so.6@`#` (x.)");
    assert!(!text.contains("mmap("), "{text}");
}

#[test]
fn the_kinds_are_chosen_apart_and_major_is_the_default() {
    let text = trace_case(&["-F", "-e", "getrusage"], "faults");
    assert_lines_in_order(&text, &["getrusage(`*`", MAJOR]);
    assert!(!text.contains("minfault"), "{text}");
    let text = trace_case(&["--pf", " MIN", "--no-syscalls"], "faults");
    assert!(
        text.contains("minfault") && !text.contains("majfault"),
        "{text}"
    );
}

#[test]
fn json_has_the_place_and_the_stack() {
    let text = trace_case(&["--json", "-k", "-F", "all", "--no-syscalls"], "faults");
    let faults = of_type(&text, "page_fault");
    let fault = faults
        .iter()
        .find(|it| it["address"] == "0x300000002")
        .unwrap();
    let members = [
        "major",
        "file_offset",
        "kernel",
        "function",
        "function_offset",
    ];
    assert_eq!(
        json!(members.map(|name| &fault[name])),
        json!([false, 0x10002, false, "touch", 0])
    );
    let functions = [0, 1, 2].map(|depth| &fault["stack"][depth]["function"]);
    assert_eq!(json!(functions), json!(["touch", "take_faults", "main"]));
    assert!(fault.get("stack_cut").is_none(), "{fault}");
}

#[test]
fn the_lines_are_those_of_perf() {
    if program("perf").is_none() {
        return;
    }
    let outcome = script(&format!(
        r#"
        mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null || true
        # Only these two faults are at the same place in every run.
        fixed() {{ grep -Eo 'minfault .touch.*@(0x200000001|0x10002) .*' "$1"; }}
        perf trace --sort-events -o perf -F min --no-syscalls "$EVENTS" faults {0:?}
        rtrace -o ours -F min --no-syscalls "$EVENTS" faults {0:?}
        diff <(fixed perf) <(fixed ours) >&2
        fixed ours"#,
        repository().join("LICENSE-MIT")
    ));
    assert_eq!(outcome.stdout.lines().count(), 2, "{outcome}");
}
