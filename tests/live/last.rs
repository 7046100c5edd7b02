//! `--last` and `--until`. A pause makes what came before it old; nothing has to be quick.

use std::fs;

use crate::support::{
    assert_line, fixture, json_lines, mark, marks, repository, shell, trace, under_both,
};

/// The offsets of the writes of `fixtures/rare_failure.c`.
fn offsets(text: &str) -> Vec<u64> {
    let writes = text.lines().filter_map(|line| line.split_once("pos: "));
    let offset = |rest: &str| rest.split_once(')').unwrap().0.parse().unwrap();
    writes.map(|(_, rest)| offset(rest)).collect()
}

/// The ring holds all the calls, so none is lost however slowly rtrace reads.
#[test]
fn one_failure_among_a_million_calls() {
    let command = "rtrace --last 10ms --until EBADF ./program";
    let cookbook = fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    assert!(cookbook.contains(command));
    let program = fixture("rare_failure");
    let script = format!(
        r#"cp {program:?} program; rtrace() {{ "$RTRACE" -m 256M --rings 1 "$@"; }}; {command}"#
    );
    let text = shell(&script).success().stderr;
    let lines: Vec<_> = text.lines().collect();
    let (failure, before) = lines.split_last().unwrap();
    assert_line(
        failure,
        "renamed/`#` pwrite64(fd: 3, `*`pos: 1000000) = -1 EBADF`*`",
    );
    let offsets = offsets(&text);
    assert!(offsets[0] > 0);
    assert_eq!(offsets, Vec::from_iter(offsets[0]..=1_000_000));
    // The path was sent once, with the first write.
    for line in before {
        assert!(
            line.contains(": renamed/") && line.contains("/journal>"),
            "{line}"
        );
    }
}

// Every call of the recording has its stack and its path, so the window must have the same lines.
under_both!(the_window_of_a_recording_is_its_exact_end);
fn the_window_of_a_recording_is_its_exact_end() {
    let program = fixture("rare_failure");
    let script = format!(
        "rtrace -k --record all {program:?} 300; rtrace -i all --json --until EBADF
        rtrace -i all --json --until EBADF --last 100us >&2"
    );
    let outcome = shell(&script).success();
    let (all, window) = (json_lines(&outcome.stdout), json_lines(&outcome.stderr));
    assert_eq!(all.last().unwrap()["errno"], "EBADF");
    assert!(!window.is_empty() && window.len() < all.len());
    assert_eq!(window, all[all.len() - window.len()..]);
    assert!(window[0]["stack"].is_array());
}

#[test]
fn the_limit_shortens_the_window_and_says_so() {
    let script = r"
        rtrace --strsize 4096 --last 1h --last-limit 1M --record window -e read \
            dd if=/dev/urandom of=/dev/null bs=4096 count=1000 status=none
        stat -c %s window; rtrace -i window --strsize 0 | grep -c urandom";
    let outcome = shell(script).success();
    assert_line(
        &outcome.stderr,
        "rtrace: only the last `*` fitted in memory; raise --last-limit`*`",
    );
    let numbers = outcome.stdout.lines().map(|line| line.parse().unwrap());
    let [size, reads] = Vec::<u32>::from_iter(numbers)[..] else {
        panic!("{outcome}");
    };
    assert!(
        size < 1100 << 10 && (150..=256).contains(&reads),
        "{outcome}"
    );
}

/// A shell that marks each word that is written to the descriptor 3. `window` asks until `$1` passes.
const MARKER: &str = r#"
    mkfifo words; exec 3<>words
    marker='trap "echo got SIGUSR1" USR1; while read word && [ $word != end ]; do "$MARK" $word; done <words'
    window() { until grep -qs "goes on" log && eval "$1"; do
        count=$(grep -c "goes on" log || true); kill -USR1 $tracer
        until [ $(grep -c "goes on" log) -gt $count ]; do sleep 0.02; done
    done; }
"#;

under_both!(sigusr1_prints_each_line_once_and_stays_with_rtrace);
fn sigusr1_prints_each_line_once_and_stays_with_rtrace() {
    let script = r#"
        start_tracing --last 1h -e chdir -o out sh -c "$marker"
        echo first >&3; window 'grep -q first out'
        echo second >&3; echo end >&3; wait $tracer; cat out"#;
    let text = shell(&format!("{MARKER}{script}")).success().stdout;
    assert_eq!(marks(&text), ["first", "second"]);
    assert!(!text.contains("SIGUSR1"), "{text}");
}

