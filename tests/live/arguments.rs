//! Arguments that are awkward to capture, most of them from one run of `fixtures/arguments.c`.

use std::process::Command;
use std::sync::OnceLock;

use crate::support::{
    Backend, assert_line, fixture, json_lines, mark, rtrace, run, scratch, strace, trace,
    under_both, under_ptrace,
};

fn awkward_calls() -> &'static str {
    static TRACES: [OnceLock<String>; 2] = [OnceLock::new(), OnceLock::new()];
    TRACES[usize::from(Backend::current() == Backend::Bpf)]
        .get_or_init(|| trace(&[], &[fixture("arguments")]).text)
}

under_both!(path_in_a_page_that_was_never_touched);
fn path_in_a_page_that_was_never_touched() {
    assert_line(awkward_calls(), &mark("never-touched"));
}

#[test]
fn path_that_was_overwritten_before_it_could_be_read_is_an_address() {
    assert_line(
        awkward_calls(),
        "readlinkat(dfd: CWD, pathname: 0x`*`, bufsiz: 2) = `#`",
    );
}

under_ptrace!(path_is_read_before_the_call_can_overwrite_it);
fn path_is_read_before_the_call_can_overwrite_it() {
    assert_line(
        awkward_calls(),
        r#"readlinkat(dfd: CWD, pathname: "/proc/self/cwd"`*`, bufsiz: 2) = 2"#,
    );
}

under_both!(path_that_ends_before_an_unmapped_page);
fn path_that_ends_before_an_unmapped_page() {
    assert_line(awkward_calls(), &mark("at-the-edge"));
}

under_both!(two_longest_paths_in_one_call);
fn two_longest_paths_in_one_call() {
    let [from, to] = ["a", "b"].map(|letter| letter.repeat(4095));
    assert_line(
        awkward_calls(),
        &format!(
            r#"renameat(olddfd: CWD, oldname: "{from}", newdfd: CWD, newname: "{to}") = -1 ENAMETOOLONG`*`"#
        ),
    );
}

under_both!(abstract_socket_name_with_a_nul_inside);
fn abstract_socket_name_with_a_nul_inside() {
    assert_line(
        awkward_calls(),
        r#"{ .family: LOCAL, path: @`"?in\\(0|x00)side"?` }, addrlen: 10) = -1 ECONNREFUSED`*`"#,
    );
}

under_both!(failed_exec_with_an_empty_argument);
fn failed_exec_with_an_empty_argument() {
    assert_line(
        awkward_calls(),
        r#"execve(filename: "missing", argv: [` ?`"first", "", "third"` ?`]) = -1 ENOENT`*`"#,
    );
}

under_both!(exec_of_literals_in_a_fresh_child);
fn exec_of_literals_in_a_fresh_child() {
    assert_line(
        awkward_calls(),
        r#"execve(filename: "/bin/true", argv: [` ?`"/bin/true", "literal"` ?`]) = 0"#,
    );
}

under_both!(control_characters_in_a_path_and_a_name_are_escaped);
fn control_characters_in_a_path_and_a_name_are_escaped() {
    let escape = r"`\\(33|033|x1b|e)`";
    assert_line(
        awkward_calls(),
        &format!(
            r"a\nb{escape}[1m/`#` {}",
            mark(&format!(r"line\nbreak{escape}[2J"))
        ),
    );
    assert!(!awkward_calls().contains(|c: char| c.is_control() && c != '\n'));
}

under_both!(unknown_syscall);
fn unknown_syscall() {
    assert_line(
        awkward_calls(),
        "syscall_`9999|0x270f`(`*`) = -1 ENOSYS (Function not implemented)",
    );
}

