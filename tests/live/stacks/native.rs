//! C programs: unwinding, names, and files that are soon gone.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use super::{
    FLAGS, GATE, Stack, by_mark, in_container, line_of, marked, pass_gate_unwatched, source, stacks,
};
use crate::support::{
    Backend, Running, Terminal, Tracer, as_user, compile, in_guest, json_lines, on_x86_or_arm,
    rtrace, run, scratch, trace, under_both, under_ptrace, wait_until,
};

/// 32-bit Arm code is not unwound.
const UNWOUND_WIDTHS: &[&str] = on_x86_or_arm(&["-m64", "-m32"], &["-m64"]);

pub(super) fn build(name: &str, more: &[&str]) -> PathBuf {
    compile(
        &source(name),
        &[&["-O1", "-g", "-fomit-frame-pointer", "-pthread"], more].concat(),
    )
}

#[track_caller]
pub(super) fn assert_three(stack: &Stack) {
    let expected =
        ["inner", "middle", "main"].map(|function| (function, line_of("three.c", function)));
    assert_eq!(stack.within("three.c"), expected, "{stack:#?}");
    assert_eq!(stack.cut, None, "{stack:#?}");
}

/// Makes `three.c` into a stripped program in `directory`, and returns it with its debug file.
pub(super) fn split_debug_file(directory: &Path) -> (PathBuf, PathBuf) {
    let script = r#"objcopy --only-keep-debug --compress-debug-sections "$0" bare.debug
        objcopy -S --add-gnu-debuglink=bare.debug "$0" bare"#;
    let mut shell = as_user("sh");
    run(shell
        .args(["-ec", script])
        .arg(build("three.c", &[]))
        .current_dir(directory))
    .success();
    (directory.join("bare"), directory.join("bare.debug"))
}

