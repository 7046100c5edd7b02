//! Bad input gets one clear line and the right status, and the command is not started.

use crate::support::{assert_line, shell};

/// Runs `script`, in which `$CMD` is a command that must not start.
#[track_caller]
fn assert_refused(script: &str, status: i32, message: &str) {
    let outcome = shell(&format!("CMD='echo started'\n{script}")).exits_with(status);
    assert!(
        outcome.stdout.is_empty() && outcome.stderr.lines().count() == 1,
        "{outcome}"
    );
    assert!(outcome.stderr.starts_with("rtrace: "), "{outcome}");
    assert_line(&outcome.stderr, &format!("{message}`*`"));
}

#[test]
fn no_target() {
    let outcome = shell("rtrace -e openat").exits_with(2);
    assert!(outcome.stderr.contains("-p"), "{outcome}");
}

#[test]
fn unknown_flag() {
    let outcome = shell("rtrace --frobnicate echo started").exits_with(2);
    assert!(
        outcome.stdout.is_empty() && outcome.stderr.contains("--frobnicate"),
        "{outcome}"
    );
}

#[test]
fn unknown_syscall_suggests_the_nearest() {
    assert_refused("rtrace -e opnat $CMD", 2, "'opnat'`*`'openat'");
}

#[test]
fn glob_that_the_shell_expanded_mentions_quoting() {
    assert_refused(
        "touch connect.c; rtrace -e connect* $CMD",
        2,
        "connect.c`*`quot",
    );
}

#[test]
fn unknown_class() {
    assert_refused("rtrace -e %fiel $CMD", 2, "fiel");
}

#[test]
fn bad_regex() {
    assert_refused("rtrace -e '/open(' $CMD", 2, "open(");
}

#[test]
fn straces_habit_for_string_size() {
    assert_refused("rtrace -s 200 $CMD", 2, "--strsize");
    assert_refused("rtrace -s200 $CMD", 2, "--strsize");
}

#[test]
fn other_habits_from_strace() {
    assert_refused("rtrace -tt $CMD", 2, "use -T");
    assert_refused("rtrace -t $CMD", 2, "use -T");
    assert_refused("rtrace -C $CMD", 2, "use -S");
    assert_refused("rtrace --syscall-limit=3 $CMD", 2, "--max-events");
    assert_refused("rtrace -o '|cat' $CMD", 2, "-o - |");
}

#[test]
fn compressed_recording() {
    assert_refused("echo | gzip >run.gz; rtrace -i run.gz", 125, "zcat");
}

#[test]
fn unknown_user() {
    assert_refused("rtrace --run-as no-such-user $CMD", 2, "no-such-user");
}

#[test]
fn no_such_process() {
    assert_refused("rtrace -p 31999", 125, "31999");
}

#[test]
fn no_such_command() {
    assert_refused("rtrace no-such-command", 127, "no-such-command");
    assert_refused("rtrace ./no-such-file", 127, "no-such-file");
}

#[test]
fn command_that_cannot_run() {
    assert_refused("touch plain; rtrace ./plain", 126, "plain");
    assert_refused("mkdir folder; rtrace ./folder", 126, "folder");
}

#[test]
fn output_that_cannot_be_opened() {
    assert_refused("rtrace -o missing/trace $CMD", 125, "missing/trace");
}

#[test]
fn no_privilege() {
    assert_refused(r#"cp "$RTRACE" .; as_nobody ./rtrace $CMD"#, 125, "sudo");
}

#[test]
fn no_btf() {
    assert_refused(
        "mount -t tmpfs empty /sys/kernel/btf; rtrace $CMD",
        125,
        "BTF",
    );
}
