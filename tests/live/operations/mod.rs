//! Work that finishes apart from any syscall: io_uring's requests, and the outcomes of connects.

mod connects;
mod programs;
mod reports;
mod requests;

use crate::support::{fixture, trace, unpadded};

/// The trace of one case of `fixtures/operations.c`.
fn trace_case(flags: &[&str], case: &str) -> String {
    trace(flags, &[fixture("operations").to_str().unwrap(), case]).text
}

/// Requires exactly these operations, in this order. `DIR` stands for the scratch directory.
#[track_caller]
fn assert_operations(text: &str, expected: &[&str]) {
    let is_operation = |line: &&str| line.contains(" [io_uring] ") || line.contains(" [async] ");
    let lines: Vec<_> = text.lines().filter(is_operation).map(unpadded).collect();
    assert_eq!(lines.len(), expected.len(), "{}", lines.join("\n"));
    for (line, expected) in lines.iter().zip(expected) {
        let expected = expected.replace("DIR", "/`[^>]*`");
        crate::support::assert_line(line, &format!("] {expected}"));
    }
}
