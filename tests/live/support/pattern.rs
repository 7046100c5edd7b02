//! Expected lines: literal text, with the parts that vary between backticks.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// A whole line. Between backticks, `#` is any number, `*` any text, and all else a regex.
pub enum Pattern {
    Literal(String),
    Varying(Regex),
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        if !text.contains('`') {
            return Self::Literal(text.to_owned());
        }
        let parts = text.split('`').enumerate().map(|part| match part {
            (index, literal) if index % 2 == 0 => regex::escape(literal),
            (_, "#") => "(?:-?[0-9]+|0x[0-9a-f]+|ADDR|PID[0-9]+|OTHER)".to_owned(),
            (_, "*") => ".*".to_owned(),
            (_, regex) => format!("(?:{regex})"),
        });
        let regex = Regex::new(&format!("^{}$", parts.collect::<String>()));
        Self::Varying(regex.unwrap_or_else(|error| panic!("bad pattern {text}: {error}")))
    }

    pub fn matches(&self, line: &str) -> bool {
        match self {
            Self::Literal(text) => text == line,
            Self::Varying(regex) => regex.is_match(line),
        }
    }
}

/// The line without the spaces that align its result.
pub fn unpadded(line: &str) -> Cow<'_, str> {
    static PADDING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\) {2,}(= (?:[^"\\]|\\.)*|\.\.\.)$"#).unwrap());
    PADDING.replace(line, ") $1")
}

/// The lines of `text` that end with `pattern`, padding aside.
pub fn matching_lines<'a>(text: &'a str, pattern: &str) -> Vec<&'a str> {
    let pattern = line_ending(pattern);
    text.lines()
        .filter(|line| pattern.matches(&unpadded(line)))
        .collect()
}

/// Requires a line that ends with `pattern`, padding aside.
#[track_caller]
pub fn assert_line(text: &str, pattern: &str) {
    assert_lines_in_order(text, &[pattern]);
}

/// Requires lines that end with `patterns`, in this order, with any others between them.
#[track_caller]
pub fn assert_lines_in_order(text: &str, patterns: &[&str]) {
    let mut lines = text.lines();
    for pattern in patterns {
        let expected = line_ending(pattern);
        let found = lines.any(|line| expected.matches(&unpadded(line)));
        assert!(
            found,
            "no line (in its turn) ends with\n{pattern}\nin\n{}",
            tail(text)
        );
    }
}

fn line_ending(pattern: &str) -> Pattern {
    Pattern::new(&format!("`*`{pattern}"))
}

/// As much of the end of `text` as is worth reading in a failure.
pub(super) fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(12_000))..]
}
