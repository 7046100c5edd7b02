//! The lines of the perf and strace formats.

use super::*;

#[test]
fn perf_lines() {
    let expected = [
        r"         ? (         ): a;\33/7 getpid()                                                              = 7",
        r"     0.000 ( 1.000 ms): a;\33/7 close(fd: 9)                                                          = 0",
        r"     2.000 (         ): a;\33/8 +++ killed by SIGSEGV (core dumped) +++",
        r"     2.000 (         ): a;\33/7 close(fd: 9) ...",
        r"     2.000 ( 3.000 ms): a;\33/7 close(fd: 9)                                                          = -1 EBADF (Bad file descriptor)",
        r"LOST 12 calls",
        r"POSSIBLE LOSS: 1 tasks not followed",
        r"     6.000 (         ): a;\33/7 exit_group(error_code: 9)                                             = ?",
        r"     7.000 (         ): a;\33/7 +++ exited with 9 +++",
    ];
    assert_eq!(Vec::from_iter(print(Options::default()).lines()), expected);
}

#[test]
fn strace_lines_with_a_stack_that_is_cut() {
    let text = print(Options {
        stacks: true,
        max_stack: 1,
        ..in_format(Format::Strace)
    });
    let expected = "7     close(9)                          = 0\n > ? /lib/c.so+0x1f\n > [stack cut: --max-stack reached]\n8     +++ killed by SIGSEGV (core dumped) +++\n";
    assert!(text.contains(expected), "{text}");
}

/// The lines under `-e close`, from the id on.
fn lines_under_a_selection(stream: &Stream) -> Vec<String> {
    let options = Options {
        selection: crate::select::Selection::parse(&["close".into()]).unwrap(),
        ..Options::default()
    };
    let text = print_stream(&stream.bytes, options);
    let start = |line: &str| {
        let words = line.split_once('/').unwrap().1.split(' ');
        Vec::from_iter(words.take(3)).join(" ")
    };
    text.lines().map(start).collect()
}

#[test]
fn a_reused_pid_does_not_inherit_the_calls_of_its_last_owner() {
    for exit_is_lost in [false, true] {
        let mut stream = Stream::default();
        stream.process(7, 1, MS, b"a\0");
        stream.call(kind::CALL, 0, CLOSE, 0, [MS, MS]);
        let mut expected = vec!["7 close(fd: 9)"];
        if !exit_is_lost {
            stream.exit(7, MS, 0);
            expected.push("7 +++ exited");
        }
        stream.process(7, 1, MS, b"b\0");
        stream.exit(7, MS, 0);
        assert_eq!(lines_under_a_selection(&stream), expected);
    }
}

#[test]
fn a_fatal_signal_shows_once_even_if_it_comes_before_the_first_call() {
    let mut info = [0; 48];
    info[0] = libc::SIGTERM as u8;
    for signal_comes_again in [false, true] {
        let mut stream = Stream::default();
        stream.push(kind::SIGNAL, 0, 7, MS, &[&info]);
        stream.call(kind::CALL, flag::NO_RETURN, CLOSE, 0, [MS, MS]);
        if signal_comes_again {
            stream.push(kind::SIGNAL, 0, 7, MS, &[&info]);
        }
        stream.exit(7, MS, libc::SIGTERM);
        assert_eq!(
            lines_under_a_selection(&stream),
            ["7 close(fd: 9)", "7 --- SIGTERM", "7 +++ killed"]
        );
    }
}
