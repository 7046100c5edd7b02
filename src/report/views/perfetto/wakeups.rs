//! An arrow from a waker to the call that it woke.
//!
//! An arrow joins two slices, and ends where the second begins. The waker's call may not be in the
//! trace, and the sleeper's began long before. So each end gets a small slice of its own.

use super::Perfetto;
use crate::report::write::text::Append;
use crate::report::write::waker::write_wakeup_members;
use crate::timeline::{CallEvent, Stamp, Waker, Wakeup, WakingTask};

/// In nanoseconds. An end of an arrow lies strictly inside its slice, so no viewer has a tie to break.
const WAKE_LENGTH: u64 = 2;

impl Perfetto {
    pub(super) fn wakeup(&mut self, call: &CallEvent, wakeup: &Wakeup, out: &mut Vec<u8>) {
        let (sleeper, time) = (&call.stamp, wakeup.time);
        let rest_of_call = sleeper.time.saturating_sub(time);
        self.mark("woken", sleeper, [time, rest_of_call], wakeup, out);
        let Waker::Task(
            task @ WakingTask {
                ids: Some((pid, tid)),
                ..
            },
        ) = &wakeup.by
        else {
            return;
        };
        let waker = Stamp {
            pid: *pid,
            tid: *tid,
            comm: task.comm(),
            time,
        };
        self.name_track(&waker, out);
        let start = time.saturating_sub(WAKE_LENGTH);
        self.mark("wake", &waker, [start, WAKE_LENGTH], wakeup, out);
        self.arrows += 1;
        for (phase, stamp, start) in [("s", &waker, start), ("f", sleeper, time)] {
            self.add(phase, stamp, start.saturating_add(1), out, |object| {
                object.member("cat").text("wakeup");
                object.member("name").text("wakeup");
                object.member("id").number(self.arrows);
                // Without this the arrow would end at the next slice, not at the enclosing one.
                object.member("bp").text("e");
            });
        }
    }

    fn mark(
        &self,
        name: &str,
        stamp: &Stamp,
        [start, length]: [u64; 2],
        wakeup: &Wakeup,
        out: &mut Vec<u8>,
    ) {
        self.add("X", stamp, start, out, |object| {
            (object.member("dur")).with(|out| _ = out.thousandths(length, 0));
            object.member("cat").text("wakeup");
            object.member("name").text(name);
            (object.member("args")).object(|args| write_wakeup_members(wakeup, args));
        });
    }
}
