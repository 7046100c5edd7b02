//! Operations that have been submitted, and wait for their completions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rtrace_beauty::abi::Call;
use rtrace_beauty::call::{Captured, Exec, Snapshot, When};
use rtrace_beauty::{Descriptor, operation};
use rustc_hash::FxHashMap;

use super::Emit;
use super::event::{CallEvent, Event, Operation, Stamp, Via};
use super::exited_names::ExitedNames;
use super::snapshot::{FdSlots, Index, Indexed};
use super::thread::{MAX_ARGUMENTS, Waiting};
use crate::wire::arguments::{arguments, source};
use crate::wire::operation::{OperationDescription, operation_flag as op};
use crate::wire::{CallBody, Head, Loss, Malformed, Record, flag, split_pod};

/// What pending operations may take together. One that does not fit counts as lost.
pub const OPERATION_MEMORY: usize = 128 << 20;
/// Only one record of each CPU's programs is in parts at a time, unless their ends were lost.
const MOST_IN_PARTS: usize = 256;
/// The opcodes whose result says that more follows, though only a notice about the buffer does.
pub(crate) const ZERO_COPY_SENDS: [i32; 2] = [47, 48];

struct Submitted {
    head: Head,
    body: CallBody,
    description: OperationDescription,
    arguments: Vec<u8>,
    frames: Vec<u8>,
}

impl Submitted {
    fn size(&self) -> usize {
        const OVERHEAD: usize = 96;
        size_of::<Submitted>() + OVERHEAD + self.arguments.len() + self.frames.len()
    }

    fn name(&self) -> (u64, u64, u32) {
        let OperationDescription {
            ring, user_data, ..
        } = self.description;
        (ring, user_data, self.head.seq)
    }
}

/// A connect whose own call has not been shown yet. On loopback its outcome comes first.
struct AwaitedCall {
    serial: u32,
    call: u32,
    outcome: Option<(Head, CallBody)>,
}

#[derive(Default)]
pub struct Operations {
    pending: FxHashMap<u32, Submitted>,
    /// The ring, the `user_data` and the number of each, kept from the first time that they are needed.
    names: Option<BTreeSet<(u64, u64, u32)>>,
    size: usize,
    /// The size of all submissions since the last search for those that have ended.
    unsearched: usize,
    parts: BTreeMap<u32, Waiting>,
    /// By thread.
    awaited_calls: FxHashMap<u32, AwaitedCall>,
    joined: Vec<u8>,
    index: Index,
}

impl Operations {
    pub fn part(&mut self, head: &Head, index: u16, bytes: &[u8]) {
        if self.parts.len() == MOST_IN_PARTS && !self.parts.contains_key(&head.seq) {
            self.parts.pop_first();
        }
        let parts = self.parts.entry(head.seq).or_default();
        parts.append(head.seq, index, bytes);
    }

    /// Leaves the record's whole arguments in `joined`. `None` if some of them never came.
    fn read(&mut self, record: &Record) -> Result<Option<(CallBody, OperationDescription)>> {
        let (body, bytes) = record.body::<CallBody>().ok_or(Malformed)?;
        if bytes.len() > MAX_ARGUMENTS {
            return Err(Malformed.into());
        }
        self.joined.clear();
        if body.parts > 0 {
            let parts = self.parts.remove(&record.head.seq).unwrap_or_default();
            let Some(pieces) = parts.pieces(record.head.seq, body.parts) else {
                return Ok(None);
            };
            self.joined.extend_from_slice(pieces);
        }
        self.joined.extend_from_slice(bytes);
        let first = arguments(&self.joined).next();
        let description = first.filter(|first| first.source == source::OPERATION);
        let (description, _) =
            (description.and_then(|first| split_pod(first.payload))).ok_or(Malformed)?;
        Ok(Some((body, description)))
    }

