//! What rtrace does in the kernel before the command runs.

use crate::support::shell;

/// After a detachment, the kernel may make the next attachment wait for a grace period.
#[test]
fn nothing_is_detached_until_all_is_attached() {
    let script =
        r#"rtrace --backend ptrace -y -e bpf,close -o - "$RTRACE" --backend bpf -o trace true"#;
    let calls = shell(script).success().stdout;
    let last_attachment = calls.rfind("RAW_TRACEPOINT_OPEN").expect(&calls);
    let first_detachment = calls.find("<anon_inode:bpf_link>)").expect(&calls);
    assert!(last_attachment < first_detachment, "{calls}");
}

#[test]
fn the_trial_of_preemption_has_ended_when_the_command_runs() {
    let script = "rtrace --backend bpf -o trace sh -c 'cat /proc/$PPID/fdinfo/*; exit 0'";
    let descriptors = shell(script).success().stdout;
    assert!(descriptors.contains("sched_process_exit"), "{descriptors}");
    assert!(!descriptors.contains("sched_process_wait"), "{descriptors}");
}

/// A trial's program must wake its rival for its own thread alone, which it knows by name.
#[test]
fn each_trial_has_a_thread_name_of_its_own() {
    let script = r#"for _ in 1 2; do
        rtrace --backend ptrace -e wait4 -o - "$RTRACE" --backend bpf -o trace true | grep -o 'rtrace-t[^/]*' | uniq
    done"#;
    let names = shell(script).success().stdout;
    let names: Vec<&str> = names.lines().collect();
    assert_eq!(names.len(), 2, "{names:?}");
    assert_ne!(names[0], names[1]);
}
