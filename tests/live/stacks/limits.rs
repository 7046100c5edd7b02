//! Files that claim too much memory, and more files than rtrace may open.

use std::fs;
use std::path::Path;

use super::native::{assert_three, build};
use super::{FLAGS, GATE, Stack, marked, source};
use crate::support::{
    Outcome, Running, as_user, rtrace_path, run, scratch, under_both, wait_until,
};

/// One gibibyte of address space, of which the tables of all files may take a quarter.
const MEMORY_LIMIT: &str = "-v 1048576";
const FILE_LIMIT_NOTICE: &str = "has tables over the limit for one file";
const DWARF: &str = ".debug_info .debug_line .debug_str";

/// Runs `script` in `directory`, with `program` as `$0` and `swell.py` as `swell`.
fn prepare(directory: &Path, program: &Path, script: &str) {
    let script = format!(r#"swell() {{ /usr/bin/python3 "$SWELL" "$@"; }}; {script}"#);
    let mut shell = as_user("sh");
    shell
        .args(["-ec", &script])
        .arg(program)
        .env("SWELL", source("swell.py"));
    run(shell.current_dir(directory)).success();
}

/// Traces `command` under `ulimit LIMIT`, and returns the stacks of its calls that are named `mark`.
/// A command that has a gate is kept running until rtrace has shown that.
#[track_caller]
fn trace_under(limit: &str, directory: &Path, command: &[&str]) -> (Vec<Stack>, Outcome) {
    let mut shell = as_user("sh");
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$@""#), "sh"]);
    shell
        .arg(rtrace_path())
        .args(FLAGS)
        .args(["-o", "trace", "--"])
        .args(command);
    // glibc would otherwise reserve 64 MiB of address space for each thread.
    let mut tracer = Running::start(shell.env("MALLOC_ARENA_MAX", "1").current_dir(directory));
    let text = || fs::read_to_string(directory.join("trace")).unwrap_or_default();
    wait_until("the gate or the end", || {
        tracer.has_ended() || text().contains(GATE)
    });
    let outcome = tracer.finish().success();
    let stacks = marked(&text())
        .into_iter()
        .filter(|(mark, _)| mark == "mark");
    (stacks.map(|(_, stack)| stack).collect(), outcome)
}

/// The names of the frames in the file called `module`, with their lines.
fn frames_in<'a>(stack: &'a Stack, module: &str) -> Vec<(&'a str, u64)> {
    let frames = stack
        .frames
        .iter()
        .filter(|frame| frame.module.ends_with(module));
    frames
        .map(|frame| (frame.function.as_str(), frame.line))
        .collect()
}

