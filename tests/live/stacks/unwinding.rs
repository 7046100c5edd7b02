//! Code without `.eh_frame`, and threads that move from one stack to another.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::names::prepare;
use super::native::build;
use super::{Stack, by_mark, line_of, source, stacks};
use crate::support::{cannot_run, json_lines, program, run, scratch, trace, under_both};

pub(super) const NO_TABLES: [&str; 2] = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];

/// The flag that makes gcc build against musl.
pub(super) fn musl() -> Option<String> {
    let specs = format!("/usr/lib/{}-linux-musl/musl-gcc.specs", env::consts::ARCH);
    if !Path::new(&specs).exists() {
        cannot_run("musl-tools is not installed");
        return None;
    }
    Some(format!("-specs={specs}"))
}

/// Those of the stack's functions that are among `wanted`.
fn among<'a>(stack: &'a Stack, wanted: &[&str]) -> Vec<&'a str> {
    let functions = stack.frames.iter().map(|frame| frame.function.as_str());
    functions.filter(|name| wanted.contains(name)).collect()
}

#[track_caller]
fn assert_whole(stack: &Stack, how: impl std::fmt::Debug) {
    let is_guessed = stack.frames.iter().any(|frame| frame.guessed);
    assert_eq!(
        (&stack.cut, is_guessed),
        (&None, false),
        "{how:?}: {stack:#?}"
    );
}

/// Checks every stack of a run of `shapes.c`, also those of libc's own calls. Returns how many frames
/// each marked call has.
fn assert_shapes_by_name(flags: &[&str], has_names: bool) -> BTreeMap<String, usize> {
    let trace = trace(&["-k", "--json"], &[build("shapes.c", flags)]);
    for call in json_lines(&trace.text) {
        if call["stack"].is_array() && call["args"]["filename"] != "/rtrace-huge" {
            assert_whole(&Stack::of(&call), (flags, &call["name"]));
        }
    }
    let stacks = by_mark(&trace);
    for (mark, functions) in [
        ("inlined", &["inliner", "main"][..]),
        ("signal", &["handler", "interrupted", "main"]),
        ("thread", &["in_thread"]),
        ("child", &["forker", "main"]),
        ("deep", &[&["recurse"; 300][..], &["main"]].concat()),
        ("roomy", &["roomy", "main"]),
    ] {
        let stack = &stacks[mark];
        let expected = if has_names { functions } else { &[] };
        assert_eq!(among(stack, functions), expected, "{flags:?}: {stack:#?}");
    }
    let depth = |(mark, stack): (String, Stack)| (mark, stack.frames.len());
    stacks.into_iter().map(depth).collect()
}

under_both!(musl_is_unwound_however_a_program_is_linked_with_it);
fn musl_is_unwound_however_a_program_is_linked_with_it() {
    let Some(musl) = musl() else { return };
    for linking in ["-pie", "-static"] {
        for pointers in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
            assert_shapes_by_name(&[&musl, linking, pointers], true);
        }
    }
}

under_both!(a_program_with_no_tables_or_symbols_has_as_many_frames_as_one_with_both);
fn a_program_with_no_tables_or_symbols_has_as_many_frames_as_one_with_both() {
    let Some(musl) = musl() else { return };
    for level in ["-O1", "-Os"] {
        let flags = [musl.as_str(), "-static", "-g0", level];
        assert_eq!(
            assert_shapes_by_name(&[&flags[..], &NO_TABLES, &["-s"]].concat(), false),
            assert_shapes_by_name(&flags, true)
        );
    }
}

under_both!(a_program_with_no_tables_is_unwound_by_its_code);
fn a_program_with_no_tables_is_unwound_by_its_code() {
    let variant = match env::consts::ARCH {
        "aarch64" => "-mbranch-protection=standard",
        _ => "-m32",
    };
    for more in ["-O1", variant] {
        assert_shapes_by_name(&[&NO_TABLES[..], &["-g0", more]].concat(), true);
    }
}

const OPAQUE: [&str; 4] = ["inner", "opaque", "middle", "main"];

