//! Filters, summaries, the tree and the formats, on work whose answer is known.

mod cookbook;
mod filters;
mod formats;
mod summaries;

use serde_json::Value;

use crate::support::{json_lines, trace};

/// The objects of one type that tracing `command` with `--json` gives.
fn objects(kind: &str, flags: &[&str], command: &[&str]) -> Vec<Value> {
    let mut objects = json_lines(&trace(&[flags, &["--json"]].concat(), command).text);
    objects.retain(|object| object["type"] == kind);
    objects
}
