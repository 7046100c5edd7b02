//! Values as people type them, and the signals and exits that come with a selection.

use crate::support::{assert_line, marks, rtrace, run, shell};

/// A command with three children, of which only the first calls `chdir`. The first two handle a
/// SIGUSR1 and exit with 1 and 2, and a SIGTERM kills the third. The command exits with 9.
const FAMILY: &str = r#"
cat >family <<'END'
trap : USR2; kill -USR2 $$
sh -c 'cd /; trap : USR1; kill -USR1 $$; /bin/true; exit 1'
sh -c 'trap : USR1; kill -USR1 $$; exit 2'
sh -c 'trap : HUP; kill -HUP $$; kill -TERM $$'
exit 9
END
"#;
const RELEVANT: &str = "USR1 1 TERM killed 9";
const EVERYTHING: &str = "USR2 USR1 0 CHLD 1 CHLD USR1 2 CHLD HUP TERM killed CHLD 9";

/// A word for each signal and exit in a trace, in any format that has a line for each.
fn signals_and_exits(text: &str) -> String {
    let pattern = r#"--- SIG(\w+)|exited with (\d+)|(killed) by|"type":"signal".*?"signal":"SIG(\w+)|"status":(\d+)"#;
    let pattern = regex::Regex::new(pattern).unwrap();
    let text = text.replace(r#""status":null"#, "killed by");
    let words = pattern
        .captures_iter(&text)
        .map(|found| found.extract::<1>().1[0]);
    Vec::from_iter(words).join(" ")
}

/// Requires each set of flags to show these signals and exits of `FAMILY`, live and in a replay.
#[track_caller]
fn assert_shown(cases: &[(&str, &str)]) {
    let mut script = format!("{FAMILY}rtrace --record file sh family || :\n");
    for (flags, _) in cases {
        script += &format!(
            "rtrace -o - {flags} sh family || :; echo ====; rtrace -i file {flags}; echo ====\n"
        );
    }
    let text = shell(&script).success().stdout;
    let mut traces = text.split("====\n");
    for (flags, expected) in cases {
        for how in ["live", "replayed"] {
            let trace = traces.next().unwrap();
            assert_eq!(
                signals_and_exits(trace),
                *expected,
                "{flags}, {how}:\n{trace}"
            );
        }
    }
}

#[test]
fn a_selection_leaves_out_the_signals_and_exits_of_processes_that_it_does_not_show() {
    assert_shown(&[
        ("-e chdir", RELEVANT),
        ("-e none", "TERM killed 9"),
        ("", EVERYTHING),
        ("-e chdir --format strace", EVERYTHING),
        ("-e chdir --json", EVERYTHING),
    ]);
}

#[test]
fn a_selection_that_was_given_to_the_recorder_counts_too() {
    let script = format!("{FAMILY}rtrace --record file -e chdir sh family || rtrace -i file");
    assert_eq!(
        signals_and_exits(&shell(&script).success().stdout),
        RELEVANT
    );
}

#[test]
fn among_all_processes_only_the_commands_exit_is_sure_to_show() {
    let script = r#"
        mkfifo go; (echo up >ready; read line <go) & other=$!; wait_for up ready
        rtrace -o - -a -e none sh -c "echo >go; while [ -e /proc/$other ]; do :; done; exit 9" || :"#;
    assert_eq!(signals_and_exits(&shell(script).success().stdout), "9");
}

#[test]
fn signals_are_chosen_by_a_list_in_every_format() {
    assert_shown(&[
        ("-e chdir -e signal=all", EVERYTHING),
        ("-e chdir -e signal=none", "1 killed 9"),
        (
            "-e chdir -e 'signal=sigusr1, 1'",
            "USR1 1 USR1 HUP killed 9",
        ),
        (
            "--json -e 'signal=!CHLD,USR1'",
            "USR2 0 1 2 HUP TERM killed 9",
        ),
        ("--format strace -e signal=TERM", "0 1 2 TERM killed 9"),
        ("--failure -e signal=HUP", "HUP"),
    ]);
}

#[test]
fn a_list_of_signals_selects_no_fewer_calls() {
    let outcome = shell(r#"rtrace -o - -e signal=INT "$MARK" here"#).success();
    assert_eq!(marks(&outcome.stdout), ["here"]);
}

#[test]
fn qq_drops_the_exits_in_every_format() {
    assert_shown(&[
        ("-e chdir -q", RELEVANT),
        ("-e chdir -qq", "USR1 TERM"),
        ("--json -qq -e signal=none", ""),
        ("--format strace -q -q -e signal=HUP", "HUP"),
    ]);
}

#[test]
fn a_syscall_goes_by_its_number_known_or_not() {
    let script = format!(
        r#"calls() {{ sed -nE 's/.*\/[0-9]+ (\w+)\(.*/\1/p' | xargs; }}
        program='syscall $_ for 998, 999, 5000, 5001; chdir "/"'
        rtrace -o - -e {chdir},999,5000 perl -e "$program" | calls
        rtrace --record file -e 998,999,chdir perl -e "$program"
        rtrace -i file -e syscall_0x3e6,{chdir} | calls
        rtrace -i file -e 997"#,
        chdir = libc::SYS_chdir
    );
    let outcome = shell(&script).exits_with(125);
    assert_eq!(
        outcome.stdout,
        "syscall_0x3e7 syscall_0x1388 chdir\nsyscall_0x3e6 chdir\n"
    );
    assert_line(&outcome.stderr, "did not capture calls of that number`*`");
}

#[test]
fn errnos_and_durations_come_in_every_spelling() {
    let script = r#"
        rtrace --record file sh -c 'sleep 0.02; "$MARK" here'
        for errno in 2 -2 ENOENT -ENOENT enoent $' eperm, -2,\r\n'; do
            rtrace -i file -e chdir --errno "$errno" | grep -c here
        done
        for time in 15 15000us 0.015s $' 15 MS\r\n' 20m; do
            rtrace -i file -e '*nanosleep' --duration "$time" | grep -c nanosleep || :
        done
        rtrace -o - -e '*sleep' --duration 250us sleep 0.01 | grep -c nanosleep"#;
    let counts = shell(script).success().stdout.replace('\n', "");
    assert_eq!(counts, ["111111", "11110", "1"].concat());
}

#[test]
fn lists_of_ids_come_as_other_programs_print_them() {
    let script = r#"
        mkfifo go; exec 3<>go
        for name in a b c; do sh -c 'read line; cd $0' $name <go 2>/dev/null & ids+=($!); done
        start_tracing -e chdir -p "  ${ids[0]} , ${ids[2]},"$'\r\n' -t " ${ids[1]}  ${ids[2]}"$'\n' \
            --filter-pids "$(printf '%7d\r\n' ${ids[2]} 31999)"
        printf '\n\n\n' >&3
        wait $tracer"#;
    let text = shell(script).success().stdout;
    let shown = ["/a", "/b", "/c"].map(|name| text.contains(&format!("{name}\")")));
    assert_eq!(shown, [true, true, false], "{text}");
}

#[test]
fn case_and_padding_change_no_value() {
    let script = r#"
        rtrace --record file --run-as $' root\r' --spool-limit ' 8 mb' "$MARK" here
        rtrace -i file -e chdir,execve --format json -S --by errno --color never --strsize 2 >clean
        rtrace -i file -e $' CHDIR , Execve,\r\n' --format $'JSON\r' -S --by ' Errno' --color Never --strsize ' 2 ' >typed
        cmp clean typed; grep -c '"name":"chdir"' typed"#;
    assert_eq!(shell(script).success().stdout, "1\n");
}

#[test]
fn what_cannot_be_meant_is_refused_with_its_cause() {
    for (words, message) in [
        (&["-p", " \n"][..], "the list is empty"),
        (&["-t", ""], "the list is empty"),
        (&["-p", "31998", "31999"], "quote them`*`"),
        (&["--why", "--occurrence", "1 0", "true"], "numbered from 1"),
        (&["--duration", "1,5s", "true"], "such as 250us`*`"),
        (
            &["-e", "signal=NOPE", "true"],
            "no signal is called 'NOPE'`*`",
        ),
        (&["-e", "read,signal=INT", "true"], "an -e of its own"),
        (&["--record", "-", "-qq", "true"], "-qq has no effect`*`"),
    ] {
        assert_line(&run(rtrace().args(words)).exits_with(2).stderr, message);
    }
}

#[test]
fn a_compressed_recording_is_told_how_to_come_in() {
    let script = r#"
        rtrace --record file "$MARK" here
        for packer in gzip xz; do
            $packer <file >packed
            rtrace -i - <packed 2>message && exit 1
            grep -q "input is compressed with $packer" message
            rtrace -i packed 2>message && exit 1
            eval "$(cut -d'`' -f2 message | sed s/FILE/packed/)"
        done"#;
    assert_eq!(marks(&shell(script).success().stdout), ["here", "here"]);
}
