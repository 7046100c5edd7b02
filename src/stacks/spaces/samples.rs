//! Pieces of a process's code, taken when it became executable, to compare with a file's code.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::stacks::files::elf::Elf;
use crate::stacks::records::{SAMPLE_SIZE, SAMPLES};

/// The samples are spread evenly over `range`. One that could not be read is all zeros.
pub(super) struct Samples {
    pub range: Range<u64>,
    bytes: Vec<u8>,
    /// Its count tells the watcher how many sets of samples are in memory.
    _counted: Arc<()>,
}

/// How the samples compare with a file.
#[derive(Default)]
pub(super) struct Likeness {
    pub equal_samples: usize,
    /// For each sample that differs, the addresses from its first difference to its last.
    pub differences: Vec<Range<u64>>,
}

fn addresses(range: &Range<u64>) -> impl Iterator<Item = u64> + use<> {
    let (start, step) = (
        range.start,
        range.end.saturating_sub(range.start) / SAMPLES as u64,
    );
    (0..SAMPLES as u64).map(move |index| start + index * step)
}

/// What BPF would send for `range` of `task`, which is a directory of /proc.
pub(super) fn read(task: &Path, range: &Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; SAMPLES * SAMPLE_SIZE];
    if let Ok(memory) = File::open(task.join("mem")) {
        for (address, sample) in addresses(range).zip(bytes.chunks_mut(SAMPLE_SIZE)) {
            let _ = memory.read_exact_at(sample, address);
        }
    }
    bytes
}

impl Samples {
    pub(super) fn new(range: Range<u64>, bytes: &[u8], count: &Arc<()>) -> Self {
        Self {
            range,
            bytes: bytes.to_owned(),
            _counted: count.clone(),
        }
    }

    /// `bias` is what the process adds to the addresses of `elf`.
    pub(super) fn compare(&self, elf: &Elf, bias: u64) -> Likeness {
        let mut likeness = Likeness::default();
        for (address, sample) in addresses(&self.range).zip(self.bytes.chunks(SAMPLE_SIZE)) {
            let original = elf.read_up_to(address.wrapping_sub(bias), SAMPLE_SIZE as u64);
            let Some(original) = original.filter(|_| sample.iter().any(|&byte| byte != 0)) else {
                continue;
            };
            let mut differing = (address..)
                .zip(sample.iter().zip(&original))
                .filter_map(|(at, (found, expected))| (found != expected).then_some(at));
            match differing.next() {
                Some(first) => {
                    let last = differing.last().unwrap_or(first);
                    likeness.differences.push(first..last + 1);
                }
                None => likeness.equal_samples += 1,
            }
        }
        likeness
    }
}
