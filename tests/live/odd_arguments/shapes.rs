//! Reads `calls.txt`.

use std::collections::{BTreeMap, BTreeSet};

/// What an argument, or a member of a struct, usually is.
#[derive(Clone)]
pub enum Shape {
    /// One of `choices`. Unless `always`, it is sometimes any other number.
    Number {
        choices: Vec<Choice>,
        always: bool,
        size: usize,
    },
    Struct(Vec<Shape>),
    Array(Vec<Shape>),
}

#[derive(Clone)]
pub enum Choice {
    Range(i64, i64),
    /// Such as `fd` or `path`.
    Named(String),
}

#[derive(Default)]
pub struct Calls {
    pub made: BTreeMap<&'static str, Vec<Vec<Shape>>>,
    pub may_block: BTreeSet<&'static str>,
    pub left_out: BTreeSet<&'static str>,
}

impl Calls {
    pub fn read() -> Calls {
        let (mut calls, mut macros) = (Calls::default(), BTreeMap::new());
        for line in include_str!("calls.txt").lines() {
            if let Some(names) = line.strip_prefix("- ") {
                calls.left_out.extend(names.split(' '));
            } else if !line.is_empty() && !line.starts_with('#') {
                let (names, text) = line.split_once(':').expect(line);
                let text = expand(text, &macros);
                if names.starts_with('$') {
                    macros.insert(names, text);
                    continue;
                }
                let shapes = parse(&mut text.split_whitespace());
                assert!(shapes.len() <= 6, "too many arguments: {line}");
                for name in names.trim_start_matches("* ").split(' ') {
                    calls.made.entry(name).or_default().push(shapes.clone());
                    calls
                        .may_block
                        .extend(names.starts_with('*').then_some(name));
                }
            }
        }
        calls
    }
}

/// A size after a macro goes to its last word.
fn expand(text: &str, macros: &BTreeMap<&str, String>) -> String {
    let words = text.split_whitespace().map(|word| {
        let (name, size) = word.split_at(word.find('/').unwrap_or(word.len()));
        macros.get(name).map_or(name, String::as_str).to_owned() + size
    });
    Vec::from_iter(words).join(" ")
}

/// Reads up to the end of the enclosing struct or array.
fn parse<'a>(words: &mut impl Iterator<Item = &'a str>) -> Vec<Shape> {
    let mut shapes = Vec::new();
    while let Some(word) = words.next() {
        shapes.push(match word {
            "}" | "]" => break,
            "{" => Shape::Struct(parse(words)),
            "[" => Shape::Array(parse(words)),
            _ => number(word),
        });
    }
    shapes
}

fn number(word: &str) -> Shape {
    let (choices, size) = match word.split_once('/') {
        Some((choices, size)) => (choices, size.parse().expect(word)),
        None => match word {
            "long" | "lbits" | "size" | "sigset" | "path" | "name" | "buffer" | "region" => {
                (word, 8)
            }
            _ => (word, 4),
        },
    };
    let choice = |text: &str| {
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        match (integer(low), integer(high)) {
            (Some(low), Some(high)) => Choice::Range(low, high),
            _ => Choice::Named(text.to_owned()),
        }
    };
    Shape::Number {
        choices: choices
            .trim_start_matches('!')
            .split('|')
            .map(choice)
            .collect(),
        always: choices.starts_with('!'),
        size,
    }
}

fn integer(text: &str) -> Option<i64> {
    let radix = if text.contains("0x") { 16 } else { 10 };
    i64::from_str_radix(&text.replacen("0x", "", 1), radix).ok()
}
