//! However a signal is sent, the command gets it once.

use std::process::Command;

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use nix::sys::signal::Signal;

use crate::support::{
    Running, as_user, fixture, program, rtrace, rtrace_path, run, shell, under_both, wait_until,
};

const REAL_TIME: i32 = 40;
/// rtrace passes signals on in order, and the kernel delivers this one last.
const FENCE: i32 = 64;
const SIGNALS: [i32; 11] = [
    SIGTERM,
    SIGHUP,
    SIGINT,
    SIGQUIT,
    SIGUSR1,
    SIGUSR2,
    SIGALRM,
    SIGWINCH,
    SIGCONT,
    libc::SIGTSTP,
    REAL_TIME,
];

/// A traced `receiver`.
struct Receiver {
    process: Running,
    rtrace: i32,
    seen: usize,
}

impl Receiver {
    fn start(arguments: &[&str]) -> Self {
        Self::start_with(&mut rtrace(), arguments)
    }

    fn start_with(command: &mut Command, arguments: &[&str]) -> Self {
        command.args(["-o", "/dev/null"]).arg(fixture("receiver"));
        let mut process = Running::start(command.args(arguments));
        process.wait_for("ready\n");
        Self {
            rtrace: process.pid().as_raw(),
            seen: process.stdout().len(),
            process,
        }
    }

    /// The signals that have come since the last call. There must be at least one.
    fn received(&mut self) -> String {
        let Self { process, seen, .. } = self;
        wait_until("a signal comes", || {
            process.has_ended() || process.stdout().len() > *seen
        });
        assert!(!process.has_ended(), "rtrace ended: {}", process.stderr());
        send(self.rtrace, FENCE);
        let fence = format!("{FENCE}\n");
        wait_until("the last signal comes", || {
            process.has_ended() || process.stdout()[*seen..].ends_with(&fence)
        });
        let text = process.stdout().split_off(*seen);
        *seen += text.len();
        let signals = text.strip_suffix(&fence).expect("rtrace ended");
        signals.trim().replace('\n', " ")
    }

    fn finish(self) {
        assert_eq!(self.process.finish().success().stderr, "");
    }
}

fn send(target: i32, signal: i32) {
    // SAFETY: no memory is passed.
    assert_eq!(unsafe { libc::kill(target, signal) }, 0);
}

fn children(parent: i32, name: &str) -> Vec<i32> {
    let found = run(Command::new("pgrep").args(["-P", &parent.to_string(), "-f", name]));
    found.stdout.lines().flat_map(str::parse).collect()
}

under_both!(sent_to_the_group_or_to_rtrace_alone);
fn sent_to_the_group_or_to_rtrace_alone() {
    for arguments in [&[][..], &["regroup"]] {
        let mut receiver = Receiver::start(arguments);
        for signal in SIGNALS {
            for target in [-receiver.rtrace, receiver.rtrace] {
                send(target, signal);
                assert_eq!(
                    receiver.received(),
                    signal.to_string(),
                    "to {target}, {arguments:?}"
                );
            }
        }
        receiver.finish();
    }
}

under_both!(real_time_signals_keep_their_number_and_their_value);
fn real_time_signals_keep_their_number_and_their_value() {
    let mut receiver = Receiver::start(&[]);
    for target in [-1, 1, 1, -1, -1].map(|sign| sign * receiver.rtrace) {
        send(target, REAL_TIME);
    }
    assert_eq!(receiver.received(), "40 40 40 40 40");
    let sival_ptr = std::ptr::without_provenance_mut(1234);
    // SAFETY: the value is only copied.
    unsafe { libc::sigqueue(receiver.rtrace, REAL_TIME, libc::sigval { sival_ptr }) };
    assert_eq!(receiver.received(), "40=1234");
    receiver.finish();
}

under_both!(sent_by_timeout_to_rtrace_and_then_to_the_group);
fn sent_by_timeout_to_rtrace_and_then_to_the_group() {
    let mut timeout = as_user("timeout");
    let mut receiver = Receiver::start_with(timeout.arg("1000").arg(rtrace_path()), &[]);
    receiver.rtrace = children(receiver.rtrace, "receiver")[0];
    // To timeout, this means that the time is up.
    receiver.process.signal(Signal::SIGALRM);
    receiver.process.wait_for(&format!("{SIGCONT}\n"));
    assert_eq!(receiver.received(), format!("{SIGTERM} {SIGCONT}"));
    receiver.process.finish().exits_with(124);
}

under_both!(sent_after_the_whole_group_was_stopped);
fn sent_after_the_whole_group_was_stopped() {
    let mut receiver = Receiver::start(&[]);
    send(-receiver.rtrace, libc::SIGSTOP);
    send(receiver.rtrace, SIGCONT);
    assert_eq!(receiver.received(), SIGCONT.to_string());
    receiver.finish();
}

under_both!(search_by_name_finds_rtrace_and_not_the_witness);
fn search_by_name_finds_rtrace_and_not_the_witness() {
    let Some(_) = program("pgrep") else { return };
    let script = format!(
        r#"cp {:?} receiver; cp "$RTRACE" tracer; mkfifo input
        ./tracer -o /dev/null ./receiver <input >got & exec 3>input
        wait_for ready got
        until pgrep -f 'signal-[w]itness' >/dev/null; do kill -0 $!; sleep 0.05; done
        [ "$(pgrep -x tracer)" = $! ]; [ "$(pgrep -f '^./tracer')" = $! ]
        kill -USR1 $!; wait_for '^{SIGUSR1}$' got
        exec 3>&-; wait $!; cat got"#,
        fixture("receiver")
    );
    assert_eq!(
        shell(&script).success().stdout,
        format!("ready\n{SIGUSR1}\n")
    );
}

#[test]
fn witness_holds_nothing_is_not_traced_and_dies_with_rtrace() {
    let script = r#"
        mkfifo input
        "$RTRACE" -a -o trace sh -c 'echo ready; exec cat' <input >got 7<. & exec 3>input
        wait_for ready got
        for _ in {1..200}; do witness=$(pgrep -x signal-witness) && break; sleep 0.05; done
        kill -WINCH $witness; mark last; wait_for last trace
        readlink /proc/$witness/fd/* | grep -v signalfd | cut -d: -f1
        grep -c "[/]$witness " trace || true
        kill -STOP $witness; kill -KILL $!
        while kill -0 $witness 2>/dev/null; do sleep 0.05; done"#;
    assert_eq!(shell(script).success().stdout, "socket\n0\n");
}
