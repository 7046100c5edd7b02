//! What stands in the way of ptrace is named.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use super::assert_refused;
use crate::support::{
    Running, Trace, Tracer, as_user, assert_line, assert_lines_in_order, cannot_run, fixture, mark,
    privileged_shell, rtrace, run, scratch, shell, trace, under_ptrace,
};

under_ptrace!(a_seccomp_profile_that_denies_ptrace);
fn a_seccomp_profile_that_denies_ptrace() {
    let confined = format!(r#"{:?} {} "$RTRACE""#, fixture("sandbox"), libc::SYS_ptrace);
    for arguments in ["echo ran", "--backend auto echo ran", "-p $!"] {
        assert_refused(
            shell(&format!("sleep 1000 & {confined} {arguments}")),
            "seccomp",
        );
    }
    let outcome = shell(&format!("{confined} --backend auto --check"));
    assert_ne!(outcome.status, 0, "{outcome}");
    assert_line(&outcome.stdout, "` no .*`seccomp`*`");
}

under_ptrace!(a_seccomp_profile_that_denies_only_the_quick_way_to_read_memory);
fn a_seccomp_profile_that_denies_only_the_quick_way_to_read_memory() {
    let arguments = fixture("arguments");
    let (sandbox, call) = (fixture("sandbox"), libc::SYS_process_vm_readv);
    let outcome = shell(&format!(
        r#"{sandbox:?} {call} "$RTRACE" -o - {arguments:?}"#
    ));
    let text = outcome.success().stdout;
    assert_lines_in_order(&text, &[&mark("never-touched"), &mark("at-the-edge")]);
}

under_ptrace!(an_undumpable_process_is_said_to_hide_its_arguments);
fn an_undumpable_process_is_said_to_hide_its_arguments() {
    let command = [fixture("endings"), "kill_process".into()];
    let Trace { text, outcome } = Tracer::launch(&["-e", "chdir"], &command).finish();
    assert_lines_in_order(
        &text,
        &["chdir(filename: `#`) = ?", "+++ killed by SIGSYS`*`"],
    );
    assert_eq!(text.matches("chdir(").count(), 1, "{text}");
    assert_line(&outcome.stderr, "rtrace: `*`undumpable`*`");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

/// Perl that makes its process undumpable.
fn undumpable() -> String {
    format!("syscall({}, {}, 0)", libc::SYS_prctl, libc::PR_SET_DUMPABLE)
}

under_ptrace!(an_undumpable_process_is_said_to_hide_its_descriptors);
fn an_undumpable_process_is_said_to_hide_its_descriptors() {
    let work = format!(
        "open F, '/dev/null'; {}; syscall({}, fileno F)",
        undumpable(),
        libc::SYS_fsync
    );
    let traced = trace(&["-e", "fsync", "-P", "/dev/null"], &["perl", "-e", &work]);
    assert_line(&traced.outcome.stderr, "rtrace: `*`undumpable`*`");
}

under_ptrace!(a_task_that_proc_hides_is_mentioned_and_shown_after_its_exec);
fn a_task_that_proc_hides_is_mentioned_and_shown_after_its_exec() {
    let outcome = privileged_shell(&format!(
        r#"mount -t proc -o hidepid=2 proc /proc
        setpriv --bounding-set=-all --inh-caps=-all "$RTRACE" -e chdir -o - \
            perl -e '{}; fork or exec $ENV{{MARK}}, "found"; wait'"#,
        undumpable()
    ))
    .success();
    assert_line(&outcome.stderr, "rtrace: `*`/proc hides it`*`");
    assert_line(&outcome.stdout, &mark("found"));
}

under_ptrace!(a_child_that_is_not_followed_is_free_for_its_parent_to_trace_at_once);
fn a_child_that_is_not_followed_is_free_for_its_parent_to_trace_at_once() {
    let work = format!(
        "for (1..200) {{ $c = fork or sleep 1000; $n += !syscall({}, {}, $c, 0, 0); kill 9, $c; wait }} print $n",
        libc::SYS_ptrace,
        libc::PTRACE_SEIZE
    );
    let traced = trace(&["--no-inherit", "-e", "none"], &["perl", "-e", &work]);
    assert_eq!(traced.outcome.stdout, "200");
}

under_ptrace!(a_process_that_is_already_traced);
fn a_process_that_is_already_traced() {
    let script = "sleep 1000 & target=$!; start_tracing -o trace -p $target; rtrace -p $target";
    assert_refused(shell(script), "already traced by `.*rtrace.*`");
}

under_ptrace!(a_command_that_the_tracer_of_rtrace_takes_first);
fn a_command_that_the_tracer_of_rtrace_takes_first() {
    assert_refused(
        shell(r#"rtrace -o outer "$RTRACE" echo ran"#),
        "already traced",
    );
}

under_ptrace!(a_process_of_another_user);
fn a_process_of_another_user() {
    let target = Running::start(Command::new("sleep").arg("1000"));
    let outcome = run(rtrace().args(["-p", &target.pid().to_string()]));
    assert_refused(outcome, "`another user|belongs to`");
}

under_ptrace!(a_setuid_program_loses_its_privilege_and_rtrace_says_so);
fn a_setuid_program_loses_its_privilege_and_rtrace_says_so() {
    let directory = scratch();
    let program = directory.path().join("privileged");
    let id = program.to_str().unwrap();
    run(Command::new("cp").args(["/usr/bin/id", id])).success();
    chown(id, Some(54321), None).unwrap();
    fs::set_permissions(id, fs::Permissions::from_mode(0o4755)).unwrap();
    if run(as_user(id).arg("-u")).success().stdout != "54321\n" {
        return cannot_run("setuid has no effect in the temporary directory");
    }
    for command in [
        &[id, "-u"][..],
        &["sh", "-c", &format!("{id} >/dev/null; {id} -u")],
    ] {
        let traced = trace(&["-e", "write"], command);
        assert_eq!(traced.outcome.stdout, "65534\n");
        assert_line(
            &traced.text,
            r#"write(fd: 1`*`, buf: "65534\n", count: 6) = 6"#,
        );
        let notice = traced.outcome.stderr;
        assert_line(&notice, "rtrace: `*`privileged`.*set-?(uid|user).*`");
        assert_eq!(notice.lines().count(), 1, "{notice}");
    }
}

under_ptrace!(a_low_limit_on_open_files_costs_no_path_in_silence);
fn a_low_limit_on_open_files_costs_no_path_in_silence() {
    let script = "echo x >f; (ulimit -Sn 16; rtrace -o - -e read cat f); ulimit -n 16; rtrace true";
    let outcome = shell(script).exits_with(125);
    assert_line(&outcome.stdout, r#"read(fd: `#`<`*`/f>, buf: "x\n", `*`"#);
    assert_line(&outcome.stderr, "the limit is 16; raise `*`");
}
