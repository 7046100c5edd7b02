//! The columns of a summary as text, and which of them a terminal has room for.

use super::Stats;

pub struct Column {
    pub heading: &'static str,
    pub unit: &'static str,
    width: usize,
}

const fn column(heading: &'static str, unit: &'static str, width: usize) -> Column {
    Column {
        heading,
        unit,
        width,
    }
}

pub const COLUMNS: [Column; 11] = [
    column("calls", "", 8),
    column("errors", "", 7),
    column("total", "(msec)", 10),
    column("min", "(msec)", 9),
    column("avg", "(msec)", 9),
    column("max", "(msec)", 9),
    column("stddev", "(%)", 7),
    column("p50", "(msec)", 9),
    column("p99", "(msec)", 9),
    column("read", "(bytes)", 12),
    column("written", "(bytes)", 12),
];

/// These give way to the longest key, in this order.
const DETAILS: [&str; 6] = ["stddev", "min", "p50", "p99", "avg", "max"];
/// These follow only if the keys would otherwise have less than half the width.
const BASICS: [&str; 4] = ["errors", "total", "written", "read"];

pub type Cells = [String; COLUMNS.len()];

pub fn cells(stats: &Stats) -> Cells {
    let millis = |nanos: Option<u64>| Some(format!("{:.3}", nanos? as f64 / 1e6));
    let times = &stats.times;
    [
        Some(stats.calls.to_string()),
        Some(stats.errors().to_string()),
        millis(Some(times.total)),
        millis(times.min()),
        millis(times.mean()),
        millis(times.max()),
        times
            .relative_error()
            .map(|percent| format!("{percent:.2}%")),
        millis(times.percentile(50)),
        millis(times.percentile(99)),
        Some(stats.read.to_string()),
        Some(stats.written.to_string()),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".into()))
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub key_width: usize,
    /// `None` for a column that is left out.
    pub widths: [Option<usize>; COLUMNS.len()],
}

impl Layout {
    /// The spaces that come with the key.
    const MARGIN: usize = 3;

    pub fn usual(key_width: usize, has_bytes: bool) -> Layout {
        let width = |it: Column| (has_bytes || it.unit != "(bytes)").then_some(it.width);
        Layout {
            key_width,
            widths: COLUMNS.map(width),
        }
    }

    /// Narrows the columns to what they hold, and then leaves some out, as far as `screen` requires.
    /// Each row comes with the width of its key.
    pub fn fit<'a>(self, screen: usize, rows: impl Iterator<Item = (usize, &'a Stats)>) -> Layout {
        let mut longest_key = "syscall".len();
        let mut needed = COLUMNS.map(|it| it.heading.len().max(it.unit.len()));
        for (key, stats) in rows {
            longest_key = longest_key.max(key);
            for (width, cell) in needed.iter_mut().zip(cells(stats)) {
                *width = cell.len().max(*width);
            }
        }
        let with = |key_width, choose: fn(usize, usize) -> usize| Layout {
            key_width,
            widths: std::array::from_fn(|i| Some(choose(self.widths[i]?, needed[i]))),
        };
        let roomy = with(self.key_width.max(longest_key), usize::max);
        if roomy.figures_width() + roomy.key_width <= screen {
            return roomy;
        }
        let mut tight = with(longest_key, |_, needed| needed);
        tight.leave_out(&DETAILS, screen.saturating_sub(longest_key));
        tight.leave_out(&BASICS, screen - longest_key.min(screen / 2));
        let room = screen.saturating_sub(tight.figures_width());
        tight.key_width = longest_key.min(room).max(1);
        tight
    }

    fn figures_width(&self) -> usize {
        let widths = self.widths.iter().flatten();
        Layout::MARGIN + widths.map(|width| 1 + width).sum::<usize>()
    }

    fn leave_out(&mut self, headings: &[&str], room: usize) {
        for heading in headings {
            let place = COLUMNS.iter().position(|it| it.heading == *heading);
            if let Some(place) = place.filter(|_| self.figures_width() > room) {
                self.widths[place] = None;
            }
        }
    }
}
