//! Puts the line of a fork before the lines of the task that it made.
//!
//! A call is printed when it returns, and a child often runs before that. strace begins the line at
//! the call's entry, and programs that read its output count on knowing a parent before its
//! grandchildren. So the output is held from a task's start until the fork's line can be put there.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use rtrace_beauty::{syscall, syscalls};

use crate::arch::NATIVE;
use crate::report::Options;
use crate::report::views::View;
use crate::report::write::buffer::Output;
use crate::timeline::{CallEvent, Event};
use crate::wire::Loss;

const FORKS: [&str; 4] = ["clone", "clone3", "fork", "vfork"];
/// A `vfork` lasts as long as its child pleases, so the wait has these two limits.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_HELD: usize = 1 << 20;

/// Leaves `view` as it is where no fork's line would share an output with its child's.
pub fn reorder(view: Box<dyn View>, options: &Options) -> Box<dyn View> {
    let prints_forks = options.strace.as_ref().is_some_and(|strace| {
        strace.shows_calls
            && strace.statuses.successful
            && strace.touched.is_none()
            && strace.separate_files.is_none()
    });
    let mut forks = syscalls(NATIVE).filter(|syscall| FORKS.contains(&syscall.name()));
    let selects_forks = forks.any(|fork| options.selection.contains(NATIVE, fork.nr() as i32));
    if !(options.children && prints_forks && selects_forks) {
        return view;
    }
    Box::new(ForksFirst {
        view,
        awaited: VecDeque::new(),
        held_bytes: 0,
    })
}

struct ForksFirst {
    view: Box<dyn View>,
    /// The oldest first.
    awaited: VecDeque<Fork>,
    held_bytes: usize,
}

/// A fork that has made its task, and has not returned.
struct Fork {
    maker_pid: u32,
    child_tid: u32,
    since: Instant,
    /// The lines that belong after its own, up to the next such fork.
    later_lines: Vec<u8>,
}

impl ForksFirst {
    /// Which of the awaited forks this call is.
    fn position_of(&self, event: &CallEvent) -> Option<usize> {
        let call = &event.call;
        let child = call.ret.filter(|&ret| ret > 0)?;
        syscall(call.abi, call.nr).filter(|syscall| FORKS.contains(&syscall.name()))?;
        let by_child = self
            .awaited
            .iter()
            .position(|fork| i64::from(fork.child_tid) == child);
        // In another PID namespace, the result is not the id that the trace has.
        by_child.or_else(|| {
            self.awaited
                .iter()
                .position(|fork| fork.maker_pid == event.stamp.pid)
        })
    }

    /// Has the view print `event` just before the place of the fork at `index`.
    fn print_before(&mut self, index: usize, event: &Event, out: &mut Vec<u8>) {
        let Some(previous) = index.checked_sub(1) else {
            return self.view.event(event, out);
        };
        let lines = &mut self.awaited[previous].later_lines;
        let before = lines.len();
        self.view.event(event, lines);
        self.held_bytes += lines.len() - before;
    }

    fn stop_awaiting(&mut self, index: usize, out: &mut Vec<u8>) {
        let Some(mut fork) = self.awaited.remove(index) else {
            return;
        };
        match index.checked_sub(1) {
            Some(previous) => self.awaited[previous]
                .later_lines
                .append(&mut fork.later_lines),
            None => {
                self.held_bytes -= fork.later_lines.len();
                out.append(&mut fork.later_lines);
            }
        }
    }

    fn give_up_on_overdue(&mut self, out: &mut Vec<u8>) {
        while self
            .awaited
            .front()
            .is_some_and(|oldest| self.held_bytes > MOST_HELD || oldest.since.elapsed() > PATIENCE)
        {
            self.stop_awaiting(0, out);
        }
    }
}

impl View for ForksFirst {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        match *event {
            Event::Task {
                stamp,
                parent_pid,
                existing: false,
            } => self.awaited.push_back(Fork {
                maker_pid: parent_pid,
                child_tid: stamp.tid,
                since: Instant::now(),
                later_lines: Vec::new(),
            }),
            _ if self.awaited.is_empty() => return self.view.event(event, out),
            Event::Call(ref call) => {
                if let Some(index) = self.position_of(call) {
                    self.print_before(index, event, out);
                    return self.stop_awaiting(index, out);
                }
            }
            _ => {}
        }
        self.print_before(self.awaited.len(), event, out);
        self.give_up_on_overdue(out);
    }

    fn pass_over(&mut self, event: &Event) {
        self.view.pass_over(event);
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.give_up_on_overdue(out);
        self.view.flush(out)
    }

    fn finish(&mut self, loss: Loss, out: &mut Output) -> io::Result<()> {
        while !self.awaited.is_empty() {
            self.stop_awaiting(0, &mut out.buffer);
        }
        self.view.finish(loss, out)
    }
}
