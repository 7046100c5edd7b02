//! `-p` and `-t` on programs that are already running.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use serde_json::{Value, json};

use crate::support::{
    Running, Tracer, as_user, assert_line, fixture, json_lines, marks, matching_lines, rtrace, run,
    under_both, wait_until,
};

/// `fixtures/hung.c`, once all of it is blocked.
pub struct Hung {
    pub process: Running,
    pub pid: String,
    reading_thread: String,
    pub child: String,
}

impl Hung {
    pub fn start() -> Self {
        let mut process = Running::start(&mut as_user(fixture("hung")));
        process.wait_for("ready");
        let pid = process.pid().to_string();
        let read = |path: String| fs::read_to_string(path).unwrap();
        let is_in = |task: &str, call: i64| {
            read(format!("/proc/{task}/syscall")).starts_with(&format!("{call} "))
        };
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        let threads: Vec<_> = threads
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        let child = children_of(&pid).remove(0);
        wait_until("every task is blocked", || {
            [&pid, &threads[1], &child]
                .iter()
                .all(|task| is_in(task, libc::SYS_read))
                && is_in(&threads[2], libc::SYS_nanosleep)
        });
        Self {
            process,
            pid,
            reading_thread: threads[1].clone(),
            child,
        }
    }

    /// Lets it run to its end, which ends the trace too.
    pub fn release(self, tracer: Tracer) -> String {
        self.process.finish().success();
        let trace = tracer.finish();
        trace.outcome.success();
        trace.text
    }
}

fn children_of(pid: &str) -> Vec<String> {
    let found = run(Command::new("pgrep").args(["-P", pid])).success();
    found.stdout.lines().map(str::to_owned).collect()
}

under_both!(takes_in_threads_and_descendants_old_and_new);
fn takes_in_threads_and_descendants_old_and_new() {
    let hung = Hung::start();
    let tracer = Tracer::attach(&["-p", &hung.pid]);
    let trace = hung.release(tracer);
    assert_eq!(
        marks(&trace),
        ["main", "new-child", "new-thread", "old-child", "old-thread"]
    );
    assert_line(&trace, "close(fd: 3</dev/zero>) = 0");
    let begun_before = matching_lines(&trace, r"? (`*`read(fd: 0, `*`count: 1) = 0");
    assert_eq!(begun_before.len(), 3, "{trace}");
}

under_both!(shows_blocked_calls_at_once_and_leaves_them_blocked);
fn shows_blocked_calls_at_once_and_leaves_them_blocked() {
    let hung = Hung::start();
    let tracer = Tracer::attach(&["-p", &hung.pid]);
    wait_until("four calls are shown", || {
        matching_lines(&tracer.text(), " ...").len() >= 4
    });
    let trace = tracer.text();
    assert_line(
        &trace,
        "nanosleep(rqtp: { .tv_sec: 1000, .tv_nsec: 5 }) ...",
    );
    for task in [&hung.pid, &hung.reading_thread, &hung.child] {
        assert_line(
            &trace,
            &format!("hung/{task} read(fd: 0, buf: `#`, count: 1) ..."),
        );
    }
    let trace = tracer.interrupt();
    assert!(
        [0, 130].contains(&trace.outcome.status),
        "{}",
        trace.outcome
    );
    let shown = matching_lines(&trace.text, "read(fd: 0, buf: `#`, count: 1) ...");
    assert_eq!(
        shown.len(),
        6,
        "each at attach and at the end:\n{}",
        trace.text
    );
    assert!(
        !trace.text.contains(" = "),
        "attaching disturbed a call:\n{}",
        trace.text
    );
    hung.process.finish().success();
}

under_both!(duration_shows_calls_that_are_still_blocked_at_the_end);
fn duration_shows_calls_that_are_still_blocked_at_the_end() {
    let hung = Hung::start();
    let trace = Tracer::attach(&["--duration", "20", "-p", &hung.pid]);
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert_eq!(trace.text(), "");
    let trace = trace.interrupt().text;
    assert_eq!(matching_lines(&trace, " ...").len(), 4, "{trace}");
}

