//! From a whole trace to what a golden file holds: the marked regions, less what changes by run.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::support::{Line, Tasks};

/// The lines between `begin()` and `end()` of the tasks in `ids`. A task that is created in a
/// region starts in one, and a region ends with a successful exec.
pub fn regions(tasks: &Tasks, ids: Range<u32>) -> Tasks {
    let mut born_inside = BTreeSet::new();
    let mut regions = Tasks::default();
    for (&id, lines) in tasks.0.range(ids) {
        let mut inside = born_inside.contains(&id);
        for line in lines {
            if is_marker(line, "begin") {
                inside = true;
                regions.0.entry(id).or_default();
            } else if is_marker(line, "end") {
                inside = false;
            } else if inside || is_marker(line, "failed ") {
                regions.0.entry(id).or_default().push(line.clone());
                match line.name() {
                    "clone" | "clone3" | "fork" | "vfork" => born_inside.extend(result(line)),
                    "execve" | "execveat" if result(line) == Some(0) => inside = false,
                    _ => {}
                }
            }
        }
    }
    regions
}

/// Other calls can hold a marker's text too, as when strace reads it from the case's memory.
fn is_marker(line: &Line, start: &str) -> bool {
    ["access", "faccessat"].contains(&line.name())
        && line.text.contains(&format!("\"golden:{start}"))
}

/// A task's lines, less the calls that stand in for those that arm64 lacks.
fn without_stand_ins(lines: &[Line]) -> impl Iterator<Item = &Line> {
    let is_announcement = |line| is_marker(line, "stand-in");
    let previous = [None].into_iter().chain(lines.iter().map(Some));
    let pairs = lines.iter().zip(previous);
    pairs
        .filter(move |&(line, previous)| {
            !is_announcement(line) && !previous.is_some_and(is_announcement)
        })
        .map(|(line, _)| line)
}

fn result(line: &Line) -> Option<u32> {
    let (_, rest) = line
        .text
        .rsplit_once(") = ")
        .or(line.text.rsplit_once("\"ret\":"))?;
    rest.split([' ', ',', '}']).next()?.parse().ok()
}

/// The lines task by task, with times, ids and addresses masked.
pub fn masked(tasks: &Tasks, ids: &Range<u32>, is_32_bit: bool) -> Vec<String> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)"(time|duration)_ns":[0-9]+|\b(0x[0-9a-f]+|[0-9]{5})\b"#).unwrap()
    });
    let mask = |found: &Captures| {
        let text = &found[0];
        if let Some(member) = found.get(1) {
            return format!("\"{}_ns\":TIME", member.as_str());
        }
        if let Some(digits) = text.strip_prefix("0x") {
            let is_address =
                u64::from_str_radix(digits, 16).is_ok_and(|n| is_address(n, is_32_bit));
            return if is_address { "ADDR" } else { text }.to_owned();
        }
        let number = text.parse().unwrap();
        match tasks.0.keys().position(|&id| id == number) {
            Some(index) => format!("PID{}", index + 1),
            None if ids.contains(&number) => "OTHER".to_owned(),
            None => text.to_owned(),
        }
    };
    let mut lines = Vec::new();
    for (index, task) in tasks.0.values().enumerate() {
        for line in without_stand_ins(task) {
            let owner = match line.comm.as_deref() {
                None | Some("case") if index == 0 => String::new(),
                None => format!("PID{} ", index + 1),
                Some(comm) => format!("{comm}/PID{} ", index + 1),
            };
            lines.push(owner + &NUMBER.replace_all(&line.text, mask));
        }
    }
    lines
}

/// Whether the kernel puts programs, heaps, libraries or stacks there.
fn is_address(number: u64, is_32_bit: bool) -> bool {
    match (cfg!(target_arch = "aarch64"), is_32_bit) {
        (false, false) => (0x5500_0000_0000..0x8000_0000_0000).contains(&number),
        (false, true) => matches!(number, 0x5655_0000..0x5a00_0000 | 0xe800_0000..0xffff_e000),
        (true, false) => (0xaaaa_0000_0000..0x1_0000_0000_0000).contains(&number),
        (true, true) => matches!(number, 0x40_0000..0x400_0000 | 0xe800_0000..0xffff_0000),
    }
}
