//! Native, Python and JIT stacks.

mod debuginfod;
mod elusive;
mod folding;
mod harmless;
mod java;
mod jit;
mod limits;
mod names;
mod native;
mod python;
mod replaced;
mod unwinding;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Backend, Running, Trace, Tracer, json_lines, repository, trace, wait_until};

/// Fixtures mark a call by giving it a path that starts so.
const MARK: &str = "/rtrace-";
/// A fixture that has made the call with this path is waiting for input.
const GATE: &str = "/rtrace-gate";
const FLAGS: [&str; 4] = ["-k", "--json", "-e", "access,faccessat,openat"];

#[derive(Clone, Debug, PartialEq)]
struct Frame {
    kind: String,
    function: String,
    file: String,
    line: u64,
    module: String,
    guessed: bool,
}

#[derive(Clone, Debug)]
struct Stack {
    frames: Vec<Frame>,
    cut: Option<String>,
}

impl Stack {
    fn of(call: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let frames = call["stack"]
            .as_array()
            .unwrap_or_else(|| panic!("no stack in {call}"));
        let frames = frames.iter().map(|frame| Frame {
            kind: text(&frame["kind"]),
            function: text(&frame["function"]),
            file: text(&frame["file"]),
            line: frame["line"].as_u64().unwrap_or(0),
            module: text(&frame["module"]),
            guessed: frame["guessed"] == true,
        });
        Self {
            frames: frames.collect(),
            cut: call["stack_cut"].as_str().map(str::to_owned),
        }
    }

    /// The functions of the frames in the source file `name`, with their lines.
    fn within(&self, name: &str) -> Vec<(&str, u64)> {
        let frames = self
            .frames
            .iter()
            .filter(|frame| Path::new(&frame.file).ends_with(name));
        frames
            .map(|frame| (frame.function.as_str(), frame.line))
            .collect()
    }

    fn functions_within(&self, name: &str) -> Vec<&str> {
        self.within(name)
            .into_iter()
            .map(|(function, _)| function)
            .collect()
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Frame> {
        self.frames.iter().filter(move |frame| frame.kind == kind)
    }
}

/// The stack of each marked call, with the rest of its path.
fn marked(text: &str) -> Vec<(String, Stack)> {
    let mark = |call: &Value| {
        Some((
            call["args"]["filename"]
                .as_str()?
                .strip_prefix(MARK)?
                .to_owned(),
            Stack::of(call),
        ))
    };
    json_lines(text).iter().filter_map(mark).collect()
}

fn by_mark(trace: &Trace) -> BTreeMap<String, Stack> {
    marked(&trace.text).into_iter().collect()
}

fn stacks(flags: &[&str], command: &[impl AsRef<OsStr>]) -> BTreeMap<String, Stack> {
    by_mark(&trace(&[&FLAGS, flags].concat(), command))
}

fn send_byte(process: &Running) {
    process
        .child
        .stdin
        .as_ref()
        .unwrap()
        .write_all(b"\n")
        .unwrap();
}

/// Waits until rtrace has shown the call at the `nth` gate, and so has dealt with all before it.
#[track_caller]
fn wait_for_gate(tracer: &mut Tracer, nth: usize) {
    wait_until("a gate is shown", || {
        tracer.process.has_ended() || tracer.text().matches(GATE).count() >= nth
    });
    assert!(
        !tracer.process.has_ended(),
        "it ended early: {}",
        tracer.process.stderr()
    );
}

#[track_caller]
fn pass_gate(tracer: &mut Tracer, nth: usize) {
    wait_for_gate(tracer, nth);
    send_byte(&tracer.process);
}

/// Like `pass_gate`, but rtrace is kept stopped until the command has printed its `nth` line.
/// Under ptrace the command cannot run without rtrace, so there rtrace runs on.
#[track_caller]
fn pass_gate_unwatched(tracer: &mut Tracer, nth: usize) {
    wait_for_gate(tracer, nth);
    if Backend::current() == Backend::Bpf {
        tracer.process.signal(Signal::SIGSTOP);
    }
    send_byte(&tracer.process);
    wait_until("the command prints a line", || {
        tracer.process.stdout().lines().count() >= nth
    });
    if Backend::current() == Backend::Bpf {
        tracer.process.signal(Signal::SIGCONT);
    }
}

fn source(name: &str) -> PathBuf {
    repository().join("tests/fixtures/stacks").join(name)
}

/// The line of a fixture that ends in a comment of `word`.
fn line_of(name: &str, word: &str) -> u64 {
    let comments = [
        format!("/* {word} */"),
        format!("// {word}"),
        format!("# {word}"),
    ];
    let text = fs::read_to_string(source(name)).unwrap();
    text.lines()
        .position(|line| comments.iter().any(|comment| line.ends_with(comment)))
        .unwrap() as u64
        + 1
}

/// A command that runs `script` as process 1 of a container. It
/// starts in /tmp, a tmpfs that nothing outside can see, and has `argument` there as `./copy`.
fn in_container(argument: &Path, script: &str) -> Vec<String> {
    let script = format!(
        r#"exec 3<"$0" && mount -t tmpfs none /tmp && cd /tmp && cat <&3 >copy && chmod +x copy && {script}"#
    );
    // An ordinary user needs a user namespace too.
    let namespaces = Backend::current().user().map_or("-pfm", |_| "-rpfm");
    [
        "unshare",
        namespaces,
        "sh",
        "-c",
        &script,
        argument.to_str().unwrap(),
    ]
    .map(str::to_owned)
    .into()
}
