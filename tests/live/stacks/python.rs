//! CPython: the frames are those that Python itself reports.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use super::{FLAGS, Stack, by_mark, line_of, source, stacks};
use crate::support::{
    Running, Tracer, as_user, cannot_run, compile, in_guest, json_lines, trace, under_both,
    wait_until,
};

/// Stripped, not position-independent, and with the interpreter linked in.
const DEBIAN: &str = "/usr/bin/python3";

fn python(version: &str) -> Option<PathBuf> {
    let all = std::env::var_os("RTRACE_PYTHONS").unwrap_or_default();
    let found = std::env::split_paths(&all).find(|path| path.ends_with(format!("python{version}")));
    if found.is_none() {
        cannot_run(&format!("RTRACE_PYTHONS has no python{version}"));
    }
    found
}

fn python_frames(stack: &Stack) -> Vec<(String, String, u64)> {
    stack
        .of_kind("python")
        .map(|frame| (frame.function.clone(), frame.file.clone(), frame.line))
        .collect()
}

fn assert_frames_are_pythons_own(python: &Path) {
    let trace = trace(
        &["-k", "--json", "-e", "access,faccessat,mkdir,mkdirat"],
        &[python, Path::new("-I"), &source("frames.py")],
    );
    let stacks = by_mark(&trace);
    let notes = json_lines(&trace.outcome.stdout);
    assert!(
        notes.len() > 90 && notes.len() == stacks.len(),
        "{} notes, {} stacks",
        notes.len(),
        stacks.len()
    );
    for note in notes {
        let (case, expected): (String, Vec<(String, String, u64)>) =
            serde_json::from_value(note).unwrap();
        let stack = &stacks[&case];
        assert_eq!(python_frames(stack), expected, "{case}");
        assert_eq!(stack.cut, None, "{case}: {stack:#?}");
        assert!(!stack.frames.iter().any(is_loop), "{case}: {stack:#?}");
    }

    // Each of these calls goes through `sorted`, so native frames lie between them, and around them.
    let runs = stacks["deep-through-c"]
        .frames
        .chunk_by(|a, b| a.kind == b.kind);
    let runs: Vec<_> = runs.map(|run| run[0].kind.as_str()).collect();
    assert!(
        runs.len() > 2 * 25 && runs[0] == "native" && runs[runs.len() - 1] == "native",
        "{runs:?}"
    );

    // From 3.11 the os module is compiled into the interpreter.
    let calls = json_lines(&trace.text);
    let mkdir = python_frames(&Stack::of(
        calls
            .iter()
            .rfind(|call| call["name"] == "mkdir" || call["name"] == "mkdirat")
            .unwrap(),
    ));
    assert!(mkdir[0].0 == "makedirs" && mkdir[0].2 > 200, "{mkdir:?}");
}

fn assert_first_statement_is_seen(python: &Path) {
    let command = [
        python.to_str().unwrap(),
        "-IS",
        "-c",
        "__import__('posix').access('/rtrace-mark', 0)",
    ];
    assert_eq!(
        python_frames(&stacks(&[], &command)["mark"]),
        [("<module>".to_owned(), "<string>".to_owned(), 1)]
    );
}

fn assert_attaching_finds_a_blocked_thread(python: &Path) {
    let script = "import os\ndef wait():\n    os.write(1, b'ready'); os.read(0, 1)\nwait()";
    let mut target = Running::start(as_user(python).args(["-IS", "-c", script]));
    target.wait_for("ready");
    wait_until("the read", || {
        std::fs::read(format!("/proc/{}/syscall", target.pid()))
            .is_ok_and(|call| call.starts_with(format!("{} ", libc::SYS_read).as_bytes()))
    });
    let tracer = Tracer::attach(&[
        "-k",
        "--json",
        "-e",
        "read",
        "-p",
        &target.pid().to_string(),
    ]);
    wait_until("the call in progress", || {
        tracer.text().contains("in_progress")
    });
    target.finish().success();
    let calls = json_lines(&tracer.finish().text);
    let read = Stack::of(
        calls
            .iter()
            .find(|call| call["name"] == "read" && call["ret"] == 0)
            .unwrap(),
    );
    assert_eq!(read.within("<string>"), [("wait", 3), ("<module>", 4)]);
    let waiting = calls.iter().find(|call| call["type"] == "in_progress");
    let waiting = Stack::of(waiting.unwrap());
    assert_eq!((waiting.frames, waiting.cut), (read.frames, read.cut));
}