    /// `frames_of` gives the stack of the thread's call with a number.
    pub fn submit<'a>(
        &mut self,
        record: &Record,
        frames_of: impl FnOnce(u32) -> Option<&'a [u8]>,
        emit: &mut impl Emit,
    ) -> Result<()> {
        let head = record.head;
        let Some((body, description)) = self.read(record)? else {
            return lose_one(emit);
        };
        self.remove(head.seq);
        let submitted = Submitted {
            head,
            body,
            description,
            arguments: self.joined.clone(),
            frames: frames_of(description.call).unwrap_or_default().into(),
        };
        self.unsearched += submitted.size();
        if self.unsearched > OPERATION_MEMORY / 8 {
            self.forget_ended();
        }
        if self.size + submitted.size() > OPERATION_MEMORY {
            return lose_one(emit);
        }
        self.size += submitted.size();
        if let Some(names) = &mut self.names {
            names.insert(submitted.name());
        }
        self.pending.insert(head.seq, submitted);
        if description.has(op::FOLLOWS_CALL) {
            self.release_outcome(head.tid, None, emit)?;
            let awaited = AwaitedCall {
                serial: head.seq,
                call: description.call,
                outcome: None,
            };
            self.awaited_calls.insert(head.tid, awaited);
        }
        Ok(())
    }

    /// A completion that was lost, and counted, leaves its submission behind. That one is known to have
    /// ended once a later one has its address.
    #[cold]
    fn forget_ended(&mut self) {
        self.unsearched = 0;
        let order = |it: &Submitted| (it.description.address, it.head.time, it.head.seq);
        let is_awaited = |it: &Submitted| {
            (self.awaited_calls.get(&it.head.tid)).is_some_and(|call| call.serial == it.head.seq)
        };
        let candidates = self.pending.values().filter(|it| !is_awaited(it));
        let mut all: Vec<_> = candidates.map(order).collect();
        all.sort_unstable();
        for pair in all.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            self.remove(pair[0].2);
        }
    }

    fn remove(&mut self, serial: u32) {
        let Some(submitted) = self.pending.remove(&serial) else {
            return;
        };
        self.size -= submitted.size();
        if let Some(names) = &mut self.names {
            names.remove(&submitted.name());
        }
        let tid = submitted.head.tid;
        if (self.awaited_calls.get(&tid)).is_some_and(|awaited| awaited.serial == serial) {
            self.awaited_calls.remove(&tid);
        }
    }

    /// The one pending request that a completion can be of. If several can, each is shown later,
    /// without a result.
    #[cold]
    fn pair(&mut self, of: &OperationDescription) -> Option<u32> {
        let pending = self.pending.values();
        let names = (self.names).get_or_insert_with(|| pending.map(Submitted::name).collect());
        let mut found = names.range((of.ring, of.user_data, 0)..=(of.ring, of.user_data, u32::MAX));
        let (.., serial) = *found.next()?;
        found.next().is_none().then_some(serial)
    }

    pub fn complete(&mut self, record: &Record, emit: &mut impl Emit) -> Result<()> {
        let mut head = record.head;
        let Some((mut body, description)) = self.read(record)? else {
            self.remove(head.seq);
            return lose_one(emit);
        };
        if description.has(op::IS_UNPAIRED) {
            let Some(serial) = self.pair(&description) else {
                return Ok(());
            };
            head.seq = serial;
        }
        let Some(submitted) = self.pending.get(&head.seq) else {
            return Ok(());
        };
        // Only a completion that knew its request has the buffer that the kernel chose.
        let has_result = !head.has(flag::NO_RETURN | flag::SNAPSHOT);
        if description.has(op::IS_UNPAIRED | op::IS_CONNECT) || !has_result {
            body.args = submitted.body.args;
        }
        let goes_on = description.has(op::GOES_ON) && !ZERO_COPY_SENDS.contains(&submitted.body.nr);
        let awaited = self.awaited_calls.get_mut(&submitted.head.tid);
        if let Some(awaited) = awaited.filter(|awaited| awaited.serial == head.seq)
            && !head.has(flag::UNSEEN | flag::SNAPSHOT)
        {
            awaited.outcome = Some((head, body));
            return Ok(());
        }
        if !head.has(flag::UNSEEN) {
            self.show(&head, &body, emit)?;
        }
        if !goes_on {
            self.remove(head.seq);
        }
        Ok(())
    }

    #[inline]
    pub fn awaits_calls(&self) -> bool {
        !self.awaited_calls.is_empty()
    }

    /// The thread has ended, or has returned from a call, which had this number and these frames.
    #[cold]
    pub fn release_outcome(
        &mut self,
        tid: u32,
        call: Option<(u32, &[u8])>,
        emit: &mut impl Emit,
    ) -> Result<()> {
        let Some(awaited) = self.awaited_calls.remove(&tid) else {
            return Ok(());
        };
        if let Some((_, frames)) = call.filter(|call| call.0 == awaited.call)
            && let Some(submitted) = self.pending.get_mut(&awaited.serial)
            && self.size + frames.len() <= OPERATION_MEMORY
        {
            self.size = self.size - submitted.frames.len() + frames.len();
            submitted.frames = frames.into();
        }
        if let Some((head, body)) = awaited.outcome {
            self.joined.clear();
            self.show(&head, &body, emit)?;
            self.remove(head.seq);
        }
        Ok(())
    }

    /// `joined` has the completion's arguments. They go first, since they know better.
    fn show(&mut self, head: &Head, body: &CallBody, emit: &mut impl Emit) -> Result<()> {
        let Some(submitted) = self.pending.get(&head.seq) else {
            return Ok(());
        };
        let description = &submitted.description;
        let file = body.args.get(usize::from(description.file_argument));
        let file = *file.ok_or(Malformed)? as i32;
        let is_file_known = arguments(&self.joined).any(|argument| {
            (argument.source, argument.when, argument.key as i32) == (source::FD, When::Entry, file)
        });
        let end = arguments(&self.joined).last();
        let end = end.map_or(0, |last| {
            last.offset + last.payload.len().next_multiple_of(8)
        });
        self.joined.resize(end, 0);
        self.joined.extend_from_slice(&submitted.arguments);
        let (slots, names) = (&mut FdSlots::default(), &ExitedNames::default());
        self.index.rebuild(&self.joined, slots, names);
        let is_registered = description.has(op::IS_REGISTERED);
        let snapshot = OfOperation {
            captured: Indexed {
                index: &self.index,
                bytes: &self.joined,
                exec: None,
            },
            file,
            hides_file: is_registered && !is_file_known,
            hides_others: description.has(op::HAS_NO_FDS),
        };
        let (via, nr) = match submitted.body.nr {
            nr if description.has(op::IS_CONNECT) => (Via::Async, nr),
            code => (
                Via::IoUring,
                operation::number(code as u8, description.has(op::IS_RAW), &body.args),
            ),
        };
        let is_pending = head.has(flag::SNAPSHOT) && !description.has(op::IS_QUIET);
        let call = Call {
            abi: submitted.body.abi().ok_or(Malformed)?,
            nr,
            args: body.args,
            ret: (!head.has(flag::SNAPSHOT | flag::NO_RETURN)).then_some(body.ret),
            snapshot: &snapshot,
        }
        .direct();
        // A `socketcall` can open a connection by sending, too.
        if via == Via::Async && call.syscall().is_none_or(|it| it.name() != "connect") {
            return Ok(());
        }
        emit(&Event::Call(CallEvent {
            stamp: Stamp {
                time: head.time,
                ..(&submitted.head).into()
            },
            entry_time: Some(submitted.body.entry_time),
            known_time: match call.ret {
                None if !is_pending && via == Via::IoUring => 0,
                _ => head.time.saturating_sub(submitted.body.entry_time),
            },
            call,
            in_progress: is_pending,
            is_injected: false,
            is_delayed: false,
            frames: Some(&*submitted.frames).filter(|frames| !frames.is_empty()),
            why: None,
            wakeup: None,
            operation: Some(Operation {
                via,
                id: head.seq,
                user_data: description.user_data,
                has_registered_file: is_registered || snapshot.hides_others,
            }),
        }))
    }
}

