//! The JVM, whose perf map comes only as it exits.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{in_container, source};
use crate::support::{Running, json_lines, program, rtrace, run, scratch, trace, under_both};

/// The last three only make sure that a program this short is compiled.
const MAP_FLAGS: &str = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer \
    -Xcomp -XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Chain::*' -XX:-Inline";
const MARKED: [&str; 2] = ["-P", "/rtrace-mark"];
const ADVICE: &str = "-XX:+DumpPerfMapAtExit";

struct Chain(TempDir);

impl Chain {
    fn compile() -> Option<Self> {
        let (mut javac, directory) = (Command::new(program("javac")?), scratch());
        run(javac
            .arg("-d")
            .arg(directory.path())
            .arg(source("Chain.java")))
        .success();
        Some(Self(directory))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Its container is gone by the time that rtrace reads the map. `script` runs it as `chain`.
    fn command(&self, flags: &str, script: &str) -> Vec<String> {
        let script = format!("mv copy Chain.class; chain() {{ java {flags} Chain; }}; {script}");
        in_container(&self.path("Chain.class"), &script)
    }
}

/// `Chain.inner` for `boolean Chain.inner()`.
fn method(name: &str) -> Option<&str> {
    name.split(['(', ' '])
        .find(|word| word.starts_with("Chain."))
}

/// The methods of the first stack in `json`. The map cannot prove them, so each must be marked.
#[track_caller]
fn guessed_methods(json: &str) -> Vec<String> {
    let lines = json_lines(json);
    let stack = lines
        .iter()
        .find_map(|line| line["stack"].as_array())
        .unwrap();
    let methods = stack.iter().filter_map(|frame| {
        let method = method(frame["function"].as_str()?)?;
        assert_eq!(frame["guessed"], true, "{frame}");
        Some(method.to_owned())
    });
    methods.collect()
}

under_both!(a_recording_has_the_methods_that_the_jvm_reports);
fn a_recording_has_the_methods_that_the_jvm_reports() {
    let Some(chain) = Chain::compile() else {
        return;
    };
    let mut record = rtrace();
    record
        .args(["-k", "-e", "%file", "--record"])
        .arg(chain.path("run"));
    let recorded = Running::start(record.args(chain.command(MAP_FLAGS, "chain")))
        .finish()
        .success();
    let expected: Vec<_> = recorded.stdout.lines().collect();
    assert_eq!(expected, ["Chain.inner", "Chain.outer", "Chain.main"]);
    assert!(!recorded.stderr.contains(ADVICE), "{recorded}");

    let replay = |flags: &[&str]| {
        run(rtrace()
            .arg("-i")
            .arg(chain.path("run"))
            .args(MARKED)
            .args(flags))
        .success()
    };
    assert_eq!(guessed_methods(&replay(&["--json"]).stdout), expected);
    let own = replay(&["--frames", "own", "-qq"]);
    let lines: Vec<_> = own.stdout.lines().skip(1).collect();
    assert_eq!((lines.len(), &*own.stderr), (5, ""), "{own}");
    assert!(
        lines[0].contains(" frames in ") && lines[4].contains("libjvm"),
        "{own}"
    );
    for (line, expected) in lines[1..].iter().zip(expected) {
        assert!(
            method(line) == Some(expected) && line.ends_with(" (guessed)"),
            "{own}"
        );
    }
}

under_both!(a_live_summary_has_the_methods);
fn a_live_summary_has_the_methods() {
    let Some(chain) = Chain::compile() else {
        return;
    };
    let flags = [&MARKED[..], &["-e", "%file", "--by", "stack", "--json"]].concat();
    let trace = trace(&flags, &chain.command(MAP_FLAGS, "chain"));
    assert_eq!(
        guessed_methods(&trace.text),
        Vec::from_iter(trace.outcome.stdout.lines())
    );
    assert!(!trace.outcome.stderr.contains(ADVICE), "{}", trace.outcome);
}

under_both!(jvms_without_a_map_get_one_notice_of_the_flags);
fn jvms_without_a_map_get_one_notice_of_the_flags() {
    let Some(chain) = Chain::compile() else {
        return;
    };
    let trace = trace(&["-k", "-e", "%file"], &chain.command("", "chain; chain"));
    assert_eq!(
        trace.outcome.stderr.matches(ADVICE).count(),
        1,
        "{}",
        trace.outcome
    );
}
