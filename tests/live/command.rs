//! The launched command: its descriptors are its own, and what happens if it cannot be executed.

use crate::support::{assert_line, shell};

/// Goes on until the test has seen what it waits for.
const LINGER: &str = "until [ -e seen ]; do sleep 0.05; done";

#[test]
fn reader_gets_end_of_file_when_the_command_closes_its_end() {
    for (fd, redirection) in [(1, ""), (7, "7>&1 >/dev/null")] {
        let script = format!(
            r#""$RTRACE" -o trace sh -c 'echo words >&{fd}; exec {fd}>&-; {LINGER}' {redirection} |
                {{ timeout 30 cat || echo no end; touch seen; }}"#
        );
        assert_eq!(shell(&script).success().stdout, "words\n", "{fd}");
    }
}

#[test]
fn writer_gets_an_error_when_the_command_closes_its_input() {
    let script = format!(
        r#"{{ timeout 30 yes || echo $? >status; touch seen; }} |
            "$RTRACE" -o trace sh -c 'exec <&-; {LINGER}'
        cat status"#
    );
    let by_sigpipe = 128 + libc::SIGPIPE;
    assert_eq!(shell(&script).success().stdout, format!("{by_sigpipe}\n"));
}

#[test]
fn output_may_be_an_inherited_descriptor() {
    let script = r#"
        rtrace -o /dev/fd/7 "$MARK" here 7>&1 >/dev/null | grep -c 'chdir.*here'
        rtrace -o /dev/stdout "$MARK" here | grep -c 'chdir.*here'
        rtrace -o >(grep -c 'chdir.*here') "$MARK" here | cat"#;
    assert_eq!(shell(script).success().stdout, "1\n1\n1\n");
}

/// Each makes a `./program` that is found, and that the kernel then refuses.
const REFUSED: [(&str, i32, &str); 7] = [
    (
        r"printf '#!/bin/sh\r\necho\r\n' >program",
        127,
        r"its #! interpreter '/bin/sh\r' is missing, because the script has Windows (CRLF) line endings`*`",
    ),
    (
        "echo '#! /no/python -u' >program",
        127,
        "its #! interpreter '/no/python' is missing",
    ),
    (
        "sed 's,/ld-linux,/no-linux,' /bin/true >program",
        127,
        "its ELF loader '`*`/no-linux`*`' is missing",
    ),
    (
        "echo '#!/no/python' >inner; chmod +x inner; echo '#!./inner' >program",
        127,
        "the #! interpreter '/no/python' of './inner' is missing",
    ),
    (
        "touch plain; echo '#!./plain' >program",
        126,
        "its #! interpreter './plain' cannot run: Permission denied",
    ),
    (
        "cp /bin/true program; exec 7>>program",
        126,
        "Text file busy",
    ),
    (
        "cp /bin/true program; flags='--run-as 65534:65534'",
        126,
        "Permission denied",
    ),
];

#[test]
fn refusal_names_its_cause() {
    for (setup, status, cause) in REFUSED {
        let script = format!("{setup}; chmod 700 program; rtrace ${{flags-}} -o trace ./program");
        let outcome = shell(&script).exits_with(status);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        assert_line(
            &outcome.stderr,
            &format!("rtrace: cannot run './program': {cause}"),
        );
    }
}

#[test]
fn refusal_leaves_an_older_output_as_it_was() {
    for (setup, status, _) in [REFUSED[0], REFUSED[5], REFUSED[6]] {
        let script = format!(
            "{setup}; chmod 700 program; echo precious >old
            for flag in -o --record; do
                rtrace ${{flags-}} $flag old ./program || echo $?; cat old
            done"
        );
        assert_eq!(
            shell(&script).success().stdout,
            format!("{status}\nprecious\n").repeat(2)
        );
    }
}

#[test]
fn older_output_is_replaced_even_by_an_empty_trace() {
    let script = "echo stale >old; rtrace --errno EDOM -o old true; cat old";
    assert_eq!(shell(script).success().stdout, "");
}
