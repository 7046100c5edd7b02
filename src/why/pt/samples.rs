//! Takes samples out of a perf event's ring.

use anyhow::{Result, ensure};
use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;

use crate::wire::evidence::codec::Reader;

const HEADER_SIZE: usize = 8;

pub(super) struct Sample {
    /// What the BPF program wrote: the number of the failure.
    pub occurrence: u32,
    pub trace: Vec<u8>,
}

/// The samples between the positions `tail` and `head`, which count bytes for ever.
pub(super) fn read(ring: &[u8], tail: u64, head: u64) -> Result<Vec<Sample>> {
    let len = head.wrapping_sub(tail) as usize;
    ensure!(len <= ring.len(), "the perf ring was overrun");
    let (before, from_tail) = ring.split_at(tail as usize % ring.len());
    let first = len.min(from_tail.len());
    let bytes = [&from_tail[..first], &before[..len - first]].concat();

    let mut records = Reader(&bytes);
    let mut samples = Vec::new();
    while !records.0.is_empty() {
        let (kind, [_misc, size]) = (records.u32()?, records.pod::<[u16; 2]>()?);
        let mut body = Reader(records.take(usize::from(size).saturating_sub(HEADER_SIZE))?);
        if kind == PERF_RECORD_SAMPLE {
            let occurrence = Reader(body.bytes()?).u32()?;
            let len = body.u64()?;
            samples.push(Sample {
                occurrence,
                trace: body.take(len as usize)?.to_vec(),
            });
        }
    }
    Ok(samples)
}
