//! rtrace under the name `strace`, against the real strace. The same lines of shell run with each.

mod attach;
mod clients;
mod command_line;
mod descriptors;
mod own_flags;
mod text;

use std::sync::LazyLock;

use regex::Regex;

use crate::support::{fixture, privileged_shell, rtrace_path, strace};

/// Ids then have five digits and start with 31, so that they can be told from other numbers.
const PRELUDE: &str = r#"
set +eu +o pipefail
exec 2>&1
echo 31000 >/proc/sys/kernel/ns_last_pid
export PATH=$PWD/bin:$PATH
unset RTRACE MARK
scene_only() { sed '1,/getsid(/d' "$@"; }
hide_digits() { sed -E 's/[0-9]/9/g' "$@"; }
"#;

/// What differs between any two runs.
static VOLATILE: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
    [
        (r"\b31\d\d\d\b", "<PID>"),
        (r"0x[0-9a-f]{9,12}\b", "<ADDRESS>"),
        (r"si_([us]time)=\d+( /\* [^*]* \*/)?", "si_$1"),
        (r"/tmp/\.tmp\w+", "<HERE>"),
        (r":\[\d+(->\d+)?\]", ":[INODE]"),
        (r"(?m)^bash: line \d+: +", "bash: "),
    ]
    .map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask))
});

/// What each of the lines prints and exits with, when `strace` on PATH is a link to `tracer`.
fn transcript(tracer: &std::path::Path, lines: &str) -> String {
    let (tracer, scenes) = (tracer.display(), fixture("for_strace"));
    let mut script = format!(
        "mkdir bin; ln -s {tracer} bin/strace; ln -s {} scene{PRELUDE}",
        scenes.display()
    );
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let quoted = line.replace('\'', r"'\''");
        script += &format!("echo '$ {quoted}'\n{line}\necho \"[$?]\"\n");
    }
    let printed = privileged_shell(&script).success().stdout;
    let mask = |text: String, (pattern, mask): &(Regex, &str)| {
        pattern.replace_all(&text, *mask).into_owned()
    };
    VOLATILE.iter().fold(printed, mask)
}

fn as_strace(lines: &str) -> String {
    transcript(&rtrace_path(), lines)
}

/// Requires the same from both tracers. It must hold each of `expected`, so that two runs which
/// both go wrong cannot pass.
#[track_caller]
fn assert_same(lines: &str, expected: &[&str]) {
    let Some(strace) = strace() else { return };
    let (theirs, ours) = (transcript(&strace, lines), as_strace(lines));
    let commands = theirs.split("\n$ ").zip(ours.split("\n$ "));
    let differences: Vec<String> = commands
        .filter(|(theirs, ours)| theirs != ours)
        .map(|(theirs, ours)| {
            let command = theirs.lines().next().unwrap_or_default();
            let same = theirs
                .lines()
                .zip(ours.lines())
                .take_while(|(a, b)| a == b)
                .count();
            let rest = |text: &str| Vec::from_iter(text.lines().skip(same).take(4)).join("\n");
            format!(
                "$ {command}\n-- strace\n{}\n-- rtrace\n{}",
                rest(theirs),
                rest(ours)
            )
        })
        .collect();
    assert!(theirs == ours, "{}", differences.join("\n\n"));
    assert_has(&ours, expected);
}

#[track_caller]
fn assert_has(printed: &str, expected: &[&str]) {
    for text in expected {
        assert!(printed.contains(text), "no '{text}' in\n{printed}");
    }
}
