//! Waiting for the next stop.
//!
//! Waking a CPU that has gone idle can cost more than all else in a traced call. A busy thread stops
//! again within microseconds, so the tracer polls for a moment before it sleeps.

use std::thread;
use std::time::{Duration, Instant};

use super::requests::{self, Stop};

const LONGEST_POLL: Duration = Duration::from_micros(200);
/// After this many vain polls in a row, each further one doubles the number of waits that do not poll.
const FORGIVEN_FAILURES: u32 = 4;
const MOST_DOUBLINGS: u32 = 8;

pub struct Waiter {
    has_spare_cpu: bool,
    /// A poll is in vain if the tracees are blocked or computing, or need the tracer's own CPU.
    failures: u32,
    waits_without_polling: u32,
}

impl Waiter {
    pub fn new() -> Waiter {
        Waiter {
            has_spare_cpu: thread::available_parallelism().is_ok_and(|count| count.get() > 1),
            failures: 0,
            waits_without_polling: 0,
        }
    }

    #[inline]
    pub fn next_stop(&mut self) -> nix::Result<Option<(u32, Stop)>> {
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
