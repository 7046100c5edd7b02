//! Filters, summaries, the tree and the formats, on work whose answer is known.

mod cgroups;
mod cookbook;
mod expressions;
mod filters;
mod formats;
mod processes;
mod summaries;
mod tallies;
mod terminal;
mod windows;

use serde_json::Value;

use crate::support::{json_lines, rtrace, run, scratch, trace};

/// The objects of one type that tracing `command` with `--json` gives.
fn objects(kind: &str, flags: &[&str], command: &[&str]) -> Vec<Value> {
    let mut objects = json_lines(&trace(&[flags, &["--json"]].concat(), command).text);
    objects.retain(|object| object["type"] == kind);
    objects
}

/// A word for each line that `flags` give. A recording of all calls must give the same words.
#[track_caller]
fn live_and_replayed(flags: &[&str], command: &[&str], word: fn(&Value) -> String) -> String {
    let flags = [flags, &["--json"]].concat();
    let words = |text: &str| Vec::from_iter(json_lines(text).iter().map(word)).join(" ");
    let directory = scratch();
    let rtrace = |words: &[&[&str]]| run(rtrace().current_dir(&directory).args(words.concat()));
    rtrace(&[&["--record", "r"], command]).success();
    let replayed = words(&rtrace(&[&["-i", "r"], &flags]).success().stdout);
    assert_eq!(words(&trace(&flags, command).text), replayed, "{flags:?}");
    replayed
}
