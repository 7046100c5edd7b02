//! Reading a recording's batches, ahead of the report where that is possible.

use std::io::Read;
use std::sync::mpsc;
use std::{iter, mem, thread};

use anyhow::Result;

use crate::wire::recording::{ReadError, Reader};
use crate::worker::Worker;

/// Waking a thread can cost as much as unpacking a batch, so batches are handed over in bundles of
/// about this many bytes.
const BUNDLE: usize = 512 << 10;
const BUNDLES_AHEAD: usize = 2;

pub struct Batch {
    pub records: Vec<u8>,
    /// How far the input has been read.
    pub position: u64,
    /// The error to give if the records turn out to be malformed.
    pub damage: ReadError,
}

pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<Batch, ReadError>>;

/// Gives `consume` the batches. A file is read and unpacked on another thread. A pipe is not, since
/// that thread could still be waiting for input when the report has ended.
pub fn with_batches<T>(
    reader: &mut Reader<impl Read + Send>,
    is_pipe: bool,
    consume: impl FnOnce(Batches) -> Result<T>,
) -> Result<T> {
    let mut batches = iter::from_fn(|| {
        let records = reader.next_batch().transpose()?.map(<[u8]>::to_vec);
        Some(records.map(|records| Batch {
            records,
            position: reader.position(),
            damage: reader.damaged(),
        }))
    });
    if is_pipe {
        return consume(&mut batches);
    }
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(BUNDLES_AHEAD);
        // It ends when the receiver is dropped, at the latest.
        Worker::start(scope, move || {
            let (mut bundle, mut size) = (Vec::new(), 0);
            for batch in batches {
                // Nothing is read past an error.
                let Ok(Batch { records, .. }) = &batch else {
                    bundle.push(batch);
                    break;
                };
                size += size_of::<Batch>() + records.len();
                bundle.push(batch);
                if size >= BUNDLE {
                    sender.send(mem::take(&mut bundle)).ok()?;
                    size = 0;
                }
            }
            sender.send(bundle).ok()
        })?;
        consume(&mut receiver.into_iter().flatten())
    })
}
