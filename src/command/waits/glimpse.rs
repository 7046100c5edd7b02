//! Where one thread is, as /proc tells it at one moment.

use std::io::ErrorKind;

use rustc_hash::FxHashMap;

use super::model::State;
use super::parallel::in_shares;
use super::procfs::{Call, Schedule, Stat, Task};

#[derive(Clone)]
pub struct Glimpse {
    pub task: Task,
    pub stat: Stat,
    pub call: Option<Call>,
    pub is_call_hidden: bool,
    pub schedule: Schedule,
}

/// By the ids of their threads.
pub type Glimpses = FxHashMap<u32, Glimpse>;

impl Glimpse {
    /// `None` if it has gone.
    pub fn of(task: Task) -> Option<Self> {
        let mut seen = Self {
            task,
            stat: task.stat()?,
            call: None,
            is_call_hidden: false,
            schedule: Schedule::default(),
        };
        if matches!(seen.stat.state, State::Running | State::Exited) {
            return Some(seen);
        }
        match task.call() {
            _ if seen.stat.is_of_kernel => {}
            Ok(None) => seen.stat.state = State::Running,
            Ok(call) => seen.call = call,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => seen.is_call_hidden = true,
            Err(_) => task.stat().map(drop)?,
        }
        // This comes after the call, so that the time is not that of an earlier sleep.
        seen.schedule = task.schedule();
        Some(seen)
    }

    pub fn of_all(tasks: &[Task]) -> Glimpses {
        let seen = in_shares(tasks, |share| {
            share.iter().copied().filter_map(Self::of).collect()
        });
        seen.into_iter().map(|it| (it.task.tid, it)).collect()
    }

    /// Whether the thread has not run since.
    pub fn still_holds(&self) -> bool {
        let (task, switches) = (self.task, self.schedule.switches);
        let is_in_place = match self.call {
            Some(call) => task.call().is_ok_and(|now| now == Some(call)),
            None => task.stat().is_some_and(|now| now.state == self.stat.state),
        };
        is_in_place && switches.is_some() && task.schedule().switches == switches
    }
}
