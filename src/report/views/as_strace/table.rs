//! The table of strace's `-c`.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::mode::Mode;
use crate::report::Options;
use crate::report::needs::Needs;
use crate::report::strace::{Column, Table};
use crate::report::views::{View, ViewKind};
use crate::report::write::buffer::Output;
use crate::report::write::call::syscall_name;
use crate::report::write::text::Append;
use crate::timeline::Event;
use crate::wire::Loss;

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| table_of(options).is_some(),
    needs: |_| Needs {
        calls: true,
        ..Needs::default()
    },
    start: |options, _, _| {
        Box::new(Counter {
            table: table_of(options).cloned().unwrap_or_default(),
            rows: FxHashMap::default(),
        })
    },
};

/// A program can make calls with any number, so there has to be an end to the rows.
const MOST_ROWS: usize = 1 << 16;

fn table_of(options: &Options) -> Option<&Table> {
    options.strace.as_ref()?.table.as_ref()
}

struct Counter {
    table: Table,
    /// By the mode and the syscall's number.
    rows: FxHashMap<(Mode, u32), Row>,
}

/// Times are in nanoseconds.
#[derive(Clone, Default)]
struct Row {
    name: String,
    calls: u64,
    errors: u64,
    total: u64,
    shortest: Option<u64>,
    longest: u64,
}

impl Row {
    fn named(name: &[u8]) -> Row {
        Row {
            name: String::from_utf8_lossy(name).into_owned(),
            ..Row::default()
        }
    }

    fn add(&mut self, other: &Row) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.total = self.total.saturating_add(other.total);
        self.shortest = self.shortest.into_iter().chain(other.shortest).min();
        self.longest = self.longest.max(other.longest);
    }

    fn number(&self, column: Column) -> u64 {
        match column {
            Column::Percent | Column::Total => self.total,
            Column::Shortest => self.shortest.unwrap_or(0),
            Column::Longest => self.longest,
            Column::Average => self.total / self.calls.max(1),
            Column::Calls => self.calls,
            Column::Errors => self.errors,
            Column::Name => 0,
        }
    }

    fn cell(&self, column: Column, sum: &Row) -> String {
        let number = self.number(column);
        match column {
            Column::Name => self.name.clone(),
            Column::Percent if std::ptr::eq(self, sum) => "100.00".into(),
            Column::Percent => format!("{:.2}", 100.0 * number as f64 / sum.total.max(1) as f64),
            Column::Total | Column::Shortest | Column::Longest => {
                format!("{:.6}", number as f64 / 1e9)
            }
            Column::Average => (number / 1000).to_string(),
            Column::Errors if number == 0 => String::new(),
            Column::Calls | Column::Errors => number.to_string(),
        }
    }
}

/// A column's heading, and its least width.
fn heading(column: Column, is_wall: bool) -> (&'static str, usize) {
    let (usual, wall, width) = match column {
        Column::Percent => ("% time", "", 6),
        Column::Total => ("seconds", "wall-total", 11),
        Column::Shortest => ("shortest", "wall-min", 8),
        Column::Longest => ("longest", "wall-max", 8),
        Column::Average => ("usecs/call", "wall-avg", 11),
        Column::Calls => ("calls", "", 9),
        Column::Errors => ("errors", "", 9),
        Column::Name => ("syscall", "", 16),
    };
    (if is_wall { wall } else { usual }, width)
}

impl Counter {
    fn write_table(&self, mut rows: Vec<&Row>, out: &mut Vec<u8>) {
        match self.table.sort_by {
            None => {}
            Some(Column::Name) => rows.sort_by_key(|row| &row.name),
            Some(column) => rows.sort_by_key(|row| Reverse(row.number(column))),
        }
        let mut sum = Row::named(b"total");
        rows.iter().for_each(|row| sum.add(row));
        let rows = [&rows[..], &[&sum]].concat();
        let mut lines = vec![String::new(); rows.len() + 3];
        for (index, &(column, is_wall)) in self.table.columns.iter().enumerate() {
            let (title, least) = heading(column, is_wall);
            let mut cells: Vec<String> = rows.iter().map(|row| row.cell(column, &sum)).collect();
            let width = cells.iter().map(String::len).fold(least, usize::max);
            cells.insert(cells.len() - 1, "-".repeat(width));
            cells.splice(..0, [title.into(), "-".repeat(width)]);
            for (line, cell) in lines.iter_mut().zip(cells) {
                *line += if index == 0 { "" } else { " " };
                *line += &match column {
                    Column::Name if index + 1 == self.table.columns.len() => cell,
                    Column::Name => format!("{cell:<width$}"),
                    _ => format!("{cell:>width$}"),
                };
            }
        }
        lines.iter().for_each(|line| _ = out.text(line).text("\n"));
    }
}

impl View for Counter {
    fn event(&mut self, event: &Event, _out: &mut Vec<u8>) {
        let Event::Call(event) = event else { return };
        let call = &event.call;
        if call.ret.is_none() {
            return;
        }
        let mut key = (Mode::of(call), call.nr as u32);
        let is_one_too_many = self.rows.len() >= MOST_ROWS && !self.rows.contains_key(&key);
        if is_one_too_many {
            key.1 = u32::MAX;
        }
        let row = self.rows.entry(key).or_insert_with(|| {
            let mut name = Vec::new();
            syscall_name(call, &mut name);
            Row::named(if is_one_too_many { b"others" } else { &name })
        });
        let nanos = event.known_time.saturating_sub(self.table.overhead);
        row.add(&Row {
            name: String::new(),
            calls: 1,
            errors: call.errno().is_some().into(),
            total: nanos,
            shortest: Some(nanos),
            longest: nanos,
        });
    }

    fn finish(&mut self, _loss: Loss, out: &mut Output) -> std::io::Result<()> {
        let mut all: Vec<_> = self.rows.iter().collect();
        all.sort_by_key(|(key, _)| **key);
        for of_one_abi in all.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            if let [((mode @ (Mode::Compat | Mode::X32), _), _), ..] = of_one_abi {
                out.buffer.text("System call usage summary for ");
                out.buffer.text(mode.name()).text(" mode:\n");
            }
            let rows = of_one_abi.iter().map(|(_, row)| *row);
            self.write_table(rows.collect(), &mut out.buffer);
        }
        Ok(())
    }
}
