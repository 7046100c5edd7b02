//! Reports on terminals of several widths.

use super::*;
use crate::report::write::screen::TerminalWidth;

fn on(width: TerminalWidth, options: Options) -> String {
    print(Options {
        terminal: Some(width),
        ..options
    })
}

#[test]
fn a_terminal_that_is_wide_or_of_no_known_width_changes_nothing() {
    for options in [Options::default(), summary(GroupBy::Thread, Format::Perf)] {
        for width in [(|| Some(200)) as TerminalWidth, || None] {
            assert_eq!(on(width, options.clone()), print(options.clone()));
        }
    }
}

#[test]
fn only_the_perf_format_has_its_lines_fitted() {
    for format in [Format::Strace, Format::Json, Format::Perfetto] {
        assert_eq!(on(|| Some(20), in_format(format)), print(in_format(format)));
    }
    let text = on(|| Some(72), Options::default());
    for rows in [
        "( 1.000 ms): a;\\33/7 close(fd: 9)                    = 0\n",
        "( 3.000 ms): a;\\33/7 close(fd: 9)\n                                        = -1 EBADF (Bad file descriptor)\n",
    ] {
        assert!(text.contains(rows), "{text}");
    }
}

#[test]
fn a_summary_narrows_its_columns_and_then_drops_the_least_useful() {
    let table = |width| {
        let text = on(width, summary(GroupBy::Syscall, Format::Perf));
        assert!(
            text.lines().all(|line| Some(line.len()) <= width()),
            "{text}"
        );
        let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        [3, 6].map(|row| words(text.lines().nth(row).unwrap()))
    };
    assert_eq!(
        table(|| Some(80)),
        [
            "syscall calls errors total min avg max stddev p50 p99",
            "close 2 1 4.000 1.000 2.000 3.000 50.00% 1.000 3.000"
        ]
    );
    assert_eq!(
        table(|| Some(54)),
        [
            "syscall calls errors total avg max p99",
            "close 2 1 4.000 2.000 3.000 3.000"
        ]
    );
    assert_eq!(
        table(|| Some(35)),
        ["syscall calls errors total", "close 2 1 4.000"]
    );
}
