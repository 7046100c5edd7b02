//! Records to events: joins the pieces of a call, and keeps what is known of each thread.

pub mod descriptors;
mod event;
mod exited_names;
mod kernel_events;
mod operations;
mod snapshot;
mod tallies;
mod thread;
mod threads;
mod title;
mod waker;

use std::sync::Arc;

use anyhow::Result;
use rtrace_beauty::abi::Call;
use rtrace_beauty::call::Exec;
use rtrace_beauty::tracepoint::Tracepoint;

use crate::wire::{
    CallBody, ExecBody, ExitBody, Loss, Malformed, Record, SignalInfo, StreamInfo, TaskBody, flag,
    kind,
};
pub use event::{CallEvent, Event, Operation, Stamp, Via};
use exited_names::ExitedNames;
pub use exited_names::REMEMBERED_NAMES;
pub use kernel_events::{KernelEvent, KernelEventKind, PageFault};
use operations::Operations;
pub(crate) use operations::ZERO_COPY_SENDS;
use snapshot::{FdSlots, Index, Indexed};
use thread::{DoneExec, MAX_ARGUMENTS, Thread, Waiting};
pub use threads::THREAD_MEMORY;
use threads::Threads;
pub use waker::{Waker, Wakeup, WakingTask};

pub trait Emit: FnMut(&Event) -> Result<()> {}
impl<F: FnMut(&Event) -> Result<()>> Emit for F {}

#[derive(Default)]
pub struct Timeline {
    threads: Threads,
    has_forgotten_threads: bool,
    exited_names: ExitedNames,
    /// Parts of a call found at attach, which its own thread may be sending as well.
    snapshot_parts: Waiting,
    index: Index,
    joined_parts: Vec<u8>,
    operations: Operations,
    tracepoints: Arc<[Tracepoint]>,
    has_wakers: bool,
    lost: Loss,
}

impl Timeline {
    pub fn new(info: &StreamInfo) -> Timeline {
        Timeline {
            tracepoints: info.content.events.tracepoints.clone(),
            has_wakers: info.content.wakers,
            ..Timeline::default()
        }
    }

    /// Tells `emit` what `record` means. The errors are `emit`'s, and [`Malformed`].
    pub fn push(&mut self, record: &Record, emit: &mut impl Emit) -> Result<()> {
        if record.head.has(flag::RESTATED) {
            self.remember(record)?;
        } else {
            self.interpret(record, emit)?;
        }
        if self.threads.is_overfull() {
            self.forget_threads(emit)?;
        }
        Ok(())
    }

    /// Whether the [`THREAD_MEMORY`] has ever been full. The threads that were forgotten then came
    /// as an [`Event::Lost`].
    pub fn has_forgotten_threads(&self) -> bool {
        self.has_forgotten_threads
    }

    #[cold]
    fn remember(&mut self, record: &Record) -> Result<()> {
        self.interpret(record, &mut |_: &Event| Ok(()))
    }

    #[cold]
    fn forget_threads(&mut self, emit: &mut impl Emit) -> Result<()> {
        self.has_forgotten_threads = true;
        emit(&Event::Lost(Loss {
            tasks: self.threads.make_room(),
            ..Loss::default()
        }))
    }

