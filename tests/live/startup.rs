//! What rtrace does in the kernel before the command runs.

use crate::support::shell;

/// After a detachment, the kernel may make the next attachment wait for a grace period.
#[test]
fn nothing_is_detached_until_all_is_attached() {
    let script =
        r#"rtrace --backend ptrace -y -e bpf,close -o - "$RTRACE" --backend bpf -o trace true"#;
    let calls = shell(script).success().stdout;
    let last_attachment = calls.rfind("RAW_TRACEPOINT_OPEN").unwrap();
    let first_detachment = calls.find("<anon_inode:bpf_link>)").unwrap();
    assert!(last_attachment < first_detachment, "{calls}");
}

#[test]
fn the_trial_of_preemption_has_ended_when_the_command_runs() {
    let script = "rtrace --backend bpf -o trace sh -c 'cat /proc/$PPID/fdinfo/*; exit 0'";
    let descriptors = shell(script).success().stdout;
    assert!(descriptors.contains("sched_process_exit"), "{descriptors}");
    assert!(!descriptors.contains("sched_process_wait"), "{descriptors}");
}
