//! Which signals and exits are shown among the calls.
//!
//! `rtrace -e connect make` is about a few connects, which the exits of a thousand compilers would
//! bury. So under `-e` the perf format shows only the signals and exits that are relevant: those of
//! a process that has had a call shown, the command's own exit, and every death by a signal.

use rustc_hash::{FxHashMap, FxHashSet};

use super::View;
use crate::report::write::buffer::Output;
use crate::report::{Format, Options};
use crate::select::{Selection, Signals};
use crate::timeline::{Event, Stamp};
use crate::wire::{Loss, SignalInfo};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Show {
    Nothing,
    Relevant,
    Everything,
}

/// Keeps from `view` the signals and exits that `options` leave out.
pub fn choose_for(view: Box<dyn View>, options: &Options) -> Box<dyn View> {
    let by_default = if !options.shows_signals_and_exits() {
        Show::Nothing
    } else if options.format == Format::Perf && options.selection != Selection::ALL {
        Show::Relevant
    } else {
        Show::Everything
    };
    let exits = match options.signals {
        _ if !options.exits => Show::Nothing,
        Some(Signals::ALL) => Show::Everything,
        _ => by_default,
    };
    if (by_default, exits, options.signals) == (Show::Everything, Show::Everything, None) {
        return view;
    }
    Box::new(Chooser {
        view,
        listed_signals: options.signals,
        by_default,
        exits,
        processes: Processes::default(),
    })
}

struct Chooser {
    view: Box<dyn View>,
    /// Where there is a list, it alone decides about signals.
    listed_signals: Option<Signals>,
    by_default: Show,
    exits: Show,
    /// Kept only if the default is to show what is relevant.
    processes: Processes,
}

impl Chooser {
    fn shows_signal(&mut self, stamp: &Stamp, info: &SignalInfo) -> bool {
        let number = signal_number(info);
        match (self.listed_signals, self.by_default) {
            (Some(listed), _) => listed.contains(number),
            (None, Show::Everything) => true,
            (None, Show::Nothing) => false,
            (None, Show::Relevant) if number == libc::SIGCHLD => false,
            (None, Show::Relevant) if self.processes.with_calls.contains(&stamp.pid) => {
                self.processes.drop_signal(stamp.pid, number);
                true
            }
            (None, Show::Relevant) => {
                self.processes.hold_signal(stamp, info);
                false
            }
        }
    }

    /// Shows the signal that killed the process, if it was held, and says whether its exit matters.
    fn end_process(&mut self, pid: u32, status: i32, out: &mut Vec<u8>) -> bool {
        let killer = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
        let mut held = self.processes.held_signals.get(&pid).into_iter().flatten();
        if let Some(signal) = held.find(|signal| Some(signal_number(&signal.info)) == killer) {
            let stamp = Stamp {
                pid,
                tid: signal.tid,
                comm: &signal.comm,
                time: signal.time,
            };
            let info = &signal.info;
            self.view.event(&Event::Signal { stamp, info }, out);
        }
        let matters = killer.is_some()
            || self.processes.command.is(pid)
            || self.processes.with_calls.contains(&pid);
        self.processes.forget(pid);
        matters
    }
}

impl View for Chooser {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        let shown = match event {
            Event::Signal { stamp, info } => self.shows_signal(stamp, info),
            Event::Exit {
                stamp,
                status,
                whole_process,
            } => {
                let matters = *whole_process && self.end_process(stamp.pid, *status, out);
                self.exits == Show::Everything || (self.exits == Show::Relevant && matters)
            }
            _ => {
                if self.by_default == Show::Relevant {
                    self.processes.note(event);
                }
                true
            }
        };
        if shown {
            self.view.event(event, out);
        } else {
            self.view.pass_over(event);
        }
    }

    fn pass_over(&mut self, event: &Event) {
        if let Event::Exit {
            stamp,
            whole_process: true,
            ..
        } = event
        {
            self.processes.forget(stamp.pid);
        }
        self.view.pass_over(event);
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> std::io::Result<()> {
        self.view.flush(out)
    }

    fn finish(&mut self, loss: Loss, out: &mut Output) -> std::io::Result<()> {
        self.view.finish(loss, out)
    }
}

pub fn signal_number(info: &SignalInfo) -> i32 {
    bytemuck::pod_read_unaligned(&info[..size_of::<i32>()])
}

