//! The differences, as text and as JSON.

use std::io::{self, Write};

use rtrace_beauty::Style;
use rtrace_beauty::json::{self, Object};

use super::action::{Outcome, Role};
use super::compare::Difference;
use super::places::FILES;
use crate::report::write::call::errno_word;
use crate::report::write::status::Status;
use crate::report::write::text::Append;

/// Each column of outcomes is padded to this, which holds `A: ENOENT`.
const COLUMN: usize = 11;

#[derive(Clone, Copy)]
pub struct PrintOptions {
    pub json: bool,
    /// The most lines of text. The first matter most, and must not scroll away.
    pub most_lines: usize,
}

pub fn print(
    differences: &[Difference],
    options: PrintOptions,
    may_be_wrong: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let (mut line, style) = (Vec::new(), Style::default());
    for difference in differences.iter().take(options.most_lines) {
        line.clear();
        if options.json {
            json::line(&mut line, |object| {
                write_members(difference, may_be_wrong, object)
            });
        } else {
            write_text(difference, &style, &mut line);
        }
        out.write_all(&line)?;
    }
    if let more @ 1.. = differences.len().saturating_sub(options.most_lines) {
        writeln!(out, "and {more} more; -v shows them all")?;
    }
    out.flush()
}

fn write_outcomes(outcomes: &[Outcome], out: &mut Vec<u8>) {
    for (index, outcome) in outcomes.iter().enumerate() {
        out.text(if index == 0 { "" } else { "," });
        match *outcome {
            Outcome::Succeeded => _ = out.text("ok"),
            Outcome::Failed(errno) => errno_word(errno, out),
            Outcome::Exited(status) => Status(status).write_word(out),
        }
    }
}

fn write_text(difference: &Difference, style: &Style, out: &mut Vec<u8>) {
    let (fact, run) = difference.example;
    for (column, (label, outcomes)) in (1..).zip(["A: ", "B: "].iter().zip(&difference.outcomes)) {
        write_outcomes(outcomes, out.text(label));
        out.text(if outcomes.is_empty() { "-" } else { "" })
            .pad_to(column * COLUMN);
    }
    let mut place = Vec::new();
    run.places.write(fact.place, &mut place);
    out.text(fact.name).text(" ").escaped(&place, style);
    match fact.role {
        Role::Program => out.text("\n"),
        Role::Written => out
            .text(" for writing (")
            .escaped(&fact.comm, style)
            .text(")\n"),
        _ => out.text(" (").escaped(&fact.comm, style).text(")\n"),
    };
}

fn write_members(difference: &Difference, may_be_wrong: bool, object: &mut Object) {
    let (fact, run) = difference.example;
    object.member("type").text("difference");
    object.member("name").text(fact.name);
    let mut place = Vec::new();
    match run.places.write(fact.place, &mut place) {
        FILES => object.member("path").bytes(&place),
        _ => object.member("address").bytes(&place),
    }
    for (member, outcomes) in ["a", "b"].into_iter().zip(&difference.outcomes) {
        match outcomes[..] {
            [] => object.member(member).null(),
            _ => object
                .member(member)
                .word(|out| write_outcomes(outcomes, out)),
        }
    }
    object.member("comm").bytes(&fact.comm);
    if fact.role == Role::Written {
        object.member("for_writing").boolean(true);
    }
    if may_be_wrong {
        object.member("may_be_wrong").boolean(true);
    }
}
