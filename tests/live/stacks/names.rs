//! The places that names come from, and the debug information that must not be believed.

use std::env;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::native::{assert_three, build};
use super::unwinding::NO_TABLES;
use super::{FLAGS, Stack, by_mark, line_of, marked, source};
use crate::support::{as_user, cannot_run, program, run, scratch, trace, under_both};

/// Runs `script` in `directory`, with the folder of the fixtures as `$0`.
pub(super) fn prepare(directory: &Path, script: &str) {
    let mut shell = as_user("sh");
    shell.args(["-ec", script]).arg(source(""));
    run(shell.env("TMPDIR", directory).current_dir(directory)).success();
}

/// The stack of the program's marked call, and what it and rtrace wrote to standard error.
fn stack_of(program: &Path) -> (Stack, String) {
    let trace = trace(&FLAGS, &[program]);
    let stack = by_mark(&trace).remove("mark");
    (stack.expect("no marked call"), trace.outcome.stderr)
}

/// The functions and lines of the frames in `program` itself.
pub(super) fn own_frames<'a>(stack: &'a Stack, program: &Path) -> Vec<(&'a str, u64)> {
    let frames = stack.frames.iter();
    frames
        .filter(|frame| Path::new(&frame.module) == program)
        .map(|frame| (frame.function.as_str(), frame.line))
        .collect()
}

/// `program` is made from `inlined.c`. Returns rtrace's notices.
#[track_caller]
fn assert_names_without_lines(program: &Path) -> String {
    let (stack, notices) = stack_of(program);
    let expected = ["middle", "main", "_start"].map(|name| (name, 0));
    assert_eq!(own_frames(&stack, program), expected, "{stack:#?}");
    assert_eq!(stack.cut, None);
    notices
}

#[track_caller]
fn assert_inlined(program: &Path, how: &str) {
    let (stack, notices) = stack_of(program);
    let expected = ["inner", "middle", "main"].map(|name| (name, line_of("inlined.c", name)));
    assert_eq!(stack.within("inlined.c"), expected, "{how}: {stack:#?}");
    assert_eq!(notices, "", "{how}");
}

/// Zeroes `e_shoff`, `e_shnum` and `e_shstrndx`.
fn remove_section_headers(program: &Path) {
    let file = File::options()
        .read(true)
        .write(true)
        .open(program)
        .unwrap();
    let mut class = [0];
    file.read_exact_at(&mut class, 4).unwrap();
    let (offset, counts) = if class == [2] { (40, 60) } else { (32, 48) };
    file.write_all_at(&[0; 4], offset).unwrap();
    file.write_all_at(&[0; 4], counts).unwrap();
}

under_both!(a_function_that_the_linker_discarded_lends_no_name_or_line);
fn a_function_that_the_linker_discarded_lends_no_name_or_line() {
    for variant in [
        &["-gdwarf-5"][..],
        &["-gdwarf-4"],
        &["-gdwarf-4", "-fuse-ld=gold"],
        &["-gdwarf-5", "-Wl,-z,noseparate-code"],
    ] {
        let flags = [&["-ffunction-sections", "-Wl,--gc-sections"], variant].concat();
        let program = build("discarded.c", &flags);
        let (stack, _) = stack_of(&program);
        assert_three(&stack);
        assert_eq!(own_frames(&stack, &program)[3..], [("_start", 0)]);
    }
}

under_both!(nor_does_one_that_gold_left_at_its_offset_in_a_discarded_section);
fn nor_does_one_that_gold_left_at_its_offset_in_a_discarded_section() {
    let right = ["inner", "main"].map(|name| (name, line_of("crowded.c", name)));
    let flags = ["-O2", "-fuse-ld=gold", "-Wl,--gc-sections"];
    for more in [&["-gdwarf-4"][..], &NO_TABLES] {
        let program = build("crowded.c", &[&flags, more].concat());
        let stacks = marked(&trace(&FLAGS, &[&program]).text);
        assert_eq!(stacks.len(), 8);
        for (_, stack) in stacks {
            let frames = own_frames(&stack, &program);
            assert_eq!((frames.last(), &stack.cut), (Some(&("_start", 0)), &None));
            let frames = &frames[..frames.len() - 1];
            assert!(frames == right || frames == [("main", 0)], "{frames:?}");
        }
    }
}

under_both!(split_dwarf_is_read_from_its_own_file_or_a_package);
fn split_dwarf_is_read_from_its_own_file_or_a_package() {
    for (compiler, then) in [
        ("gcc -gdwarf-5", ":"),
        ("gcc -gdwarf-4", "mv objects/inlined.dwo ."),
        (
            "gcc -gdwarf-4",
            "dwp -o app.dwp objects/*.dwo; rm -r objects",
        ),
        ("clang -gdwarf-5", ":"),
    ] {
        let directory = scratch();
        let script = format!(
            r#"mkdir objects; (cd objects; {compiler} -O1 -gsplit-dwarf -c "$0/inlined.c")
            gcc objects/inlined.o -o app; {then}"#
        );
        prepare(directory.path(), &script);
        assert_inlined(&directory.path().join("app"), &script);
    }
}

