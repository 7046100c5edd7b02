//! A name must not outlive the code that it named, and must follow code that has only moved.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::names::prepare;
use super::native::{assert_three, build};
use super::{
    FLAGS, GATE, Stack, by_mark, marked, pass_gate, pass_gate_unwatched, send_byte, stacks,
    wait_for_gate,
};
use crate::support::{Running, Tracer, as_user, scratch, under_both};

/// Makes `first` and `other` in `directory`. They have one size and one time, and differ in a name.
fn make_twins(directory: &Path, twins: [PathBuf; 2]) {
    let [first, other] = twins;
    let script = format!(
        "cp {first:?} first; cp {other:?} other; truncate -s 1000K first other
        touch -d 2020-01-01 first other"
    );
    prepare(directory, &script);
}

fn twin_programs() -> [PathBuf; 2] {
    ["-Dinner=first", "-Dinner=other"].map(|name| build("three.c", &[name]))
}

fn plugin(name: &str) -> PathBuf {
    let name = format!("-DNAME={name}");
    build(
        "plugin.c",
        &["-shared", "-fPIC", "-Wl,-z,separate-code", &name],
    )
}

/// Runs `script` in `directory`. It can call `gate`.
fn launch(directory: &Path, script: &str) -> Tracer {
    let script = format!("gate() {{ cat {GATE} 2>&-; read go; }}; cd {directory:?}; {script}");
    Tracer::launch(&FLAGS, &["sh", "-c", &script])
}

/// The innermost function of the file `app`, in each marked call but those of gates.
fn innermost_names(tracer: Tracer) -> Vec<String> {
    let name = |(_, stack): (String, Stack)| {
        let mut frames = stack.frames.into_iter();
        frames
            .find(|frame| frame.module.ends_with("/app"))
            .unwrap()
            .function
    };
    let calls = marked(&tracer.finish().text).into_iter();
    calls.filter(|(mark, _)| mark != "gate").map(name).collect()
}

const REPLACEMENTS: [&str; 3] = [
    "cp -p $twin app",
    "rm -f app; cp -p $twin app",
    "cp -p $twin new; mv new app",
];

under_both!(a_program_replaced_by_one_of_the_same_size_and_time_gets_its_own_names);
fn a_program_replaced_by_one_of_the_same_size_and_time_gets_its_own_names() {
    for replace in REPLACEMENTS {
        let directory = scratch();
        make_twins(directory.path(), twin_programs());
        let script = format!("for twin in first other; do {replace}; ./app; gate; done");
        let mut tracer = launch(directory.path(), &script);
        (1..=2).for_each(|nth| pass_gate(&mut tracer, nth));
        assert_eq!(innermost_names(tracer), ["first", "other"], "{replace}");
    }
}

under_both!(a_program_replaced_before_it_is_read_does_not_get_the_new_names);
fn a_program_replaced_before_it_is_read_does_not_get_the_new_names() {
    for replace in REPLACEMENTS {
        let directory = scratch();
        make_twins(directory.path(), twin_programs());
        // Before Linux 6.13, changes within one tick of the kernel get the same time.
        let script = format!(
            "twin=first; {replace}; sleep 0.03; gate; ./app; twin=other; {replace}; ./app; echo"
        );
        let mut tracer = launch(directory.path(), &script);
        pass_gate_unwatched(&mut tracer, 1);
        let names = innermost_names(tracer);
        assert!(
            names == ["", "other"] || names == ["first", "other"],
            "{replace}: {names:?}"
        );
    }
}

under_both!(a_program_that_is_only_renamed_or_linked_keeps_its_names);
fn a_program_that_is_only_renamed_or_linked_keeps_its_names() {
    let directory = scratch();
    prepare(
        directory.path(),
        &format!("cp {:?} app", build("gated.c", &[])),
    );
    let mut tracer = Tracer::launch(&FLAGS, &[directory.path().join("app")]);
    wait_for_gate(&mut tracer, 1);
    prepare(directory.path(), "chmod 700 app; ln app link; mv app old");
    send_byte(&tracer.process);
    assert_three(&by_mark(&tracer.finish())["mark"]);
}

