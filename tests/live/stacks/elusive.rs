//! Code that has no path, and what the kernel keeps from an ordinary user.

use std::path::PathBuf;

use tempfile::TempDir;

use super::native::build;
use super::{FLAGS, Stack, by_mark, pass_gate};
use crate::support::{
    ACCESS, Running, Tracer, as_user, json_lines, run, scratch, trace, under_both, under_ptrace,
};

/// Runs `elusive.c` on a copy of a library in `directory`.
fn command(how: &str, directory: &TempDir) -> [PathBuf; 3] {
    let plugin = build("plugin.c", &["-shared", "-fPIC", "-DNAME=first"]);
    let copy = directory.path().join("plugin.so");
    run(as_user("cp").arg(plugin).arg(&copy)).success();
    [build("elusive.c", &[]), how.into(), copy]
}

under_ptrace!(a_library_in_memory_or_deleted_and_patched_has_its_lines);
fn a_library_in_memory_or_deleted_and_patched_has_its_lines() {
    for (how, module) in [("memfd", "/memfd:plugin"), ("patch", "/plugin.so")] {
        let trace = trace(&FLAGS, &command(how, &scratch()));
        let stack = &by_mark(&trace)["mark"];
        assert_eq!(stack.functions_within("plugin.c"), ["first", "run"]);
        let run = stack.frames.iter().find(|frame| frame.function == "run");
        assert!(run.unwrap().module.ends_with(module), "{stack:#?}");
        assert_eq!(trace.outcome.stderr, "");
    }
}

under_ptrace!(a_library_deleted_before_an_ordinary_user_attaches_gets_a_notice);
fn a_library_deleted_before_an_ordinary_user_attaches_gets_a_notice() {
    let directory = scratch();
    let [program, arguments @ ..] = command("wait", &directory);
    let mut target = Running::start(as_user(program).args(arguments));
    target.wait_for("ready");
    let tracer = Tracer::attach(&[&FLAGS[..], &["-p", &target.pid().to_string()]].concat());
    target.finish().success();
    let trace = tracer.finish();
    let stack = &by_mark(&trace)["mark"];
    assert_eq!(stack.within("plugin.c"), []);
    assert_eq!(
        stack.cut.as_deref(),
        Some("the mapped file could not be read")
    );
    let notices = trace.outcome.stderr.matches(r#"plugin.so" was gone"#);
    assert_eq!(notices.count(), 1, "{}", trace.outcome);
}

under_ptrace!(a_process_that_is_not_dumpable_gets_a_notice_and_a_cut_stack);
fn a_process_that_is_not_dumpable_gets_a_notice_and_a_cut_stack() {
    let trace = trace(&FLAGS, &command("undumpable", &scratch()));
    let calls = json_lines(&trace.text);
    let stack = Stack::of(calls.iter().rfind(|call| call["name"] == ACCESS).unwrap());
    assert_eq!(
        (stack.frames.len(), stack.cut.as_deref()),
        (1, Some("the stack could not be read"))
    );
    let notices = trace.outcome.stderr.matches(r#"/mem" cannot be read"#);
    assert_eq!(notices.count(), 1, "{}", trace.outcome);
}

under_both!(python_threads_keep_their_frames_while_others_come_and_go);
fn python_threads_keep_their_frames_while_others_come_and_go() {
    let script = "import os, threading
os.access('/rtrace-gate', 0); os.read(0, 1)
def work():
    os.access('/rtrace-mark', 0)
def start():
    for _ in range(100):
        threading.Thread(target=work).start()
for _ in range(8):
    threading.Thread(target=start).start()";
    let mut tracer = Tracer::launch(&FLAGS, &["/usr/bin/python3", "-I", "-c", script]);
    pass_gate(&mut tracer, 1);
    let stacks = super::marked(&tracer.finish().text).split_off(1);
    assert_eq!(stacks.len(), 800);
    for (_, stack) in stacks {
        assert_eq!(stack.within("<string>"), [("work", 4)], "{stack:#?}");
    }
}
