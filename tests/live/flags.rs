//! The flags that select calls, shape lines and describe rtrace.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use crate::support::{
    Tasks, assert_line, fixture, marks, matching_lines, rtrace, run, shell, trace,
};

/// The calls of `cat /dev/null` that these lists select.
fn selected(lists: &[&str]) -> BTreeSet<String> {
    let flags: Vec<_> = lists.iter().flat_map(|list| ["-e", list]).collect();
    let tasks = Tasks::from_rtrace(&trace(&flags, &["cat", "/dev/null"]).text);
    let names = tasks
        .0
        .values()
        .flatten()
        .map(|line| line.name().to_owned());
    names.filter(|name| name != "+++").collect()
}

#[test]
fn selection_by_name_glob_and_regex() {
    let forms: [&[&str]; 5] = [
        &["close,openat"],
        &["close", "openat"],
        &["trace=openat,close"],
        &["open*,*lose"],
        &["/^(openat|clo.e)$"],
    ];
    for lists in forms {
        assert_eq!(
            Vec::from_iter(selected(lists)),
            ["close", "openat"],
            "{lists:?}"
        );
    }
}

#[test]
fn selection_by_class() {
    let files = selected(&["%file"]);
    assert!(
        files.contains("execve") && files.contains("openat") && !files.contains("read"),
        "{files:?}"
    );
    assert_eq!(
        Vec::from_iter(selected(&["%process"])),
        ["execve", "exit_group"]
    );
    assert_eq!(
        Vec::from_iter(selected(&["%memory"])),
        ["brk", "mmap", "mprotect", "munmap"]
    );
    assert!(selected(&["%ipc"]).is_empty());
}

#[test]
fn negated_selection() {
    let left_out = &selected(&[]) - &selected(&["!close,open*"]);
    assert_eq!(Vec::from_iter(left_out), ["close", "openat"]);
}

#[test]
fn the_man_page_has_the_flags_that_help_leaves_out_and_the_examples() {
    let page = shell("rtrace --man").success().stdout.replace('\\', "");
    for part in [
        "--attachment",
        "--rings",
        ".SH EXIT STATUS",
        "rtrace -p 1234 --duration",
    ] {
        assert!(page.contains(part), "no {part} in {page}");
    }
}

#[test]
fn check_tries_the_attachment_that_is_chosen() {
    let outcome = shell("rtrace --attachment classic --check").success();
    assert_line(&outcome.stdout, "attachment`*`yes`*`classic tracepoints`*`");
}

/// Only i386 has the call `ipc`.
#[cfg(target_arch = "x86_64")]
#[test]
fn calls_through_ipc_go_by_either_name() {
    let program = crate::support::fixture("ipc32");
    let shown = |script: &str| {
        let script = script.replace("CMD", program.to_str().unwrap());
        let script = format!("{script} | sed -n 's/.* ipc(call: \\([A-Z]*\\).*/\\1/p' | xargs");
        shell(&script).success().stdout.trim().to_owned()
    };
    for (list, expected) in [
        ("ipc", "SHMGET SHMDT SEMOP"),
        ("!ipc", ""),
        ("semop", "SEMOP"),
        ("!shmget", "SHMDT SEMOP"),
        ("%memory", "SHMDT"),
    ] {
        assert_eq!(
            shown(&format!("rtrace -o - -e '{list}' CMD")),
            expected,
            "{list}"
        );
    }
    assert_eq!(
        shown("rtrace --record - -e shmget CMD | rtrace -i -"),
        "SHMGET"
    );
}

#[test]
fn flags_end_at_the_command() {
    let outcome =
        run(rtrace().args(["-f", "-e", "write", "printf", "%s,", "-o", "x", "--", "-e"])).success();
    assert_eq!(outcome.stdout, "-o,x,--,-e,");
}

#[test]
fn trace_of_a_command_goes_to_standard_error_unless_told() {
    let by_default = run(rtrace().arg(fixture("mark")).arg("here")).success();
    assert_eq!(
        (marks(&by_default.stdout), marks(&by_default.stderr)),
        (vec![], vec!["here"])
    );
    let told = run(rtrace().args(["-o", "-"]).arg(fixture("mark")).arg("here")).success();
    assert_eq!((marks(&told.stdout), &*told.stderr), (vec!["here"], ""));
}

#[test]
fn times_count_from_the_first_selected_call() {
    let text = trace(&["-e", "clock_nanosleep,exit_group"], &["sleep", "0.2"]).text;
    assert!(text.starts_with("     0.000 ("), "{text}");
    let exit = matching_lines(&text, "exit_group() = ?")[0];
    assert!(
        exit.split_whitespace()
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            >= 200.0,
        "{text}"
    );
}