    #[inline]
    fn interpret(&mut self, record: &Record, emit: &mut impl Emit) -> Result<()> {
        let head = &record.head;
        match head.kind {
            kind::CALL | kind::PENDING => return self.call(record, emit),
            kind::TASK if head.has(flag::STOPPED) => return emit(&Event::Stopped(head.into())),
            kind::TASK => return self.task(record, emit),
            kind::EXEC => return self.exec(record, emit),
            kind::EXIT => return self.exit(record, emit),
            kind::LOST => return self.lost_so_far(Loss::of(record).ok_or(Malformed)?, emit),
            kind::COMPLETE => return self.operations.complete(record, emit),
            kind::SUBMIT => {
                let thread = self.threads.get(head.tid);
                let frames_of = |call| thread?.frames.get(call);
                return self.operations.submit(record, frames_of, emit);
            }
            kind::TRACEPOINT => return kernel_events::tracepoint(record, &self.tracepoints, emit),
            kind::PAGE_FAULT => return kernel_events::page_fault(record, emit),
            kind::RUN_TIME | kind::TOTAL_TIME => {
                return emit(&Event::RunTime {
                    stamp: head.into(),
                    nanos: record.body().ok_or(Malformed)?.0,
                    is_of_total: head.kind == kind::TOTAL_TIME,
                });
            }
            kind::TALLIES => return tallies::tallies(record, emit),
            kind::START => return emit(&Event::Start { time: head.time }),
            kind::SIGNAL if head.has(flag::STOPPED) => {
                return emit(&Event::StoppedBy {
                    stamp: head.into(),
                    signal: record.body().ok_or(Malformed)?.0,
                    whole_process: head.has(flag::LAST_THREAD),
                });
            }
            kind::SIGNAL => {
                let (info, _) = record.body::<SignalInfo>().ok_or(Malformed)?;
                return emit(&Event::Signal {
                    stamp: head.into(),
                    info: &info,
                });
            }
            kind::PART => {
                let (body, bytes) = record.body::<CallBody>().ok_or(Malformed)?;
                if bytes.len() > MAX_ARGUMENTS {
                    return Err(Malformed.into());
                }
                let append = |parts: &mut Waiting| parts.append(head.seq, body.parts, bytes);
                if head.has(flag::OPERATION) {
                    self.operations.part(head, body.parts, bytes);
                } else if head.has(flag::SNAPSHOT) {
                    append(&mut self.snapshot_parts);
                } else {
                    self.threads
                        .change(head.tid, |thread| append(&mut thread.parts));
                }
            }
            kind::FRAMES | kind::WHY => {
                let blob = record.blob().ok_or(Malformed)?;
                self.threads.change(head.tid, |thread| match head.kind {
                    kind::FRAMES => thread.frames.replace(head.seq, blob),
                    _ => thread.why.replace(head.seq, blob),
                });
            }
            // The timeline keeps no frames of calls that have ended.
            kind::LATE_NAMES => {}
            _ => return Err(Malformed.into()),
        }
        Ok(())
    }

    fn call(&mut self, record: &Record, emit: &mut impl Emit) -> Result<()> {
        let head = &record.head;
        let (body, bytes) = record.body::<CallBody>().ok_or(Malformed)?;
        if bytes.len() > MAX_ARGUMENTS {
            return Err(Malformed.into());
        }
        if let newly_lost @ 1.. = head.lost_calls.wrapping_sub(self.lost.calls as u32) as i32 {
            self.lost_so_far(
                Loss {
                    calls: self.lost.calls.saturating_add(newly_lost as u64),
                    ..self.lost
                },
                emit,
            )?;
        }
        let in_progress = head.kind == kind::PENDING;
        self.threads.change(head.tid, |thread| {
            let mut bytes = bytes;
            if in_progress && thread.has_ended(head.seq) {
                return Ok(());
            }
            if in_progress {
                thread.count_showing(head.seq)?;
            }
            if body.parts > 0 {
                let parts = if head.has(flag::SNAPSHOT) {
                    &self.snapshot_parts
                } else {
                    &thread.parts
                };
                let pieces = parts.pieces(head.seq, body.parts);
                if pieces.is_none() && !in_progress {
                    // The missing parts may have filled slots anew.
                    thread.fds = FdSlots::default();
                }
                self.joined_parts.clear();
                self.joined_parts
                    .extend_from_slice(pieces.unwrap_or_default());
                self.joined_parts.extend_from_slice(bytes);
                bytes = &self.joined_parts;
                if head.has(flag::SNAPSHOT) {
                    self.snapshot_parts.release(head.seq);
                }
            }
            if in_progress {
                // The kernel counts a description as known only once its call has been delivered.
                let mut slots = if head.has(flag::SNAPSHOT) {
                    FdSlots::default()
                } else {
                    thread.fds.clone()
                };
                self.index.rebuild(bytes, &mut slots, &self.exited_names);
            } else {
                self.index
                    .rebuild(bytes, &mut thread.fds, &self.exited_names);
            }

            // An exec that was not selected has no number of its own, and the next call has that one.
            let done = thread.exec.as_ref().filter(|done| {
                done.seq == head.seq && (head.has(flag::NO_ENTRY) || body.entry_time <= done.time)
            });
            let snapshot = Indexed {
                index: &self.index,
                bytes,
                exec: done.map(|done| &done.exec),
            };
            let wakeup = self.has_wakers.then(|| Wakeup::among(bytes)).flatten();
            let mut told = emit(&Event::Call(CallEvent {
                stamp: head.into(),
                entry_time: (!head.has(flag::NO_ENTRY)).then_some(body.entry_time),
                known_time: match body.entry_time {
                    0 if head.has(flag::SNAPSHOT) => 0,
                    since => head.time.saturating_sub(since),
                },
                call: Call {
                    abi: body.abi().ok_or(Malformed)?,
                    nr: body.nr,
                    args: body.args,
                    ret: (!in_progress && !head.has(flag::NO_RETURN)).then_some(body.ret),
                    snapshot: &snapshot,
                }
                .direct(),
                in_progress,
                is_injected: head.has(flag::INJECTED),
                is_delayed: head.has(flag::DELAYED),
                frames: thread.frames.get(head.seq),
                why: thread.why.get(head.seq),
                wakeup: wakeup.as_ref(),
                operation: None,
            }));
            if !in_progress {
                if self.operations.awaits_calls() && told.is_ok() {
                    let call = (head.seq, thread.frames.get(head.seq).unwrap_or_default());
                    told = self.operations.release_outcome(head.tid, Some(call), emit);
                }
                thread.end_call(head.seq);
            }
            told
        })
    }

