//! From a golden file, which was written on x86-64, to what arm64 has to print.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::case::{Case, Format};
use crate::support::repository;

/// The syscalls that arm64 lacks, as `tests/golden/arm64.h` lists them.
static LACKING: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let header = fs::read_to_string(repository().join("tests/golden/arm64.h")).unwrap();
    let (list, _) = header.split_once("LAST_LACKING").unwrap();
    let words = list.split([' ', ',', '\t', '\n']);
    let names = words.filter_map(|word| word.strip_prefix("SYS_"));
    names.map(str::to_owned).collect()
});

/// The lines of `text` with the changes in the `arm64.diff` beside `file`, and without lacking calls.
pub fn adapt(file: &Path, text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let source = fs::read_to_string(file.with_file_name("case.c")).unwrap();
    if source.contains("// only: aarch64") {
        return lines;
    }
    let path = file.with_extension("arm64.diff");
    if let Ok(changes) = fs::read_to_string(&path) {
        apply(&changes, &mut lines).unwrap_or_else(|fault| panic!("{}: {fault}", path.display()));
    }
    lines.retain(|line| !is_of_lacking_call(line));
    lines
}

fn is_of_lacking_call(line: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\{.*?"name":"(\w+)"|(\w+)\("#).unwrap());
    let name = NAME.captures(line).map(|found| found.extract::<1>().1[0]);
    name.is_some_and(|name| LACKING.contains(name))
}

/// Goes through the lines in order: `- LINE` removes the next such line, `  LINE` moves past it,
/// and `+ LINE` adds one at that place.
fn apply(changes: &str, lines: &mut Vec<String>) -> Result<(), String> {
    if !changes.starts_with("# ") {
        return Err("it has to start with a comment that says why arm64 differs".to_owned());
    }
    let mut place = 0;
    for change in changes.lines().filter(|line| !line.is_empty()) {
        let find = |line| {
            let distance = lines[place..].iter().position(|other| other == line);
            distance.ok_or_else(|| format!("the golden file has no further line '{line}'"))
        };
        match change.split_at_checked(2) {
            Some(("# ", _)) => {}
            Some(("  ", line)) => place += find(line)? + 1,
            Some(("- ", line)) => {
                place += find(line)?;
                lines.remove(place);
            }
            Some(("+ ", line)) => {
                lines.insert(place, line.to_owned());
                place += 1;
            }
            _ => return Err(format!("'{change}' is no change")),
        }
    }
    Ok(())
}

/// This runs on x86-64 too, so that a change to a golden file shows at once what it has outdated.
#[test]
fn each_file_of_changes_fits_its_golden_file() {
    for case in Case::all() {
        for format in [Format::Perf, Format::Strace, Format::Json] {
            let file = case.expected_file(format);
            let text = fs::read_to_string(&file).unwrap_or_default();
            let adapted = adapt(&file, &text);
            let is_changed = file.with_extension("arm64.diff").exists();
            assert!(!is_changed || adapted != Vec::from_iter(text.lines()));
        }
    }
}

#[test]
fn no_call_is_listed_as_lacking_that_arm64_has() {
    let numbers = fs::read_to_string("/usr/include/asm-generic/unistd.h").unwrap();
    assert!(numbers.contains("#define __NR_openat ") && LACKING.contains("open"));
    // The header names these two for 32-bit machines that ask for them.
    let lacking = LACKING
        .iter()
        .filter(|name| !["stat", "lstat"].contains(&name.as_str()));
    for name in lacking {
        assert!(
            !numbers.contains(&format!("#define __NR_{name} ")),
            "{name}"
        );
    }
}
