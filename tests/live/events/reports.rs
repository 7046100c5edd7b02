//! Tracepoints and page faults in summaries, recordings and the other formats, and their loss.

use serde_json::Value;

use super::{of_type, script, trace_case};
use crate::support::{assert_line, assert_lines_in_order, json_lines, repository};

fn sum(lines: &[Value], member: &str) -> u64 {
    lines
        .iter()
        .map(|line| line[member].as_u64().unwrap())
        .sum()
}

#[test]
fn a_summary_has_a_row_for_each() {
    let text = trace_case(&["-s", "-F", "min", "-e", "chdir,task:task_rename"], "new");
    assert_line(&text, "new (`#`), 2 calls, `#` events, 100.0%");
    assert_line(&text, "task:task_rename` +1 +0 .*`");
    assert_line(&text, "minfault` +[1-9][0-9]+ +0 .*`");
    assert_line(
        &text,
        " 2 calls, 2 errors, 1 tracepoint hits, `#` page faults",
    );
}

/// The kernel's own count of the target's faults is the judge.
#[test]
fn each_is_either_shown_or_counted_as_lost() {
    let outcome = script(
        r#"
        coproc "$EVENTS" flood 5000
        round() { echo >&${COPROC[1]}; read -r _ <&${COPROC[0]}; }
        faults() { awk '{ print $10 + $12 }' /proc/$COPROC_PID/stat; }
        round
        start_tracing --json -m 1 --spool-limit 0 -F all -e task:task_rename -p $COPROC_PID
        before=$(faults)
        # A reader that keeps up would lose nothing.
        kill -STOP $tracer
        wait_for '(rtrace) T' /proc/$tracer/stat
        round
        kill -CONT $tracer
        echo $(($(faults) - before)) >&2
        stop_tracing"#,
    );
    let faults = outcome.stderr.trim().parse().unwrap();
    for (kind, all) in [("tracepoint", 5000), ("page_fault", faults)] {
        let shown = of_type(&outcome.stdout, kind).len() as u64;
        let losses = of_type(&outcome.stdout, &format!("lost_{kind}s"));
        let lost = sum(&losses, &format!("{kind}s"));
        assert!(shown > 0 && lost > 0, "{kind}: {shown} and {lost}");
        assert_eq!(shown + lost, all, "{kind}");
    }
}

#[test]
fn a_recording_needs_no_tracefs_and_says_what_it_lacks() {
    let outcome = script(
        r#"
        rtrace --record saved -F min -e chdir,task:task_rename,sched:sched_process_exit "$EVENTS" new
        replay() { echo "== $*"; setpriv --bounding-set -sys_admin "$RTRACE" -o - -i saved "$@" 2>&1 || true; }
        mount -t tmpfs none /sys/kernel/tracing
        replay | grep -Eo 'chdir|task_rename|sched_process_exit|minfault' | sort -u | xargs
        replay --format strace -qq | grep -c .
        replay -e 'task:*' -qq
        replay -e 'irq:*'
        replay -e 'task:*' -e '!task:*'
        replay -F maj
        replay --sched
        replay --list 'task:*'"#,
    );
    let expected = [
        "chdir minfault sched_process_exit task_rename",
        "`^`3",
        "== -e task:* -qq",
        r#" task:task_rename(pid: `#` (events), oldcomm: "events", newcomm: "new")"#,
        "== -e irq:*",
        "did not capture any tracepoint that matches 'irq:*'; record again with -e 'irq:*'",
        "== -e task:* -e !task:*",
        "did not capture any tracepoint that -e names and does not leave out; `*`",
        "== -F maj",
        "did not capture major page faults; record again with -F all",
        "== --sched",
        "did not capture run times; record again with --sched",
        "== --list task:*",
        "task:task_rename(pid, oldcomm, newcomm`*`)",
    ];
    assert_lines_in_order(&outcome.stdout, &expected);
    assert_eq!(outcome.stdout.lines().count(), expected.len(), "{outcome}");
}

#[test]
fn json_holds_to_the_schema_and_perfetto_has_instants() {
    let outcome = script(&format!(
        r#"
        rtrace --record saved -k --sched -F all -e task:task_rename "$EVENTS" new
        rtrace -o all -i saved --json -T -S --sched
        /usr/bin/python3 -c "import json, jsonschema, sys
validator = jsonschema.Draft202012Validator(json.load(open('{schema}')))
for line in sys.stdin: validator.validate(json.loads(line))" <all
        rtrace -o - -i saved --format perfetto | tr -d '\n'
        echo
        cat all"#,
        schema = repository().join("docs/schema.json").display(),
    ));
    let lines = json_lines(&outcome.stdout);
    let instants = lines[0]["traceEvents"].as_array().unwrap();
    for kind in ["tracepoint", "page_fault"] {
        let count = lines.iter().filter(|line| line["type"] == kind).count();
        let is_instant = |event: &&Value| event["cat"] == kind && event["ph"] == "i";
        assert_eq!(instants.iter().filter(is_instant).count(), count);
        let total = of_type(&outcome.stdout, "total");
        assert!(count > 0 && sum(&total, &format!("{kind}s")) == count as u64);
    }
    assert_eq!(of_type(&outcome.stdout, "run_time").len(), 1);
}