    fn task(&mut self, record: &Record, emit: &mut impl Emit) -> Result<()> {
        let head = &record.head;
        let (body, _) = record.body::<TaskBody>().ok_or(Malformed)?;
        let existing = head.has(flag::SNAPSHOT);
        // The id's last owner may have had its exit lost.
        self.threads.insert(head.tid, Thread::default());
        emit(&Event::Task {
            stamp: head.into(),
            parent_pid: body.parent_pid,
            existing,
        })
    }

    fn exec(&mut self, record: &Record, emit: &mut impl Emit) -> Result<()> {
        let head = &record.head;
        let (body, strings) = record.body::<ExecBody>().ok_or(Malformed)?;
        let (filename, rest) = strings
            .split_at_checked(body.filename_size.into())
            .ok_or(Malformed)?;
        let argv = rest.get(..body.argv_size.into()).ok_or(Malformed)?;
        let existing = head.has(flag::SNAPSHOT);
        let exec = if existing {
            title::found_running(argv, body.argc)
        } else {
            Exec {
                filename: crate::wire::until_nul(filename).to_vec(),
                argv: argv.to_vec(),
                argc: body.argc,
                envc: body.envc,
                interpreted: head.has(flag::INTERPRETED),
            }
        };
        emit(&Event::Exec {
            stamp: head.into(),
            exec: &exec,
            old_tid: if existing { head.tid } else { body.old_tid },
            existing,
        })?;
        if !existing {
            // A thread that execs takes over its leader's id, and the old leader's exit is void.
            let mut thread = self.threads.remove(body.old_tid).unwrap_or_default();
            thread.exec = Some(DoneExec {
                seq: head.seq,
                time: head.time,
                exec,
            });
            self.threads.insert(head.tid, thread);
        }
        Ok(())
    }

    fn exit(&mut self, record: &Record, emit: &mut impl Emit) -> Result<()> {
        let head = &record.head;
        let (body, _) = record.body::<ExitBody>().ok_or(Malformed)?;
        self.operations.release_outcome(head.tid, None, emit)?;
        let thread = self.threads.remove(head.tid);
        let mut group_status = head.has(flag::LAST_THREAD).then_some(body.group_status);
        if head.has(flag::UNSEEN) {
            if head.tid == head.pid {
                return Ok(());
            }
        } else if head.tid == head.pid {
            self.exited_names.add(body.inner, head.comm);
            self.threads.change(head.pid, |leader| {
                leader.exited = Some((*head, body.status))
            });
            group_status = group_status.or(thread.and_then(|leader| leader.group_status));
        } else {
            emit(&Event::Exit {
                stamp: head.into(),
                status: body.status,
                whole_process: false,
            })?;
        }
        let Some(group_status) = group_status else {
            return Ok(());
        };
        // Of threads that exit together several may be told that they are the last, in any order.
        let Some(leader) = self.threads.get(head.pid) else {
            return Ok(());
        };
        if let Some((leader, leader_status)) = leader.exited {
            self.threads.remove(head.pid);
            let status = if group_status == -1 {
                leader_status
            } else {
                group_status
            };
            emit(&Event::Exit {
                stamp: Stamp {
                    time: head.time,
                    ..(&leader).into()
                },
                status,
                whole_process: true,
            })?;
        } else {
            self.threads
                .change(head.pid, |leader| leader.group_status = Some(group_status));
        }
        Ok(())
    }

    fn lost_so_far(&mut self, totals: Loss, emit: &mut impl Emit) -> Result<()> {
        let before = self.lost;
        self.lost = before.combine(totals, u64::max);
        if self.lost == before {
            return Ok(());
        }
        emit(&Event::Lost(self.lost.combine(before, u64::saturating_sub)))
    }
}
