//! The reference lines, from the real programs.

use crate::support::{assert_line, assert_lines_in_order, program, shell, trace};

const FIRST: &str = r"`^     0\.000 \([ 0-9]+\.[0-9]{3} ms\)`: ";

#[test]
fn mv() {
    let text = shell("touch 123456; rtrace -o - -e 'rename*' mv 123456 987654")
        .success()
        .stdout;
    let call = r#"renameat2(olddfd: CWD, oldname: "123456", newdfd: CWD, newname: "987654", flags: NOREPLACE) = 0"#;
    assert_line(&text, &format!("{FIRST}mv/`#` {call}"));
}

#[test]
fn sleep() {
    let text = trace(&["-e", "*nanosleep"], &["sleep", "1.234567890"]).text;
    let call = "clock_nanosleep(rqtp: { .tv_sec: 1, .tv_nsec: `23456789[01]` }, rmtp: `0x7[0-9a-f]{11}`) = 0";
    assert_line(&text, &format!("{FIRST}sleep/`#` {call}"));
    let duration = text.split(['(', 'm']).nth(1).unwrap().trim();
    assert!(duration.parse::<f64>().unwrap() >= 1234.567, "{text}");
}

#[test]
fn perf_stat() {
    let Some(_) = program("perf") else { return };
    let text = trace(
        &["-e", "perf_event_open"],
        &["perf", "stat", "-e", "cpu-clock", "true"],
    )
    .text;
    let call = "perf/`#` perf_event_open(attr_uptr: { type: 1 (software), size: `#`, \
        config: 0 (PERF_COUNT_SW_CPU_CLOCK), sample_type: IDENTIFIER, \
        read_format: TOTAL_TIME_ENABLED|TOTAL_TIME_RUNNING, disabled: 1, inherit: 1, enable_on_exec: 1\
        `(, exclude_guest: 1)?` }, pid: `#` (`perf|perf-exec`), cpu: -1, group_fd: -1, flags: FD_CLOEXEC) = 3";
    assert_line(&text, call);
}

#[test]
fn ping() {
    let Some(_) = program("ping") else { return };
    let text = trace(&["-e", "connect*"], &["ping", "-c1", "127.0.0.1"]).text;
    let call = "connect(fd: `#`, uservaddr: { .family: INET, port: 1025, addr: 127.0.0.1 }, addrlen: 16) = 0";
    assert_line(&text, &format!("{FIRST}ping/`#` {call}"));
}

#[test]
fn every_path_in_every_child_from_the_first_exec() {
    let script = "git init -q; git status; python3 -c pass";
    let text = trace(&["--strsize", "64"], &["sh", "-c", script]).text;
    let first =
        format!(r#"{FIRST}`*`execve(filename: "`*`/sh", argv: [`*`"sh", "-c", "{script}"`*`) = 0"#);
    assert_line(text.lines().next().unwrap(), &first);
    let expected = [
        r#"execve(`*`"git", "status"`*`) = 0"#,
        r#"git/`#` `*`".git/HEAD"`*`"#,
        r#"execve(`*`"-c", "pass"`*`) = 0"#,
    ];
    assert_lines_in_order(&text, &expected);
    let unread: Vec<_> = text
        .lines()
        .filter(|line| line.contains("name: 0x") && !line.contains("uname("))
        .collect();
    assert!(unread.is_empty(), "{unread:#?}");
}
