//! Restating what later records refer back to, so that a reader can start in the middle of a stream.
//!
//! A checkpoint is made of ordinary records. Those that say which tasks exist, and what they run, come
//! as if the tasks had been found at attach. The others carry [`flag::RESTATED`], and only rebuild the
//! timeline's memory. So this file mirrors what `timeline` keeps of each kind of record.

use std::collections::VecDeque;

use bytemuck::bytes_of;
use rustc_hash::FxHashMap;

use crate::timeline::{REMEMBERED_NAMES, THREAD_MEMORY};
use crate::wire::arguments::{ArgumentHead, arguments, source};
use crate::wire::descriptor::FD_SLOTS;
use crate::wire::{CallBody, ExecBody, Head, Loss, Record, flag, kind, push_record};

/// A copy of a record.
struct Kept {
    head: Head,
    body: Box<[u8]>,
}

impl Kept {
    fn of(record: &Record) -> Kept {
        Kept {
            head: record.head,
            body: record.bytes[size_of::<Head>()..].into(),
        }
    }

    fn push(&self, out: &mut Vec<u8>, more_flags: u16) {
        let flags = self.head.flags | more_flags;
        push_record(out, Head { flags, ..self.head }, &[&self.body]);
    }
}

#[derive(Default)]
struct Thread {
    /// Its place among the threads, which keeps a parent before its child.
    birth: u64,
    task: Option<Kept>,
    program: Option<Kept>,
    /// The head of its last call, which has its latest name.
    last_call: Option<Head>,
    /// The description that last filled each slot, and its detail. The working directory is among them.
    slots: [Box<[u8]>; FD_SLOTS],
    /// What belongs to a call that has not ended: parts, frames, evidence and an exec.
    waiting: Vec<Kept>,
    /// Of a leader: its own exit or its last thread's, while the other is still to come.
    first_exit: Option<Kept>,
}

fn first_argument(bytes: &[u8]) -> &[u8] {
    let first = arguments(bytes).next();
    &bytes[..first.map_or(0, |first| {
        first.offset + first.payload.len().next_multiple_of(8)
    })]
}

impl Thread {
    fn fill_slots(slots: &mut [Box<[u8]>; FD_SLOTS], bytes: &[u8]) {
        for argument in arguments(bytes) {
            let slot = &mut slots[argument.key as usize % FD_SLOTS];
            let description = match argument.source {
                source::FD => &[][..],
                source::DETAIL => first_argument(slot),
                _ => continue,
            };
            let start = argument.offset - size_of::<ArgumentHead>();
            let mut whole = [
                description,
                &bytes[start..argument.offset + argument.payload.len()],
            ]
            .concat();
            whole.resize(whole.len().next_multiple_of(8), 0);
            *slot = whole.into();
        }
    }

    #[inline]
    fn end_call(&mut self, head: &Head, parts: u16, bytes: &[u8]) {
        if parts > 0 {
            let is_its_part = |kept: &&Kept| {
                (kept.head.kind, kept.head.seq) == (kind::PART, head.seq)
                    && !kept.head.has(flag::SNAPSHOT)
            };
            let found = self.waiting.iter().filter(is_its_part);
            if found.clone().count() == usize::from(parts) {
                for part in found {
                    let bytes = part.body.get(size_of::<CallBody>()..).unwrap_or_default();
                    Thread::fill_slots(&mut self.slots, bytes);
                }
            } else {
                self.slots = Default::default();
            }
        }
        Thread::fill_slots(&mut self.slots, bytes);
        self.waiting.clear();
        self.last_call = Some(*head);
    }

    /// What waited for a call that was lost or filtered gives way to what waits for a later one.
    fn wait(&mut self, kept: Kept) {
        self.waiting.retain(|other| {
            other.head.kind != kept.head.kind
                || (other.head.kind == kind::PART && other.head.seq == kept.head.seq)
        });
        self.waiting.push(kept);
    }

    fn restate(&self, out: &mut Vec<u8>) {
        if let Some(task) = &self.task {
            let comm = self.last_call.unwrap_or(task.head).comm;
            push_record(
                out,
                Head {
                    flags: flag::SNAPSHOT,
                    comm,
                    ..task.head
                },
                &[&task.body],
            );
        }
        if let Some(program) = &self.program {
            program.push(out, flag::SNAPSHOT);
        }
        if let Some(head) = self.last_call {
            let body = CallBody::default();
            let head = Head {
                flags: flag::RESTATED,
                ..head
            };
            push_record(out, head, &[bytes_of(&body), &self.slots.concat()]);
        }
        for kept in self.waiting.iter().chain(&self.first_exit) {
            kept.push(out, flag::RESTATED);
        }
    }
}

/// Follows a stream, and can say at any point what a reader would know by then.
#[derive(Default)]
pub struct Checkpoints {
    start: Option<Head>,
    loss: Loss,
    threads: FxHashMap<u32, Box<Thread>>,
    births: u64,
    /// The exits of the last processes, oldest first, for their names.
    exits: VecDeque<Kept>,
    has_given_up: bool,
}

impl Checkpoints {
    #[inline]
    fn thread(&mut self, tid: u32) -> &mut Thread {
        self.threads.entry(tid).or_default()
    }

