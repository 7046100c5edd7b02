//! Each kind of waker.

use serde_json::{Value, json};

use super::{objects_of, woken_call};
use crate::support::{assert_line, fixture, json_lines, shell};

#[test]
fn a_task_and_its_call() {
    let cases = [
        ("pipe", "read", Some("write")),
        ("unix_socket", "read", Some("write")),
        ("tcp", "read", Some("write")),
        ("connect", "accept4", Some("connect")),
        ("flock", "flock", Some("flock")),
        ("futex", "futex", Some("futex")),
        ("signal", "ppoll", Some("kill")),
        ("close", "read", Some("close")),
        ("exit", "read", Some("exit_group")),
        ("death", "read", None),
        ("two_readers", "write", Some("readv")),
    ];
    // One trace for all, since loading takes longer than they do.
    let names = cases.map(|case| case.0).join(" ");
    let script = format!(
        r#"rtrace --wakers --json -o - sh -c 'for case in {names}; do {} $case; done'"#,
        fixture("woken").display()
    );
    let objects = json_lines(&shell(&script).success().stdout);
    let parts = objects.split_inclusive(|call| call["args"]["filename"] == "woken");
    assert_eq!(parts.clone().count(), cases.len() + 1);
    for ((case, name, waking_call), part) in cases.into_iter().zip(parts) {
        let call = woken_call(part);
        let by = &call["woken_by"];
        let is_exiting = matches!(case, "exit" | "death").then_some(true);
        assert_eq!(
            json!([
                call["name"],
                by["kind"],
                by["comm"],
                by["name"],
                by["exiting"]
            ]),
            json!([name, "task", "waker", waking_call, is_exiting]),
            "{case}: {call}"
        );
        let named_itself = part.iter().rfind(|call| call["name"] == "prctl").unwrap();
        assert_eq!(
            [&by["pid"], &by["tid"]],
            [&named_itself["pid"], &named_itself["tid"]]
        );
        assert!(case != "two_readers" || by["wakeups"].as_u64() > Some(1));
    }
    let mut never_asleep = objects.iter().filter(|call| call["name"] == "getpid");
    assert!(never_asleep.all(|call| call["woken_by"].is_null()));
}

#[test]
fn a_timer_is_not_the_task_that_it_interrupts() {
    let objects = objects_of("timer");
    let sleeps = objects.iter().filter(|call| call["name"] == "ppoll");
    let mut kinds: Vec<&Value> = sleeps.map(|call| &call["woken_by"]["kind"]).collect();
    kinds.retain(|kind| !kind.is_null());
    kinds.dedup();
    assert_eq!(kinds, ["timer"]);
}

#[test]
fn a_packet_that_a_timer_sends_is_no_task_s() {
    let objects = objects_of("corked_tcp");
    let by = &woken_call(&objects)["woken_by"];
    assert_eq!([&by["kind"], &by["source"]], ["interrupt", "network"]);
}

#[test]
fn a_kernel_thread_is_marked_and_has_no_call() {
    let objects = objects_of("terminal");
    let by = &woken_call(&objects)["woken_by"];
    assert!(by["comm"].as_str().unwrap().starts_with("kworker/"), "{by}");
    assert_eq!(
        json!([by["kernel_thread"], by["name"]]),
        json!([true, null])
    );
}

/// Defines `asleep PID`, which waits until that process is blocked on the FIFO `pipe`.
const FIFO: &str = r#"mkfifo pipe; exec 3<>pipe
    asleep() { until [[ $(</proc/$1/comm) == head && $(</proc/$1/syscall) == *[0-9]' 0x0 '* && $(</proc/$1/wchan) == *pipe_read ]]; do sleep 0.01; done; }"#;

#[test]
fn an_untraced_task_wakes_a_call_that_began_before_the_trace() {
    let script = format!(
        r#"{FIFO}
        head -c1 <&3 >/dev/null & target=$!
        asleep $target
        start_tracing --wakers -e read -o trace -p $target
        echo >&3
        wait $tracer; cat trace"#
    );
    let text = shell(&script).success().stdout;
    assert_line(&text, "= 1 (woken by bash/1 in write`*`)");
}

#[test]
fn a_task_outside_the_pid_namespace_has_no_id() {
    let script = format!(
        r#"{FIFO}
        unshare --pid --fork --mount-proc "$RTRACE" --wakers -e read -o trace head -c1 <&3 >/dev/null &
        until target=$(pgrep -x head); do sleep 0.01; done
        asleep $target
        echo >&3
        wait $!; cat trace"#
    );
    let text = shell(&script).success().stdout;
    assert_line(&text, "= 1 (woken by bash/? in write`*`)");
}
