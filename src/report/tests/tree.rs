//! The tree of processes.

use super::*;

#[test]
fn the_tree() {
    let text = print(Options {
        tree: true,
        ..Options::default()
    });
    let expected = [
        r#"      0.000       8.000           ?        7  9         sh "a b""#,
        r#"      2.000       1.000       0.750        8  SIGSEGV     cc -cut..."#,
        r#"LOST 12 calls"#,
    ];
    assert_eq!(Vec::from_iter(text.lines().skip(2).take(3)), expected);
}

#[test]
fn a_child_that_is_found_before_its_parent_still_hangs_under_it() {
    let mut stream = Stream::default();
    for (pid, parent_pid) in [(5, 900), (900, 1)] {
        let task = TaskBody {
            parent_pid,
            ..TaskBody::default()
        };
        stream.push(kind::TASK, flag::SNAPSHOT, pid, 0, &[bytes_of(&task)]);
    }
    let text = print_stream(
        &stream.bytes,
        Options {
            tree: true,
            ..Options::default()
        },
    );
    let rows: Vec<_> = text.lines().skip(2).map(|row| &row[41..]).collect();
    assert_eq!(
        rows,
        [r"900  running   [a;\33]", r"  5  running     [a;\33]"]
    );
}
