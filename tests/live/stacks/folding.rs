//! `--frames`, and the folding of stacks on a terminal.

use std::process::Command;

use super::{line_of, source};
use crate::support::{
    ACCESS, Terminal, cannot_run, json_lines, program, rtrace, run, scratch, trace, under_both,
};

const PYTHON: &str = "/usr/bin/python3";
const MARKED: [&str; 5] = ["-qq", "-e", "access,faccessat,openat", "-P", "/rtrace-mark"];

/// The lines under the first call.
fn stack_lines(text: &str) -> Vec<&str> {
    let lines = text
        .lines()
        .skip_while(|line| !line.contains("filename: "))
        .skip(1);
    let lines = lines.take_while(|line| line.starts_with("            "));
    lines.map(str::trim).collect()
}

/// How many frames a line stands for.
fn count(line: &str) -> usize {
    let folded = line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(" frame"));
    folded.map_or(1, |(count, _)| count.parse().unwrap())
}

under_both!(a_flask_request_shows_the_two_frames_of_its_view);
fn a_flask_request_shows_the_two_frames_of_its_view() {
    if run(Command::new(PYTHON).args(["-c", "import flask"])).status != 0 {
        return cannot_run("python3-flask is not installed");
    }
    let (directory, shop) = (scratch(), source("shop.py"));
    let recording = directory.path().join("run");
    run(rtrace()
        .args(["-k", "-e", "access,faccessat,accept4", "--record"])
        .arg(&recording)
        .arg(PYTHON)
        .arg(&shop))
    .success();
    let replay = |flags: &[&str]| {
        run(rtrace().arg("-i").arg(&recording).args(flags))
            .success()
            .stdout
    };
    let [whole, own] = [&[][..], &["--frames", "own"]]
        .map(|flags| replay(&[&["-P", "/rtrace-mark"], flags].concat()));
    let (whole, own) = (stack_lines(&whole), stack_lines(&own));
    let at = |function| {
        format!(
            "{function} {}:{}",
            shop.display(),
            line_of("shop.py", function)
        )
    };
    assert!(
        own.len() == 4 && own[1..3] == [at("load_prices"), at("index")],
        "{own:#?}"
    );
    assert!(own[0].ends_with(" frames in libc, python]"), "{own:#?}");
    assert!(own[3].contains(" frames in flask, werkzeug, "), "{own:#?}");
    assert_eq!(
        own.iter().map(|line| count(line)).sum::<usize>(),
        whole.len(),
        "{whole:#?}"
    );

    let calls = json_lines(&replay(&[
        "-P",
        "/rtrace-mark",
        "--frames",
        " OWN",
        "--json",
    ]));
    let stack = calls[0]["stack"].as_array().unwrap();
    let counts = stack
        .iter()
        .map(|entry| entry["count"].as_u64().unwrap_or(1) as usize);
    assert!(counts.eq(own.iter().map(|line| count(line))), "{stack:#?}");

    // The thread that accepts runs none of the application's code.
    let accept = replay(&["-e", "accept4", "--frames", "own", "--format", "folded"]);
    assert!(
        accept.contains(";socket.accept;[libc, python];accept4 "),
        "{accept}"
    );
}

under_both!(node_folds_its_own_modules_and_packages);
fn node_folds_its_own_modules_and_packages() {
    let Some(_) = program("node") else { return };
    let script = r#"mkdir node_modules
        echo 'exports.has = function has(path) { return require("fs").existsSync(path) }' >node_modules/files.js
        echo 'function start() { require("files").has("/rtrace-mark") }; start()' >app.js
        exec node --perf-prof --interpreted-frames-native-stack app.js"#;
    let trace = trace(
        &[&MARKED[..], &["--frames", "own"]].concat(),
        &["sh", "-c", script],
    );
    let lines = stack_lines(&trace.text);
    let starts: Vec<_> = lines
        .iter()
        .map(|line| line.split(' ').next().unwrap())
        .collect();
    assert!(
        lines.len() == 4 && starts[1..3] == ["start", "<anonymous>"],
        "{lines:#?}"
    );
    assert!(lines[0].contains(" frames in files.js, node"), "{lines:#?}");
}

#[test]
fn only_a_terminal_folds_unasked() {
    let mut terminal = Terminal::open();
    let mut is_folded = |flags: &str, end: &str| {
        let script = "__import__('posix').access('/rtrace-mark', 0)";
        let line = format!(
            r#"$RTRACE -k -e {ACCESS} -P /rtrace-mark {flags} {PYTHON} -IS -c "{script}" {end}"#
        );
        terminal.enter(&line).expect("ENOENT");
        let shown = terminal.expect_prompt();
        assert!(shown.contains("<string>"), "{shown}");
        shown.contains(" frames in ") || shown.contains("folded")
    };
    assert!(is_folded("", ""));
    assert!(!is_folded("--frames all", ""));
    assert!(!is_folded("--json", ""));
    assert!(!is_folded("", "2>&1 | cat"));
}