/// Runs `command`, which runs `gated.c`, several times. Each time, rtrace sees the program start.
/// Then rtrace is stopped until the program has made its call and the whole command has ended.
#[track_caller]
fn assert_three_each_time(times: usize, command: &[String]) {
    let script = format!(r#"for run in $(seq {times}); do "$@"; echo $?; done"#);
    let command = [&["sh", "-c", &script, "sh"].map(str::to_owned), command].concat();
    let mut tracer = Tracer::launch(&FLAGS, &command);
    for nth in 1..=times {
        pass_gate_unwatched(&mut tracer, nth);
    }
    let trace = tracer.finish();
    assert_eq!(
        trace.outcome.stdout,
        "0\n".repeat(times),
        "{}",
        trace.outcome
    );
    let mut stacks = marked(&trace.text);
    stacks.retain(|(mark, _)| mark == "mark");
    assert_eq!(stacks.len(), times);
    stacks.iter().for_each(|(_, stack)| assert_three(stack));
}

/// Runs `command` several times while rtrace is stopped, so that rtrace loses every race.
fn trace_while_stopped(times: usize, command: &[String]) -> (Vec<(String, Stack)>, String) {
    // Cargo's library path would add a hundred failed opens to each run, which the ring cannot hold.
    let script = format!(
        r#"unset LD_LIBRARY_PATH; cat {GATE} 2>&-; read go; for run in $(seq {times}); do "$@"; done; echo"#
    );
    let command = [&["sh", "-c", &script, "sh"].map(str::to_owned), command].concat();
    let mut tracer = Tracer::launch(&FLAGS, &command);
    pass_gate_unwatched(&mut tracer, 1);
    let trace = tracer.finish();
    let stacks = marked(&trace.text).split_off(1);
    assert_eq!(stacks.len(), times, "{}", trace.outcome);
    (stacks, trace.outcome.stderr)
}

under_both!(a_program_that_exits_at_once_has_its_lines_every_time);
fn a_program_that_exits_at_once_has_its_lines_every_time() {
    let (stacks, notices) =
        trace_while_stopped(100, &[build("three.c", &[]).display().to_string()]);
    stacks.iter().for_each(|(_, stack)| assert_three(stack));
    assert_eq!(notices, "");
}

under_both!(a_container_that_is_gone_before_its_call_is_read_still_has_its_lines);
fn a_container_that_is_gone_before_its_call_is_read_still_has_its_lines() {
    assert_three_each_time(10, &in_container(&build("gated.c", &[]), "exec ./copy"));
}

/// Under ptrace a container cannot run unseen.
#[test]
fn a_container_that_rtrace_never_saw_running_gets_one_notice_and_no_names() {
    let (stacks, notices) =
        trace_while_stopped(3, &in_container(&build("three.c", &[]), "exec ./copy"));
    for (_, stack) in stacks {
        let own = stack
            .frames
            .iter()
            .find(|frame| frame.module == "/tmp/copy");
        assert_eq!(own.unwrap().function, "", "{stack:#?}");
    }
    assert_eq!(
        notices.matches(r#""/tmp/copy" was gone"#).count(),
        1,
        "{notices}"
    );
}

under_ptrace!(a_container_that_waits_for_nothing_has_its_lines_every_time);
fn a_container_that_waits_for_nothing_has_its_lines_every_time() {
    let script = "mkdir on && mount -t tmpfs none on && mv copy on && on/copy && umount on";
    let command = in_container(
        &build("three.c", &[]),
        &format!("{script} || echo failed >&2"),
    );
    let (stacks, notices) = trace_while_stopped(10, &command);
    stacks.iter().for_each(|(_, stack)| assert_three(stack));
    assert_eq!(notices, "");
}

under_both!(a_program_in_a_changed_root_is_found_there);
fn a_program_in_a_changed_root_is_found_there() {
    let program = build("gated.c", &["-static"]);
    for enter in [
        "exec chroot . /copy",
        "mkdir old && pivot_root . old && exec /copy",
    ] {
        assert_three_each_time(5, &in_container(&program, enter));
    }
}

under_both!(a_file_system_can_be_unmounted_as_soon_as_its_program_ends);
fn a_file_system_can_be_unmounted_as_soon_as_its_program_ends() {
    let script = "mkdir on && mount -t tmpfs none on && cp copy on && on/copy && umount on";
    assert_three_each_time(20, &in_container(&build("gated.c", &[]), script));
}

fn assert_shapes(flags: &[&str]) {
    let trace = trace(
        &[
            "-k",
            "--json",
            "-e",
            "access,faccessat,openat,execve,exit_group,rt_sigreturn",
        ],
        &[build("shapes.c", flags), build("three.c", &[])],
    );
    let stacks = by_mark(&trace);
    let at = |function| (function, line_of("shapes.c", function));
    assert_eq!(
        stacks["inlined"].within("shapes.c")[..2],
        [at("inlined"), at("inliner")]
    );
    assert_eq!(stacks["signal"].within("shapes.c")[1], at("interrupted"));
    for (mark, functions) in [
        ("mangled", &["outer::inner(int)", "main"][..]),
        ("signal", &["handler", "interrupted", "main"]),
        ("thread", &["in_thread"]),
        ("child", &["forker", "main"]),
        ("deep", &[&["recurse"; 300][..], &["main"]].concat()),
        ("roomy", &["roomy", "main"]),
    ] {
        let stack = &stacks[mark];
        assert_eq!(
            (stack.functions_within("shapes.c").as_slice(), &stack.cut),
            (functions, &None),
            "{stack:#?}"
        );
    }
    assert_eq!(stacks["huge"].functions_within("shapes.c"), ["roomy"]);
    assert_eq!(
        stacks["huge"].cut.as_deref(),
        Some("the rest of the native stack was not copied")
    );
    assert_three(&stacks["mark"]);

    // These calls leave nothing of their stack behind.
    let calls = json_lines(&trace.text);
    let named = |name: &'static str| calls.iter().filter(move |call| call["name"] == name);
    assert_eq!(
        Stack::of(named("execve").next_back().unwrap()).within("shapes.c"),
        [at("main")]
    );
    assert_eq!(
        Stack::of(named("exit_group").next().unwrap()).within("shapes.c")[0],
        at("forker")
    );
}

under_both!(every_shape_of_stack_unwinds_without_frame_pointers);
fn every_shape_of_stack_unwinds_without_frame_pointers() {
    assert_shapes(&[]);
}

#[cfg(target_arch = "x86_64")]
under_both!(and_in_a_32_bit_program);
#[cfg(target_arch = "x86_64")]
fn and_in_a_32_bit_program() {
    assert_shapes(&["-m32"]);
}

under_both!(and_on_the_oldest_kernel);
fn and_on_the_oldest_kernel() {
    // Static, so that the guest has no libc's DWARF to read.
    let flags = ["-static", "-no-pie"];
    let (_, _, gated) = (
        build("shapes.c", &flags),
        build("three.c", &[]),
        build("gated.c", &[]),
    );
    let oldest = match Backend::current() {
        Backend::Bpf => "6.1",
        _ => "5.10",
    };
    if in_guest(oldest, &[]) {
        assert_shapes(&flags);
        assert_three_each_time(2, &in_container(&gated, "exec ./copy"));
    }
}

under_both!(frame_pointers_reach_further_than_a_copy_of_the_stack);
fn frame_pointers_reach_further_than_a_copy_of_the_stack() {
    for width in UNWOUND_WIDTHS {
        let program = build("shapes.c", &["-fno-omit-frame-pointer", width]);
        let stacks = by_mark(&trace(
            &["--call-graph", "fp", "--json", "-e", "access,faccessat"],
            &[program],
        ));
        assert_eq!(
            stacks["huge"].functions_within("shapes.c"),
            ["roomy", "main"]
        );
        assert_eq!(stacks["deep"].functions_within("shapes.c").len(), 301);
    }
}

under_both!(a_stack_cut_by_max_stack_says_so);
fn a_stack_cut_by_max_stack_says_so() {
    let stacks = stacks(&["--max-stack", "20"], &[build("shapes.c", &[])]);
    assert_eq!(
        (stacks["deep"].frames.len(), stacks["deep"].cut.as_deref()),
        (20, Some("--max-stack reached"))
    );
    assert_eq!(stacks["mangled"].cut, None);
}

under_both!(a_separate_debug_file_is_used_only_if_it_is_the_right_one);
fn a_separate_debug_file_is_used_only_if_it_is_the_right_one() {
    let directory = scratch();
    let shell =
        |script: &str| run(as_user("sh").args(["-ec", script]).current_dir(&directory)).success();
    let stack = || {
        stacks(&[], &[directory.path().join("bare")])
            .remove("mark")
            .unwrap()
    };
    split_debug_file(directory.path());
    assert_three(&stack());

    for spoil in ["echo >>bare.debug", "rm bare.debug; mkfifo bare.debug"] {
        shell(spoil);
        let stack = stack();
        let own = stack
            .frames
            .iter()
            .filter(|frame| frame.module.ends_with("/bare"));
        // The three functions and _start.
        assert_eq!(
            own.map(|frame| (frame.function.as_str(), frame.line))
                .collect::<Vec<_>>(),
            [("", 0); 4],
            "{stack:#?}"
        );
    }
}

under_both!(libraries_at_one_address_are_told_apart_in_a_deleted_program_attached_to);
fn libraries_at_one_address_are_told_apart_in_a_deleted_program_attached_to() {
    let plugins =
        ["-DNAME=first", "-DNAME=other"].map(|name| build("plugin.c", &["-shared", "-fPIC", name]));
    let directory = scratch();
    let program = directory.path().join("loader");
    run(as_user("cp").arg(build("loader.c", &[])).arg(&program)).success();
    let mut target = Running::start(as_user(&program).args(plugins));
    target.wait_for("ready");
    fs::remove_file(program).unwrap();
    let tracer = Tracer::attach(&[&FLAGS[..], &["-p", &target.pid().to_string()]].concat());
    let addresses = target.finish().success().stdout;
    let addresses: Vec<_> = addresses.lines().skip(1).collect();
    assert_eq!(addresses[0], addresses[1]);

    let stacks = by_mark(&tracer.finish());
    assert_eq!(stacks["1"].functions_within("plugin.c"), ["first", "run"]);
    assert_eq!(stacks["2"].functions_within("plugin.c"), ["other", "run"]);
    assert_eq!(stacks["2"].functions_within("loader.c"), ["main"]);
}

under_both!(libraries_that_an_untraced_thread_loads_are_told_apart);
fn libraries_that_an_untraced_thread_loads_are_told_apart() {
    let plugins =
        ["-DNAME=first", "-DNAME=other"].map(|name| build("plugin.c", &["-shared", "-fPIC", name]));
    let mut target = Running::start(as_user(build("delegator.c", &[])).args(plugins));
    target.wait_for("ready");
    let tracer = Tracer::attach(&[&FLAGS[..], &["-t", &target.pid().to_string()]].concat());
    let addresses = target.finish().success().stdout;
    let addresses: Vec<_> = addresses.lines().skip(1).collect();
    assert_eq!(addresses[0], addresses[1]);

    let stacks = marked(&tracer.finish().text);
    let functions = stacks
        .iter()
        .map(|(_, stack)| stack.functions_within("plugin.c"));
    assert_eq!(
        functions.collect::<Vec<_>>(),
        [["first", "run"], ["other", "run"]]
    );
}

/// Under ptrace no mapping is lost.
#[test]
fn a_library_whose_mapping_was_lost_is_found_again() {
    let plugin = build("plugin.c", &["-shared", "-fPIC", "-DNAME=first"]);
    let mut target = Running::start(as_user(build("flood.c", &[])).arg(plugin));
    target.wait_for("ready");
    let tracer = Tracer::attach(&[&FLAGS[..], &["-p", &target.pid().to_string()]].concat());
    tracer.process.signal(Signal::SIGSTOP);
    target
        .child
        .stdin
        .as_ref()
        .unwrap()
        .write_all(b"\n")
        .unwrap();
    target.wait_for("loaded");
    tracer.process.signal(Signal::SIGCONT);
    // The target calls once a line. Until rtrace has caught up, it must say that it does not know.
    wait_until("the library is named", || {
        target
            .child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(b"\n")
            .unwrap();
        tracer.text().contains(r#""function":"first""#)
    });
    let stacks = marked(&tracer.interrupt().text);
    let is_unknown = |stack: &Stack| {
        stack.frames.is_empty()
            && stack.cut.as_deref() == Some("the process's mappings are unknown")
    };
    assert!(is_unknown(&stacks[0].1), "{:#?}", stacks[0]);
    for (_, stack) in stacks {
        assert!(
            is_unknown(&stack) || stack.functions_within("plugin.c") == ["first", "run"],
            "{stack:#?}"
        );
    }
}

under_ptrace!(a_library_is_named_after_a_flood_of_mappings);
fn a_library_is_named_after_a_flood_of_mappings() {
    let plugin = build("plugin.c", &["-shared", "-fPIC", "-DNAME=first"]);
    let stack = &stacks(&["--seccomp-bpf"], &[build("flood.c", &[]), plugin])["mark"];
    assert_eq!(stack.functions_within("plugin.c"), ["first", "run"]);
    assert_eq!(stack.functions_within("flood.c"), ["main"]);
}

under_both!(a_launched_call_that_blocks_has_its_stack_before_it_returns);
fn a_launched_call_that_blocks_has_its_stack_before_it_returns() {
    for width in UNWOUND_WIDTHS {
        // Only a terminal is shown calls that have yet to return.
        let mut terminal = Terminal::open();
        let program = build("gated.c", &[width]);
        terminal.enter(&format!("$RTRACE -k -e read {program:?}"));
        terminal.expect("read(fd: 0");
        let waiting = terminal.expect("wait_at_gate");
        assert!(!waiting.contains(" = "), "{waiting}");
        terminal.enter("").expect(" = 1");
        terminal.expect("wait_at_gate");
        terminal.expect_prompt();
    }
}

/// Only BPF has a ring.
#[test]
fn a_small_ring_costs_outer_frames_and_not_calls() {
    let stack = &stacks(
        &["-m", "256K"],
        &[build("shapes.c", &["-static", "-no-pie"])],
    )["roomy"];
    assert_eq!(stack.functions_within("shapes.c"), ["roomy"]);
    assert_eq!(
        stack.cut.as_deref(),
        Some("the ring was filling up; raise -m")
    );
}

under_both!(a_recording_keeps_its_frames_when_the_program_is_gone);
fn a_recording_keeps_its_frames_when_the_program_is_gone() {
    let directory = scratch();
    let [program, recording] = ["three", "recording"].map(|name| directory.path().join(name));
    run(as_user("cp").arg(build("three.c", &[])).arg(&program)).success();
    run(rtrace()
        .args(["-k", "--record"])
        .args([&recording, Path::new("--"), &program]))
    .success();
    fs::remove_file(program).unwrap();
    assert_three(
        &marked(
            &run(rtrace().args(["--json", "-i"]).arg(recording))
                .success()
                .stdout,
        )[0]
        .1,
    );
}

under_both!(twenty_thousand_stacks_a_second_lose_nothing);
fn twenty_thousand_stacks_a_second_lose_nothing() {
    let trace = trace(&["-k", "--json", "-e", "getppid"], &[build("paced.c", &[])]);
    let calls = trace
        .text
        .lines()
        .filter(|line| line.contains(r#""name":"getppid""#));
    assert_eq!(
        calls
            .filter(|line| line.contains(r#""function":"caller""#))
            .count(),
        100_000,
        "{}",
        trace.outcome
    );
}
