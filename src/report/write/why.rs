//! The failure report that follows a call, as text or as JSON. Names were made safe for both when
//! the evidence was decoded.

use std::fmt::{self, Display, Write};

use rtrace_beauty::json::{Object, Value};

use crate::explain::{Explanation, Place, Returned, errno_in, explain};
use crate::report::Options;
use crate::timeline::CallEvent;
use crate::wire::evidence::{Body, Evidence};

/// How many of the origin's own calls are shown: the last ones are what it decided on.
const CALLS_OF_ORIGIN: usize = 4;
const MAX_INDENT: usize = 64;
/// The most calls, and the most branches, in one report. A crafted trace can have millions.
const MAX_LINES: usize = 100_000;

/// How a report is written, and how much of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Form {
    pub json: bool,
    pub branches: bool,
    pub verbose: bool,
}

/// The evidence of a call that has some, its result, and how to write its report.
fn wanted<'a>(
    event: &CallEvent<'a>,
    options: &Options,
    json: bool,
) -> Option<(&'a [u8], i64, Form)> {
    let form = Form {
        json,
        branches: options.why?.branches,
        verbose: options.verbose,
    };
    Some((event.why?, event.call.ret?, form))
}

pub fn write_why_lines(event: &CallEvent, options: &Options, out: &mut Vec<u8>) {
    if let Some((evidence, ret, form)) = wanted(event, options, false) {
        write_report(evidence, ret, &form, out);
    }
}

pub fn write_why_member(event: &CallEvent, options: &Options, object: &mut Object) {
    if let Some((evidence, ret, form)) = wanted(event, options, true) {
        object
            .member("why")
            .with(|out| write_report(evidence, ret, &form, out));
    }
}

/// Appends the report of a call that returned `ret`: whole lines of text, or one JSON value.
pub fn write_report(evidence: &[u8], ret: i64, form: &Form, out: &mut Vec<u8>) {
    let evidence = Evidence::decode(evidence);
    let report = evidence.as_ref().map(|evidence| {
        let found = explain(&evidence.body, errno_in(ret).unwrap_or(0), form.branches);
        Report::new(evidence, found, form)
    });
    if form.json {
        return Value::at_end_of(out).object(|object| match report {
            Ok(report) => report.write_members(object),
            Err(error) => {
                object.member("origin").null();
                object
                    .member("error")
                    .formatted(format_args!("damaged evidence: {error}"));
            }
        });
    }
    let mut text = String::new();
    let written = match report {
        Ok(report) => report.text(&mut text),
        Err(error) => writeln!(text, "  origin: unknown (damaged evidence: {error})"),
    };
    written.expect("a String takes any write");
    out.extend(text.as_bytes());
}

/// The calls that explain the failure: the paths to the origin and to what carried its error, and
/// the origin's last calls.
fn shown(found: &Explanation, verbose: bool) -> Vec<usize> {
    let tree = &found.tree;
    let mut shown: Vec<usize> = match found.origin {
        _ if verbose => return (0..tree.0.len()).collect(),
        None => (0..tree.0.len())
            .filter(|&call| tree.0[call].depth < 3)
            .collect(),
        Some(origin) => {
            let paths = found
                .carriers
                .iter()
                .chain([&origin])
                .flat_map(|&call| tree.ancestry(call));
            let own = tree
                .children(Some(origin))
                .into_iter()
                .rev()
                .take(CALLS_OF_ORIGIN);
            paths.chain(own).collect()
        }
    };
    shown.sort_unstable();
    shown.dedup();
    shown
}

struct Report<'a> {
    evidence: &'a Evidence,
    found: Explanation<'a>,
    shown: Vec<usize>,
    form: &'a Form,
}

impl<'a> Report<'a> {
    fn new(evidence: &'a Evidence, mut found: Explanation<'a>, form: &'a Form) -> Self {
        let mut shown = shown(&found, form.verbose);
        if let excess @ 1.. = shown.len().saturating_sub(MAX_LINES) {
            let before_origin = shown.partition_point(|&call| Some(call) < found.origin);
            shown.drain(..before_origin.saturating_sub(MAX_LINES / 2).min(excess));
            shown.truncate(MAX_LINES);
            found
                .partial
                .push("there are too many calls to print, so some are left out");
        }
        if let excess @ 1.. = found.branches.len().saturating_sub(MAX_LINES) {
            found.branches.drain(..excess);
            found
                .partial
                .push("there are too many branches to print, so the first are left out");
        }
        Self {
            evidence,
            found,
            shown,
            form,
        }
    }

    fn origin(&self) -> Option<&str> {
        self.found
            .origin
            .map(|call| self.found.tree.0[call].function)
    }

    fn inferred(&self) -> bool {
        matches!(self.evidence.body, Body::Pt(_))
    }

