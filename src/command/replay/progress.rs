//! A line on the terminal that tells how far a long replay has come.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const FIRST_AFTER: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    size: Option<u64>,
    due: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new(size: Option<u64>, wanted: bool) -> Option<Progress> {
        (wanted && io::stderr().is_terminal()).then(|| Progress {
            size,
            due: Instant::now() + FIRST_AFTER,
            is_shown: false,
        })
    }

    pub fn show(&mut self, position: u64) {
        let now = Instant::now();
        if now < self.due {
            return;
        }
        (self.due, self.is_shown) = (now + INTERVAL, true);
        let share = self
            .size
            .and_then(|size| (position * 100).checked_div(size));
        let share = share
            .map(|percent| format!(" ({percent}%)"))
            .unwrap_or_default();
        redraw(&format!("rtrace: read {} MiB{share}", position >> 20));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            redraw("");
        }
    }
}

fn redraw(text: &str) {
    // The replay goes on without its terminal.
    let _ = io::stderr().write_all([ERASE_LINE, text].concat().as_bytes());
}
