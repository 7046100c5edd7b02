//! `-D`, the switches, `--min-stack` and `--sort-events`.

use serde_json::Value;

use super::{live_and_replayed, objects};
use crate::support::{Tracer, json_lines, repository, rtrace, run, shell, under_both, wait_until};

/// The shell makes these calls itself.
const WORK: [&str; 3] = [
    "sh",
    "-c",
    "cd /no/1; umask 1; cd /no/2; umask 2; cd /no/3; kill -0 $$; cd /no/4; umask 3; cd /no/5; exit 0",
];

fn word(line: &Value) -> String {
    let path = line["args"]["filename"].as_str();
    let word = path.or(line["name"].as_str()).or(line["type"].as_str());
    word.unwrap().replace("/no/", "")
}

fn switched(flags: &[&str]) -> String {
    live_and_replayed(&[&["-e", "chdir"], flags].concat(), &WORK, word)
}

under_both!(switches_turn_the_report_on_and_off);
fn switches_turn_the_report_on_and_off() {
    let both = ["--switch-on", "umask", "--switch-off", "kill"];
    assert_eq!(switched(&both[..2]), "2 3 4 5 exit");
    assert_eq!(switched(&both[2..]), "1 2 3");
    assert_eq!(switched(&both), "2 3 5 exit");
    // The switches succeed, and yet the kernel must send them.
    let shown = [&both[..], &["--failure", "--show-on-off-events"]].concat();
    assert_eq!(switched(&shown), "umask 2 3 kill umask 5");
}

under_both!(a_hidden_exit_still_ends_its_process_in_the_tree);
fn a_hidden_exit_still_ends_its_process_in_the_tree() {
    let tree = objects("process", &["--tree", "-D", "10m"], &["true"]);
    assert_eq!(tree[0]["status"], 0);
}

under_both!(a_delay_leaves_out_the_start);
fn a_delay_leaves_out_the_start() {
    assert_eq!(switched(&["-D", "10m"]), "");
    let work = ["sh", "-c", "sleep 0.3; cd /no/2; exit 0"];
    let calls = objects(
        "syscall",
        &["-e", "chdir,clock_nanosleep", "-D", "300"],
        &work,
    );
    assert_eq!(
        Vec::from_iter(calls.iter().map(word)),
        ["clock_nanosleep", "2"]
    );
}

fn depths(text: &str) -> Vec<usize> {
    let depth = |line: &Value| line["stack"].as_array().map_or(0, Vec::len);
    json_lines(text).iter().map(depth).collect()
}

under_both!(shallow_stacks_are_left_out);
fn shallow_stacks_are_left_out() {
    // The shell waits, since the files of a process that has ended may be out of reach.
    let work = ["sh", "-c", "read line; exit 0"];
    let tracer = Tracer::launch(&["--json", "--min-stack", "6"], &work);
    wait_until("a deep call is shown", || tracer.text().contains("stack"));
    let text = tracer.finish().text;
    assert!(depths(&text).iter().all(|&depth| depth >= 6), "{text}");
}

#[test]
fn a_stack_of_just_the_least_depth_is_kept() {
    let recording = repository().join("tests/recordings/2-stacks.rtrace");
    let replay = |flags: &[&str]| {
        let outcome = run(rtrace().args(["--json", "-i"]).arg(&recording).args(flags));
        depths(&outcome.success().stdout)
    };
    let mut deepest = replay(&[]);
    let most = *deepest.iter().max().unwrap();
    deepest.retain(|&depth| depth == most);
    assert_eq!(replay(&["--min-stack", &most.to_string()]), deepest);
    assert!(replay(&["--min-stack", &(most + 1).to_string()]).is_empty());
}

under_both!(lines_are_sorted_by_entry);
fn lines_are_sorted_by_entry() {
    // The shell's wait4 begins before most calls of its child, and returns after them.
    let script = "work() { rtrace \"$@\" sh -c 'sleep 0.1; true'; }
        work --record r; rtrace -i r --json; echo; rtrace -i r --json --sort-events=10m; echo
        work --json --sort-events=10m -o -";
    let output = shell(script).success().stdout;
    let time = |line: &Value| line["time_ns"].as_u64().unwrap();
    let parts: Vec<_> = output.split("\n\n").map(json_lines).collect();
    let mut expected = parts[0].clone();
    expected.sort_by_key(time);
    assert!(expected != parts[0] && expected == parts[1], "{output}");
    assert!(
        parts[2].len() > 20 && parts[2].is_sorted_by_key(time),
        "{output}"
    );
}

under_both!(sorted_lines_come_while_the_target_is_quiet);
fn sorted_lines_come_while_the_target_is_quiet() {
    let flags = ["-e", "chdir", "--sort-events=50ms"];
    let tracer = Tracer::launch(&flags, &["bash", "-c", "cd /no/1; read; exit 0"]);
    wait_until("the line is printed", || tracer.text().contains("/no/1"));
    tracer.finish().outcome.success();
}

under_both!(a_call_that_was_found_blocked_is_sorted_before_its_return);
fn a_call_that_was_found_blocked_is_sorted_before_its_return() {
    let script = format!(
        "mkfifo pipe; exec 3<>pipe; head -c1 <&3 >/dev/null & reader=$!
        wait_for '^{} 0x0 ' /proc/$reader/syscall
        start_tracing -p $reader -e read --json --sort-events=10m -o out
        wait_for in_progress out; echo >&3; wait $tracer; cat out",
        libc::SYS_read
    );
    let lines = json_lines(&shell(&script).success().stdout);
    let types = Vec::from_iter(lines.iter().map(|line| &line["type"]));
    assert_eq!(types, ["in_progress", "syscall", "exit"]);
}

#[test]
fn what_cannot_work_is_refused() {
    for (flags, words) in [
        (
            "--switch-on opnat",
            "--switch-on: no syscall matches 'opnat'",
        ),
        ("--switch-off signal=INT", "a signal cannot"),
        ("--show-on-off-events", "needs --switch-on"),
        ("--min-stack 9 --max-stack 8", "above --max-stack"),
        ("--why -D 5", "where -D does not apply"),
        (
            "--record /dev/null --filter fd==1",
            "--filter has no effect",
        ),
    ] {
        let outcome = run(rtrace().args(flags.split(' ')).arg("true")).exits_with(2);
        assert!(outcome.stderr.contains(words), "{outcome}");
    }
    for (recorded, words) in [("-e read", "calls of kill"), ("-Z", "turns a switch")] {
        let script = format!("rtrace --record r {recorded} true; rtrace -i r --switch-on kill");
        let outcome = shell(&script).exits_with(125);
        assert!(outcome.stderr.contains(words), "{outcome}");
    }
}
