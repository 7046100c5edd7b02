//! Linux 5.10, which is too old for the BPF programs, and whose Yama a test may set.

use std::{env, fs};

use super::assert_refused;
use crate::support::{
    Backend, assert_line, assert_lines_in_order, fixture, in_guest, mark, marks, rtrace_path, shell,
};

/// `RTRACE_STATIC_BINARY` names the static binary, which is too slow to build for every run.
#[test]
fn an_ordinary_user_traces_on_an_old_kernel() {
    let lifecycle = fixture("lifecycle");
    fixture("mark");
    if !in_guest("5.10", &[]) {
        return;
    }
    let binary = env::var_os("RTRACE_STATIC_BINARY").map_or_else(rtrace_path, Into::into);
    let script = format!(
        r#"unset RTRACE_BACKEND; uname -r; id -u
        {binary:?} -y -o - sh -c 'echo data >file; "$MARK" old; exec "$0" exec_from_thread' {lifecycle:?}"#
    );
    let outcome = Backend::Ptrace.run(|| shell(&script)).success();
    let expected = [
        "5.10.`*`",
        "65534",
        r#"write(fd: 1</`*`/file>, buf: "data\n", count: 5) = 5"#,
        &mark("old"),
        &mark("execed"),
        "+++ exited with 0 +++",
    ];
    assert_lines_in_order(&outcome.stdout, &expected);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_line(&outcome.stderr, "rtrace: `*`ptrace`*`");

    // Here not even root can load the programs.
    let script = format!(r#"{binary:?} --backend auto -o - "$MARK" root"#);
    let outcome = shell(&script).success();
    assert_eq!(marks(&outcome.stdout), ["root"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_line(&outcome.stderr, "rtrace: `*`ptrace`*`");
}

#[test]
fn yama_is_named_as_the_obstacle() {
    fixture("mark");
    if !in_guest("5.10", &[]) {
        return;
    }
    let set_scope = |scope| fs::write("/proc/sys/kernel/yama/ptrace_scope", scope).unwrap();
    let as_user = |script| Backend::Ptrace.run(|| shell(script));
    let attach = "sleep 1000 & rtrace -p $!";

    // An orphan is no longer a descendant of rtrace, and its memory must still be read.
    set_scope("1");
    assert_refused(as_user(attach), "Yama`*`ptrace_scope");
    let launch = r#"rtrace -o - sh -c '"$MARK" child; (sleep 1; exec "$MARK" orphan) &'"#;
    assert_eq!(
        marks(&as_user(launch).success().stdout),
        ["child", "orphan"]
    );

    for scope in ["2", "3"] {
        set_scope(scope);
        for script in [attach, "rtrace echo ran", "rtrace --backend auto echo ran"] {
            assert_refused(as_user(script), "Yama`*`ptrace_scope");
        }
        let outcome = as_user("rtrace --backend auto --check");
        assert_ne!(outcome.status, 0, "{outcome}");
        assert_line(&outcome.stdout, "` no .*`Yama`*`");
    }
}
