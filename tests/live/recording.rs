//! `--record` and `-i`.

use crate::support::{
    assert_line, assert_lines_in_order, fixture, marks, repository, rtrace, run, shell,
};

#[test]
fn a_replay_prints_what_tracers_of_the_same_run_printed_live() {
    let script = r#"
        views=('' '--format strace' '--format strace -y' '--json -y' '-P data --show-zeros' '--no-inherit'
               '-Z -e %file' '--grep hosts --strsize 8' '--json --by path' '--json --tree')
        sh -c 'kill -STOP $$; mkdir data; cat /etc/hosts none | sort >data/a; ls -l data; true' >/dev/null 2>&1 &
        target=$!
        wait_for ') T' /proc/$target/stat
        "$RTRACE" -v --record file -p $target 2>log &
        for i in "${!views[@]}"; do "$RTRACE" -v ${views[i]} -o live$i -p $target 2>log$i & done
        for log in log $(printf 'log%s ' "${!views[@]}"); do wait_for 'rtrace: tracing' $log; done
        kill -CONT $target
        wait
        timeless() { sed -E 's/^[^:{]*\): //; s/"[a-z0-9]+_ns":[a-z0-9]+//g' | sort; }
        for i in "${!views[@]}"; do
            [ "$(wc -l <live$i)" -gt 1 ] || { echo "nothing under ${views[i]}"; exit 1; }
            rtrace -i file ${views[i]} | timeless | diff <(timeless <live$i) -
        done"#;
    shell(script).success();
}

