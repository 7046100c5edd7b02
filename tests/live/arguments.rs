//! Arguments that are awkward to capture, all from one run of `fixtures/arguments.c`.

use std::sync::LazyLock;

use crate::support::{assert_line, fixture, mark, trace};

static TRACE: LazyLock<String> = LazyLock::new(|| trace(&[], &[fixture("arguments")]).text);

#[test]
fn path_in_a_page_that_was_never_touched() {
    assert_line(&TRACE, &mark("never-touched"));
}

#[test]
fn path_that_was_overwritten_before_it_could_be_read_is_an_address() {
    assert_line(&TRACE, "readlink(path: 0x`*`, bufsiz: 2) = `#`");
}

#[test]
fn path_that_ends_before_an_unmapped_page() {
    assert_line(&TRACE, &mark("at-the-edge"));
}

#[test]
fn two_longest_paths_in_one_call() {
    let [from, to] = ["a", "b"].map(|letter| letter.repeat(4095));
    assert_line(
        &TRACE,
        &format!(r#"rename(oldname: "{from}", newname: "{to}") = -1 ENAMETOOLONG`*`"#),
    );
}

#[test]
fn abstract_socket_name_with_a_nul_inside() {
    assert_line(
        &TRACE,
        r#"{ .family: LOCAL, path: @`"?in\\(0|x00)side"?` }, addrlen: 10) = -1 ECONNREFUSED`*`"#,
    );
}

#[test]
fn failed_exec_with_an_empty_argument() {
    assert_line(
        &TRACE,
        r#"execve(filename: "missing", argv: [` ?`"first", "", "third"` ?`]) = -1 ENOENT`*`"#,
    );
}

#[test]
fn exec_of_literals_in_a_fresh_child() {
    assert_line(
        &TRACE,
        r#"execve(filename: "/bin/true", argv: [` ?`"/bin/true", "literal"` ?`]) = 0"#,
    );
}

#[test]
fn control_characters_in_a_path_and_a_name_are_escaped() {
    let escape = r"`\\(33|033|x1b|e)`";
    assert_line(
        &TRACE,
        &format!(
            r"a\nb{escape}[1m/`#` {}",
            mark(&format!(r"line\nbreak{escape}[2J"))
        ),
    );
    assert!(!TRACE.contains(|c: char| c.is_control() && c != '\n'));
}

#[test]
fn unknown_syscall() {
    assert_line(
        &TRACE,
        "syscall_`9999|0x270f`(`*`) = -1 ENOSYS (Function not implemented)",
    );
}