fn assert_each_interpreter_has_its_frames(python: &Path) {
    const FILE: &str = "subinterpreters.py";
    let stacks = stacks(&[], &[python, Path::new("-IS"), &source(FILE)]);
    let at = |function, word| (function, line_of(FILE, word));
    let inner = [("inner", 3), ("<module>", 4)];
    let entered = |more: &[(&'static str, u64)]| [&inner, more].concat();
    let (enter, outer) = (at("enter", "enter"), ("<module>", 2));
    for (case, expected) in [
        ("before", vec![at("<module>", "before")]),
        (
            "same-thread",
            entered(&[enter, at("<module>", "same-thread")]),
        ),
        ("other-thread", entered(&[enter])),
        (
            "newer-inside",
            entered(&[outer, enter, at("<module>", "nested")]),
        ),
        (
            "older-inside",
            entered(&[outer, enter, at("<module>", "nested")]),
        ),
        ("beside", vec![at("<module>", "beside")]),
        ("after", vec![at("<module>", "after")]),
    ] {
        let stack = &stacks[case];
        let frames = stack.of_kind("python");
        let frames = frames.filter(|frame| !frame.file.ends_with("/threading.py"));
        let frames: Vec<_> = frames.map(|frame| (&*frame.function, frame.line)).collect();
        assert_eq!(
            (frames, &stack.cut),
            (expected, &None),
            "{case}: {stack:#?}"
        );
        assert!(!stack.frames.iter().any(is_loop), "{case}: {stack:#?}");
    }
}

fn is_loop(frame: &super::Frame) -> bool {
    frame.function.starts_with("_PyEval_EvalFrameDefault")
}

fn check(python: &Path) {
    assert_each_interpreter_has_its_frames(python);
    assert_frames_are_pythons_own(python);
    assert_first_statement_is_seen(python);
    assert_attaching_finds_a_blocked_thread(python);
}

macro_rules! versions {
    ($($test:ident: $version:literal),*) => {$(
        under_both!($test);
        fn $test() {
            python($version).inspect(|python| check(python));
        }
    )*};
}

versions!(
    version_3_9: "3.9", version_3_10: "3.10", version_3_11: "3.11", version_3_12: "3.12",
    version_3_13: "3.13", version_3_14: "3.14", version_3_15: "3.15",
    free_threaded_3_13: "3.13t", free_threaded_3_14: "3.14t"
);

under_both!(a_stripped_build);
fn a_stripped_build() {
    check(Path::new(DEBIAN));
}

under_both!(a_shared_build);
fn a_shared_build() {
    let version = std::fs::canonicalize(DEBIAN).unwrap();
    let version = version.file_name().unwrap().to_str().unwrap();
    let flags = [
        &format!("-I/usr/include/{version}"),
        &format!("-l{version}"),
        "-fno-pie",
        "-no-pie",
    ];
    check(&compile(&source("embedder.c"), &flags));
}

under_both!(a_build_on_musl);
fn a_build_on_musl() {
    let Some(musl) = super::unwinding::musl() else {
        return;
    };
    let version = std::fs::canonicalize(DEBIAN).unwrap();
    let version = version.file_name().unwrap().to_str().unwrap();
    let folder = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let archives = [version, "expat", "z"].map(|name| format!("{folder}/lib{name}.a"));
    let mut flags = vec![musl.as_str(), "-fno-builtin", "-no-pie", "-rdynamic"];
    flags.extend(archives.iter().map(String::as_str));
    assert_frames_are_pythons_own(&compile(&source("musl_python.c"), &flags));
}

#[test]
fn on_a_long_term_kernel() {
    if in_guest("6.12", &[]) {
        assert_first_statement_is_seen(Path::new(DEBIAN));
    }
}

under_both!(an_unsupported_version_gets_one_notice_and_native_frames);
fn an_unsupported_version_gets_one_notice_and_native_frames() {
    let Some(python) = python("3.8") else { return };
    let twice = r#"for run in 1 2; do "$0" -c "import os; os.access('/rtrace-mark', 0)"; done"#;
    let trace = trace(&FLAGS, &["sh", "-c", twice, python.to_str().unwrap()]);
    assert_eq!(
        trace.outcome.stderr.matches("no Python frames").count(),
        1,
        "{}",
        trace.outcome
    );
    let stack = &by_mark(&trace)["mark"];
    assert_eq!(python_frames(stack), []);
    assert!(
        stack
            .frames
            .iter()
            .any(|frame| frame.function == "_PyEval_EvalFrameDefault"),
        "{stack:#?}"
    );
}

under_both!(the_slow_route_of_a_server_leads_the_rows_of_its_handler);
fn the_slow_route_of_a_server_leads_the_rows_of_its_handler() {
    let mut server = Running::start(as_user(DEBIAN).arg(source("server.py")));
    server.wait_for("\n");
    let port: u16 = server.stdout().trim().parse().unwrap();
    let tracer = Tracer::attach(&["-p", &server.pid().to_string(), "--by", "stack"]);
    for route in ["/", "/slow", "/", "/slow", "/"] {
        let mut connection = BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
        write!(connection.get_mut(), "GET {route} HTTP/1.0\r\n\r\n").unwrap();
        let status = connection.by_ref().lines().next().unwrap().unwrap();
        assert!(status.contains("204"), "{status}");
    }
    let summary = tracer.interrupt().text;
    let first = summary
        .lines()
        .find(|line| line.contains("Handler.do_GET"))
        .unwrap_or_else(|| panic!("{summary}"));
    assert!(
        first.contains(&format!("server.py:{}", line_of("server.py", "guilty"))),
        "{summary}"
    );
}
