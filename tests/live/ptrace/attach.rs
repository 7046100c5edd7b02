//! Seizing running processes, and letting them go.

use std::fs;

use nix::sys::signal::Signal;

use crate::attach::{Hung, wait_for_state};
use crate::support::{
    Running, Tracer, as_user, fixture, marks, matching_lines, shell, under_ptrace, wait_until,
};

/// That line of the status of each task of the process and of its child.
fn of_each_task(hung: &Hung, field: &str) -> Vec<String> {
    let tasks = [&hung.pid, &hung.child].map(|pid| fs::read_dir(format!("/proc/{pid}/task")));
    let value = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        value.unwrap().trim().to_owned()
    };
    let tasks = tasks.into_iter().flat_map(Result::unwrap).flatten();
    tasks.map(value).collect()
}

under_ptrace!(every_task_is_seized_and_let_go_however_rtrace_ends);
fn every_task_is_seized_and_let_go_however_rtrace_ends() {
    let hung = Hung::start();
    for signal in [
        Signal::SIGINT,
        Signal::SIGTERM,
        Signal::SIGHUP,
        Signal::SIGKILL,
    ] {
        let tracer = Tracer::attach(&["-p", &hung.pid]);
        let tracers = of_each_task(&hung, "TracerPid:");
        assert!(
            tracers.len() == 4 && !tracers.contains(&"0".into()),
            "{tracers:?}"
        );
        tracer.process.signal(signal);
        tracer.finish();
        assert_eq!(of_each_task(&hung, "TracerPid:"), ["0"; 4], "{signal}");
        wait_until("every task is back in its call", || {
            of_each_task(&hung, "State:") == ["S (sleeping)"; 4]
        });
    }
    let tracer = Tracer::attach(&["-p", &hung.pid]);
    assert_eq!(marks(&hung.release(tracer)).len(), 5);
}

under_ptrace!(a_stopped_process_stays_stopped);
fn a_stopped_process_stays_stopped() {
    let hung = Hung::start();
    hung.process.signal(Signal::SIGSTOP);
    wait_for_state(&hung.process, "T (stopped)");
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let tracer = Tracer::attach(&["-p", &hung.pid]);
        tracer.process.signal(signal);
        tracer.finish();
        wait_for_state(&hung.process, "T (stopped)");
    }
    let tracer = Tracer::attach(&["-p", &hung.pid]);
    hung.process.signal(Signal::SIGCONT);
    assert_eq!(marks(&hung.release(tracer)).len(), 5);
}

fn restless() -> (Running, String) {
    let mut target = Running::start(&mut as_user(fixture("restless")));
    target.wait_for("ready");
    let pid = target.pid().to_string();
    (target, pid)
}

under_ptrace!(no_thread_is_missed_that_starts_meanwhile);
fn no_thread_is_missed_that_starts_meanwhile() {
    for _ in 0..10 {
        let (target, pid) = restless();
        let tracer = Tracer::attach(&["-e", "chdir", "-e", "signal=none", "-p", &pid]);
        target.finish().success();
        assert_eq!(marks(&tracer.finish().text), ["last"; 4]);
    }
}

under_ptrace!(no_signal_is_lost_in_coming_and_going);
fn no_signal_is_lost_in_coming_and_going() {
    let (target, pid) = restless();
    for _ in 0..10 {
        Tracer::attach(&["-p", &pid]).interrupt();
        let counted = Tracer::attach(&["--max-events", "50", "-p", &pid]).finish();
        counted.outcome.success();
    }
    target.finish().success();
}

// On arm64 a call that begins just as rtrace attaches cannot be saved, as docs/ptrace.md says.
#[cfg(target_arch = "x86_64")]
under_ptrace!(no_call_is_interrupted_in_coming_and_going);
#[cfg(target_arch = "x86_64")]
fn no_call_is_interrupted_in_coming_and_going() {
    let mut target = Running::start(&mut as_user(fixture("poller")));
    target.wait_for("ready");
    let pid = target.pid().to_string();
    for _ in 0..20 {
        let counted = Tracer::attach(&["--max-events", "50", "-p", &pid]).finish();
        counted.outcome.success();
    }
    target.finish().success();
}

under_ptrace!(a_call_that_the_kernel_would_fail_goes_on_waiting);
fn a_call_that_the_kernel_would_fail_goes_on_waiting() {
    let mut target = Running::start(as_user(fixture("poller")).arg("for-ever"));
    target.wait_for("ready");
    let pid = target.pid().to_string();
    for _ in 0..2 {
        wait_until("every thread waits", || {
            let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let places = tasks.map(|task| fs::read_to_string(task.path().join("wchan")).unwrap());
            places.filter(|place| place.contains("poll")).count() == 8
        });
        let trace = Tracer::attach(&["-p", &pid]).interrupt();
        let waits = matching_lines(
            &trace.text,
            "wait(epfd: `#`, `*`maxevents: 1, timeout: -1`*` ...",
        );
        // Each is shown at the attach, and again at the end.
        assert_eq!(waits.len(), 2 * 8, "{}", trace.text);
    }
    target.finish().success();
}

under_ptrace!(a_launched_command_outlives_a_killed_rtrace);
fn a_launched_command_outlives_a_killed_rtrace() {
    let script = r#"
        mkfifo input
        "$RTRACE" -o trace sh -c 'echo ready; cat; grep TracerPid /proc/$$/status' <input >got &
        exec 3>input
        wait_for ready got
        kill -KILL $!; wait $! || true
        exec 3>&-
        wait_for TracerPid got; cat got"#;
    assert_eq!(shell(script).success().stdout, "ready\nTracerPid:\t0\n");
}
