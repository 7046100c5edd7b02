//! Restating the operations that are pending. A multishot `accept` may have been submitted days
//! before its completions, which mean nothing without it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::timeline::ZERO_COPY_SENDS;
use crate::wire::arguments::{arguments, source};
use crate::wire::operation::{OperationDescription, operation_flag as op};
use crate::wire::recording::checkpoint::Checkpoints;
use crate::wire::{CallBody, Head, Record, flag, kind, push_record, records, split_pod};

const MOST_BYTES: usize = 32 << 20;
/// Only one record of each CPU's programs is in parts at a time, unless their ends were lost.
const MOST_IN_PARTS: usize = 256;
/// Well above what the kernel captures of one operation.
const MOST_BYTES_OF_PARTS: usize = 1 << 20;

struct Submitted {
    description: OperationDescription,
    opcode: i32,
    /// Its frames, its parts and itself.
    records: Vec<u8>,
}

#[derive(Default)]
pub struct PendingOperations {
    by_number: BTreeMap<u32, Submitted>,
    number_at_address: FxHashMap<u64, u32>,
    parts: BTreeMap<u32, Vec<u8>>,
    size: usize,
}

fn push_restated(out: &mut Vec<u8>, head: Head, body: &[u8]) {
    let flags = head.flags | flag::RESTATED;
    push_record(out, Head { flags, ..head }, &[body]);
}

fn description_in(record: &Record) -> Option<OperationDescription> {
    let first = arguments(record.body::<CallBody>()?.1).next()?;
    let (description, _) = split_pod(first.payload)?;
    (first.source == source::OPERATION).then_some(description)
}

impl PendingOperations {
    /// Takes a record of an operation. False if there was no room for it.
    pub fn follow(&mut self, record: &Record, threads: &Checkpoints) -> bool {
        let (head, Some((body, _))) = (record.head, record.body::<CallBody>()) else {
            return true;
        };
        let after_head = &record.bytes[size_of::<Head>()..];
        let mut parts = self.parts.remove(&head.seq).unwrap_or_default();
        if body.parts == 0 {
            parts.clear();
        }
        if head.kind == kind::PART {
            if self.parts.len() == MOST_IN_PARTS {
                self.parts.pop_first();
            }
            push_restated(&mut parts, head, after_head);
            if parts.len() <= MOST_BYTES_OF_PARTS {
                self.parts.insert(head.seq, parts);
            }
            return true;
        }
        let first = records(&parts).flatten().next();
        let Some(description) = description_in(first.as_ref().unwrap_or(record)) else {
            return true;
        };
        if head.kind != kind::SUBMIT {
            self.complete(head.seq, &description);
            return true;
        }
        self.remove(head.seq);
        // The one that had this address has ended, though its completion was lost.
        if let Some(&earlier) = self.number_at_address.get(&description.address) {
            self.remove(earlier);
        }
        let mut records = Vec::new();
        if let Some((head, body)) = threads.frames_of(head.tid, description.call) {
            push_restated(&mut records, head, body);
        }
        records.append(&mut parts);
        push_restated(&mut records, head, after_head);
        if self.size + records.len() > MOST_BYTES {
            return false;
        }
        self.size += records.len();
        self.number_at_address.insert(description.address, head.seq);
        let submitted = Submitted {
            description,
            opcode: body.nr,
            records,
        };
        self.by_number.insert(head.seq, submitted);
        true
    }

    fn complete(&mut self, number: u32, completion: &OperationDescription) {
        let goes_on = completion.has(op::GOES_ON);
        if !completion.has(op::IS_UNPAIRED) {
            let is_send = |it: &Submitted| ZERO_COPY_SENDS.contains(&it.opcode);
            if !goes_on || self.by_number.get(&number).is_some_and(is_send) {
                self.remove(number);
            }
        } else if !goes_on {
            let name = |it: &OperationDescription| (it.ring, it.user_data);
            let all = self.by_number.iter();
            let mut named = all.filter(|(_, it)| name(&it.description) == name(completion));
            if let (Some((&number, _)), None) = (named.next(), named.next()) {
                self.remove(number);
            }
        }
    }

    fn remove(&mut self, number: u32) {
        if let Some(gone) = self.by_number.remove(&number) {
            self.size -= gone.records.len();
            self.number_at_address.remove(&gone.description.address);
        }
    }

    /// These go before the threads, whose own restated frames must be the last word.
    pub fn restate(&self) -> Vec<u8> {
        let submitted = self.by_number.values().map(|it| &it.records);
        let all = submitted.chain(self.parts.values());
        all.map(Vec::as_slice).collect::<Vec<_>>().concat()
    }
}
