//! Events for the calls that a source has counted.

use anyhow::Result;
use rtrace_beauty::NothingCaptured;
use rtrace_beauty::abi::{Abi, Call};

use super::{CallEvent, Emit, Event};
use crate::wire::tally::{TalliesBody, Tally};
use crate::wire::{Malformed, Record};

pub fn tallies(record: &Record, emit: &mut impl Emit) -> Result<()> {
    let (body, bytes) = record.body::<TalliesBody>().ok_or(Malformed)?;
    let abi = Abi::from_code(body.abi).ok_or(Malformed)?;
    for bytes in bytes.chunks_exact(size_of::<Tally>()) {
        let tally: Tally = bytemuck::pod_read_unaligned(bytes);
        if tally.calls == 0 || tally.min > tally.max {
            return Err(Malformed.into());
        }
        let like = CallEvent {
            stamp: (&record.head).into(),
            entry_time: None,
            known_time: tally.min.into(),
            call: Call {
                abi,
                nr: tally.nr.into(),
                args: [0; 6],
                ret: Some(-i64::from(tally.errno)),
                snapshot: &NothingCaptured,
            },
            in_progress: false,
            is_injected: false,
            is_delayed: false,
            frames: None,
            why: None,
            wakeup: None,
            operation: None,
        };
        emit(&Event::Tally { like, tally })?;
    }
    Ok(())
}
