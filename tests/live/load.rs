//! Exact counts under load, loss, memory, and several rings.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::lifecycle::assert_every_child_has_its_name;
use crate::support::{
    Outcome, Running, assert_line, fixture, in_guest, program, rtrace, rtrace_path, run, shell,
};

/// These tests fill the machine, so they take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Traces `busy` into a pipe, which is read once `stall` returns. Gives rtrace's standard error.
fn trace_busy(
    flags: &[&str],
    work: &[&str],
    stall: fn(&mut Running),
    mut each_line: impl FnMut(&str),
) -> String {
    let _turn = turn();
    let mut command = rtrace();
    command
        .args(flags)
        .args(["-o", "-"])
        .arg(fixture("busy"))
        .args(work);
    let mut process = Running::start_writing_to(&mut command, Some(Stdio::piped()));
    stall(&mut process);
    for line in BufReader::new(process.child.stdout.take().unwrap()).lines() {
        each_line(&line.unwrap());
    }
    process.finish().success().stderr
}

#[derive(Debug, Default, PartialEq)]
struct Count {
    shown: u64,
    lost: u64,
}

fn count(flags: &[&str], work: &[&str], stall: fn(&mut Running)) -> (Count, String) {
    let mut count = Count::default();
    let stderr = trace_busy(flags, work, stall, |line| {
        if line.contains("getppid") {
            count.shown += 1;
        } else if let Some((_, rest)) = line
            .split_once("LOST ")
            .or(line.split_once(r#""lost","calls":"#))
        {
            count.lost += rest
                .split([' ', ',', '}'])
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap();
        }
    });
    (count, stderr)
}

fn until_the_work_is_done(process: &mut Running) {
    process.wait_for("busy: done");
}

#[test]
fn sixty_four_threads_lose_nothing() {
    let (count, stderr) = count(&[], &["64", "50000"], |_| ());
    assert_eq!(
        count,
        Count {
            shown: 3_200_000,
            lost: 0
        }
    );
    assert_eq!(stderr, "busy: started\nbusy: done\n");
}

#[test]
fn reader_that_sleeps_neither_loses_calls_nor_holds_the_target_back() {
    let (count, _) = count(&[], &["16", "100000"], |process| {
        std::thread::sleep(Duration::from_secs(3));
        until_the_work_is_done(process);
    });
    assert_eq!(
        count,
        Count {
            shown: 1_600_000,
            lost: 0
        }
    );
}

/// Unpacked, these calls would take 96 MB.
#[test]
fn spool_holds_more_calls_than_it_could_unpacked() {
    let flags = ["--spool-limit", "32M", "-m", "16M", "--rings", "1"];
    let (count, _) = count(&flags, &["1", "600000"], until_the_work_is_done);
    assert_eq!(
        count,
        Count {
            shown: 600_000,
            lost: 0
        }
    );
}

#[test]
fn shown_plus_lost_equals_made() {
    let settings: [&[&str]; 4] = [
        &["--spool-limit", "0"],
        &["--spool-limit", "0", "--json"],
        &["--spool-limit", "0", "--rings", "8"],
        &["--spool-limit", "1M", "--format", "strace"],
    ];
    for flags in settings {
        let flags = [flags, &["-m", "64K", "-e", "getppid"]].concat();
        let (Count { shown, lost }, stderr) =
            count(&flags, &["16", "50000"], until_the_work_is_done);
        assert!(
            shown > 0 && lost > 0 && shown + lost == 800_000,
            "{flags:?}: {shown} shown, {lost} lost"
        );
        assert_line(
            &stderr,
            &format!("rtrace: `*`{lost} calls`*``-m|--spool-limit``*`"),
        );
    }
}

#[test]
fn the_default_ring_holds_a_burst_of_13_megabytes_while_rtrace_cannot_run() {
    let script = r#"mkfifo go
        start_tracing --rings 1 -e write -P /dev/null --strsize 65536 -o trace perl -e '
            open NULL, ">/dev/null"; open GO, "go"; <GO>;
            syswrite NULL, "x" x 65536 for 1..200; open DONE, ">done"; print DONE "done\n"'
        exec 3>go; kill -STOP $tracer
        while [[ $(grep -sL 'T (stopped)' /proc/$tracer/task/*/status) ]]; do sleep 0.01; done
        echo >&3; wait_for done done; kill -CONT $tracer; wait $tracer
        grep -c 'count: 65536) = 65536' trace; cat log"#;
    assert_eq!(shell(script).success().stdout, "200\nrtrace: tracing\n");
}

/// On one CPU the reader gets a small share, and so most lines are printed after the command has ended.
fn with_a_backlog(setup: &str, then: &str) -> Outcome {
    let _turn = turn();
    shell(&format!(
        r#"{setup}; status=0; cpu=$(grep -oP '^Cpus_allowed_list:\s*\K\d+' /proc/self/status)
        rtrace -e write -P out/trace -o writes \
            taskset -c $cpu "$RTRACE" -e lseek --format strace -o out/trace {:?} 32 10000 numbered || status=$?
        {then}"#,
        fixture("busy")
    ))
}

#[test]
fn a_second_thread_writes_a_backlog_whole_and_in_order() {
    let check = r#"awk '/lseek/ { wrong += ($3 != ++seen[$1] ","); calls++ } END { print calls, wrong }' out/trace
        tail -1 out/trace | grep -o '+++.*'; echo $status
        grep -oP '/\d+ write\(' writes | sort -u | wc -l"#;
    let outcome = with_a_backlog("mkdir out", check).success();
    assert_eq!(outcome.stdout, "320000 0\n+++ exited with 0 +++\n0\n2\n");
}

#[test]
fn a_disk_that_a_backlog_fills_is_named() {
    let outcome = with_a_backlog(
        "mkdir out; mount -t tmpfs -o size=12M small out",
        "echo $status",
    );
    assert_line(
        &outcome.stderr,
        "rtrace: cannot write to out/trace: No space left`*`",
    );
    assert_eq!(outcome.stdout, "125\n");
}

/// Starts a trace of `command` with its spool on a disk of 16 MiB. Nothing reads it until `busy` is done.
fn with_small_disk(command: &str, then: &str) -> Outcome {
    let _turn = turn();
    shell(&format!(
        r#"mkdir disk; mount -t tmpfs -o size=16M small disk; mkfifo pipe; cp {:?} busy
        used() {{ df -k --output=used disk | tail -1 | tr -d ' '; }}
        TMPDIR=disk "$RTRACE" -e getppid {command} >pipe 2>log & tracer=$!
        exec 3<pipe; wait_for 'busy: done' log
        {then}"#,
        fixture("busy")
    ))
}

#[test]
fn spool_leaves_room_on_its_disk_and_counts_the_loss() {
    let outcome = with_small_disk(
        "-m 1M -o - ./busy 1 1000000",
        "head -c 7M /dev/zero >disk/needed; grep -c getppid <&3; wait $tracer; cat log >&2",
    )
    .success();
    let lost = 1_000_000 - outcome.stdout.trim().parse::<u64>().unwrap();
    assert_line(&outcome.stderr, &format!("rtrace: lost {lost} calls`*`"));
    assert_line(
        &outcome.stderr,
        "the spool could not grow: it leaves the rest of its filesystem`*`TMPDIR`*`",
    );
}

#[test]
fn spool_gives_its_disk_back_once_it_has_caught_up() {
    let then = r#"
        until [ $(used) -gt 0 ]; do sleep 0.05; done
        cat <&3 >/dev/null &
        for _ in {1..600}; do [ $(used) = 0 ] && break; sleep 0.05; done
        used; kill $tracer"#;
    let outcome = with_small_disk("-o - sh -c './busy 1 200000; exec sleep 1000'", then);
    assert_eq!(outcome.success().stdout, "0\n");
}

/// rtrace's peak resident memory in megabytes, by GNU time.
fn peak_memory(command: &[&str]) -> Option<u64> {
    let mut time = Command::new(program("time")?);
    let _turn = turn();
    time.args(["-f", "%M"])
        .arg(rtrace_path())
        .args(["--rings", "1", "-o", "/dev/null"])
        .args(command);
    let stderr = run(&mut time).success().stderr;
    assert!(!stderr.contains("rtrace:"), "{stderr}");
    Some(stderr.lines().last().unwrap().parse::<u64>().unwrap() * 1024 / 1_000_000)
}

/// rtrace maps the whole ring only once it needs to, and these long calls see to that.
fn peak_with_whole_ring(command: &[&str]) -> Option<u64> {
    let long_calls = ["perl", "-e", "stat 'x' x 4000 for 1..200; exec @ARGV"];
    peak_memory(&[&long_calls, command].concat())
}

#[test]
fn memory_does_not_grow_with_the_trace() {
    let copy = |count| peak_with_whole_ring(&["dd", "if=/dev/zero", "of=/dev/null", "bs=1", count]);
    let Some((short, long)) = copy("count=1000000").zip(copy("count=10000000")) else {
        return;
    };
    assert!(
        long < 200 && long * 10 <= short * 12,
        "{short} MB grew to {long} MB"
    );
}

#[test]
fn memory_does_not_grow_with_tasks_that_have_gone() {
    let forks = |count| {
        peak_with_whole_ring(&[
            "perl",
            "-MPOSIX",
            "-e",
            "fork ? wait : _exit 0 for 1..shift",
            count,
        ])
    };
    let Some((few, many)) = forks("10000").zip(forks("40000")) else {
        return;
    };
    assert!(many * 10 <= few * 12, "{few} MB grew to {many} MB");
}

#[test]
fn tracing_true_takes_little_memory() {
    let Some((peak, with_ring)) = peak_memory(&["true"]).zip(peak_with_whole_ring(&["true"]))
    else {
        return;
    };
    assert!(
        peak < 64 && peak + 10 < with_ring,
        "{peak} MB, and {with_ring} MB with the whole ring"
    );
}

fn assert_eight_rings_keep_order(calls: u64) {
    let mut last_offsets: HashMap<String, u64> = HashMap::new();
    let flags = ["--rings", "8", "-e", "lseek", "--format", "strace"];
    trace_busy(
        &flags,
        &["16", &calls.to_string(), "numbered"],
        |_| (),
        |line| {
            let (thread, call) = line.split_once(' ').unwrap();
            let last = last_offsets.entry(thread.to_owned()).or_default();
            if let Some((_, offset)) = call.split_once("lseek(-1, ") {
                *last += 1;
                assert!(
                    offset.starts_with(&format!("{last}, ")),
                    "expected offset {last}: {line}"
                );
            } else {
                assert!(
                    call.contains("+++ exited") && [0, calls].contains(last),
                    "after {last} calls: {line}"
                );
            }
        },
    );
    assert_eq!(last_offsets.values().sum::<u64>(), 16 * calls);
    assert_every_child_has_its_name(&["--rings", "8"]);
}

#[test]
fn eight_rings() {
    assert_eight_rings_keep_order(20_000);
}

#[test]
fn eight_rings_on_eight_processors() {
    let _built = ["busy", "lifecycle"].map(fixture);
    let host_turn = turn();
    if in_guest("6.12", &["--cpus", "8"]) {
        drop(host_turn);
        assert_eight_rings_keep_order(2_000);
    }
}
