//! Ends of processes and of traces that are easy to lose: see `fixtures/endings.c`.

use std::fs;

use crate::support::{
    Backend, PLAIN_FORK, Running, Tracer, as_user, assert_line, assert_lines_in_order, fixture,
    matching_lines, privileged_shell, shell, trace, under_both, wait_until,
};
use nix::sys::signal::Signal;

under_both!(process_whose_last_thread_is_a_kernel_worker);
fn process_whose_last_thread_is_a_kernel_worker() {
    let script = format!(
        "for i in 0 1 2 3 4 5 6 7 8 9; do {} polling_thread; done; exit 0",
        fixture("endings").display()
    );
    let text = trace(&["-e", "none", "-e", "signal=all"], &["sh", "-c", &script]).text;
    assert_eq!(
        matching_lines(&text, "+++ exited with 3 +++").len(),
        10,
        "{text}"
    );
}

// The fixture makes itself undumpable, which hides its memory from an ordinary user.
under_both!(
    call_for_which_seccomp_kills_the_process_is_shown_once,
    PtraceAsRoot
);
fn call_for_which_seccomp_kills_the_process_is_shown_once() {
    let text = Tracer::launch(
        &["-e", "chdir"],
        &[fixture("endings"), "kill_process".into()],
    )
    .finish()
    .text;
    assert_lines_in_order(
        &text,
        &[
            r#"chdir(filename: "/nonexistent") = ?"#,
            "+++ killed by SIGSYS`*`",
        ],
    );
    assert_eq!(text.matches("chdir(").count(), 1, "{text}");
}

under_both!(call_for_which_seccomp_kills_the_leader_and_a_signal_after_it);
fn call_for_which_seccomp_kills_the_leader_and_a_signal_after_it() {
    let text = Tracer::launch(
        &["-e", "chdir"],
        &[fixture("endings"), "kill_thread".into()],
    )
    .finish()
    .text;
    assert_line(&text, "chdir(`*`) = ?");
    assert_lines_in_order(&text, &["--- SIGTERM `*`", "+++ killed by SIGTERM +++"]);
}

under_both!(call_blocked_since_before_the_attach_passes_a_duration);
fn call_blocked_since_before_the_attach_passes_a_duration() {
    let sleeper = Running::start(as_user("sleep").arg("1000"));
    let pid = sleeper.pid().to_string();
    wait_until("sleep blocks", || {
        fs::read_to_string(format!("/proc/{pid}/syscall"))
            .unwrap()
            .starts_with(&format!("{} ", libc::SYS_clock_nanosleep))
    });
    let tracer = Tracer::attach(&["-p", &pid, "--duration", "20"]);
    std::thread::sleep(std::time::Duration::from_millis(30));
    sleeper.signal(Signal::SIGKILL);
    assert_line(&tracer.finish().text, "clock_nanosleep(`*`) = ?");
}

under_both!(hang_up_keeps_the_summary);
fn hang_up_keeps_the_summary() {
    let tracer = Tracer::launch(&["-s", "-e", "kill"], &["sh", "-c", "kill -HUP $PPID"]).finish();
    tracer.outcome.exits_with(0);
    assert!(tracer.text.contains("kill"), "{}", tracer.text);
}

under_both!(dev_stdout_appends_to_what_the_shell_opened);
fn dev_stdout_appends_to_what_the_shell_opened() {
    let outcome =
        shell("echo old > log; rtrace -o /dev/stdout -e none echo new >> log; cat log").success();
    assert_lines_in_order(&outcome.stdout, &["old", "new", "+++ exited with 0 +++"]);
}

under_both!(lines_stay_whole_in_a_pipe_shared_with_the_command);
fn lines_stay_whole_in_a_pipe_shared_with_the_command() {
    let chatter = "i=0; while [ $i -lt 3000 ]; do echo @; i=$((i+1)); done";
    let outcome = shell(&format!(
        "rtrace -e write sh -c '{chatter}' 2>&1 | (sleep 1; cat)"
    ))
    .success();
    assert_eq!(
        outcome.stdout.lines().filter(|line| *line == "@").count(),
        3000
    );
}

#[test]
fn user_scope_hides_the_signals_and_exits_of_others() {
    let outcome = shell("rtrace -o - -u nobody sh -c '/bin/true; :'").success();
    assert_eq!(outcome.stdout, "");
}

under_both!(fork_that_seccomp_answers_with_zero_is_no_new_child);
fn fork_that_seccomp_answers_with_zero_is_no_new_child() {
    assert_line(
        &trace(&[], &[fixture("endings"), "false_fork".into()]).text,
        &format!("{PLAIN_FORK} = 0"),
    );
}

under_both!(file_moved_out_of_its_bind_mount_gets_no_false_path);
fn file_moved_out_of_its_bind_mount_gets_no_false_path() {
    let script =
        "mkdir a b; : >a/f; mount --bind a b; exec 3<b/f; mv a/f h; rtrace -o - -e read cat <&3";
    // /proc keeps no part of such a path.
    let path = if Backend::current() == Backend::Bpf {
        ".../`*`/h"
    } else {
        "...`/?`"
    };
    let trace = privileged_shell(script).success().stdout;
    assert_line(&trace, &format!("read(fd: 0<{path}>`*`"));
}
