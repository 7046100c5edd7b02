//! How a non-blocking connect ends.

use super::{assert_operations, trace_case};
use crate::support::assert_lines_in_order;

fn connect(fd: u8, result: &str) -> String {
    format!(
        "connect(fd: {fd}, uservaddr: {{ .family: INET, port: `#`, addr: 127.0.0.1 }}, addrlen: 16) = {result}"
    )
}

const REFUSED: &str = "-1 ECONNREFUSED (Connection refused)";

#[test]
fn each_outcome_follows_its_call_and_a_blocking_call_has_none() {
    let text = trace_case(&["-e", "connect"], "connects");
    let outcomes = [
        connect(4, "0"),
        connect(5, "?"),
        connect(5, "-1 ETIMEDOUT (Connection timed out)"),
        connect(3, REFUSED),
    ];
    assert_operations(&text, &outcomes.each_ref().map(String::as_str));
    let call = "= -1 EINPROGRESS (Operation now in progress)";
    let in_turn = outcomes.iter().flat_map(|outcome| [call, outcome]);
    assert_lines_in_order(&text, &Vec::from_iter(in_turn));
}

#[test]
fn filters_judge_the_outcome_and_not_its_call() {
    let text = trace_case(&["--errno", "ECONNREFUSED"], "connects");
    assert_operations(&text, &[&connect(3, REFUSED)]);
    assert!(!text.contains("EINPROGRESS"), "{text}");
    let text = trace_case(&["--success", "-e", "connect"], "connects");
    assert_operations(&text, &[&connect(4, "0")]);
}
