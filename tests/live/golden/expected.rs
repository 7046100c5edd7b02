//! A golden file: comparing a run with it, and rewriting it from one.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use regex::{Captures, Regex};

use super::arm64;
use super::case::kernel_is_at_least;
use crate::support::{Pattern, align};

/// A number, or a part of a pattern that is masked already.
static VALUE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u:`[ -_a-~]*`|-?\b(?:0x[0-9a-f]+|[0-9]+)\b)").unwrap());

struct Expected {
    /// `[6.5] ` or `[?] `, or nothing.
    condition: String,
    text: String,
    pattern: Pattern,
}

impl Expected {
    fn new(line: &str) -> Self {
        let start = line
            .find("] ")
            .filter(|_| line.starts_with('['))
            .map_or(0, |end| end + 2);
        let (condition, text) = line.split_at(start);
        Self {
            condition: condition.to_owned(),
            text: text.to_owned(),
            pattern: Pattern::new(text),
        }
    }

    fn matches(&self, line: &str) -> bool {
        let excused = match self.condition.trim_matches(['[', ']', ' ']) {
            "" => false,
            "?" => line.contains(" = -1 ENOSYS "),
            version => !kernel_is_at_least(version),
        };
        self.pattern.matches(line) || excused && self.is_same_call(line)
    }

    fn is_same_call(&self, line: &str) -> bool {
        self.text.split('(').next() == line.split('(').next()
    }

    /// This line with the numbers masked in which `line` differs, if it differs in nothing else.
    fn widened(&self, line: &str) -> Option<String> {
        let count = VALUE.find_iter(&self.text).count();
        let masking = |wanted: &dyn Fn(usize) -> bool| {
            let mut indices = 0..;
            let mask = |value: &Captures| {
                let masked = wanted(indices.next().unwrap()) && !value[0].starts_with('`');
                if masked { "`#`" } else { &value[0] }.to_owned()
            };
            VALUE.replace_all(&self.text, mask).into_owned()
        };
        let fits = |text: &str| Pattern::new(text).matches(line);
        fits(&masking(&|_| true)).then(|| {
            let differs: Vec<_> = (0..count)
                .map(|kept| !fits(&masking(&|index| index != kept)))
                .collect();
            masking(&|index| differs[index])
        })
    }
}

fn read(file: &Path) -> Vec<Expected> {
    lines(file).iter().map(|line| Expected::new(line)).collect()
}

/// The lines of a golden file, as they are for this architecture.
pub fn lines(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap_or_default();
    if cfg!(target_arch = "aarch64") {
        arm64::adapt(file, &text)
    } else {
        text.lines().map(str::to_owned).collect()
    }
}

/// The lines that are missing (`-`) and those that came instead (`+`).
pub fn differences(file: &Path, actual: &[String]) -> Vec<String> {
    let expected = read(file);
    let pairs = align(&expected, actual, |expected, line| expected.matches(line));
    let describe = |pair: (Option<&Expected>, Option<&String>)| match pair {
        (Some(expected), None) => Some(format!("- {}{}", expected.condition, expected.text)),
        (None, Some(line)) => Some(format!("+ {line}")),
        _ => None,
    };
    pairs.into_iter().filter_map(describe).collect()
}

/// Makes the file match `actual`, keeping the lines that already do.
pub fn bless(file: &Path, actual: &[String]) {
    let expected = read(file);
    let mut replaced: Vec<&Expected> = Vec::new();
    let mut text = String::new();
    for pair in align(&expected, actual, |expected, line| expected.matches(line)) {
        match pair {
            (Some(kept), Some(_)) => {
                replaced.clear();
                text += &format!("{}{}\n", kept.condition, kept.text);
            }
            (None, Some(line)) => {
                let old = replaced.iter().position(|old| old.is_same_call(line));
                let condition = old.map_or("", |index| &replaced.remove(index).condition);
                text += &format!("{condition}{}\n", as_pattern(line));
            }
            (old, None) => replaced.extend(old),
        }
    }
    fs::write(file, text).unwrap();
}

/// Masks the numbers of the file in which `actual` differs from it.
pub fn widen(file: &Path, actual: &[String]) {
    let expected = read(file);
    let mut text = String::new();
    for pair in align(&expected, actual, |expected, line| {
        expected.is_same_call(line)
    }) {
        if let (Some(old), line) = pair {
            let widened = line
                .filter(|line| !old.matches(line))
                .and_then(|line| old.widened(line));
            text += &format!(
                "{}{}\n",
                old.condition,
                widened.as_ref().unwrap_or(&old.text)
            );
        }
    }
    fs::write(file, text).unwrap();
}

/// A pattern for the line, with today's timestamps masked: two runs may well agree on those.
fn as_pattern(line: &str) -> String {
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mask = |value: &Captures| {
        let is_recent = value[0]
            .parse()
            .is_ok_and(|seconds: u64| seconds.abs_diff(now) < 86_400);
        if is_recent { "`#`" } else { &value[0] }.to_owned()
    };
    VALUE
        .replace_all(&line.replace('`', r"`\x60`"), mask)
        .into_owned()
}
