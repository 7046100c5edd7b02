//! Code compiled at run time: Node, and a fixture for what Node does not do on demand.

use std::path::PathBuf;

use super::{FLAGS, Stack, by_mark, in_container, line_of, marked, source, stacks};
use crate::support::{Backend, Tracer, compile, program, trace, under_both, wait_until};

const NAMES_INTERPRETED: &str = "--interpreted-frames-native-stack";

#[track_caller]
fn assert_javascript(stack: &Stack, file: &str) {
    let own: Vec<_> = stack
        .of_kind("jit")
        .filter(|frame| frame.file.ends_with(file))
        .map(|frame| (frame.function.as_str(), frame.line))
        .collect();
    let at = |function| (function, line_of("reader.js", function));
    assert_eq!(
        own,
        [at("readSettings"), at("start"), ("<anonymous>", 1)],
        "{stack:#?}"
    );
    // libc has no frame pointers and JavaScript no unwind tables, yet the walk gets through both.
    assert_eq!(stack.cut, None, "{stack:#?}");
}

under_both!(node_is_named_from_its_jitdump);
fn node_is_named_from_its_jitdump() {
    let Some(node) = program("node") else { return };
    let trace = trace(
        &FLAGS,
        &[
            node,
            "--perf-prof".into(),
            NAMES_INTERPRETED.into(),
            source("reader.js"),
        ],
    );
    assert_javascript(&by_mark(&trace)["mark"], "reader.js");
    assert_eq!(trace.outcome.stderr, "");
}

under_both!(node_is_named_from_either_file_of_a_container);
fn node_is_named_from_either_file_of_a_container() {
    let Some(_) = program("node") else { return };
    for flag in ["--perf-prof", "--perf-basic-prof"] {
        let command = in_container(
            &source("reader.js"),
            &format!("exec node {flag} {NAMES_INTERPRETED} copy"),
        );
        assert_javascript(&stacks(&[], &command)["mark"], "/tmp/copy");
    }
}

