//! The stretches of a trace that are reported: `-D`, `--switch-on` and `--switch-off`.

use crate::report::{Options, Switch, Window};
use crate::timeline::{Event, KernelEventKind, Via};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The other filters decide.
    Inside,
    Hidden,
    /// It has turned a switch, and is shown whatever the other filters say.
    Shown,
}

pub struct Gate {
    window: Window,
    sees_operations: bool,
    /// When the first target was launched or found.
    origin: Option<u64>,
    is_on: bool,
}

impl Gate {
    pub fn new(window: &Window, options: &Options) -> Gate {
        Gate {
            window: window.clone(),
            sees_operations: options.shows_operations(),
            origin: None,
            is_on: window.on.is_none(),
        }
    }

    pub fn judge(&mut self, event: &Event) -> Verdict {
        let stamp = match (event, event.stamp_of_line()) {
            (Event::RunTime { stamp, .. }, _) | (_, Some(stamp)) => stamp,
            (Event::Task { stamp, .. }, _) => {
                self.origin.get_or_insert(stamp.time);
                return Verdict::Inside;
            }
            _ => return Verdict::Inside,
        };
        let origin = *self.origin.get_or_insert(stamp.time);
        if stamp.time.saturating_sub(origin) < self.window.delay {
            return Verdict::Hidden;
        }
        let next = if self.is_on {
            &self.window.off
        } else {
            &self.window.on
        };
        let is_shown = if next.as_ref().is_some_and(|it| self.turns(it, event)) {
            self.is_on = !self.is_on;
            self.window.shows_switches.then_some(Verdict::Shown)
        } else {
            self.is_on.then_some(Verdict::Inside)
        };
        is_shown.unwrap_or(Verdict::Hidden)
    }

    fn turns(&self, switch: &Switch, event: &Event) -> bool {
        match event {
            Event::Call(event) if !event.in_progress => {
                // The outcome of a connect would turn the switch of that call a second time.
                let counts = (event.operation)
                    .is_none_or(|operation| self.sees_operations && operation.via == Via::IoUring);
                counts && switch.syscalls.selects(&event.call)
            }
            Event::Kernel(event) if matches!(event.kind, KernelEventKind::Tracepoint(..)) => {
                switch.tracepoints.matches(event.name())
            }
            _ => false,
        }
    }
}