/// A signal that was left out. Only the exit of its process will tell whether it was fatal.
struct HeldSignal {
    tid: u32,
    comm: Vec<u8>,
    time: u64,
    info: SignalInfo,
}

/// What is known of the living processes, by pid.
#[derive(Default)]
struct Processes {
    with_calls: FxHashSet<u32>,
    /// A member of `with_calls`, which saves a look-up for most calls.
    last_caller: Option<u32>,
    /// The latest signal of each number, if it was left out.
    held_signals: FxHashMap<u32, Vec<HeldSignal>>,
    command: Command,
}

impl Processes {
    fn note(&mut self, event: &Event) {
        match event {
            Event::Call(call) if self.last_caller != Some(call.stamp.pid) => {
                self.last_caller = Some(call.stamp.pid);
                self.with_calls.insert(call.stamp.pid);
            }
            Event::Kernel(event) => _ = self.with_calls.insert(event.stamp.pid),
            Event::Task {
                stamp, existing, ..
            } if stamp.tid == stamp.pid => {
                // The pid's last owner may have had its exit lost.
                self.forget(stamp.pid);
                if *existing {
                    self.command.consider(stamp.pid);
                }
            }
            Event::Exec {
                stamp,
                existing: true,
                ..
            } => self.command.rule_out(stamp.pid),
            Event::Exec { stamp, .. } => self.command.settle_on(stamp.pid),
            _ => {}
        }
    }

    fn hold_signal(&mut self, stamp: &Stamp, info: &SignalInfo) {
        let number = signal_number(info);
        if Signals::ALL.contains(number) {
            self.drop_signal(stamp.pid, number);
            let held = self.held_signals.entry(stamp.pid).or_default();
            held.push(HeldSignal {
                tid: stamp.tid,
                comm: stamp.comm.to_vec(),
                time: stamp.time,
                info: *info,
            });
        }
    }

    fn drop_signal(&mut self, pid: u32, number: i32) {
        if let Some(held) = self.held_signals.get_mut(&pid) {
            held.retain(|signal| signal_number(&signal.info) != number);
        }
    }

    fn forget(&mut self, pid: u32) {
        self.with_calls.remove(&pid);
        self.last_caller = None;
        self.held_signals.remove(&pid);
        self.command.rule_out(pid);
    }
}

/// Finds the launched command from the stream alone, so that a replay finds the same one.
///
/// Like a process that rtrace attaches to, the command comes without a fork. Unlike one, it has no
/// argv until its own exec.
#[derive(Default)]
struct Command {
    candidates: FxHashSet<u32>,
    /// Once it is set, the only candidate is the command.
    settled: bool,
}

impl Command {
    fn consider(&mut self, pid: u32) {
        if !self.settled {
            self.candidates.insert(pid);
        }
    }

    fn rule_out(&mut self, pid: u32) {
        self.candidates.remove(&pid);
    }

    fn settle_on(&mut self, pid: u32) {
        if self.is(pid) {
            self.candidates = FxHashSet::from_iter([pid]);
            self.settled = true;
        }
    }

    fn is(&self, pid: u32) -> bool {
        self.candidates.contains(&pid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Discard;

    impl View for Discard {
        fn event(&mut self, _event: &Event, _out: &mut Vec<u8>) {}
    }

    #[test]
    fn nothing_is_kept_of_a_process_that_has_ended() {
        let mut chooser = Chooser {
            view: Box::new(Discard),
            listed_signals: None,
            by_default: Show::Relevant,
            exits: Show::Nothing,
            processes: Processes::default(),
        };
        let stamp = Stamp {
            pid: 7,
            tid: 7,
            comm: b"",
            time: 0,
        };
        let mut info = [0; 48];
        info[0] = libc::SIGUSR1 as u8;
        let signal = Event::Signal { stamp, info: &info };
        for event in [
            &Event::Task {
                stamp,
                parent_pid: 1,
                existing: true,
            },
            &signal,
            &signal,
        ] {
            chooser.event(event, &mut Vec::new());
        }
        assert_eq!(chooser.processes.held_signals[&7].len(), 1);
        chooser.processes.with_calls.insert(7);
        chooser.event(
            &Event::Exit {
                stamp,
                status: 0,
                whole_process: true,
            },
            &mut Vec::new(),
        );
        let left = &chooser.processes;
        assert!(left.with_calls.is_empty() && left.held_signals.is_empty() && !left.command.is(7));
    }
}
