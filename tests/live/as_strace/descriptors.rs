//! What `-y` says of a descriptor, and which calls `-P` selects.

use super::assert_same;
use crate::support::{fixture, under_both};

fn lines(options: &[&str]) -> String {
    let program = fixture("touching");
    let line = |options| format!("strace -a0 {options} {}\n", program.display());
    options.iter().map(line).collect()
}

under_both!(one_y_gives_links_and_two_give_details, PtraceAsRoot);
fn one_y_gives_links_and_two_give_details() {
    assert_same(
        &lines(&["-e fsync -y", "-e fsync -yy"]),
        &[
            "<socket:[INODE]>",
            "<UNIX-STREAM:[INODE]>",
            "</dev/null>",
            "</dev/null<char 1:3>>",
        ],
    );
}

under_both!(paths_match_as_text_and_by_descriptor, PtraceAsRoot);
fn paths_match_as_text_and_by_descriptor() {
    assert_same(
        &lines(&[
            "-qqq -e '!fsync' -P file",
            "-e '!fsync' -P file",
            "-e trace-fds=20",
        ]),
        &[
            "ppoll([{fd=20",
            "pselect6(21, [20]",
            "openat(20, \"/missing\"",
            "+++ exited with 0",
        ],
    );
}
