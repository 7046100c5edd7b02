//! Each command of the cookbook, as it stands there.

use std::fs;

use crate::support::{assert_line, fixture, matching_lines, repository, shell, under_both};

/// What `command` prints after `setup`, with single spaces, and `.` for the directory it ran in.
fn answer(setup: &str, command: &str) -> String {
    let cookbook = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    assert!(cookbook.contains(command), "not in the cookbook: {command}");
    let tidy = r#"tr -s ' ' | sed "s|$(pwd -P)|.|g""#;
    shell(&format!("{setup}\n{{ {command}\n}} 2>&1 | {tidy}"))
        .success()
        .stdout
}

fn program(script: &str) -> String {
    format!("cat >program <<'END'\n#!/bin/sh\n{script}\nEND\nchmod +x program")
}

fn moving() -> String {
    format!("cp {} program", fixture("moving").display())
}

under_both!(files_that_git_did_not_find);
fn files_that_git_did_not_find() {
    let setup =
        "export HOME=$PWD; git init -q --template=; touch .gitignore; mkdir sub; touch sub/a";
    let text = answer(setup, "rtrace --errno ENOENT --by path git status");
    for missing in ["./.gitconfig", "./.git/index", "./.git/packed-refs"] {
        assert_line(&text, &format!(" 0 0 {missing}"));
    }
    for found in [" ./.git/HEAD", " ./.git/config", " ./.gitignore"] {
        assert!(matching_lines(&text, found).is_empty(), "{text}");
    }
}

under_both!(files_read_most);
fn files_read_most() {
    let text = answer(&moving(), "rtrace --by path ./program");
    let first_row = text
        .lines()
        .skip_while(|line| !line.contains("---"))
        .nth(1)
        .unwrap();
    assert!(first_row.ends_with(" 7654321 0 ./big"), "{text}");
    assert_line(&text, " 1000 0 ./small");
    assert_line(&text, " 0 7654000 ./copy");
    assert_line(&text, " 4000 4025 (not a file)");
}

under_both!(bytes_read_per_file_with_jq);
fn bytes_read_per_file_with_jq() {
    let command = r#"rtrace --json -o - ./program | jq -n 'reduce (inputs | select(.ret > 0 and (.name | IN("read", "pread64", "readv", "preadv", "preadv2", "sendfile", "splice", "copy_file_range")))) as $c ({}; .[$c.fds[$c.args | .in_fd // .fd_in // .fd | tostring] // "(not a file)" | tostring] += $c.ret)'"#;
    let bytes: serde_json::Value = serde_json::from_str(&answer(&moving(), command)).unwrap();
    assert_eq!([&bytes["./big"], &bytes["./small"]], [7_654_321, 1000]);
}

under_both!(calls_over_100_ms);
fn calls_over_100_ms() {
    let text = answer(
        &program("sleep 0.001; exec sleep 0.3"),
        "rtrace --duration 100 ./program",
    );
    assert_line(
        &text,
        "clock_nanosleep(rqtp: { .tv_sec: 0, .tv_nsec: 300000000 }`*`",
    );
    // On a loaded machine any call may take that long.
    for line in text.lines() {
        let millis = line.split(['(', 'm']).nth(1).unwrap().trim();
        assert!(
            millis.is_empty() || millis.parse::<f64>().unwrap() >= 100.0,
            "{line}"
        );
    }
}

under_both!(where_a_process_hangs);
fn where_a_process_hangs() {
    let setup = r#"mkfifo pipe; cat pipe & PID=$!
        until grep -q '^257 ' /proc/$PID/syscall && grep -q 'wait_for_partner\|fifo_open' /proc/$PID/wchan; do sleep 0.01; done
        rtrace() { "$RTRACE" "$@" true; kill $PID; }"#;
    let text = answer(setup, "rtrace -k -p $PID");
    assert_line(
        &text,
        r#"cat/`#` openat(dfd: CWD, filename: "pipe", flags: RDONLY) ..."#,
    );
    assert_line(&text, "__libc_start_main`*`");
}

under_both!(the_longest_step_of_make);
fn the_longest_step_of_make() {
    // The slow step cannot end before the others have, however loaded the machine is.
    let setup = r"printf 'all: slow b\nslow:\n\t@flock lock ./await b\na:\n\t@touch a\nb: a\n\t@touch b\n' >Makefile
        printf '#!/bin/sh\nuntil [ -e b ]; do sleep 0.05; done; sleep 1' >await; chmod +x await; unset MAKEFLAGS";
    let tree = answer(setup, "rtrace --tree make -j2");
    for step in ["make -j2", "flock lock ./await b", "touch a", "touch b"] {
        assert_line(&tree, &format!(" `#` 0 {step}"));
    }
    assert!(!tree.contains("execve"), "{tree}");
    let sorted = answer(setup, "rtrace --tree -o - make -j2 | sort -k2 -nr | head");
    let longest: Vec<_> = sorted.lines().take(2).collect();
    assert!(
        longest[0].ends_with("make -j2") && longest[1].ends_with("./await b"),
        "{sorted}"
    );
}

under_both!(what_touched_a_directory);
fn what_touched_a_directory() {
    let script = "echo x >data/a; echo y >database; cd data; mv a ../moved; cd ..; cat moved data/none 2>&- >&-; true";
    let text = answer(
        &format!("mkdir data; {}", program(script)),
        "rtrace -P data ./program",
    );
    assert_line(
        &text,
        r#"program/`#` write(fd: 1<./data/a>, buf: "x\n", count: 2) = 2"#,
    );
    assert_line(&text, r#"program/`#` chdir(filename: "./data") = 0"#);
    assert_line(&text, r#"mv/`#` rename`*`"a"`*`"../moved"`*` = 0"#);
    assert!(
        !text.contains("database") && !text.contains("\"moved\"") && !text.contains("libc"),
        "{text}"
    );
}

#[test]
fn recorded_by_root_and_studied_by_a_user() {
    let setup = format!(
        r#"{}
        cp "$RTRACE" .
        sudo() {{ shift; SUDO_UID=65534 SUDO_GID=65534 "$RTRACE" "$@"; }}
        rtrace() {{ as_nobody ./rtrace "$@"; }}"#,
        moving()
    );
    let text = answer(
        &setup,
        "sudo rtrace --record run.rtrace ./program\nrtrace -i run.rtrace --by path",
    );
    assert_line(&text, " 7654321 0 ./big");
}