under_both!(debug_frame_describes_what_eh_frame_does_not);
fn debug_frame_describes_what_eh_frame_does_not() {
    for packing in ["-gz=none", "-gz=zlib"] {
        let flags = [&NO_TABLES[..], &["-DDESCRIBED", packing]].concat();
        let stack = &stacks(&[], &[build("opaque.c", &flags)])["mark"];
        assert_eq!(among(stack, &OPAQUE), OPAQUE, "{stack:#?}");
        assert_whole(stack, packing);
    }
}

under_both!(a_frame_beyond_a_gap_is_marked_as_guessed);
fn a_frame_beyond_a_gap_is_marked_as_guessed() {
    let program = build("opaque.c", &["-fno-omit-frame-pointer"]);
    assert_gap_is_marked(&[&program]);

    // Only V8's own code is trusted to keep frame pointers.
    let directory = scratch();
    let [lookalike, node] = ["node_exporter", "node"].map(|name| directory.path().join(name));
    let library = build("opaque.c", &["-fno-omit-frame-pointer", "-shared", "-fPIC"]);
    let script = format!("cp {program:?} {lookalike:?}; gcc {library:?} -o {node:?}");
    prepare(directory.path(), &script);
    assert_gap_is_marked(&[&lookalike]);
    assert_gap_is_marked(&[&node]);
}

#[cfg(target_arch = "x86_64")]
under_both!(a_table_that_leads_in_a_circle_ends_the_stack_whatever_the_limit);
#[cfg(target_arch = "x86_64")]
fn a_table_that_leads_in_a_circle_ends_the_stack_whatever_the_limit() {
    let program = build("opaque.c", &["-DDESCRIBED", "-DENDLESS"]);
    let stack = &stacks(&["--max-stack", "100000"], &[program])["mark"];
    assert_eq!(stack.cut.as_deref(), Some("the stack could not be read"));
}

#[track_caller]
fn assert_gap_is_marked(command: &[&PathBuf]) {
    let stack = &stacks(&[], command)["mark"];
    // The frame pointer in `opaque` is still that of `middle`, and so leads to `main`.
    let marks = stack.frames.iter().filter(|frame| frame.guessed);
    let marks: Vec<_> = marks.map(|frame| &frame.function).collect();
    assert_eq!(
        among(stack, &OPAQUE),
        ["inner", "opaque", "main"],
        "{stack:#?}"
    );
    assert_eq!(marks, ["main"], "{stack:#?}");
}

under_both!(the_exec_that_starts_the_command_has_none_of_rtrace_s_frames);
fn the_exec_that_starts_the_command_has_none_of_rtrace_s_frames() {
    let trace = trace(&["-k", "--json", "-e", "execve"], &["env", "true"]);
    let calls = json_lines(&trace.text);
    let execs = calls
        .iter()
        .filter(|call| call["name"] == "execve" && call["ret"] == 0);
    let has_stack: Vec<_> = execs.map(|call| call["stack"].is_array()).collect();
    assert_eq!(has_stack, [false, true], "{}", trace.text);
}

fn assert_switches(flags: &[&str]) {
    let stacks = stacks(&[], &[build("switches.c", flags)]);
    let from_main = &["handler", "leaf", "fault", "main"][..];
    for (mark, functions) in [
        ("same", from_main),
        ("within", from_main),
        ("apart", from_main),
        ("nested", &["handler", "raiser", "leaf", "fault", "main"]),
        ("thread", &["handler", "leaf", "fault", "in_thread"]),
    ] {
        let stack = &stacks[mark];
        assert_eq!(
            stack.functions_within("switches.c"),
            functions,
            "{mark}: {stack:#?}"
        );
        let interrupted = ["leaf", "fault"].map(|name| (name, line_of("switches.c", name)));
        assert_eq!(
            stack.within("switches.c")[functions.len() - 3..][..2],
            interrupted
        );
        assert_whole(stack, mark);
    }
}

under_both!(a_signal_handler_leads_back_to_the_leaf_that_was_interrupted_on_any_stack);
fn a_signal_handler_leads_back_to_the_leaf_that_was_interrupted_on_any_stack() {
    assert_switches(match env::consts::ARCH {
        "aarch64" => &["-mbranch-protection=standard"],
        _ => &[],
    });
}

