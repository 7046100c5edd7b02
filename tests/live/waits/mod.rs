//! `--waits`. Each test sets a scene in a PID namespace of its own, and looks once it is at rest.

mod access;
mod files;
mod recipes;
mod sockets;
mod threads;

use std::path::PathBuf;

use regex::Regex;

use crate::support::{Pattern, compile, repository, shell};

/// `settle` returns once all other tasks sleep, and none has run between two looks. No scene has a
/// short timer, so they then stay as they are. `scene` runs Python, in which `task` starts a named process.
const PRELUDE: &str = r#"
settle() {
    local before= now= files=
    for _ in {1..3000}; do
        files=(/proc/[0-9]*/task/*/status)
        now=$(grep -sHE '^State|ctxt_switches' "${files[@]}" | grep -v ^/proc/1/task) || true
        [[ $now == "$before" && ! $now =~ State:.[RD] ]] && return
        before=$now; sleep 0.02
    done
    return 1
}
scene() {
    /usr/bin/python3 -c "
import fcntl, os, select, signal, socket, struct, threading, time
def name(text): open('/proc/thread-self/comm', 'w').write(text)
def task(text, body):
    if os.fork() == 0:
        name(text); body(); signal.pause()
def ready(): open('ready', 'w').write('ready')
$1" &
    wait_for ready ready; settle
}
"#;

/// What the script prints, without the times, which depend on the machine's load.
fn look(script: &str) -> String {
    let output = shell(&format!("{PRELUDE}{script}")).success().stdout;
    let timed = Regex::new(r"(has|have) been (.*) for over \d+ \w+").unwrap();
    let untimed = timed.replace_all(&output, |parts: &regex::Captures| {
        format!(
            "{} {}",
            if &parts[1] == "has" { "is" } else { "are" },
            &parts[2]
        )
    });
    untimed.into_owned()
}

fn program(name: &str, flags: &[&str]) -> PathBuf {
    let source = repository().join(format!("tests/fixtures/waits/{name}.c"));
    compile(
        &source,
        &[&["-g", "-Wall", "-Werror", "-pthread"], flags].concat(),
    )
}

/// A command that prints the JSON of a snapshot, and fails unless that holds to the schema.
fn checked_json(flags: &str) -> String {
    format!(
        r#"rtrace --waits --json {flags} >json
        /usr/bin/python3 -c "import json, jsonschema
validator = jsonschema.Draft202012Validator(json.load(open('{}')))
for line in open('json'): validator.validate(json.loads(line))"
        cat json"#,
        repository().join("docs/schema.json").display()
    )
}

/// Requires lines that end with `patterns`, one straight after the other.
#[track_caller]
fn assert_block(text: &str, patterns: &[&str]) {
    let patterns: Vec<_> = patterns
        .iter()
        .map(|it| Pattern::new(&format!("`*`{it}")))
        .collect();
    // A backtick would end a pattern's literal text.
    let lines: Vec<_> = text.lines().map(|line| line.replace('`', "'")).collect();
    let matches = |lines: &[String]| {
        patterns
            .iter()
            .zip(lines)
            .all(|(it, line)| it.matches(line))
    };
    assert!(
        lines.windows(patterns.len()).any(matches),
        "the lines are not in\n{text}"
    );
}