#[test]
fn wall_clock_times() {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = now();
    let outcome = run(rtrace()
        .env("TZ", "UTC")
        .args(["-T", "-e", "execve", "true"]))
    .success();
    let shown = |second: u64| {
        let clock = format!(
            "{:02}:{:02}:{:02}.",
            second / 3600 % 24,
            second / 60 % 60,
            second % 60
        );
        outcome.stderr.contains(&clock)
    };
    assert!((before..=now()).any(shown), "{outcome}");
}

#[test]
fn string_size() {
    let written = |flags: &[&str], count: usize| {
        let size = format!("bs={count}");
        let script = format!("printf %0{count}d 0 >in; dd if=in of=/dev/null {size} status=none");
        trace(&[flags, &["-e", "write"]].concat(), &["sh", "-c", &script]).text
    };
    let line = |shown: usize, rest: &str| format!(r#"null>, buf: "{}"{rest}"#, "0".repeat(shown));
    assert_line(&written(&[], 33), &line(32, "..., count: 33) = 33"));
    assert_line(
        &written(&["--strsize", "4"], 4),
        &line(4, ", count: 4) = 4"),
    );
    assert!(written(&["--strsize", "65536"], 65536).contains(&line(65536, ", count: 65536)")));
}

#[test]
fn zeros_and_prefixes() {
    let opened = |flag| trace(&["-e", "openat,exit_group", flag], &["cat", "/dev/null"]).text;
    assert_line(&opened("--show-zeros"), "exit_group(error_code: 0) = ?");
    assert_line(
        &opened("--show-prefix"),
        r#"openat(dfd: AT_FDCWD, filename: "/dev/null", flags: O_RDONLY) = 3</dev/null>"#,
    );
}

#[test]
fn colour_is_for_terminals() {
    let is_coloured = |script: &str| {
        shell(&format!("unset NO_COLOR; export TERM=xterm; {script}"))
            .success()
            .stdout
            .contains('\x1b')
    };
    assert!(!is_coloured("rtrace -o - true"));
    assert!(is_coloured("rtrace --color always -o - true"));
    assert!(is_coloured(r#"script -qec '"$RTRACE" true' /dev/null"#));
    assert!(!is_coloured(
        r#"script -qec '"$RTRACE" --color never true' /dev/null"#
    ));
    assert!(!is_coloured(
        r#"NO_COLOR=1 script -qec '"$RTRACE" true' /dev/null"#
    ));
}

#[test]
fn a_terminal_is_shown_a_call_that_blocks() {
    let script = r#"
        mkfifo go
        script -qfec '"$RTRACE" --color never -e openat cat go' screen >/dev/null &
        wait_for '"go".* \.\.\.' screen
        echo >go
        wait $!
        tr -d '\r' <screen"#;
    let screen = shell(script).success().stdout;
    assert_line(&screen, r#"filename: "go", flags: RDONLY) ..."#);
    assert_line(&screen, r#"filename: "go", flags: RDONLY) = 3`*`"#);
}

#[test]
fn list_needs_no_privilege() {
    let list = shell(r#"cp "$RTRACE" .; as_nobody ./rtrace --list 'rename*'"#)
        .success()
        .stdout;
    assert_line(
        &list,
        "renameat2`*`olddfd`*`oldname`*`newdfd`*`newname`*`flags`*`",
    );
    assert!(!list.contains("openat"), "{list}");
}

#[test]
fn check_says_what_is_possible_and_how_to_get_the_rest() {
    assert!(
        run(rtrace().arg("--check"))
            .success()
            .stdout
            .contains("BTF")
    );
    let unprivileged = shell(r#"cp "$RTRACE" .; as_nobody ./rtrace --check"#);
    assert!(unprivileged.stdout.contains("sudo"), "{unprivileged}");
}

#[test]
fn completions_name_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            run(rtrace().args(["--completions", shell]))
                .success()
                .stdout
                .contains("strsize")
        );
    }
}

#[test]
fn help_fits_two_screens_and_ends_with_examples() {
    let help = run(rtrace().env("COLUMNS", "100").arg("--help"))
        .success()
        .stdout;
    assert!(help.lines().count() <= 100, "{help}");
    assert!(
        help.split_once("Examples")
            .is_some_and(|(_, rest)| !rest.contains("--strsize <")),
        "{help}"
    );
}
