//! A trace taken apart by task, which is the only order that two runs or two tracers share.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{rtrace, run, unpadded};

#[derive(Clone)]
pub struct Line {
    /// The task's name, in the perf format.
    pub comm: Option<String>,
    /// What follows the times and the task, without padding. All of a JSON line.
    pub text: String,
}

impl Line {
    /// The syscall's name; `---` for a signal and `+++` for an exit.
    pub fn name(&self) -> &str {
        let text = self
            .text
            .split_once(r#""name":""#)
            .filter(|_| self.text.starts_with('{'));
        let text = text.map_or(&*self.text, |(_, rest)| rest);
        text.split(['(', ' ', '"']).next().unwrap()
    }
}

/// Lines by thread id.
#[derive(Default)]
pub struct Tasks(pub BTreeMap<u32, Vec<Line>>);

impl Tasks {
    /// Reads the perf, strace or JSON format. A line of no task, such as a loss, fails the test.
    pub fn from_rtrace(trace: &str) -> Self {
        static PERF: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^ *[-0-9.?]+ +(?:\([ 0-9.?ms]*\))? *: (.*?)/([0-9]+) ").unwrap()
        });
        let mut tasks = Self::default();
        for line in trace.lines() {
            let (id, comm, text) = if let Some(parts) = PERF.captures(line) {
                let id = parts.get(2).unwrap().as_str();
                (id, Some(parts[1].to_owned()), &line[parts[0].len()..])
            } else if let Some((_, rest)) = line
                .split_once(r#""tid":"#)
                .filter(|_| line.starts_with('{'))
            {
                (rest.split([',', '}']).next().unwrap(), None, line)
            } else {
                let (id, text) = line.split_once(' ').unwrap_or_default();
                (id, None, text.trim_start())
            };
            let id = id
                .parse()
                .unwrap_or_else(|_| panic!("a line of no task: {line}"));
            let text = unpadded(text).into_owned();
            tasks.0.entry(id).or_default().push(Line { comm, text });
        }
        tasks
    }

    /// Reads the files of `strace -ff -o PREFIX`.
    pub fn from_strace(prefix: &Path) -> Self {
        let files = fs::read_dir(prefix.parent().unwrap())
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let tasks = files
            .filter(|path| path.with_extension("") == prefix)
            .map(|path| {
                let id = path.extension().unwrap().to_str().unwrap().parse().unwrap();
                let trace = fs::read_to_string(&path).unwrap();
                let lines = trace.lines().map(|line| Line {
                    comm: None,
                    text: unpadded(line).into_owned(),
                });
                (id, lines.collect())
            });
        Self(tasks.collect())
    }
}

/// The syscalls whose strace format `rtrace --list` promises to be exact.
pub fn exact_syscalls() -> BTreeSet<String> {
    let list = run(rtrace().arg("--list")).success().stdout;
    let exact = list
        .lines()
        .filter(|line| line.split_whitespace().any(|word| word == "exact"));
    let names: BTreeSet<_> = exact
        .map(|line| line.split(['(', ' ']).next().unwrap().to_owned())
        .collect();
    assert!(names.contains("close"), "cannot read the list:\n{list}");
    names
}

/// Pairs up two sequences that are mostly the same. What has no partner is paired with `None`.
pub fn align<'a, A, B>(
    mut left: &'a [A],
    mut right: &'a [B],
    same: impl Fn(&A, &B) -> bool,
) -> Vec<(Option<&'a A>, Option<&'a B>)> {
    const LOOK_AHEAD: usize = 64;
    let mut pairs = Vec::new();
    while !left.is_empty() || !right.is_empty() {
        let mut skips = (0..LOOK_AHEAD).flat_map(|total| (0..=total).map(move |l| (l, total - l)));
        let meeting = skips.find(|&(l, r)| {
            left.get(l)
                .zip(right.get(r))
                .is_some_and(|(a, b)| same(a, b))
        });
        let (l, r) = meeting.unwrap_or((left.len().min(1), right.len().min(1)));
        pairs.extend(left[..l].iter().map(|a| (Some(a), None)));
        pairs.extend(right[..r].iter().map(|b| (None, Some(b))));
        (left, right) = (&left[l..], &right[r..]);
        if meeting.is_some() {
            pairs.push((left.first(), right.first()));
            (left, right) = (&left[1..], &right[1..]);
        }
    }
    pairs
}