/// Each case of `fixtures/execs.c`, with the line that strace gives for it.
const EXECS: [(&str, &str); 6] = [
    (
        "empty",
        r#"execveat(30, "", ["first", "second"], `#` /* 0 vars */, AT_EMPTY_PATH) = 0"#,
    ),
    (
        "relative",
        r#"execveat(30, "true", ["first", "second"], `#` /* 0 vars */, 0) = 0"#,
    ),
    (
        "absolute",
        r#"execveat(30, "/bin/true", ["first", "second"], `#` /* 0 vars */, 0) = 0"#,
    ),
    (
        "script",
        r#"execveat(30, "script", ["first", "second"], `#` /* 0 vars */, 0) = 0"#,
    ),
    (
        "bad-words",
        r#"execveat(AT_FDCWD, "/bin", 0x8, 0x10, 0) = -1 `E.*`"#,
    ),
    (
        "bad-path",
        "execveat(AT_FDCWD, 0x8, NULL, NULL, 0) = -1 EFAULT (Bad address)",
    ),
];

fn trace_exec(case: &str, flags: &[&str]) -> String {
    let flags = [&["--format", "strace", "-e", "execveat"], flags].concat();
    trace(&flags, &[fixture("execs").as_os_str(), case.as_ref()]).text
}

under_both!(an_exec_below_a_descriptor_shows_the_path_that_it_was_given);
fn an_exec_below_a_descriptor_shows_the_path_that_it_was_given() {
    for (case, line) in &EXECS[..4] {
        assert_line(&trace_exec(case, &[]), line);
    }
    assert_line(&trace_exec("empty", &["-P", "/bin/true"]), EXECS[0].1);
    assert_line(&trace_exec("relative", &["-P", "/bin"]), EXECS[1].1);
}

under_both!(a_failed_exec_borrows_nothing_from_the_exec_before_it);
fn a_failed_exec_borrows_nothing_from_the_exec_before_it() {
    for (case, line) in &EXECS[4..] {
        assert_line(&trace_exec(case, &[]), line);
        assert_line(&trace_exec(case, &["-e", "execve", "--failure"]), line);
    }
}

under_both!(an_exec_with_no_words_does_not_show_the_one_that_the_kernel_adds);
fn an_exec_with_no_words_does_not_show_the_one_that_the_kernel_adds() {
    // The list lies in a page that was never touched, which only ptrace can read.
    let words = if Backend::current() == Backend::Bpf {
        "`#`"
    } else {
        "[]"
    };
    assert_line(
        &trace_exec("no-words", &[]),
        &format!(r#"execveat(AT_FDCWD, "/bin/true", {words}, NULL, 0) = 0"#),
    );
}

#[test]
fn strace_gives_the_lines_that_are_expected_of_execs() {
    let Some(strace) = strace() else { return };
    for (case, line) in EXECS {
        let directory = scratch();
        let mut command = Command::new(&strace);
        command.current_dir(&directory).args(["-e", "execveat"]);
        assert_line(
            &run(command.arg(fixture("execs")).arg(case))
                .success()
                .stderr,
            line,
        );
    }
}

under_both!(paths_in_a_chroot_match_by_both_of_their_names, PtraceAsRoot);
fn paths_in_a_chroot_match_by_both_of_their_names() {
    let traced = |flags: &[&str]| {
        let directory = scratch();
        let mut command = rtrace();
        command
            .current_dir(&directory)
            .args(["-e", "*truncate"])
            .args(flags);
        (run(command.arg(fixture("jailed"))).success(), directory)
    };
    // Each call has a length of its own.
    let lengths = |text: &str| -> Vec<u64> {
        let calls = json_lines(text);
        calls
            .iter()
            .filter_map(|call| call["args"]["length"].as_u64())
            .collect()
    };
    let (_, recorded) = traced(&["--record", "run"]);
    for (path, expected) in [
        ("jail", &[2, 4, 6, 7, 8, 9, 10][..]),
        ("jail/in", &[2, 4, 6, 7, 8, 10]),
        ("/in", &[4, 6, 7, 8, 10]),
        ("out", &[1, 3, 5]),
        ("jail/out", &[9]),
    ] {
        let flags = ["--json", "-o", "-", "-P", path];
        assert_eq!(lengths(&traced(&flags).0.stdout), expected, "{path}");
        let replayed = run(rtrace()
            .current_dir(&recorded)
            .args(["-i", "run"])
            .args(flags));
        assert_eq!(lengths(&replayed.success().stdout), expected, "{path}");
    }
}
