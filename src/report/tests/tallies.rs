//! Summaries of calls that the source has counted.

use std::collections::BTreeMap;

use super::*;
use crate::wire::tally::{TALLY_BITS, TalliesBody, Tally};

fn push_tallies(bytes: &mut Vec<u8>, head: Head, tallies: &[Tally]) {
    let body = TalliesBody {
        calls: tallies.iter().map(|it| u64::from(it.calls)).sum(),
        count: tallies.len() as u32,
        ..TalliesBody::default()
    };
    let head = Head {
        kind: kind::TALLIES,
        ..head
    };
    push_record(
        bytes,
        head,
        &[bytes_of(&body), bytemuck::cast_slice(tallies)],
    );
}

/// What a thread has counted and not sent, by number, errno, and the leading bits of the duration.
#[derive(Default)]
struct Sheet {
    last: Head,
    tallies: BTreeMap<(u16, u16, u32), Tally>,
}

impl Sheet {
    fn add(&mut self, head: Head, nr: u16, errno: u16, nanos: u32) {
        let shift = (u32::BITS - nanos.leading_zeros()).saturating_sub(TALLY_BITS);
        let key = (nr, errno, nanos >> shift << shift);
        let tally = self.tallies.entry(key).or_insert(Tally {
            nr,
            errno,
            min: nanos,
            ..Tally::default()
        });
        tally.calls += 1;
        (tally.min, tally.max) = (tally.min.min(nanos), tally.max.max(nanos));
        tally.total += u64::from(nanos);
        tally.squares += u64::from(nanos).pow(2);
        self.last = head;
    }

    fn send(&mut self, bytes: &mut Vec<u8>) {
        let tallies = Vec::from_iter(std::mem::take(&mut self.tallies).into_values());
        push_tallies(bytes, self.last, &tallies);
    }
}

/// The same calls twice: each by itself, and most of them in tallies. The threads keep changing their names.
fn single_and_tallied(seed: u64) -> [Vec<u8>; 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    let [mut single, mut tallied] = [Vec::new(), Vec::new()];
    let mut sheets: [Sheet; 3] = Default::default();
    for seq in 0..3000 {
        let thread = random.usize(..sheets.len());
        let head = Head {
            kind: kind::CALL,
            pid: 7,
            tid: 7 + thread as u32,
            time: (u64::from(seq) + 1) << 32,
            seq,
            comm: [random.alphabetic() as u8; 16],
            ..Head::default()
        };
        let nr = [0, 3, 999][random.usize(..3)];
        let errno = [0, 0, 2, 4095][random.usize(..4)];
        let nanos = random.u32(..1 << 28) >> random.u32(..28);
        let body = CallBody {
            entry_time: head.time - u64::from(nanos),
            ret: -i64::from(errno),
            nr: nr.into(),
            ..CallBody::default()
        };
        push_record(&mut single, head, &[bytes_of(&body)]);
        match random.u32(..1000) {
            0..300 => push_record(&mut tallied, head, &[bytes_of(&body)]),
            300 => {
                sheets[thread].send(&mut tallied);
                sheets[thread].add(head, nr, errno, nanos);
            }
            _ => sheets[thread].add(head, nr, errno, nanos),
        }
    }
    sheets.iter_mut().for_each(|sheet| sheet.send(&mut tallied));
    [single, tallied]
}

#[test]
fn tallies_give_every_figure_that_single_calls_do() {
    for seed in 0..8 {
        let [single, tallied] = single_and_tallied(seed);
        assert!(tallied.len() < single.len() * 2 / 3);
        for by in [GroupBy::Thread, GroupBy::Syscall, GroupBy::Errno] {
            for format in [Format::Perf, Format::Json] {
                let expected = print_stream(&single, summary(by, format));
                assert!(expected.contains("3000"), "{expected}");
                assert_eq!(print_stream(&tallied, summary(by, format)), expected);
            }
        }
    }
}

#[test]
fn a_tally_that_is_damaged_makes_no_summary_panic() {
    let (mut sheet, mut whole) = (Sheet::default(), Vec::new());
    for nanos in [1000, 1001, 5000] {
        sheet.add(Head::default(), 3, 9, nanos);
    }
    sheet.send(&mut whole);
    for position in 0..whole.len() {
        for byte in [0, 0xff] {
            let mut damaged = whole.clone();
            damaged[position] = byte;
            // The first two bytes choose a summary by thread, in JSON.
            crate::fuzz(&[&[2, 0][..], &damaged].concat(), |lines, _| {
                let mut lines = str::from_utf8(lines).unwrap().lines();
                assert!(lines.all(|line| serde_json::from_str::<Value>(line).is_ok()));
            });
        }
    }
}

#[test]
fn counts_suffice_only_if_nothing_looks_at_single_calls() {
    let by = |by| summary(by, Format::Perf);
    let with = |change: fn(&mut Options)| {
        let mut options = by(GroupBy::Thread);
        change(&mut options);
        options
    };
    for options in [
        by(GroupBy::Thread),
        by(GroupBy::Syscall),
        by(GroupBy::Errno),
        with(|it| it.tree = true),
        with(|it| it.min_duration = MS),
        with(|it| it.outcome = crate::select::Outcome::Failure),
    ] {
        assert!(counts_suffice(&options), "{options:?}");
    }
    for options in [
        Options::default(),
        by(GroupBy::Path),
        by(GroupBy::Stack),
        by(GroupBy::Cgroup),
        with(|it| it.summary.as_mut().unwrap().with_trace = true),
        with(|it| it.max_events = Some(1)),
        with(|it| it.paths = vec!["/".into()]),
        with(|it| it.grep = regex::bytes::Regex::new("a").ok()),
        with(|it| it.expression = Expression::parse(&["ret < 0".into()]).unwrap()),
        with(|it| it.min_stack = 1),
        with(|it| it.until = regex::bytes::Regex::new("a").ok()),
        with(|it| {
            it.last = Some(Last {
                nanos: MS,
                limit: 1 << 20,
            })
        }),
        with(|it| {
            it.window = Some(Window {
                delay: MS,
                on: None,
                off: None,
                shows_switches: false,
            })
        }),
    ] {
        assert!(!counts_suffice(&options), "{options:?}");
    }
}