under_both!(and_so_does_one_under_musl);
fn and_so_does_one_under_musl() {
    let Some(musl) = musl() else { return };
    assert_switches(&[&musl]);
}

#[cfg(target_arch = "aarch64")]
under_both!(a_32_bit_arm_program_has_its_innermost_frame_and_no_other);
#[cfg(target_arch = "aarch64")]
fn a_32_bit_arm_program_has_its_innermost_frame_and_no_other() {
    if !crate::support::runs_32_bit_programs() {
        return;
    }
    for set in ["-marm", "-mthumb"] {
        let stack = &stacks(&[], &[build("three.c", &["-m32", set])])["mark"];
        let modules = stack.frames.iter().map(|frame| frame.module.as_str());
        let names: Vec<_> = modules.filter_map(|path| path.rsplit('/').next()).collect();
        assert_eq!(names, ["libc.so.6"], "{stack:#?}");
        assert_eq!(stack.cut.as_deref(), Some("32-bit Arm code is not unwound"));
    }
}

/// Runs `crossings`, and compares each marked stack with what Go itself prints for it.
fn assert_crossings(go: &Path, with_c: bool) {
    let directory = scratch();
    let built = directory.path().join("app");
    let mut compiler = Command::new(go);
    compiler
        .args(["build", "-buildvcs=false", "-ldflags=-s -w", "-o"])
        .arg(&built);
    compiler.env(
        "GOCACHE",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"),
    );
    compiler
        .env("CGO_ENABLED", if with_c { "1" } else { "0" })
        .env("CC", "gcc");
    run(compiler.current_dir(source("crossings"))).success();

    let trace = trace(
        &["-k", "--json", "-e", "openat,mmap,rt_sigreturn"],
        &[&built],
    );
    let stacks = by_mark(&trace);
    let reports: Vec<Vec<_>> = trace
        .outcome
        .stdout
        .lines()
        .map(|line| line.split(' ').collect())
        .collect();
    assert_eq!(
        reports.len(),
        if with_c { 9 } else { 3 },
        "{}",
        trace.outcome
    );
    for report in reports {
        let (mark, stack) = (report[0], &stacks[report[0]]);
        // Go leaves out C's frames, and the wrappers that its compiler makes.
        let mut shown = stack
            .frames
            .iter()
            .map(|frame| format!("{}:{}", frame.function, frame.line));
        let is_shown = |expected: &&str| shown.any(|frame| frame == *expected);
        assert!(report[1..].iter().all(is_shown), "{report:?}: {stack:#?}");
        assert_whole(stack, mark);
        let crossings = among(stack, &["runtime.asmcgocall", "runtime.cgocallback"]).len();
        let expected = ["c", "back", "again"]
            .iter()
            .position(|end| mark.ends_with(&format!("-{end}")));
        assert_eq!(
            crossings,
            expected.map_or(0, |index| index + 1),
            "{stack:#?}"
        );
    }

    let calls = json_lines(&trace.text);
    let calls = calls.iter().filter(|call| call["stack"].is_array());
    let all: Vec<_> = calls.map(Stack::of).collect();
    for wanted in [
        &["runtime.systemstack", "main.allocate", "main.main"][..],
        &["main.interrupt", "main.main"],
    ] {
        let found = all.iter().find(|stack| among(stack, wanted) == wanted);
        assert_whole(
            found.unwrap_or_else(|| panic!("no {wanted:?} in {all:#?}")),
            wanted,
        );
    }
}

under_both!(go_is_followed_into_c_and_back_and_onto_its_runtime_s_stacks);
fn go_is_followed_into_c_and_back_and_onto_its_runtime_s_stacks() {
    let Some(go) = program("go") else { return };
    assert_crossings(&go, false);
    assert_crossings(&go, true);
}

under_both!(and_so_is_a_recent_go);
fn and_so_is_a_recent_go() {
    let Some(go) = env::var_os("RTRACE_RECENT_GO").map(PathBuf::from) else {
        return cannot_run("RTRACE_RECENT_GO does not name Go 1.20 or later");
    };
    assert_crossings(&go, true);
}
