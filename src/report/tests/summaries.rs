//! Summaries and folded stacks.

use super::*;

#[test]
fn a_summary_counts_each_call_once_and_tells_of_loss() {
    let text = print(summary(GroupBy::Thread, Format::Perf));
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        r"a;\33 (7), 4 calls, 100.0%",
        "close 2 1 4.000 1.000 2.000 3.000 50.00% 1.000 3.000 EBADF: 1",
        "exit_group 1 0 0.000 - - - - - -",
        "4 calls, 1 errors LOST 12 calls POSSIBLE LOSS",
    ] {
        assert!(squeezed.contains(part), "{part} in {text}");
    }
    let total = objects(summary(GroupBy::Errno, Format::Json))
        .pop()
        .unwrap();
    assert_eq!(
        total,
        json!({"type":"total","calls":4,"errors":1,"in_progress":0,"lost_calls":12,"possible_loss":true})
    );
}

#[test]
fn stacks_are_grouped_by_line_and_folded_by_function() {
    let rows = objects(summary(GroupBy::Stack, Format::Json));
    let top = rows.iter().find(|row| row["type"] == "summary").unwrap();
    assert_eq!(
        json!([top["calls"], top["name"], top["stack"][1]["line"]]),
        json!([2, "close", 3])
    );
    let expected = "a:\\33;exit_group 1000\na:\\33;f;[c.so];close 4000\na:\\33;getpid 1000\n[LOST 12 calls] 1\n";
    assert_eq!(print(in_format(Format::Folded)), expected);
}
