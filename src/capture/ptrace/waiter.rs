//! Waiting for the next stop.
//!
//! Waking a CPU that has gone idle can cost more than all else in a traced call. A busy thread stops
//! again within microseconds, so the tracer polls for a moment before it sleeps.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use super::requests::{self, Stop};

const LONGEST_POLL: Duration = Duration::from_micros(200);
/// After this many vain polls in a row, each further one doubles the number of waits that do not poll.
const FORGIVEN_FAILURES: u32 = 4;
const MOST_DOUBLINGS: u32 = 8;

/// `waitpid` always looks at the tracees in the same order, so a few busy ones could keep the rest
/// waiting for ever. After this many stops, all that are waiting get their turn.
const STOPS_PER_ROUND: u32 = 64;

pub struct Waiter {
    collected: VecDeque<(u32, Stop)>,
    stops_this_round: u32,
    has_spare_cpu: bool,
    /// A poll is in vain if the tracees are blocked or computing, or need the tracer's own CPU.
    failures: u32,
    waits_without_polling: u32,
}

impl Waiter {
    pub fn new() -> Waiter {
        Waiter {
            collected: VecDeque::new(),
            stops_this_round: 0,
            has_spare_cpu: thread::available_parallelism().is_ok_and(|count| count.get() > 1),
            failures: 0,
            waits_without_polling: 0,
        }
    }

    /// Whether it holds no stop. One that has been collected and is never served would lose its signal.
    pub fn is_empty(&self) -> bool {
        self.collected.is_empty()
    }

    #[inline]
    pub fn next_stop(&mut self) -> nix::Result<Option<(u32, Stop)>> {
        if self.stops_this_round == STOPS_PER_ROUND {
            self.stops_this_round = 0;
            self.collected
                .extend(std::iter::from_fn(|| requests::wait(false).ok()?));
        }
        if let Some(stop) = self.collected.pop_front() {
            return Ok(Some(stop));
        }
        self.stops_this_round += 1;
        if self.waits_without_polling > 0 {
            self.waits_without_polling -= 1;
        } else if self.has_spare_cpu {
            let start = Instant::now();
            while start.elapsed() < LONGEST_POLL {
                if let Some(stop) = requests::wait(false)? {
                    self.failures = 0;
                    return Ok(Some(stop));
                }
            }
            self.failures = (self.failures + 1).min(FORGIVEN_FAILURES + MOST_DOUBLINGS);
            self.waits_without_polling = (1 << self.failures.saturating_sub(FORGIVEN_FAILURES)) - 1;
        }
        requests::wait(true)
    }
}