#[test]
fn blocked_calls_have_stacks_at_the_end_in_a_time_namespace() {
    let hung = Hung::start();
    let mut command = Command::new("unshare");
    command
        .args(["--time", "--monotonic", "100000", "--fork"])
        .arg(rtrace().get_program());
    command.args([
        "-o",
        "-",
        "--json",
        "-k",
        "-t",
        &hung.reading_thread,
        "true",
    ]);
    let trace = run(&mut command).success().stdout;
    assert_eq!(
        matching_lines(&trace, r#""in_progress"`*`"stack":[{`*`"#).len(),
        2,
        "{trace}"
    );
}

under_both!(says_that_a_target_is_stopped);
fn says_that_a_target_is_stopped() {
    let hung = Hung::start();
    hung.process.signal(Signal::SIGSTOP);
    wait_until("it has stopped", || {
        fs::read_to_string(format!("/proc/{}/status", hung.pid))
            .unwrap()
            .contains("T (stopped)")
    });
    let tracer = Tracer::attach(&["-p", &hung.pid]);
    assert_line(
        &tracer.interrupt().outcome.stderr,
        &format!("rtrace: {} is stopped`*`", hung.pid),
    );
}

under_both!(single_thread);
fn single_thread() {
    let hung = Hung::start();
    let tracer = Tracer::attach(&["-t", &hung.reading_thread]);
    assert_eq!(marks(&hung.release(tracer)), ["old-thread"]);
}

under_both!(no_inherit_leaves_out_children);
fn no_inherit_leaves_out_children() {
    let hung = Hung::start();
    let tracer = Tracer::attach(&["--no-inherit", "-p", &hung.pid]);
    assert_eq!(
        marks(&hung.release(tracer)),
        ["main", "new-thread", "old-thread"]
    );
}

under_both!(filter_pids_wins);
fn filter_pids_wins() {
    let hung = Hung::start();
    let tracer = Tracer::attach(&["-p", &hung.pid, "--filter-pids", &hung.child]);
    assert_eq!(
        marks(&hung.release(tracer)),
        ["main", "new-child", "new-thread", "old-thread"]
    );
}

under_both!(several_processes);
fn several_processes() {
    let (first, second) = (Hung::start(), Hung::start());
    let tracer = Tracer::attach(&[
        "-p",
        &format!("{} {},{}", first.child, second.child, first.child),
    ]);
    first.process.finish().success();
    assert_eq!(marks(&second.release(tracer)), ["old-child", "old-child"]);
}

under_both!(misses_no_child_that_is_forked_meanwhile);
fn misses_no_child_that_is_forked_meanwhile() {
    let mut target = Running::start(&mut as_user(fixture("forking")));
    target.wait_for("ready");
    let tracer = Tracer::attach(&["-e", "chdir", "-p", &target.pid().to_string()]);
    let made: usize = target.finish().success().stdout.parse().unwrap();
    assert_eq!(marks(&tracer.finish().text).len(), made);
}

#[test]
fn two_tracers_do_not_disturb_each_other() {
    let hung = Hung::start();
    // The one on BTF tracepoints is the one to leave, since some kernels may skip its programs.
    let [staying, leaving, other] = ["auto", "btf", "classic"]
        .map(|way| Tracer::attach(&["--attachment", way, "-p", &hung.pid]));
    leaving.interrupt();
    let trace = hung.release(staying);
    assert_eq!(marks(&trace).len(), 5, "{trace}");
    assert_eq!(marks(&trace), marks(&other.finish().text));
}

pub fn wait_for_state(process: &Running, state: &str) {
    let status = format!("/proc/{}/status", process.pid());
    wait_until(state, || {
        fs::read_to_string(&status).unwrap().contains(state)
    });
}

under_both!(the_tree_shows_a_rewritten_title_and_nothing_of_the_environment);
fn the_tree_shows_a_rewritten_title_and_nothing_of_the_environment() {
    let long = "postgres: alice shop 127.0.0.1(5432) idle".repeat(10);
    let program = fixture("titled");
    for (title, expected) in [
        (
            Some("postgres: walwriter "),
            json!(["postgres: walwriter "]),
        ),
        (Some(&long), json!([long])),
        (None, json!([program, "-D", "", ""])),
    ] {
        let mut command = as_user(&program);
        command.args(["-D", "", ""]).env_clear();
        command.envs(title.map(|title| ("TITLE", title)));
        let mut target = Running::start(command.env("WORD", "secret"));
        target.wait_for("ready");
        let pid = target.pid().to_string();
        let tree = Tracer::attach(&["--json", "--tree", "-p", &pid]).interrupt();
        let commands: &Value = &json_lines(&tree.text)[0]["commands"];
        assert_eq!(commands, &json!([{"argv": expected, "cut": false}]));
        let recording = run(rtrace().args(["--record", "-", "-p", &pid, "true"]));
        assert!(!recording.success().stdout.contains("secret"));
    }
}

under_both!(the_tree_tells_whether_a_process_is_stopped_at_the_end);
fn the_tree_tells_whether_a_process_is_stopped_at_the_end() {
    let mut target = Running::start(&mut as_user(fixture("titled")));
    target.wait_for("ready");
    let pid = target.pid().to_string();
    let tree = |flags: &[&str]| Tracer::attach(&[flags, &["--tree", "-p", &pid]].concat());
    let row = |status: &str| format!("{pid}  {status} `*`");

    let stopped_later = tree(&[]);
    target.signal(Signal::SIGSTOP);
    // Under ptrace, /proc does not tell a stopped process from one that is about to get the signal.
    waitid(Id::Pid(target.pid()), WaitPidFlag::WSTOPPED).unwrap();
    assert_line(&stopped_later.interrupt().text, &row("stopped"));
    assert_line(&tree(&[]).interrupt().text, &row("stopped"));
    let process = json_lines(&tree(&["--json"]).interrupt().text).remove(0);
    assert_eq!(process["stopped"], true);

    let continued_later = tree(&[]);
    target.signal(Signal::SIGCONT);
    wait_for_state(&target, "S (sleeping)");
    assert_line(&continued_later.interrupt().text, &row("running"));
}

under_both!(says_that_a_zombie_has_exited);
fn says_that_a_zombie_has_exited() {
    let zombie = Running::start(&mut as_user("true"));
    wait_for_state(&zombie, "Z (zombie)");
    let (pid, parent) = (zombie.pid().to_string(), std::process::id());
    assert_line(
        &run(rtrace().args(["-p", &pid])).exits_with(125).stderr,
        &format!("process {pid} has exited, and its parent ({parent}) has not collected it"),
    );
}

under_both!(a_process_whose_leader_has_exited_is_traced);
fn a_process_whose_leader_has_exited_is_traced() {
    let mut target = Running::start(as_user(fixture("titled")).env("LEADER_EXITS", "1"));
    target.wait_for("ready");
    wait_for_state(&target, "Z (zombie)");
    let pid = target.pid().to_string();
    assert_line(
        &run(rtrace().args(["-t", &pid])).exits_with(125).stderr,
        &format!("thread {pid} has exited; -p {pid} traces the other threads of its process"),
    );
    let tracer = Tracer::attach(&["-p", &pid]);
    target.finish().success();
    assert_eq!(marks(&tracer.finish().text), ["released"]);
}