under_both!(node_is_named_from_its_perf_map);
fn node_is_named_from_its_perf_map() {
    let Some(_) = program("node") else { return };
    let script = format!(r#"echo $$; exec node --perf-basic-prof {NAMES_INTERPRETED} "$0""#);
    let trace = trace(
        &FLAGS,
        &["sh", "-c", &script, source("reader.js").to_str().unwrap()],
    );
    std::fs::remove_file(format!("/tmp/perf-{}.map", trace.outcome.stdout.trim())).unwrap();
    assert_javascript(&by_mark(&trace)["mark"], "reader.js");
    assert_eq!(trace.outcome.stderr, "");
}

under_both!(optimised_javascript_has_the_line_of_its_call);
fn optimised_javascript_has_the_line_of_its_call() {
    let Some(_) = program("node") else { return };
    let script = source("optimised.js");
    let stack = &stacks(
        &[],
        &[
            "node",
            "--perf-prof",
            "--allow-natives-syntax",
            script.to_str().unwrap(),
        ],
    )["true"];
    assert_eq!(
        stack.within("optimised.js")[0],
        ("hot", line_of("optimised.js", "call")),
        "{stack:#?}"
    );
}

under_both!(node_with_its_flags_gets_no_advice_for_its_start_up);
fn node_with_its_flags_gets_no_advice_for_its_start_up() {
    let Some(node) = program("node") else { return };
    let trace = trace(
        &["-k"],
        &[
            node,
            "--perf-prof".into(),
            NAMES_INTERPRETED.into(),
            source("reader.js"),
        ],
    );
    assert_eq!(trace.outcome.stderr, "");
}

under_both!(node_with_neither_is_told_once_what_to_add);
fn node_with_neither_is_told_once_what_to_add() {
    let Some(node) = program("node") else { return };
    let trace = trace(&FLAGS, &[node, source("reader.js")]);
    assert_eq!(
        trace.outcome.stderr.matches("--perf-prof").count(),
        1,
        "{}",
        trace.outcome
    );
    assert_eq!(by_mark(&trace)["mark"].within("reader.js"), []);
}

fn fixture() -> PathBuf {
    compile(&source("jit.c"), &["-O1", "-g"])
}

under_both!(a_reused_address_is_named_by_time_from_a_dump_not_yet_flushed);
fn a_reused_address_is_named_by_time_from_a_dump_not_yet_flushed() {
    assert_each_call_has_the_name_of_its_time(&[]);
}

/// The start of a command whose `CLOCK_MONOTONIC` is ahead by `seconds`.
fn in_time_namespace(seconds: &str) -> [&str; 4] {
    let namespaces = Backend::current().user().map_or("-fT", |_| "-rfT");
    ["unshare", namespaces, "--monotonic", seconds]
}

under_both!(a_jitdump_is_dated_by_the_clock_of_its_time_namespace);
fn a_jitdump_is_dated_by_the_clock_of_its_time_namespace() {
    for seconds in ["100000", "-1"] {
        assert_each_call_has_the_name_of_its_time(&in_time_namespace(seconds));
    }
    let Some(_) = program("node") else { return };
    let script = source("reader.js");
    let node = [
        "node",
        "--perf-prof",
        NAMES_INTERPRETED,
        script.to_str().unwrap(),
    ];
    let command = [in_time_namespace("100000"), node].concat();
    assert_javascript(&stacks(&[], &command)["mark"], "reader.js");
}

fn assert_each_call_has_the_name_of_its_time(launcher: &[&str]) {
    let fixture = fixture();
    let tracer = Tracer::launch(
        &FLAGS,
        &[launcher, &[fixture.to_str().unwrap(), "dump"]].concat(),
    );
    wait_until("both calls are shown", || {
        tracer.text().contains("/rtrace-second")
    });
    let stacks = marked(&tracer.finish().text);
    assert_eq!(stacks.len(), 2);
    for (mark, stack) in stacks {
        assert_eq!(
            stack
                .of_kind("jit")
                .map(|frame| &frame.function)
                .collect::<Vec<_>>(),
            [&mark]
        );
        assert_eq!(stack.functions_within("jit.c"), ["main"]);
    }
}

under_both!(a_name_reaches_neither_a_childs_older_code_nor_new_memory);
fn a_name_reaches_neither_a_childs_older_code_nor_new_memory() {
    let tracer = Tracer::launch(&FLAGS, &[fixture(), "outlive".into()]);
    wait_until("the child's first call is shown", || {
        tracer.text().contains("/rtrace-inherited")
    });
    let stacks = by_mark(&tracer.finish());
    let names = ["inherited", "child", "protected", "renewed"]
        .map(|mark| &*stacks[mark].of_kind("jit").next().unwrap().function);
    assert_eq!(names, ["first", "", "second", ""]);
}

under_both!(nor_code_that_is_moved_or_mapped_from_a_file_to_its_address);
fn nor_code_that_is_moved_or_mapped_from_a_file_to_its_address() {
    let tracer = Tracer::launch(&FLAGS, &[fixture(), "displace".into()]);
    wait_until("the last call is shown", || {
        tracer.text().contains("/rtrace-other-file")
    });
    let stacks = by_mark(&tracer.finish());
    let names = ["before-move", "moved", "file", "other-file"].map(|mark| {
        let mut frames = stacks[mark].frames.iter();
        let caller = frames.find(|frame| !frame.module.contains("/libc.so"));
        &*caller.unwrap().function
    });
    assert_eq!(names, ["first", "", "second", ""]);
}

under_both!(a_fifo_in_place_of_a_perf_map_is_passed_over);
fn a_fifo_in_place_of_a_perf_map_is_passed_over() {
    let stack = &stacks(&[], &in_container(&fixture(), "exec ./copy fifo"))["mark"];
    assert_eq!(
        stack
            .of_kind("jit")
            .map(|frame| frame.function.as_str())
            .collect::<Vec<_>>(),
        [""]
    );
    assert_eq!(stack.functions_within("jit.c"), ["main"]);
}
