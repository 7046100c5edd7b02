//! The process tree, made from forks, execs and exits, so that no filter of calls changes it.

mod lifetime;
mod print;

use std::io;

use rtrace_beauty::{Exec, Style};
use rustc_hash::FxHashMap;

use super::{View, ViewKind};
use crate::report::needs::Needs;
use crate::report::write::buffer::Output;
use crate::report::write::status::Status;
use crate::timeline::{Event, Stamp};
use crate::wire::{Loss, StreamInfo};

pub const VIEW: ViewKind = ViewKind {
    is_chosen: |options| options.tree,
    needs: |_| Needs {
        total_times: true,
        ..Needs::default()
    },
    start: |options, info, _| {
        Box::new(Tree::new(
            options.style(info).style,
            options.summary.is_none(),
            info,
        ))
    },
};

const MAX_PROCESSES: usize = 200_000;
const MAX_ARGV_BYTES: usize = 64 << 20;
/// Of one process; a later command replaces the last of them.
const MAX_COMMANDS: usize = 8;

struct Command {
    /// Each word ends in NUL, unless it is cut.
    argv: Vec<u8>,
    is_cut: bool,
}

#[derive(Default)]
struct Process {
    pid: u32,
    parent_pid: u32,
    /// Into `Tree::processes`.
    parent: Option<usize>,
    comm: Vec<u8>,
    /// `None` if it was found running.
    start: Option<u64>,
    end: Option<(u64, Status)>,
    /// Of those of its threads that have ended.
    total_time: Option<u64>,
    commands: Vec<Command>,
    /// When tracing ended.
    is_stopped: bool,
}

#[derive(Default)]
pub struct Tree {
    style: Style,
    /// Loss is told here if nothing else that is printed tells it.
    tells_loss: bool,
    has_cpu_times: bool,
    processes: Vec<Process>,
    /// The last process that had each pid.
    by_pid: FxHashMap<u32, usize>,
    argv_bytes: usize,
    left_out: u64,
    /// The earliest start, once all are known.
    origin: u64,
}

impl Tree {
    pub fn new(style: Style, tells_loss: bool, info: &StreamInfo) -> Tree {
        Tree {
            style,
            tells_loss,
            has_cpu_times: info.content.total_times,
            ..Tree::default()
        }
    }

    fn add(&mut self, stamp: &Stamp, parent_pid: u32, existing: bool) {
        if self.processes.len() == MAX_PROCESSES {
            self.by_pid.remove(&stamp.pid);
            self.left_out += 1;
            return;
        }
        self.processes.push(Process {
            pid: stamp.pid,
            parent_pid,
            parent: self.by_pid.get(&parent_pid).copied(),
            comm: stamp.comm.to_vec(),
            start: (!existing).then_some(stamp.time),
            ..Process::default()
        });
        self.by_pid.insert(stamp.pid, self.processes.len() - 1);
    }

    fn live(&self, pid: u32) -> Option<usize> {
        self.by_pid
            .get(&pid)
            .copied()
            .filter(|&index| self.processes[index].end.is_none())
    }

    /// A process whose fork was not seen, or was lost, joins when it is first heard of.
    fn process(&mut self, stamp: &Stamp) -> Option<&mut Process> {
        if self.live(stamp.pid).is_none() && self.processes.len() < MAX_PROCESSES {
            self.add(stamp, 0, true);
        }
        let index = self.live(stamp.pid)?;
        stamp.comm.clone_into(&mut self.processes[index].comm);
        Some(&mut self.processes[index])
    }

    fn exec(&mut self, stamp: &Stamp, exec: &Exec, existing: bool) {
        let mut argv_bytes = self.argv_bytes;
        let Some(process) = self.process(stamp) else {
            return;
        };
        if !existing && process.commands.is_empty() {
            // A launched command is found running, but its life starts here.
            process.start.get_or_insert(stamp.time);
        }
        if process.commands.len() == MAX_COMMANDS {
            argv_bytes -= process.commands.pop().map_or(0, |last| last.argv.len());
        }
        let argv = &exec.argv[..exec.argv.len().min(MAX_ARGV_BYTES - argv_bytes)];
        let words = argv.iter().filter(|&&byte| byte == 0).count();
        process.commands.push(Command {
            argv: argv.to_vec(),
            is_cut: words < exec.argc as usize || argv.last().is_some_and(|&byte| byte != 0),
        });
        self.argv_bytes = argv_bytes + argv.len();
    }

    /// Each process with its depth, parents first and siblings in the order of their birth.
    fn walk(&self) -> Vec<(usize, &Process)> {
        let mut children = vec![Vec::new(); self.processes.len()];
        let mut waiting = Vec::new();
        for (index, process) in self.processes.iter().enumerate().rev() {
            // Processes that were found running come in the order of their ids, which wrap.
            let found_later = || {
                self.by_pid
                    .get(&process.parent_pid)
                    .copied()
                    .filter(|&parent| self.processes[parent].start.is_none())
            };
            match process.parent.or_else(found_later) {
                Some(parent) => children[parent].push(index),
                None => waiting.push((0, index)),
            }
        }
        let mut order = Vec::new();
        let mut is_shown = vec![false; self.processes.len()];
        // Reused ids can make a ring of parents, which no root leads to. Its first becomes a root.
        let mut roots = (0..self.processes.len()).map(|index| (0, index));
        while let Some((depth, index)) = waiting.pop().or_else(|| roots.next()) {
            if std::mem::replace(&mut is_shown[index], true) {
                continue;
            }
            order.push((depth, &self.processes[index]));
            waiting.extend(children[index].iter().map(|&child| (depth + 1, child)));
        }
        order
    }
}

impl View for Tree {
    fn event(&mut self, event: &Event, _: &mut Vec<u8>) {
        match event {
            Event::Stopped(stamp) => {
                if let Some(index) = self.live(stamp.pid) {
                    self.processes[index].is_stopped = true;
                }
            }
            Event::Task {
                stamp,
                parent_pid,
                existing,
            } if stamp.pid == stamp.tid && (!existing || self.live(stamp.pid).is_none()) => {
                self.add(stamp, *parent_pid, *existing)
            }
            Event::Exec {
                stamp,
                exec,
                existing,
                ..
            } => {
                self.exec(stamp, exec, *existing);
            }
            Event::Exit {
                stamp,
                status,
                whole_process: true,
            } => {
                if let Some(process) = self.process(stamp) {
                    process.end = Some((stamp.time, Status(*status)));
                }
            }
            Event::RunTime {
                stamp,
                nanos,
                is_of_total: true,
            } => {
                if let Some(&index) = self.by_pid.get(&stamp.pid) {
                    let total = self.processes[index].total_time.get_or_insert(0);
                    *total = total.saturating_add(*nanos);
                }
            }
            _ => {}
        }
    }

    /// `-D` and the switches hide exits too.
    fn pass_over(&mut self, event: &Event) {
        self.event(event, &mut Vec::new());
    }

    fn finish(&mut self, loss: Loss, out: &mut Output) -> io::Result<()> {
        self.origin = self
            .processes
            .iter()
            .filter_map(|process| process.start)
            .min()
            .unwrap_or(0);
        self.print(&loss, out)
    }
}
