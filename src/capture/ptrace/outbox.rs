//! The records on their way to the spool.

use std::sync::Arc;
use std::time::Duration;

use super::Control;
use crate::capture::spool::BATCH;
use crate::wire::{Head, push_record};

/// Most records are far smaller than the rest of a batch.
const FULL: usize = BATCH / 2;
const PATIENCE: Duration = Duration::from_millis(20);

pub struct Outbox {
    pub batch: Vec<u8>,
    control: Arc<Control>,
}

impl Outbox {
    pub fn new(control: Arc<Control>) -> Outbox {
        Outbox {
            batch: Vec::new(),
            control,
        }
    }

    #[inline]
    pub fn push(&mut self, head: Head, pieces: &[&[u8]]) {
        push_record(&mut self.batch, head, pieces);
        if self.batch.len() >= FULL {
            self.flush();
        }
    }

    /// While the reader is busy the batch may as well grow.
    pub fn offer(&mut self) {
        if self.control.spool.is_empty() {
            self.flush();
        }
    }

    /// Waits while the spool is full. That holds the targets back, so no call is ever lost.
    pub fn flush(&mut self) {
        let spool = &self.control.spool;
        while !self.batch.is_empty() && !self.control.is_abandoned() {
            // The spool keeps an oversized batch in memory, so it gets one at a time.
            let is_its_turn = self.batch.len() <= BATCH || spool.is_empty();
            if !(is_its_turn && spool.try_push(&mut self.batch)) {
                spool.wait_for_room(PATIENCE);
            }
        }
        self.batch.clear();
    }
}
