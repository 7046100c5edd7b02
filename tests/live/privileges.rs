//! Who may trace, what the command is left with, and who may read the result.

use crate::support::{assert_line, mark, marks, shell};

const NO_CAPABILITIES: &str = "CapInh:\t0000000000000000\nCapPrm:\t0000000000000000\n\
                               CapEff:\t0000000000000000\nCapAmb:\t0000000000000000\n";

#[test]
fn run_as_drops_ids_groups_and_capabilities() {
    let script =
        "rtrace --run-as nobody -o trace sh -c 'id -u; id -G; grep ^Cap[IPEA] /proc/self/status'
                  cat trace >&2";
    let outcome = shell(script).success();
    assert_eq!(outcome.stdout, format!("65534\n65534\n{NO_CAPABILITIES}"));
    assert_line(&outcome.stderr, "geteuid() = 65534");
    assert!(
        outcome.stderr.lines().next().unwrap().contains("execve("),
        "{outcome}"
    );
}

#[test]
fn run_as_takes_ids_that_have_no_name() {
    let outcome = shell("rtrace --run-as 54321:54322 -e none sh -c 'id -u; id -G'").success();
    assert_eq!(outcome.stdout, "54321\n54322\n");
    let outcome = shell(r#"setpriv --groups 7,8 "$RTRACE" --run-as 0:0 -e none id -G"#).success();
    assert_eq!(outcome.stdout, "0\n");
    let outcome = shell("rtrace --run-as 54321:staff true").exits_with(2);
    assert!(outcome.stderr.contains("two numbers"), "{outcome}");
}

#[test]
fn no_room_for_a_process_or_a_thread_is_an_error() {
    let caps = "+bpf,+perfmon";
    // rtrace, the command and the witness of its signals come before any thread.
    for (limit, step) in [(2, "fork"), (3, "start a thread"), (4, "start a thread")] {
        let script = format!(
            r#"cp "$RTRACE" .; setpriv --reuid 5433{limit} --inh-caps {caps} --ambient-caps {caps} prlimit --nproc={limit} ./rtrace true"#
        );
        let outcome = shell(&script).exits_with(125);
        assert_line(&outcome.stderr, &format!("rtrace: cannot {step}`*`"));
    }
}

/// `rtrace` is how a user with CAP_BPF and CAP_PERFMON runs a copy of it.
fn assert_capabilities_suffice_or_check_says_more(setup: &str, rtrace: &str) {
    let script = format!(
        r#"cp "$RTRACE" "$MARK" .
        {setup}
        {rtrace} sh -c './mark capable; grep ^Cap[IPEA] /proc/self/status' && exit
        [ $? = 125 ]
        {rtrace} --check || true
        exit 125"#
    );
    let outcome = shell(&script);
    if outcome.status == 0 {
        assert_line(&outcome.stderr, &mark("capable"));
        assert_eq!(outcome.stdout, NO_CAPABILITIES);
    } else {
        let outcome = outcome.exits_with(125);
        assert!(marks(&outcome.stderr).is_empty(), "{outcome}");
        assert_line(
            &outcome.stdout,
            "`CAP_(SYS|DAC)|tracefs|perf_event_paranoid``*`",
        );
    }
}

#[test]
fn file_capabilities_in_place_of_root() {
    assert_capabilities_suffice_or_check_says_more(
        "setcap cap_bpf,cap_perfmon+ep rtrace",
        "as_nobody ./rtrace",
    );
}

#[test]
fn ambient_capabilities_in_place_of_root() {
    let rtrace = "as_nobody --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon ./rtrace";
    assert_capabilities_suffice_or_check_says_more("", rtrace);
}

#[test]
fn files_of_trace_data_are_private() {
    let script = "umask 0; rtrace -o text true; rtrace --record saved true; stat -c %a text saved";
    assert_eq!(shell(script).success().stdout, "600\n600\n");
}