under_both!(a_library_written_over_while_it_is_mapped_loses_its_names);
fn a_library_written_over_while_it_is_mapped_loses_its_names() {
    let directory = scratch();
    make_twins(directory.path(), ["first", "other"].map(plugin));
    let script = format!("cp -p first app; {:?} ./app file", build("replaced.c", &[]));
    let mut tracer = launch(directory.path(), &script);
    wait_for_gate(&mut tracer, 1);
    let [library, other] = ["app", "other"].map(|name| directory.path().join(name));
    let mut file = File::options().write(true).open(library).unwrap();
    file.write_all(&fs::read(&other).unwrap()).unwrap();
    file.set_modified(other.metadata().unwrap().modified().unwrap())
        .unwrap();
    send_byte(&tracer.process);
    assert_eq!(innermost_names(tracer), ["first", ""]);
}

/// The frame that called libc, as its module's file name and its function.
fn caller(stack: &Stack) -> (&str, &str) {
    let mut frames = stack.frames.iter();
    let frame = frames.find(|frame| !frame.module.contains("/libc.so"));
    let frame = frame.unwrap_or_else(|| panic!("{stack:#?}"));
    (frame.module.rsplit('/').next().unwrap(), &frame.function)
}

fn assert_replaced(way: &str, expected: (&str, &str)) {
    let program = build("replaced.c", &["-fno-omit-frame-pointer"]);
    let stacks = stacks(&[], &[program, plugin("first"), way.into()]);
    assert_eq!(caller(&stacks["before"]), ("plugin", "first"), "{way}");
    assert_eq!(caller(&stacks["after"]), expected, "{way}");
}

under_both!(code_that_takes_the_place_of_a_library_does_not_get_its_names);
fn code_that_takes_the_place_of_a_library_does_not_get_its_names() {
    for way in [
        "patch",
        "map-over",
        "move-over",
        "protect",
        "protect-two",
        "grow",
        "attach",
        "personality",
    ] {
        assert_replaced(way, ("", ""));
    }
}

under_both!(code_that_is_moved_takes_its_names_along);
fn code_that_is_moved_takes_its_names_along() {
    assert_replaced("move-file-over", ("replaced", "newcomer"));
}

/// `source`, linked with `copier.c`.
fn with_copier(source: &str, how: &[&str], layout: &str) -> PathBuf {
    let copier = build("copier.c", &[&["-shared", "-fPIC"], how].concat());
    build(
        source,
        &["-Wl,--no-as-needed", layout, copier.to_str().unwrap()],
    )
}

const MOVED: &[&str] = &["-DSHARING=MAP_PRIVATE", "-DMOVE"];
const COPIERS: [(&[&str], &str); 3] = [
    (MOVED, "-Wl,-z,separate-code"),
    (&["-DSHARING=MAP_PRIVATE"], "-Wl,-z,noseparate-code"),
    // Like memory on huge pages, shared memory has a file that the kernel makes up.
    (&["-DSHARING=MAP_SHARED"], "-no-pie"),
];

under_both!(code_copied_to_anonymous_memory_keeps_its_names);
fn code_copied_to_anonymous_memory_keeps_its_names() {
    for (how, layout) in COPIERS {
        assert_three(&stacks(&[], &[with_copier("three.c", how, layout)])["mark"]);
    }
}

under_both!(and_also_if_it_was_copied_before_rtrace_attached);
fn and_also_if_it_was_copied_before_rtrace_attached() {
    for (how, layout) in COPIERS {
        let mut target = Running::start(&mut as_user(with_copier("gated.c", how, layout)));
        target.wait_for("copied");
        let tracer = Tracer::attach(&[&FLAGS[..], &["-p", &target.pid().to_string()]].concat());
        send_byte(&target);
        target.finish().success();
        assert_three(&by_mark(&tracer.finish())["mark"]);
    }
}
