//! The failure report that follows a call, as text or as JSON. Names were made safe for both when
//! the evidence was decoded.

use std::fmt::{self, Display, Write};

use rtrace_beauty::{Dialect, Style};

use super::Options;
use crate::explain::{Explanation, Place, Returned, errno_in, explain};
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

/// Whole lines; in JSON, the member `why` after a comma. Nothing for a call with no evidence.
pub fn write_why(event: &CallEvent, options: &Options, style: &Style, out: &mut Vec<u8>) {
    let (Some(wanted), Some(evidence), Some(ret)) = (options.why, event.why, event.call.ret) else {
        return;
    };
    let form = Form {
        json: style.dialect == Dialect::Json,
        branches: wanted.branches,
        verbose: options.verbose,
    };
    if form.json {
        out.extend(br#","why":"#);
    }
    write_report(evidence, ret, &form, out);
}

/// Appends the report of a call that returned `ret`: whole lines of text, or one JSON value.
pub fn write_report(evidence: &[u8], ret: i64, form: &Form, out: &mut Vec<u8>) {
    let mut text = String::new();
    let written = match Evidence::decode(evidence) {
        Ok(evidence) => {
            let found = explain(&evidence.body, errno_in(ret).unwrap_or(0), form.branches);
            let report = Report::new(&evidence, found, form);
            if form.json {
                report.json(&mut text)
            } else {
                report.text(&mut text)
            }
        }
        Err(error) if form.json => {
            write!(
                text,
                r#"{{"origin":null,"error":"damaged evidence: {error}"}}"#
            )
        }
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

    fn json(&self, out: &mut String) -> fmt::Result {
        let engine = match self.evidence.body {
            Body::Probes(_) => Some("probes"),
            Body::Pt(_) => Some("pt"),
            Body::Missing(_) => None,
        };
        write!(
            out,
            r#"{{"occurrence":{},"engine":{},"origin":{},"inferred":{},"may_lie_deeper":{}"#,
            self.evidence.occurrence,
            Quoted(engine),
            Quoted(self.origin()),
            self.inferred(),
            Quoted(self.found.deeper.as_deref()),
        )?;
        array(out, "partial", &self.found.partial, |out, text| {
            write!(out, r#""{text}""#)
        })?;
        array(out, "notes", &self.found.notes, |out, text| {
            write!(out, r#""{text}""#)
        })?;
        array(out, "calls", &self.shown, |out, &index| {
            self.json_call(out, index)
        })?;
        if self.form.branches {
            array(out, "branches", &self.found.branches, |out, branch| {
                write!(out, r#"{{"from":"{}","to":"{}"}}"#, branch.from, branch.to)
            })?;
        }
        out.write_char('}')
    }

    fn json_call(&self, out: &mut String, index: usize) -> fmt::Result {
        let call = &self.found.tree.0[index];
        write!(
            out,
            r#"{{"depth":{},"function":"{}""#,
            call.depth, call.function
        )?;
        match call.returned {
            Returned::Unknown => {}
            Returned::Error(errno) => write!(out, r#","ret":-{errno},"errno":"{}""#, Errno(errno))?,
            Returned::Number(number) => write!(out, r#","ret":{number}"#)?,
            Returned::Pointer(address) => write!(out, r#","ret":"{address:#x}""#)?,
            Returned::Bool(truth) => write!(out, r#","ret":{truth}"#)?,
        }
        if self.found.origin == Some(index) {
            out.write_str(r#","origin":true"#)?;
        }
        out.write_char('}')
    }
}

/// Writes a further member of an object, whose value is an array.
fn array<T>(
    out: &mut String,
    name: &str,
    items: &[T],
    each: impl Fn(&mut String, &T) -> fmt::Result,
) -> fmt::Result {
    write!(out, r#","{name}":["#)?;
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        each(out, item)?;
    }
    out.write_char(']')
}

struct Quoted<'a>(Option<&'a str>);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(text) => write!(out, r#""{text}""#),
            None => out.write_str("null"),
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