#[test]
fn through_a_pipe() {
    let outcome = shell(r#"rtrace --record - "$MARK" here | rtrace -i -"#).success();
    assert_eq!(marks(&outcome.stdout), ["here"]);
}

#[test]
fn a_killed_recorder_leaves_what_it_had_written() {
    let script = r#"
        "$RTRACE" --record file sh -c '"$0" before; exec sleep $((987654 * 2))' "$MARK" &
        until rtrace -i file 2>/dev/null | grep -q 1975308; do sleep 0.05; done
        kill -9 $!
        rtrace -i file -S"#;
    let outcome = shell(script).exits_with(125);
    assert_eq!(marks(&outcome.stdout), ["before"]);
    assert_line(&outcome.stdout, " `#` calls, `#` errors");
    assert_line(&outcome.stderr, "rtrace: 'file' is cut short at byte `*`");
}

#[test]
fn a_full_disk_is_reported_and_leaves_a_readable_start() {
    let script = format!(
        "mkdir disk; mount -t tmpfs -o size=16k none disk
        rtrace --record disk/file {} 1 100000 numbered && exit
        rtrace -i disk/file",
        fixture("busy").display()
    );
    let outcome = shell(&script).exits_with(125);
    assert_line(&outcome.stderr, "No space left on device`*`");
    assert_line(
        &outcome.stderr,
        "is cut short at byte 16384: `*`. The output covers every whole chunk before that`*`",
    );
    assert_line(&outcome.stdout, "lseek(fd: -1, offset: 100, `*`");
}

#[test]
fn what_is_no_sound_recording_is_refused() {
    let script = r#"
        rtrace --record good true
        change() { cp good $1; printf '\177' | dd of=$1 bs=1 seek=$2 conv=notrunc status=none; }
        change newer 8; change damaged 40; touch empty
        for file in newer damaged empty /etc/passwd . missing; do rtrace -i $file || echo $?; done"#;
    let outcome = shell(script).success();
    assert_eq!(outcome.stdout, "125\n".repeat(6));
    for message in [
        "'newer' is a recording of format version 127, `*`",
        "'damaged' is damaged in the chunk at byte 12",
        "'empty' is not an rtrace recording`*`",
        "'/etc/passwd' is not an rtrace recording`*`",
        "'.' cannot be read: Is a directory`*`",
        "cannot open 'missing': `*`",
    ] {
        assert_line(&outcome.stderr, message);
    }
}

#[test]
fn asking_for_what_was_not_captured_is_an_error() {
    let script = r#"
        rtrace --record file -e chdir,read --errno ENOENT --duration 0.000002 --strsize 8 "$MARK" here
        for flags in '-e write' -z -Z '--duration 0.000001' '--strsize 9' -k '--by stack' --why; do
            rtrace -i file $flags && exit 1
        done
        rtrace -i file -e chdir --errno 2"#;
    let outcome = shell(script).success();
    assert_eq!(marks(&outcome.stdout), ["here"]);
    assert_eq!(
        outcome.stderr.matches("'file' did not capture ").count(),
        8,
        "{outcome}"
    );
    assert_line(
        &outcome.stderr,
        "did not capture calls of write; record again with a wider -e",
    );
    assert_line(
        &outcome.stderr,
        "did not capture stacks; record again with -k",
    );
}

#[test]
fn a_long_replay_into_a_summary_shows_progress_on_a_terminal() {
    let script = r#"
        rtrace --record - sh -c 'until grep -qs MiB screen; do sleep 0.1; done' >pipe &
        script -qefc "$RTRACE -i pipe -s" screen"#;
    let screen = shell(&format!("mkfifo pipe{script}")).success().stdout;
    let (progress, summary) = screen.rsplit_once("\r\x1b[K").unwrap();
    assert!(
        progress.contains("rtrace: read ") && summary.trim().starts_with("Summary"),
        "{screen}"
    );
}

#[test]
fn a_recording_of_each_format_version_stays_readable() {
    assert_is_of_sample_c("1-selected");
    assert_is_of_sample_c("2-stacks");
}

fn assert_is_of_sample_c(name: &str) {
    let file = repository().join(format!("tests/recordings/{name}.rtrace"));
    let text = run(rtrace().args(["--format", "strace", "-y", "-i"]).arg(file))
        .success()
        .stdout;
    assert_lines_in_order(
        &text,
        &[
            r#"execve("./sample", ["./sample", "one"], `#` /* 0 vars */) = 0"#,
            r#"openat(AT_FDCWD</mnt>, "note", O_RDWR|O_CREAT, 0644) = 3</mnt/note>"#,
            r#"write(3</mnt/note>, "hello\n", 6) = 6"#,
            " > main /mnt/sample.c:18",
            r#"pread64(3</mnt/note>, "ello\n", 8, 1) = 5"#,
            r#""missing", O_RDONLY) = -1 ENOENT (No such file or directory)"#,
            "--- SIGTERM {si_signo=SIGTERM, `*`} ---",
            "+++ killed by SIGTERM +++",
            "exit_group(3) = ?",
            "+++ exited with 3 +++",
        ],
    );
}

#[test]
fn version_1_replays_as_it_did_in_the_release_that_made_it() {
    for name in ["1-plain", "1-stacks", "1-why"] {
        assert_replays_as_in_its_transcript(name);
    }
}

pub fn assert_replays_as_in_its_transcript(name: &str) {
    let directory = repository().join("tests/recordings");
    let transcript = std::fs::read_to_string(directory.join(format!("{name}.txt"))).unwrap();
    let runs: Vec<&str> = transcript.split("$ rtrace ").skip(1).collect();
    assert!(runs.len() >= 3);
    for (flags, expected) in runs.iter().map(|run| run.split_once('\n').unwrap()) {
        let outcome = run(rtrace().args(flags.split(' ')).current_dir(&directory)).success();
        assert_eq!(outcome.stdout, expected, "{flags}");
    }
}

#[test]
fn a_busy_loop_takes_at_most_20_bytes_a_call() {
    let script = "rtrace --record file dd if=/dev/zero of=/dev/null bs=1 count=100000 status=none
        wc -c <file; rtrace -i file -e read,write | grep -c 'count: 1) '";
    let printed = shell(script).success().stdout;
    let [size, calls] = printed
        .lines()
        .map(|line| line.parse().unwrap())
        .collect::<Vec<u64>>()[..]
    else {
        panic!("{printed}")
    };
    assert!(calls == 200_000 && size <= 20 * calls, "{printed}");
}