under_both!(sigusr1_leaves_a_whole_recording_that_is_set_aside_later);
fn sigusr1_leaves_a_whole_recording_that_is_set_aside_later() {
    let script = r#"
        sh -c "$marker" &
        echo precious >out.1
        start_tracing --last 1h -e chdir --record out -p $!
        echo first >&3; window 'rtrace -i out >shown && grep -q first shown'
        echo second >&3; echo end >&3; wait $tracer
        rtrace -i out; grep -q precious out.1
        rtrace -i $(sed -n 's/.*is now in //p' log | tail -1) >&2"#;
    let outcome = shell(&format!("{MARKER}{script}")).success();
    assert_eq!(marks(&outcome.stdout), ["first", "second"]);
    assert_eq!(marks(&outcome.stderr), ["first"]);
}

under_both!(old_calls_go_and_their_processes_keep_their_command_lines);
fn old_calls_go_and_their_processes_keep_their_command_lines() {
    let script = r#"
        rtrace --last 50ms --until 'chdir.*new' --record out sh -c '"$MARK" old; sleep 0.1; "$MARK" new; "$MARK" later'
        rtrace -i out; rtrace -i out --tree >&2"#;
    let outcome = shell(script).success();
    assert_eq!(marks(&outcome.stdout), ["new"]);
    assert_line(outcome.stdout.lines().last().unwrap(), &mark("new"));
    assert_line(&outcome.stderr, "sh -c `*`sleep 0.1`*`");
    assert_line(&outcome.stderr, "mark new`*`");
}

under_both!(until_sees_calls_that_the_report_leaves_out);
fn until_sees_calls_that_the_report_leaves_out() {
    let program = fixture("rare_failure");
    let command = [program.to_str().unwrap(), "3"];
    let text = trace(&["--until", "pwrite.*pos: 1", "-s"], &command).text;
    assert_line(&text, "pwrite64` +2 .*`");
    let text = trace(&["--until", "close.*journal", "--grep", "pos:"], &command).text;
    assert_eq!(offsets(&text).last(), Some(&2));
    let said = trace(&["--until", "never"], &command).outcome.stderr;
    assert_eq!(said, "rtrace: no call matched --until\n");
}

under_both!(stop_leaves_the_process_stopped);
fn stop_leaves_the_process_stopped() {
    let script = r#"
        mkfifo go; exec 3<>go
        rtrace --last 1h --until 'chdir.*here' --stop -o out sh -c 'echo $$ >pid; cd ./here 2>&-; read line <go; echo resumed >said'
        wait_for 'T (stopped)' /proc/$(<pid)/status
        echo >&3; kill -CONT $(<pid); wait_for resumed said; tail -1 out"#;
    let outcome = shell(script).success();
    assert_line(&outcome.stdout, "chdir(`*`here`*`ENOENT`*`");
    assert_line(
        &outcome.stderr,
        "rtrace: process `#` was sent SIGSTOP `*` after the call`*`",
    );
}

/// The request was submitted before the window, in which it completes for the last time.
#[test]
fn an_operation_that_began_before_the_window_is_shown() {
    let program = fixture("operations");
    let script = format!(
        r#"rtrace -k --record all {program:?} multishot
        rtrace -i all --json --until 'io_uring.*three' | tail -1
        rtrace -i all --json --until 'io_uring.*three' --last 1ns | tail -1"#
    );
    let lines = json_lines(&shell(&script).success().stdout);
    assert_eq!(lines[0]["type"], "operation");
    assert_eq!(lines[0], lines[1]);
}

#[test]
fn flags_that_cannot_work_together_are_refused() {
    for (flags, cause) in [
        ("--last 0", "above 0"),
        ("--last 1s --last-limit 1K", "1M or more"),
        ("--last 1s -D 1s", "--delay"),
        ("--until '('", "("),
        ("--stop", "--why or --until"),
        ("--until x --stop --seccomp-bpf", "--seccomp-bpf"),
    ] {
        let said = shell(&format!("rtrace {flags} true")).exits_with(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
}