/// Only under BPF, because the toolchain is out of reach in the tests of an ordinary user.
#[test]
fn a_rust_program_has_its_lines_from_its_package() {
    let directory = scratch();
    let program = directory.path().join("app");
    let mut compiler = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    compiler.args(["-O", "-g", "-Csplit-debuginfo=packed", "-o"]);
    run(compiler.arg(&program).arg(source("inlined.rs"))).success();
    let (stack, notices) = stack_of(&program);
    let at = |name, word| (name, line_of("inlined.rs", word));
    let expected = [at("inlined::inner", "inner"), at("inlined::main", "main")];
    assert_eq!(
        (stack.within("inlined.rs"), &*notices),
        (expected.into(), "")
    );
}

under_both!(without_the_right_split_dwarf_there_are_no_lines);
fn without_the_right_split_dwarf_there_are_no_lines() {
    let compile = r#"gcc -O1 -g -gsplit-dwarf -c "$0/inlined.c""#;
    for spoil in ["rm inlined.dwo", &format!("{compile} -Dinner=other")] {
        let directory = scratch();
        let script = format!("{compile}; gcc inlined.o -o app; {spoil}");
        prepare(directory.path(), &script);
        let notices = assert_names_without_lines(&directory.path().join("app"));
        let notice = r#"/inlined.dwo" is missing or from another build"#;
        assert!(notices.contains(notice), "{notices}");
    }
}

under_both!(a_program_without_section_headers_has_its_dynamic_symbols);
fn a_program_without_section_headers_has_its_dynamic_symbols() {
    for style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        let directory = scratch();
        let built = build("inlined.c", &["-rdynamic", style]);
        prepare(directory.path(), &format!("cp {built:?} app"));
        let program = directory.path().join("app");
        remove_section_headers(&program);
        assert_eq!(assert_names_without_lines(&program), "");
    }
}

/// Builds `names.go` with each set of flags, and compares its frames with those that it prints.
fn assert_go_agrees(go: &Path, variants: &[&[&str]]) {
    for flags in variants {
        let directory = scratch();
        let program = directory.path().join("app");
        let mut compiler = Command::new(go);
        compiler.arg("build").args(*flags).arg("-o").arg(&program);
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
        run(compiler.arg(source("names.go")).env("GOCACHE", cache)).success();

        let as_built = stack_of(&program);
        remove_section_headers(&program);
        for (stack, printed) in [as_built, stack_of(&program)] {
            let frames = stack.frames.iter();
            let shown: String = frames
                .skip_while(|frame| frame.function != "main.inner")
                .map(|frame| format!("{} {} {}\n", frame.function, frame.file, frame.line))
                .collect();
            assert!(shown.contains("main.inlinedTwice"), "{flags:?}: {stack:#?}");
            assert_eq!((shown, stack.cut), (printed, None), "{flags:?}");
        }
    }
}

under_both!(a_stripped_go_program_has_the_frames_that_its_runtime_gives);
fn a_stripped_go_program_has_the_frames_that_its_runtime_gives() {
    let Some(go) = program("go") else { return };
    let external = "-ldflags=-s -w -linkmode=external";
    assert_go_agrees(
        &go,
        &[
            &[],
            &["-ldflags=-s -w"],
            &[external],
            &["-buildmode=pie", external],
        ],
    );
}

under_both!(and_so_has_one_from_a_recent_go);
fn and_so_has_one_from_a_recent_go() {
    let Some(go) = env::var_os("RTRACE_RECENT_GO").map(PathBuf::from) else {
        return cannot_run("RTRACE_RECENT_GO does not name Go 1.20 or later");
    };
    assert_go_agrees(&go, &[&["-ldflags=-s -w"]]);
}

/// Makes `app` as Fedora would. `middle` is exported, and its other functions are in `.gnu_debugdata`.
fn add_mini_debug_info(directory: &Path, before_packing: &str) -> PathBuf {
    let built = build("inlined.c", &["-Wl,--export-dynamic-symbol=middle"]);
    let script = format!(
        "objcopy --only-keep-debug {built:?} mini; objcopy -S -K main -K _start mini
        {before_packing}; xz -0 mini
        objcopy -S --add-section .gnu_debugdata=mini.xz {built:?} app"
    );
    prepare(directory, &script);
    directory.join("app")
}

under_both!(mini_debug_info_adds_to_the_dynamic_symbols);
fn mini_debug_info_adds_to_the_dynamic_symbols() {
    let directory = scratch();
    let program = add_mini_debug_info(directory.path(), ":");
    assert_eq!(assert_names_without_lines(&program), "");
}

under_both!(mini_debug_info_that_unpacks_to_too_much_is_left_out);
fn mini_debug_info_that_unpacks_to_too_much_is_left_out() {
    let directory = scratch();
    let program = add_mini_debug_info(directory.path(), "truncate -s 8M mini");
    let (stack, notices) = stack_of(&program);
    assert_eq!(
        own_frames(&stack, &program),
        [("middle", 0), ("", 0), ("", 0)]
    );
    assert!(
        notices.contains("has tables over the limit for one file"),
        "{notices}"
    );
}