/// The stack of `./big`, which `script` makes from `three.c`. There must be one notice.
#[track_caller]
fn stack_of_swollen(script: &str, notice: &str) -> Stack {
    let directory = scratch();
    prepare(directory.path(), &build("three.c", &[]), script);
    let (mut stacks, outcome) = trace_under(MEMORY_LIMIT, directory.path(), &["./big"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{script}: {outcome}");
    assert!(outcome.stderr.contains(notice), "{script}: {outcome}");
    stacks.remove(0)
}

#[track_caller]
fn assert_names_without_lines(stack: &Stack) {
    let expected = ["inner", "middle", "main", "_start"].map(|name| (name, 0));
    assert_eq!(frames_in(stack, "/big"), expected, "{stack:#?}");
}

under_both!(swollen_dwarf_gives_way_to_the_symbol_table);
fn swollen_dwarf_gives_way_to_the_symbol_table() {
    for (how, notice) in [
        ("zlib", FILE_LIMIT_NOTICE),
        ("zstd", FILE_LIMIT_NOTICE),
        ("hole", FILE_LIMIT_NOTICE),
        ("zstd-understated", "has a damaged section"),
    ] {
        let script = format!(r#"cp "$0" big; swell big {how} 1000 {DWARF}"#);
        assert_names_without_lines(&stack_of_swollen(&script, notice));
    }
}

under_both!(so_does_small_dwarf_that_would_take_gigabytes_or_minutes_to_index);
fn so_does_small_dwarf_that_would_take_gigabytes_or_minutes_to_index() {
    for length in [r#"-DLENGTH="1""#, r#"-DLENGTH="0""#] {
        let program = build("tangled.c", &["-g0", length]);
        let script = format!("cp {program:?} big");
        assert_names_without_lines(&stack_of_swollen(&script, "takes too long to index"));
    }
}

under_both!(a_swollen_debug_file_gives_way_to_its_symbol_table);
fn a_swollen_debug_file_gives_way_to_its_symbol_table() {
    let script = format!(
        r#"objcopy --only-keep-debug "$0" big.debug; swell big.debug zstd 1000 {DWARF}
        objcopy -S --add-gnu-debuglink=big.debug "$0" big"#
    );
    let notice = format!(r#"big.debug" {FILE_LIMIT_NOTICE}"#);
    assert_names_without_lines(&stack_of_swollen(&script, &notice));
}

under_both!(another_swollen_table_costs_only_what_it_holds);
fn another_swollen_table_costs_only_what_it_holds() {
    let swollen = |section| {
        let script = format!(r#"cp "$0" big; swell big hole 1000 {section}"#);
        stack_of_swollen(&script, FILE_LIMIT_NOTICE)
    };
    assert_three(&swollen(".symtab"));
    assert_three(&swollen(".strtab"));
    assert_eq!(swollen(".eh_frame").functions_within("three.c")[0], "inner");
}

under_both!(compressed_dwarf_within_the_limit_is_read);
fn compressed_dwarf_within_the_limit_is_read() {
    for how in ["zlib", "zstd"] {
        let directory = scratch();
        let script = format!(r#"cp "$0" big; swell big {how} 3 .debug_str"#);
        prepare(directory.path(), &build("three.c", &[]), &script);
        let (stacks, outcome) = trace_under(MEMORY_LIMIT, directory.path(), &["./big"]);
        assert_three(&stacks[0]);
        assert_eq!(outcome.stderr, "");
    }
}

/// Traces `many.c` over `count` copies of a library, to which `script` is applied first as `lib`.
fn trace_libraries(limit: &str, script: &str, count: usize, more: &str) -> (Vec<Stack>, Outcome) {
    let directory = scratch();
    let plugin = build("plugin.c", &["-shared", "-fPIC", "-DNAME=first"]);
    let script = format!(
        r#"cp "$0" lib; {script}; tee $(seq -f %g.so 0 {}) <lib >/dev/null"#,
        count - 1
    );
    prepare(directory.path(), &plugin, &script);
    let command = format!(r#"ulimit -Sn; exec "$0" {count} {more}"#);
    let many = build("many.c", &[]);
    let traced = trace_under(
        limit,
        directory.path(),
        &["sh", "-c", &command, many.to_str().unwrap()],
    );
    assert_eq!(traced.0.len(), count);
    traced
}

fn count_named(stacks: &[Stack]) -> usize {
    let is_named = |stack: &&Stack| stack.frames.iter().any(|frame| frame.function == "first");
    stacks.iter().filter(is_named).count()
}

under_both!(many_files_share_one_limit_and_all_keep_their_names);
fn many_files_share_one_limit_and_all_keep_their_names() {
    let script = "head -c 1M /dev/urandom >>lib; swell lib zstd 20 .debug_str";
    let (stacks, outcome) = trace_libraries(MEMORY_LIMIT, script, 60, "");
    assert_eq!(count_named(&stacks), 60);
    assert_eq!(stacks[0].functions_within("plugin.c"), ["first", "run"]);
    assert_eq!(stacks[59].within("plugin.c"), []);
    let notice = "the limit of 256 MiB for all files together";
    assert_eq!(outcome.stderr.matches(notice).count(), 1, "{outcome}");
}

under_both!(more_libraries_than_descriptors_all_get_their_names);
fn more_libraries_than_descriptors_all_get_their_names() {
    let (stacks, outcome) = trace_libraries("-n 100", ":", 120, "");
    assert_eq!((count_named(&stacks), outcome.stderr.as_str()), (120, ""));
}

under_both!(names_lost_for_want_of_descriptors_get_one_notice);
fn names_lost_for_want_of_descriptors_get_one_notice() {
    let (stacks, outcome) = trace_libraries("-n 100", ":", 120, "delete");
    assert!(count_named(&stacks) < 120);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(
        outcome
            .stderr
            .contains("only 100 open files; raise `ulimit -n`"),
        "{outcome}"
    );
}

under_both!(the_soft_limit_on_descriptors_is_raised_for_rtrace_alone);
fn the_soft_limit_on_descriptors_is_raised_for_rtrace_alone() {
    let (stacks, outcome) = trace_libraries("-Sn 100", ":", 120, "delete");
    assert_eq!(
        (count_named(&stacks), outcome.stdout.as_str()),
        (120, "100\n")
    );
}