    fn text(&self, out: &mut String) -> fmt::Result {
        match self.origin() {
            Some(origin) if self.inferred() => writeln!(out, "  origin: {origin} (inferred)")?,
            Some(origin) => writeln!(out, "  origin: {origin}")?,
            None => writeln!(out, "  origin: unknown")?,
        }
        for &index in &self.shown {
            let call = &self.found.tree.0[index];
            let indent = 4 + 2 * call.depth.min(MAX_INDENT);
            write!(out, "{:indent$}{}", "", call.function)?;
            match call.returned {
                Returned::Unknown => {}
                Returned::Error(errno) => write!(out, " = -{}", Errno(errno))?,
                Returned::Number(address @ 0x1_0000_0000..) => write!(out, " = {address:#x}")?,
                Returned::Number(number) => write!(out, " = {number}")?,
                Returned::Pointer(0) => write!(out, " = NULL")?,
                Returned::Pointer(address) => write!(out, " = {address:#x}")?,
                Returned::Bool(truth) => write!(out, " = {truth}")?,
            }
            writeln!(
                out,
                "{}",
                if self.found.origin == Some(index) {
                    "  <- origin"
                } else {
                    ""
                }
            )?;
        }
        if let Some(reason) = &self.found.deeper {
            writeln!(out, "  the origin may lie deeper: {reason}")?;
        }
        self.found
            .partial
            .iter()
            .try_for_each(|reason| writeln!(out, "  partial: {reason}"))?;
        self.found
            .notes
            .iter()
            .try_for_each(|note| writeln!(out, "  note: {note}"))?;
        if !self.found.branches.is_empty() {
            writeln!(out, "  branches:")?;
        }
        for branch in &self.found.branches {
            writeln!(out, "    {} => {}", branch.from, branch.to)?;
        }
        Ok(())
    }

    fn write_members(&self, object: &mut Object) {
        let engine = match self.evidence.body {
            Body::Probes(_) => Some("probes"),
            Body::Pt(_) => Some("pt"),
            Body::Missing(_) => None,
        };
        let found = &self.found;
        object.member("occurrence").number(self.evidence.occurrence);
        object.member("engine").nullable(engine, Value::text);
        object.member("origin").nullable(self.origin(), Value::text);
        object.member("inferred").boolean(self.inferred());
        object
            .member("may_lie_deeper")
            .nullable(found.deeper.as_deref(), Value::text);
        object
            .member("partial")
            .array(&found.partial, |value, text| value.text(text));
        object
            .member("notes")
            .array(&found.notes, |value, text| value.text(text));
        object.member("calls").array(&self.shown, |value, &index| {
            value.object(|object| self.write_call_members(index, object));
        });
        if self.form.branches {
            object
                .member("branches")
                .array(&found.branches, |value, branch| {
                    value.object(|object| {
                        object
                            .member("from")
                            .formatted(format_args!("{}", branch.from));
                        object.member("to").formatted(format_args!("{}", branch.to));
                    });
                });
        }
    }

    fn write_call_members(&self, index: usize, object: &mut Object) {
        let call = &self.found.tree.0[index];
        object.member("depth").number(call.depth);
        object.member("function").text(call.function);
        match call.returned {
            Returned::Unknown => {}
            Returned::Error(errno) => {
                object.member("ret").number(-i32::from(errno));
                object
                    .member("errno")
                    .formatted(format_args!("{}", Errno(errno)));
            }
            Returned::Number(number) => object.member("ret").number(number),
            Returned::Pointer(address) => {
                object.member("ret").formatted(format_args!("{address:#x}"))
            }
            Returned::Bool(truth) => object.member("ret").boolean(truth),
        }
        if self.found.origin == Some(index) {
            object.member("origin").boolean(true);
        }
    }
}

struct Errno(u16);

impl Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match rtrace_beauty::errno_name(self.0) {
            Some(name) => out.write_str(name),
            None => write!(out, "{}", self.0),
        }
    }
}

impl Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{:x} {}+{:#x}",
            self.address, self.function, self.offset
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::{Call, NamedBranch, Tree};

    #[test]
    fn a_huge_report_is_cut_around_the_origin_and_says_so() {
        let count = 2 * MAX_LINES;
        let evidence = Evidence {
            occurrence: 1,
            body: Body::Missing(String::new()),
        };
        let call = |depth| Call {
            function: "again",
            depth,
            returned: Returned::Unknown,
        };
        let branch = |address| {
            let place = Place {
                address,
                function: "f",
                offset: 0,
            };
            NamedBranch {
                from: place,
                to: place,
            }
        };
        for (origin, verbose) in [(0, true), (MAX_LINES, true), (count - 1, false)] {
            let found = Explanation {
                tree: Tree((0..count).map(call).collect()),
                origin: Some(origin),
                branches: (1..=count as u64).map(branch).collect(),
                ..Explanation::default()
            };
            let form = Form {
                verbose,
                ..Form::default()
            };
            let mut text = String::new();
            Report::new(&evidence, found, &form)
                .text(&mut text)
                .unwrap();
            let lines = |part| text.matches(part).count();
            assert_eq!((lines("  again"), lines("=>")), (MAX_LINES, MAX_LINES));
            assert_eq!(
                (lines("<- origin"), lines("partial: there are too many")),
                (1, 2)
            );
            assert!(text.ends_with(&format!("=> {count:x} f+0x0\n")));
        }
    }
}