    #[inline]
    pub fn follow(&mut self, record: &Record) {
        let head = &record.head;
        match head.kind {
            // A reader that starts later leaves out the operations that began before.
            _ if self.has_given_up || head.has(flag::OPERATION) => {}
            kind::CALL | kind::PENDING => {
                let newly_lost = head.lost_calls.wrapping_sub(self.loss.calls as u32) as i32;
                self.loss.calls = self.loss.calls.saturating_add(newly_lost.max(0) as u64);
                if let (kind::CALL, Some((body, bytes))) = (head.kind, record.body::<CallBody>()) {
                    self.thread(head.tid).end_call(head, body.parts, bytes);
                }
            }
            kind::PART | kind::FRAMES | kind::WHY => self.thread(head.tid).wait(Kept::of(record)),
            kind::TASK if !head.has(flag::STOPPED) => {
                self.births += 1;
                let (birth, task) = (self.births, Some(Kept::of(record)));
                *self.thread(head.tid) = Thread {
                    birth,
                    task,
                    ..Thread::default()
                };
            }
            kind::EXEC => self.exec(record),
            kind::EXIT => self.exit(record),
            kind::START => self.start = Some(*head),
            kind::LOST => {
                if let Some(totals) = Loss::of(record) {
                    self.loss = Loss {
                        calls: totals.calls.max(self.loss.calls),
                        ..totals
                    };
                }
            }
            _ => {}
        }
    }

    fn exec(&mut self, record: &Record) {
        let (head, Some((body, strings))) = (record.head, record.body::<ExecBody>()) else {
            return;
        };
        if !head.has(flag::SNAPSHOT) {
            // A thread that execs takes over its leader's id.
            let mut thread = self.threads.remove(&body.old_tid).unwrap_or_default();
            if let Some(leader) = self.threads.remove(&head.tid) {
                (thread.birth, thread.task) = (leader.birth, leader.task);
            }
            for known in thread
                .waiting
                .iter_mut()
                .map(|kept| &mut kept.head)
                .chain(&mut thread.last_call)
            {
                (known.tid, known.comm) = (head.tid, head.comm);
            }
            thread
                .task
                .iter_mut()
                .for_each(|task| task.head.comm = head.comm);
            let in_place = ExecBody {
                old_tid: head.tid,
                ..body
            };
            thread.wait(Kept {
                head,
                body: [bytes_of(&in_place), strings].concat().into(),
            });
            self.threads.insert(head.tid, thread);
        }
        // A checkpoint has stated the program already, in the form that makes an event.
        if !head.has(flag::RESTATED) {
            self.thread(head.tid).program = Some(Kept::of(record));
        }
    }

    fn exit(&mut self, record: &Record) {
        let head = &record.head;
        let (is_leader, is_last) = (head.tid == head.pid, head.has(flag::LAST_THREAD));
        if !is_leader || head.has(flag::UNSEEN) {
            self.threads.remove(&head.tid);
        } else {
            if self.exits.len() == REMEMBERED_NAMES {
                self.exits.pop_front();
            }
            self.exits.push_back(Kept::of(record));
        }
        let Some(leader) = self
            .threads
            .get_mut(&head.pid)
            .filter(|_| is_leader || is_last)
        else {
            return;
        };
        let other_half = |first: &Kept| (first.head.tid == head.pid) != is_leader;
        if (is_leader && is_last) || leader.first_exit.as_ref().is_some_and(other_half) {
            self.threads.remove(&head.pid);
        } else {
            leader.first_exit = Some(Kept::of(record));
        }
    }

    /// The head and the body of the frames that wait for the thread's call `seq`.
    pub fn frames_of(&self, tid: u32, seq: u32) -> Option<(Head, &[u8])> {
        let mut waiting = self.threads.get(&tid)?.waiting.iter();
        let kept = waiting.find(|kept| (kept.head.kind, kept.head.seq) == (kind::FRAMES, seq))?;
        Some((kept.head, &kept.body))
    }

    /// Follows the stream again after giving up, with no memory of its threads.
    pub fn resume(&mut self) {
        self.has_given_up = false;
    }

    /// `None` once there has been more to restate than a timeline could keep.
    pub fn restate(&mut self) -> Option<Vec<u8>> {
        if self.has_given_up {
            return None;
        }
        let mut out = Vec::new();
        if let Some(start) = self.start {
            push_record(&mut out, start, &[]);
        }
        let head = Head {
            kind: kind::LOST,
            flags: flag::RESTATED,
            ..Head::default()
        };
        push_record(&mut out, head, &[bytes_of(&self.loss)]);
        for exit in &self.exits {
            exit.push(&mut out, flag::RESTATED | flag::LAST_THREAD);
        }
        let mut threads: Vec<_> = self.threads.iter().collect();
        threads.sort_unstable_by_key(|(tid, thread)| (thread.birth, **tid));
        threads
            .iter()
            .for_each(|(_, thread)| thread.restate(&mut out));
        if out.len() + threads.len() * size_of::<Thread>() > THREAD_MEMORY / 4 {
            *self = Checkpoints {
                has_given_up: true,
                start: self.start,
                loss: self.loss,
                ..Checkpoints::default()
            };
            return None;
        }
        Some(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::arguments::SOURCE_BITS;

    #[test]
    fn a_slot_keeps_the_last_detail_of_its_description() {
        let argument = |tag: u8, payload: u64| {
            let head = ArgumentHead {
                source: u64::from(tag) << SOURCE_BITS | 3,
                size: 8,
                err: 0,
            };
            [bytes_of(&head), bytes_of(&payload)].concat()
        };
        let [file, other] = [1, 2].map(|payload| argument(source::FD, payload));
        let [old, new] = [3, 4].map(|payload| argument(source::DETAIL, payload));
        let mut slots = Default::default();
        Thread::fill_slots(&mut slots, &[&file[..], &old, &new].concat());
        assert_eq!(*slots[3], [file, new].concat());
        Thread::fill_slots(&mut slots, &other);
        assert_eq!(*slots[3], other);
    }
}
