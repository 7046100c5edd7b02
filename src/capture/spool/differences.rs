//! Shrinking a batch for the file, by keeping only the words in which a record differs from an
//! earlier one. zstd would leave less, but takes longer than the write that it saves.

use std::mem::{self, offset_of};

use bytemuck::{Pod, Zeroable};

use super::BATCH;
use crate::wire::{CallBody, Head};

type Word = [u8; 8];

const WORD: usize = size_of::<Word>();
const SHORTEST_RECORD: usize = size_of::<Head>() / WORD;
const SYSCALL_NUMBER: usize = (size_of::<Head>() + offset_of!(CallBody, nr)) / WORD;
const LONGEST_RUN: usize = u32::BITS as usize;
/// What a batch grows to if no word repeats. The last run may be short, and its last word padded.
pub const MAX_PACKED: usize = BATCH + BATCH / SHORTEST_RECORD + 2 * WORD;

/// Stands for some words of a record, and is followed by those that differ.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Run {
    /// A bit for each word that follows.
    differing: u32,
    words: u16,
    /// How many words back the others are. If that is within the run itself, all words follow.
    distance: u16,
}

const _: () = assert!(BATCH / WORD <= u16::MAX as usize);

/// Replaces `packed`. Any bytes will do, up to [`BATCH`] of them, but only records shrink.
pub fn pack(batch: &[u8], packed: &mut Vec<u8>) {
    let (words, rest) = batch.as_chunks::<WORD>();
    let mut latest_of_kind = [0; 1 << u8::BITS];
    let mut start = 0;
    packed.clear();
    while let Some(first) = words.get(start) {
        let size: u32 = bytemuck::pod_read_unaligned(&first[offset_of!(Head, size)..][..4]);
        let end = (start + (size as usize / WORD).max(SHORTEST_RECORD)).min(words.len());
        let distance =
            start - mem::replace(&mut latest_of_kind[kind_of(&words[start..end])], start);
        while start < end {
            let run = &words[start..end.min(start + LONGEST_RUN)];
            push_run(run, &words[start - distance..start], packed);
            start += run.len();
        }
    }
    packed.extend_from_slice(rest);
}

/// Records of one size, kind and syscall get the same number.
fn kind_of(record: &[Word]) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let word = |index: usize| record.get(index).copied().map_or(0, u64::from_ne_bytes);
    let key = word(0) ^ word(SYSCALL_NUMBER).rotate_left(16);
    (key.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - u8::BITS)) as usize
}

/// `earlier` reaches from the words to compare with up to the run.
fn push_run(run: &[Word], earlier: &[Word], packed: &mut Vec<u8>) {
    let differing = if earlier.len() < run.len() {
        u32::MAX >> (LONGEST_RUN - run.len())
    } else {
        let pairs = run.iter().zip(earlier).rev();
        pairs.fold(0, |bits, (new, old)| bits << 1 | u32::from(new != old))
    };
    packed.extend_from_slice(bytemuck::bytes_of(&Run {
        differing,
        words: run.len() as u16,
        distance: earlier.len() as u16,
    }));
    for index in set_bits(differing) {
        packed.extend_from_slice(&run[index]);
    }
}

fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

/// Replaces `batch`. `None` if `packed` is malformed.
pub fn unpack(packed: &[u8], batch: &mut Vec<u8>) -> Option<()> {
    let (words, rest) = packed.as_chunks::<WORD>();
    let mut words = words.iter();
    batch.clear();
    while let Some(word) = words.next() {
        let run: Run = bytemuck::cast(*word);
        let (start, size) = (batch.len(), usize::from(run.words) * WORD);
        if start + size > BATCH {
            return None;
        }
        if run.distance < run.words {
            batch.resize(start + size, 0);
        } else {
            let earlier = start.checked_sub(usize::from(run.distance) * WORD)?;
            batch.extend_from_within(earlier..earlier + size);
        }
        let copy = batch[start..].as_chunks_mut::<WORD>().0;
        for index in set_bits(run.differing) {
            *copy.get_mut(index)? = *words.next()?;
        }
    }
    batch.extend_from_slice(rest);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{kind, push_record};

    fn size_after_round_trip(batch: &[u8]) -> usize {
        let (mut packed, mut unpacked) = (vec![1], vec![2]);
        pack(batch, &mut packed);
        unpack(&packed, &mut unpacked).unwrap();
        assert!(unpacked == batch);
        packed.len()
    }

    #[test]
    fn calls_in_a_loop_keep_only_their_times_and_numbers() {
        let mut batch = Vec::new();
        for seq in 0..2000 {
            let time = u64::from(seq) * 500;
            let head = Head {
                kind: kind::CALL,
                time: time + 100,
                seq,
                ..Head::default()
            };
            let body = CallBody {
                entry_time: time,
                args: [u64::from(seq % 2); 6],
                nr: seq as i32 % 2,
                ..Zeroable::zeroed()
            };
            push_record(&mut batch, head, &[bytemuck::bytes_of(&body)]);
        }
        let first_two = size_after_round_trip(&batch[..batch.len() / 1000]);
        assert_eq!(size_after_round_trip(&batch), first_two + 1998 * 4 * WORD);
    }

    #[test]
    fn any_bytes_come_back_and_stay_within_the_bound() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let (longest, values) = ([0, 7, 40, 5000][round % 4], [1, 2, u64::MAX][round % 3]);
            let mut batch = Vec::new();
            while batch.len() < BATCH {
                let words = random.u64(..=longest);
                batch.extend((words * 8 + (random.u64(..values) << 32)).to_le_bytes());
                (1..words.max(6)).for_each(|_| batch.extend(random.u64(..values).to_le_bytes()));
            }
            batch.truncate([BATCH, random.usize(..BATCH), random.usize(..99)][round / 12 % 3]);
            assert!(size_after_round_trip(&batch) <= MAX_PACKED);
        }
    }

    #[test]
    fn damage_is_refused() {
        let run = |differing, words, distance| {
            let run = Run {
                differing,
                words,
                distance,
            };
            [bytemuck::bytes_of(&run), &[0; WORD]].concat()
        };
        assert!(unpack(&run(1, 2, 0), &mut Vec::new()).is_some());
        for damaged in [run(3, 2, 0), run(4, 2, 0), run(1, 2, 2), run(1, 40_000, 0)] {
            assert!(unpack(&damaged, &mut Vec::new()).is_none());
        }
    }
}
