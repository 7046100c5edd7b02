//! `--sort-events`: holds another view's lines back, and gives them out in the order of entry.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::time::Instant;

use super::View;
use crate::report::Options;
use crate::report::write::buffer::Output;
use crate::timeline::Event;
use crate::wire::Loss;

const MAX_BYTES: usize = 64 << 20;
/// About what an event takes in the heap, besides its text.
const ENTRY_BYTES: usize = 64;

pub fn if_asked(view: Box<dyn View>, options: &Options) -> Box<dyn View> {
    let Some(window) = options.sort_window else {
        return view;
    };
    Box::new(Sorted {
        view,
        window,
        held: BinaryHeap::new(),
        bytes: 0,
        count: 0,
        latest: 0,
        quiet_since: None,
        text: Vec::new(),
    })
}

/// When an event began, its place among those that began together, and its lines.
type Held = (u64, u64, Box<[u8]>);

struct Sorted {
    view: Box<dyn View>,
    /// For how many nanoseconds after its entry a line waits.
    window: u64,
    held: BinaryHeap<Reverse<Held>>,
    bytes: usize,
    count: u64,
    /// The latest time that an event has had.
    latest: u64,
    /// No event has come since then, but the stream's clock has gone on.
    quiet_since: Option<Instant>,
    text: Vec<u8>,
}

impl Sorted {
    fn release_first(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(Reverse((.., text))) = self.held.pop() else {
            return false;
        };
        self.bytes -= ENTRY_BYTES + text.len();
        out.extend_from_slice(&text);
        true
    }

    fn release(&mut self, now: u64, out: &mut Vec<u8>) {
        while let Some(Reverse((entry, ..))) = self.held.peek()
            && (now.saturating_sub(*entry) > self.window || self.bytes > MAX_BYTES)
        {
            self.release_first(out);
        }
    }
}

impl View for Sorted {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        let time = event.stamp_of_line().map_or(self.latest, |it| it.time);
        if time > self.latest {
            (self.latest, self.quiet_since) = (time, None);
        }
        self.text.clear();
        self.view.event(event, &mut self.text);
        if self.text.is_empty() {
            return;
        }
        let entry = match event {
            // It began before all else, and its return, which is timed from the attach, must follow it.
            Event::Call(call) if call.in_progress && call.entry_time.is_none() => {
                return out.extend_from_slice(&self.text);
            }
            Event::Call(call) => (call.entry_time).unwrap_or(time.saturating_sub(call.known_time)),
            _ => time,
        };
        self.count += 1;
        self.bytes += ENTRY_BYTES + self.text.len();
        self.held
            .push(Reverse((entry, self.count, self.text[..].into())));
        self.release(self.latest, out);
    }

    fn pass_over(&mut self, event: &Event) {
        self.view.pass_over(event);
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let quiet = self.quiet_since.get_or_insert_with(Instant::now).elapsed();
        self.release(self.latest.saturating_add(quiet.as_nanos() as u64), out);
        self.view.flush(out)
    }

    fn finish(&mut self, loss: Loss, out: &mut Output) -> io::Result<()> {
        while self.release_first(&mut out.buffer) {
            out.write_if_full()?;
        }
        self.view.finish(loss, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::Stamp;

    /// Gives each event a line of a MiB.
    struct Wide;

    impl View for Wide {
        fn event(&mut self, _: &Event, out: &mut Vec<u8>) {
            out.extend(vec![b'x'; 1 << 20]);
        }
    }

    #[test]
    fn lines_that_do_not_fit_are_printed_early() {
        let options = Options {
            sort_window: Some(u64::MAX),
            ..Options::default()
        };
        let (mut view, mut out) = (if_asked(Box::new(Wide), &options), Vec::new());
        let stamp = Stamp {
            pid: 1,
            tid: 1,
            comm: b"",
            time: 1,
        };
        let info = &[0; 48];
        for _ in 0..65 {
            view.event(&Event::Signal { stamp, info }, &mut out);
        }
        assert_eq!(out.len() >> 20, 2);
    }
}
