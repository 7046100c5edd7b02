//! `-C`, `--sched` and `--kernel-syscall-graph`.

use nix::sched::sched_getaffinity;
use nix::unistd::Pid;

use super::{of_type, script, trace_case};
use crate::support::{Tracer, assert_lines_in_order, cannot_run, fixture, marks, shell};

#[test]
fn only_what_happens_on_the_chosen_cpus_is_shown() {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let mut cpus = (0..1024).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    let (Some(other), Some(chosen)) = (cpus.next(), cpus.next()) else {
        return cannot_run("there is only one CPU");
    };
    let outcome = script(&format!(
        r#"
        work() {{ taskset -c {other} "$EVENTS" elsewhere; taskset -c {chosen} "$EVENTS" $1; }}
        start_tracing -C ' {chosen} - {chosen},' -e chdir,task:task_rename
        work anyone
        stop_tracing
        rm log
        mkfifo go
        {{ read -r _ <go; work child; }} & target=$!
        start_tracing -C {chosen} -p $target -e chdir,task:task_rename
        work stranger
        echo >go
        wait $tracer"#
    ));
    let text = &outcome.stdout;
    assert_eq!(marks(text), ["after", "after", "before", "before"]);
    assert_lines_in_order(text, &[r#"newcomm: "anyone")"#, r#"newcomm: "child")"#]);
    assert!(
        !text.contains(r#""elsewhere""#) && !text.contains("stranger"),
        "{text}"
    );
}

#[test]
fn a_bad_list_of_cpus_is_explained() {
    let script = "for cpus in 9999 3-1 true; do ! rtrace -C $cpus echo ran; done";
    let outcome = shell(script).success();
    let messages = [
        "-C names CPU 9999, and the last is `#`",
        "give CPUs as in 0,2-3",
        "for the calls and then a summary, use -S",
    ];
    assert_lines_in_order(&outcome.stderr, &messages);
    assert_eq!(outcome.stdout, "");
}

/// The program's own figure lacks the time of its start and of its exit.
#[test]
fn the_time_on_a_cpu_is_that_of_the_threads_own_clock() {
    let flags = ["--json", "--sched", "--no-syscalls"];
    let trace = Tracer::launch(&flags, &[fixture("events").to_str().unwrap(), "spin"]).finish();
    let own: u64 = trace.outcome.success().stdout.trim().parse().unwrap();
    let [thread] = &of_type(&trace.text, "run_time")[..] else {
        panic!("{}", trace.text)
    };
    let shown = thread["run_ns"].as_u64().unwrap();
    assert!(shown.abs_diff(own) < own / 2, "{shown} for {own}");
}

#[test]
fn a_task_that_ends_within_its_first_slice_has_its_time() {
    let flags = ["--json", "--sched", "--no-syscalls"];
    let work = "for i in $(seq 20); do /bin/true; done";
    let text = Tracer::launch(&flags, &["sh", "-c", work]).finish().text;
    let mut rows = of_type(&text, "run_time");
    rows.retain(|row| row["comm"] == "true");
    assert_eq!(rows.len(), 20, "{text}");
}

#[test]
fn the_kernels_frames_come_before_the_programs() {
    let text = trace_case(&["--kernel-syscall-graph", "-e", "prctl"], "new");
    let frames = [
        "prctl(`*`) = 0",
        "`(do_syscall_64|el0_svc)` [kernel]+`#`",
        " rename_self `*`",
    ];
    assert_lines_in_order(&text, &frames);
    assert!(
        !text.contains("bpf_") && !text.contains("stack cut"),
        "{text}"
    );
}
