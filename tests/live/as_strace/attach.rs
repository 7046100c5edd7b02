//! `-p`: the messages that programs wait for, what is followed, and letting go.

use super::{as_strace, assert_has, assert_same};
use crate::support::under_both;

/// Starts a process of two threads. Each byte to descriptor 3 lets it on from a `read`.
const TARGET: &str = r#"
    start() { rm -f in said log; mkfifo in; ./scene blocked <in >said & pid=$!; exec 3>in; wait_for ready said; asleep; }
    asleep() { wait_for '(scene) S' /proc/$pid/stat; }
    attach() { rm -f log; env --default-signal strace "$@" 2>log 3>&- & tracer=$!; wait_for attached log; }
"#;

under_both!(a_process_is_traced_to_its_end);
fn a_process_is_traced_to_its_end() {
    let lines = "
        start; attach -e getppid -p $pid; printf ab >&3; wait $tracer; cat log
        start; attach -f -e getppid -p $pid; printf ab >&3; wait $tracer; cat log
        start; attach -f -o out -e getppid -p $pid,30000; printf ab >&3; wait $tracer; sort log; cat out";
    let expected = ["Process <PID> attached with 2 threads\n[pid <PID>] getppid()"];
    assert_same(&format!("{TARGET}{lines}"), &expected);
}

under_both!(a_signal_detaches_and_ends_the_tracer);
fn a_signal_detaches_and_ends_the_tracer() {
    let lines = "
        start; attach -e none -p $pid; kill -INT $tracer; wait $tracer; echo $?; cat log
        attach -f -c -e none -p $pid; kill -INT $tracer; wait $tracer; echo $?; cat log
        printf ab >&3; wait $pid";
    assert_same(
        &format!("{TARGET}{lines}"),
        &["130\n", "Process <PID> detached"],
    );
}

under_both!(a_blocked_call_is_printed_once_at_the_detach);
fn a_blocked_call_is_printed_once_at_the_detach() {
    let lines = "start; attach -e read -o out -p $pid; kill -INT $tracer; wait $tracer; cat out";
    let printed = as_strace(&format!("{TARGET}{lines}"));
    assert_has(&printed, &["out\nread(0, <ADDRESS>, 1 <detached ...>\n[0]"]);
}

under_both!(running_children_are_left_and_a_command_is_traced_too);
fn running_children_are_left_and_a_command_is_traced_too() {
    let lines = r#"
        mkfifo in; sh -c './scene blocked <in >said; exit 4' & pid=$!; exec 3>in; wait_for ready said
        attach -f -e getppid -e signal=none -p $pid; printf ab >&3; wait $tracer; cat log
        start; attach -o out -e getppid,getsid --quiet=none -p $pid sh -c 'exec ./scene'; wait_for exited out
        printf ab >&3; wait $tracer; echo $?; cat out"#;
    assert_same(
        &format!("{TARGET}{lines}"),
        &["+++ exited with 4 +++", "<PID> getsid(0)"],
    );
}