fn lose_one(emit: &mut impl Emit) -> Result<()> {
    emit(&Event::Lost(Loss {
        operations: 1,
        ..Loss::default()
    }))
}

/// The plans take the index of a registered file for a descriptor, and this hides what they found.
struct OfOperation<'a> {
    captured: Indexed<'a>,
    file: i32,
    hides_file: bool,
    hides_others: bool,
}

impl Snapshot for OfOperation<'_> {
    fn memory(&self, when: When, address: u64) -> Option<Captured<'_>> {
        self.captured.memory(when, address)
    }

    fn descriptor(&self, when: When, fd: i32) -> Option<&Descriptor> {
        let is_hidden = match (when, fd == self.file) {
            (When::Entry, true) => self.hides_file,
            _ => self.hides_others,
        };
        self.captured.descriptor(when, fd).filter(|_| !is_hidden)
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        None
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }

    fn root(&self) -> Option<&Descriptor> {
        self.captured.root()
    }

    fn is_outside_root(&self, when: When, fd: i32) -> bool {
        self.captured.is_outside_root(when, fd)
    }

    fn write_cgroup(&self, path: &mut Vec<u8>) {
        self.captured.write_cgroup(path);
    }

    fn is_operation(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::bytes_of;

    use super::*;
    use crate::timeline::Timeline;
    use crate::wire::arguments::{ArgumentHead, SOURCE_BITS};
    use crate::wire::{kind, push_record, records};

    static DATA: [u8; 1 << 18] = [0; _];
    const TOO_MANY: u32 = (OPERATION_MEMORY / DATA.len()) as u32 + 10;

    /// How many are shown and lost, if only the first and the last of these requests complete.
    fn shown_and_lost(address_of: fn(u32) -> u32) -> (u32, u64) {
        let (mut timeline, mut shown, mut lost) = (Timeline::default(), 0, 0);
        let submissions = (0..TOO_MANY).map(|seq| (kind::SUBMIT, seq));
        for (kind, seq) in submissions.chain([0, TOO_MANY - 1].map(|seq| (kind::COMPLETE, seq))) {
            let description = OperationDescription {
                address: address_of(seq).into(),
                ..Default::default()
            };
            let argument = |source: u8, payload: &[u8]| {
                let head = ArgumentHead {
                    source: u64::from(source) << SOURCE_BITS,
                    size: payload.len() as u32,
                    err: 0,
                };
                [bytes_of(&head), payload].concat()
            };
            let head = Head {
                kind,
                seq,
                time: seq.into(),
                ..Head::default()
            };
            let (body, mut bytes) = (CallBody::default(), Vec::new());
            let first = argument(source::OPERATION, bytes_of(&description));
            let data = argument(source::MEMORY, &DATA);
            push_record(&mut bytes, head, &[bytes_of(&body), &first, &data]);
            let mut count = |event: &Event| {
                match event {
                    Event::Lost(loss) => lost += loss.operations,
                    _ => shown += 1,
                }
                Ok(())
            };
            let record = records(&bytes).next().unwrap().unwrap();
            timeline.push(&record, &mut count).unwrap();
        }
        (shown, lost)
    }

    #[test]
    fn lost_completions_do_not_fill_the_memory() {
        assert_eq!(shown_and_lost(|seq| seq.min(1)), (2, 0));
    }

    #[test]
    fn requests_that_find_the_memory_full_count_as_lost() {
        // Each takes a little more than its data, so the memory holds one fewer.
        assert_eq!(shown_and_lost(|seq| seq), (1, 11));
    }
}
