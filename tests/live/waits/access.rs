//! What an ordinary user learns, which threads are chosen, and what is refused.

use std::process::Command;

use super::{assert_block, checked_json, look};
use crate::support::{assert_line, cannot_run, json_lines, run, shell};

#[test]
fn a_user_is_told_what_is_hidden_and_gets_what_is_not() {
    let text = look(
        r#"cp "$RTRACE" .; touch lock
        flock -o lock sleep 3000 & settle
        flock lock true & of_root=$!
        sleep 3001 | as_nobody cat & settle
        as_nobody ./rtrace --waits -p $(pgrep -x cat),$of_root 2>&1"#,
    );
    assert_block(
        &text,
        &[
            "cat/`#` is in read(0<pipe:[`#`]>)",
            "the write end is held by a process that rtrace cannot see",
        ],
    );
    assert_block(
        &text,
        &[
            "flock/`#` is asleep",
            "`.inode \\d+ of device \\d+:\\d+.`: it wants an exclusive flock, and the file is locked by flock/`#` (flock -o lock sleep 3000) (a guess)",
        ],
    );
    assert_line(
        &text,
        "rtrace: may not read the calls of 2 threads; run with sudo to see them",
    );
    assert_line(
        &text,
        "rtrace: may not read the descriptors of `#` processes, so a holder may be missing; run with sudo to see them",
    );
}

#[test]
fn a_pipe_is_found_where_the_call_may_not_be_read() {
    // Yama refuses this file in the same way.
    let scene = r#"cp "$RTRACE" .; touch closed; chmod 0 closed
        as_nobody sh -c 'sleep 3000 | cat' </dev/null & settle
        cat=$(pgrep -x cat); mount --bind closed /proc/$cat/task/$cat/syscall
        rtrace() { as_nobody ./rtrace "$@"; }"#;
    let text = look(&format!(
        "{scene}\nrtrace --waits -p $cat; {}",
        checked_json("-p $cat")
    ));
    assert_block(
        &text,
        &[
            "cat/`#` is asleep, in the kernel's `(anon_)?`pipe_read",
            "0<pipe:[`#`]>: the write end is held by sleep/`#` (sleep 3000), as fd 1",
        ],
    );
    assert_line(&text, r#""call_hidden":true`*`"holders_incomplete":true}"#);
}

#[test]
fn targets_by_user_and_by_thread_and_names_that_are_not_text() {
    let text = look(
        r#"cp /bin/sleep $'a\e) b\n'; ./a*b? 3000 & odd=$!
        setpriv --reuid 65534 sleep 3001 & settle
        rtrace --waits -u 65534; rtrace --waits -t $odd"#,
    );
    assert_block(
        &text,
        &[
            "sleep/`#` is in clock_nanosleep",
            r"a\`\w+`) b\n/`#` is in clock_nanosleep",
        ],
    );
    assert_eq!(text.lines().count(), 2, "{text}");
}

#[test]
fn targets_by_cgroup_less_those_that_are_filtered() {
    let mount = run(Command::new("findmnt").args(["-nf", "-t", "cgroup2", "-o", "TARGET"]));
    let Some(Ok(group)) = (mount.status == 0).then(|| tempfile::tempdir_in(mount.stdout.trim()))
    else {
        return cannot_run("cannot create a cgroup v2");
    };
    let text = look(&format!(
        r#"group={:?}; mkdir $group/below; trap 'kill $(jobs -p); wait; rmdir $group/below $group' EXIT
        sleep 3000 &
        sleep 3001 & echo $! >$group/below/cgroup.procs; echo "sleep/$! is in clock_nanosleep"
        sleep 3002 & echo $! >$group/cgroup.procs
        settle; rtrace --waits -G $group --filter-pids $!"#,
        group.path()
    ));
    let (expected, found) = text.split_once('\n').unwrap();
    assert_eq!(found.trim_end(), expected);
}

#[test]
fn the_time_asleep_is_a_lower_bound() {
    // The scheduler forgets the time of a thread that it moves to another CPU, so each round adds a sleeper.
    let script = r#"SECONDS=0 sleepers=()
        for _ in {1..200}; do
            sleep 3000 & sleepers+=($!); sleep 0.3
            [[ $(rtrace --waits -p "${sleepers[*]}") == *'has been in clock_nanosleep for over'* ]] && break
        done
        rtrace --waits --json -p "${sleepers[*]}"; echo $SECONDS"#;
    let lines = json_lines(&shell(script).success().stdout);
    let at_most = lines.last().unwrap().as_u64().unwrap() + 1;
    let times = lines.iter().filter_map(|line| line["seconds"].as_u64());
    assert!((1..=at_most).contains(&times.max().unwrap()), "{lines:?}");
}

#[test]
fn what_does_not_apply_is_refused_by_name() {
    for (flags, status, message) in [
        ("", 2, "--waits needs something to look at"),
        ("-p 1 true", 2, "starts no command"),
        ("-p 1 -e read", 2, "--event does not apply"),
        ("-i trace", 2, "--input does not apply"),
        ("-p 1 --format strace", 2, "text or JSON"),
        ("-p 999", 125, "no such process: 999"),
    ] {
        let outcome = shell(&format!("rtrace --waits {flags}")).exits_with(status);
        assert!(outcome.stderr.contains(message), "{outcome}");
    }
}
