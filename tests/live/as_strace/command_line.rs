//! How options are read and refused, and how the command starts and ends.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use regex::Regex;

use super::{as_strace, assert_has, assert_same};
use crate::support::{Backend, repository, rtrace, run, strace, under_both};

#[test]
fn mistakes_get_the_same_message_and_status() {
    let mistakes = "-f|-j|--nope|--su true|--tra=none true|--f=1 true|-o|--outp|--output|--follow-forks=1 true|\
        -e nope true|-e trace= true|-e foo=bar true|-e OPEN true|-e 'open*' true|-e /zzz true|-e %nope true|\
        -e 9999 true|-e none,brk true|-e signal=nope true|-e signal=300 true|-e status=x true|-e read=x true|\
        -e fds=-1 true|-e quiet=x true|-e decode-fds=x true|-s x true|-s -1 true|-s 2000000000 true|-a x true|\
        -p x|-p 0|-p ''|-p 30000|-p 30000,30001|-X x true|-cS x true|-cU x true|-u nobodyx true|-u 1:x true|\
        --syscall-limit=0 true|-c -C true|-cffo x true|-cff true|-w true|-U calls true|-ff -o '!cat' true|\
        --kill-on-exit -p 1|-o /no/x true|nosuch|./nosuch|-t --timestamps=unix true|-q --quiet=exit true|\
        -y --decode-fds=path true|--timestamps=x true|--syscall-times=x true|--strings-in-hex=x true|\
        --color=x true|-O x true|-e inject=brk true|-e inject=brk:error=x true|-e inject=nope:error=1 true|\
        -e fault=brk:retval=1 true|-e inject=brk:error=1:when=0 true|-e inject=brk:error=1:retval=2 true";
    let lines: String = mistakes
        .split('|')
        .map(|words| format!("strace {words}\n"))
        .collect();
    assert_same(&lines, &["strace: invalid system call 'nope'\n[1]"]);
}

#[test]
fn options_that_do_nothing_get_the_same_warning() {
    let lines = "
        strace -e none -S calls true
        strace -e none -A true
        strace -e none --output-separately true
        strace -e none --seccomp-bpf true
        strace -e none -z -Z true
        strace -e none -F true
        strace -e none -F -f true
        strace -e none -c -trTyn true
        strace -e none -p 30000 true
        strace -e none -P /bin/sh -P nope true";
    assert_same(lines, &["has no effect", "resolved into"]);
}

#[test]
fn options_are_read_as_getopt_reads_them() {
    let lines = "
        strace -qqetrace=getsid -s0 -a0 ./scene
        strace -ffo out -e getsid ./scene; cat out.*
        strace --col=1 true
        strace -e verbose=all -e raw=none --color=NEVER --strings-in-hex=None -e getsid ./scene
        strace --colu 20 --trace getsid --signal=none -- ./scene -f
        strace -e brk -e '!!?nope,getsid@64,,/^getsi' ./scene";
    assert_same(lines, &["getsid(0) = "]);
}

#[test]
fn the_flag_and_any_name_that_ends_in_strace_choose_the_front_end() {
    let outcome = run(rtrace().args(["--strace", "-e", "nope", "true"])).exits_with(1);
    assert_eq!(outcome.stderr, "strace: invalid system call 'nope'\n");
    let outcome = run(rtrace().args(["-f", "--strace", "true"])).exits_with(2);
    assert_eq!(
        outcome.stderr,
        "rtrace: --strace must be the first argument\n"
    );
    let printed = as_strace("mv bin/strace bin/rstrace; rstrace -e nope true");
    assert_has(&printed, &["\nrstrace: invalid system call 'nope'\n[1]"]);
}

under_both!(the_command_starts_and_ends_alike);
fn the_command_starts_and_ends_alike() {
    let lines = r#"
        strace -e none sh -c 'exit 7'
        perl -e 'system @ARGV; print $? & 127, "\n"' strace -e none sh -c 'kill -USR1 $$'
        perl -e 'system @ARGV; print $? & 127, "\n"' strace -qq -e signal=none -e none sh -c 'kill -40 $$'
        strace -o out /etc/passwd; cat out
        echo true >script; chmod +x script; strace -o out ./script; cat out
        B=2 strace -qq -e none -E A=1=2 -E B --argv0=other sh -c 'echo $0 $A-$B'
        strace --syscall-limit=1 -e getsid ./scene blocked < <(sleep 100) >/dev/null
        strace -o '|tr a-z A-Z' -e getsid ./scene
        echo old >log; strace -Ao log -e none true; cat log; strace -o log -qq -e none true; cat log
        rm log; strace -o log -e none true; stat -c %a log"#;
    assert_same(
        lines,
        &[
            "[7]",
            "\n10\n",
            "\n40\n",
            "other 1=2-",
            "GETSID",
            "limit has been reached",
        ],
    );
}

