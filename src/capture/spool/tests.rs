use std::collections::VecDeque;

use super::file::SLOT;
use super::*;

const MEMORY: u64 = BATCHES_IN_MEMORY * BATCH as u64;
const LONG: Duration = Duration::from_secs(600);

fn with_slots(slots: u64) -> Spool {
    Spool::new(MEMORY + slots * SLOT as u64).unwrap()
}

/// A full batch, of which only `size` bytes resist packing.
fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut batch = vec![0; BATCH];
    fastrand::Rng::with_seed(seed).fill(&mut batch[..size]);
    batch
}

fn pop(spool: &Spool, timeout: Duration) -> Option<Vec<u8>> {
    let mut batch = vec![1, 2, 3];
    matches!(spool.pop(&mut batch, timeout).unwrap(), Popped::Batch).then_some(batch)
}

fn fill(spool: &Spool, size: usize) -> u64 {
    let pushed = (0..).take_while(|&seed| spool.try_push(&mut noise(seed, size)));
    pushed.count() as u64
}

fn file_size(spool: &Spool) -> Option<u64> {
    lock(&spool.pusher).file.file_size()
}

#[test]
fn batches_keep_their_order_through_memory_and_file_up_to_the_limit() {
    let spool = with_slots(24);
    for _round in 0..2 {
        let count = fill(&spool, BATCH);
        let stored = (count - BATCHES_IN_MEMORY) * BATCH as u64;
        assert!(stored >= 22 * SLOT as u64, "{count} batches fit");
        assert_eq!(file_size(&spool).unwrap().div_ceil(SLOT as u64), 24);
        assert!((0..count).all(|seed| pop(&spool, LONG) == Some(noise(seed, BATCH))));
    }
    assert!(spool.is_empty());
    assert!(matches!(
        spool.pop(&mut Vec::new(), Duration::ZERO),
        Ok(Popped::Idle)
    ));
    assert_eq!(file_size(&spool), None, "the file is given back");
    assert_eq!(spool.write_error(), None);
}

#[test]
fn the_limit_counts_what_is_left_after_packing() {
    // Zeros shrink to a sixth, or 44 KiB with the padding. The batch that begins the last slot is the last.
    let in_file = (4 * SLOT as u64 / (44 << 10)) + 1;
    assert_eq!(fill(&with_slots(5), 0), BATCHES_IN_MEMORY + in_file);
}

#[test]
fn a_small_limit_needs_no_file() {
    for (limit, batches) in [(0, 1), (1 << 20, 4), (MEMORY + 1, 16)] {
        let spool = Spool::new(limit).unwrap();
        assert_eq!((fill(&spool, 0), file_size(&spool)), (batches, None));
    }
}

#[test]
fn an_oversized_batch_waits_for_room_in_memory() {
    let spool = with_slots(4);
    (0..16).for_each(|seed| assert!(spool.try_push(&mut vec![seed])));
    let mut oversized = vec![7; BATCH + 1];
    assert!(!spool.try_push(&mut oversized));
    pop(&spool, LONG).unwrap();
    assert!(spool.try_push(&mut oversized));
    let rest = std::iter::from_fn(|| pop(&spool, Duration::ZERO));
    assert!(rest.last() == Some(vec![7; BATCH + 1]));
}

#[test]
fn slots_are_reused_without_harm_to_a_waiting_batch() {
    for slots in [1, 2, 7] {
        let (spool, mut waiting) = (with_slots(slots), VecDeque::new());
        let mut random = fastrand::Rng::with_seed(slots);
        for seed in 0..1500 {
            // The reader falls behind and catches up in turn.
            if random.u8(..10) < [3, 7][seed as usize / 150 % 2] {
                assert!(pop(&spool, Duration::ZERO) == waiting.pop_front());
                continue;
            }
            let shift = random.u32(..6);
            let mut made = noise(seed, BATCH >> shift);
            made.truncate(random.usize(..=BATCH));
            let mut batch = made.clone();
            if spool.try_push(&mut batch) {
                assert!(batch.is_empty());
                waiting.push_back(made);
            } else {
                assert!(batch == made && waiting.len() as u64 >= BATCHES_IN_MEMORY);
            }
            assert!(file_size(&spool).unwrap_or(0) <= slots * SLOT as u64);
        }
    }
}

#[test]
fn each_thread_wakes_the_other_and_the_end_comes_last() {
    let spool = with_slots(2);
    let numbered = |number: u32| number.to_le_bytes().repeat(100);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for mut batch in (0..20_000).map(numbered) {
                while !spool.try_push(&mut batch) {
                    spool.wait_for_room(LONG);
                }
            }
            spool.close();
        });
        assert!(std::iter::from_fn(|| pop(&spool, LONG)).eq((0..20_000).map(numbered)));
    });
    assert!(matches!(
        spool.pop(&mut Vec::new(), LONG),
        Ok(Popped::Closed)
    ));
}

#[test]
fn a_reader_that_stalls_with_its_locks_does_not_hold_up_the_source() {
    let spool = with_slots(4);
    assert!(spool.try_push(&mut vec![1]));
    let _held = (lock(&spool.popper), lock(&spool.cells[0]));
    assert_eq!(fill(&spool, BATCH), 15 + 4);
    spool.close();
    assert!(spool.has_only_a_backlog());
}
