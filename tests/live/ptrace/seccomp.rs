//! `--seccomp-bpf`.

use regex::Regex;

use crate::lifecycle::{
    assert_every_child_has_its_name, assert_every_victim_ends_once,
    assert_execs_between_32_and_64_bits_are_followed, live,
};
use crate::support::{Tasks, assert_line, fixture, marks, shell, trace, under_ptrace};

const FLAG: &str = "--seccomp-bpf";

under_ptrace!(only_the_selected_calls_stop);
fn only_the_selected_calls_stop() {
    // Each stop is a switch away from the task, which the kernel counts.
    let work = "chdir 'before'; getppid for 1..5000; chdir 'after';
        open F, '/proc/self/status'; print map /^voluntary_ctxt_switches:\\s*(\\d+)/, <F>";
    let switches = |flags: &[&str]| -> u32 {
        let traced = trace(&[flags, &["-e", "chdir"]].concat(), &["perl", "-e", work]);
        assert_eq!(marks(&traced.text), ["after", "before"]);
        traced.outcome.stdout.parse().unwrap()
    };
    let (with, without) = (switches(&[FLAG]), switches(&[]));
    assert!(with < 1000 && without >= 5000, "{with} and {without}");
}

under_ptrace!(the_lines_are_those_of_a_trace_without_it);
fn the_lines_are_those_of_a_trace_without_it() {
    let varying = Regex::new("0x[0-9a-f]+|[0-9]{3,}|time: [0-9]+").unwrap();
    let calls = ["-e", "chdir,execve,vfork,exit,exit_group,pause,write"];
    for (life, status) in [
        ("exec_from_thread", 0),
        ("leader_exits_first", 7),
        ("vfork_and_exec", 0),
        ("restarted_read", 0),
        ("killed_child", 0),
    ] {
        let [with, without] = [&[FLAG][..], &[]].map(|flags| {
            let tasks = Tasks::from_rtrace(&live(&[flags, &calls].concat(), life, status));
            let lines = tasks.0.into_values().flatten();
            let brief = |text: String| varying.replace_all(&text, "N").into_owned();
            // Ids wrap around, so the tasks may come in any order.
            let mut lines = lines
                .map(|line| (line.comm, brief(line.text)))
                .collect::<Vec<_>>();
            lines.sort();
            lines
        });
        assert_eq!(with, without, "{life}");
    }
}

under_ptrace!(names_that_change_in_other_calls_are_followed);
fn names_that_change_in_other_calls_are_followed() {
    assert_every_child_has_its_name(&[FLAG]);
}

under_ptrace!(calls_are_selected_in_both_widths);
fn calls_are_selected_in_both_widths() {
    assert_execs_between_32_and_64_bits_are_followed(&[FLAG]);
}

under_ptrace!(children_that_are_killed_at_any_moment);
fn children_that_are_killed_at_any_moment() {
    assert_every_victim_ends_once(&[FLAG, "-e", "chdir"]);
}

under_ptrace!(selected_calls_still_work_where_they_are_not_shown);
fn selected_calls_still_work_where_they_are_not_shown() {
    for flags in ["--max-events 1", "--no-inherit"] {
        let script = format!(
            "rtrace {FLAG} -e chdir {flags} -o trace sh -c 'cd /; sleep 0.3; (cd /dev && pwd); exit 5'"
        );
        assert_eq!(shell(&script).exits_with(5).stdout, "/dev\n", "{flags}");
    }
}

under_ptrace!(a_filter_that_may_hide_the_calls_of_other_threads_is_mentioned);
fn a_filter_that_may_hide_the_calls_of_other_threads_is_mentioned() {
    let notices = |mode: &str| {
        let script = format!(
            "rtrace {FLAG} -e fsync -o trace {:?} {mode}",
            fixture("injected")
        );
        let stderr = shell(&script).success().stderr;
        stderr.matches("gives its running threads").count()
    };
    assert_eq!([notices("sandbox"), notices("shared-sandbox")], [0, 1]);
}

under_ptrace!(a_running_process_cannot_be_given_a_filter);
fn a_running_process_cannot_be_given_a_filter() {
    let outcome = shell(&format!("sleep 1000 & rtrace {FLAG} -e chdir -p $! true"));
    assert_line(&outcome.stderr, &format!("{FLAG}`*`"));
}