#[test]
fn the_tracer_does_not_attach_to_itself() {
    let printed = as_strace("sh -c 'exec strace -p $$'");
    assert_has(&printed, &["<PID>, which is the tracer itself\n[1]"]);
}

#[test]
fn the_command_runs_as_the_user_of_u() {
    let lines = "strace -qq -e none -u nobody id\nstrace -qq -e none -u 7:8 id -G";
    assert_same(lines, &["uid=65534", "\n8\n"]);
}

#[test]
fn kill_on_exit_takes_the_command_along() {
    let lines = "
        mkfifo alive; strace --kill-on-exit -e none sh -c 'echo up; exec sleep 1000' >alive & exec 3<alive
        read -r word <&3; echo $word; disown; kill -9 $!; timeout 60 cat <&3";
    assert_same(lines, &["up\n[0]"]);
}

#[test]
fn without_privilege_ptrace_is_taken_in_silence() {
    Backend::Ptrace.run(|| {
        let lines = "
            unset RTRACE_BACKEND; strace -e getsid ./scene
            sleep 1000 & pid=$!; strace -e none -p $pid 2>log & wait_for attached log; disown $pid; kill $pid; wait $!; cat log";
        assert_same(lines, &["+++ killed by SIGTERM +++"]);
    });
}

/// The names in the docs' table, each with whether it is refused.
fn documented_options() -> Vec<(String, bool)> {
    let page = fs::read_to_string(repository().join("docs/switching.md")).unwrap();
    let (page, _) = page.split_once("## From perf trace").unwrap();
    let row = Regex::new(r"(?m)^\| (`-.*?`) \| (Works|Partly|Refused) \|").unwrap();
    let rows = row.captures_iter(page).map(|row| row.extract().1);
    rows.flat_map(|[names, status]| {
        let names = names.split(", ");
        names.map(move |name| (name.trim_matches('`').to_owned(), status == "Refused"))
    })
    .collect()
}

#[test]
fn the_docs_list_just_the_options_that_strace_has() {
    let Some(strace) = strace() else { return };
    let says = |word: &str| {
        let outcome = run(Command::new(&strace).arg(word));
        outcome.stdout + &outcome.stderr
    };
    // The help leaves out some long options, but an empty name is short for every one.
    let text = says("--help") + &says("--=");
    let long = Regex::new(r"--[a-z][-a-z0-9]+").unwrap();
    let mut known: BTreeSet<String> = long.find_iter(&text).map(|it| it.as_str().into()).collect();
    // The help has the short form of --signals.
    known.remove("--signal");
    let letters = ('a'..='z')
        .chain('A'..='Z')
        .map(|letter| format!("-{letter}"));
    known.extend(letters.filter(|option| !says(option).contains("invalid option")));
    let documented = documented_options().into_iter().map(|(name, _)| name);
    assert_eq!(BTreeSet::from_iter(documented), known);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let refusal = |words: &[&str]| {
        let outcome = run(rtrace().arg("--strace").args(words).args(["echo", "ran"])).exits_with(1);
        assert_eq!(outcome.stdout, "");
        outcome.stderr
    };
    for (name, _) in documented_options().into_iter().filter(|option| option.1) {
        assert_has(
            &refusal(&[&name, "1"]),
            &[&format!("rtrace does not support {name}")],
        );
    }
    for (words, name) in [
        (["-e", "raw=all"], "-e raw="),
        (["-e", "verbose=none"], "-e verbose=none"),
        (["-e", "abbrev=read"], "-e abbrev=read"),
        (["-e", "decode-fds=socket"], "-e decode-fds=socket"),
        (["-e", "read@x32"], "@x32"),
        (["-e", "inject=read:poke_exit=@arg1=00"], "poke_exit="),
        (["-e", "inject=read:error=1:syscall=getpid"], "syscall="),
        (["--color", "always"], "--color=always"),
        (["-cU", "wall-total"], "the wall-* columns"),
    ] {
        assert_has(
            &refusal(&words),
            &[&format!("rtrace does not support {name}")],
        );
    }
}
