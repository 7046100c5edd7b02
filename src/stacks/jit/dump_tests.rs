use std::io::Write;

use super::*;
use crate::stacks::jit::Certainty;

fn record(kind: u32, time: u64, words: &[u64], rest: &[u8]) -> Vec<u8> {
    let size = (16 + words.len() * 8 + rest.len()) as u32;
    [
        bytemuck::cast_slice(&[kind, size]),
        &time.to_ne_bytes(),
        bytemuck::cast_slice(words),
        rest,
    ]
    .concat()
}

fn load(time: u64, start: u64, name: &str) -> Vec<u8> {
    record(
        CODE_LOAD,
        time,
        &[0, start, start, 0x20, 0],
        &[name.as_bytes(), &[0; 0x21]].concat(),
    )
}

fn lines(time: u64, start: u64) -> Vec<u8> {
    let entry = |offset: u64, line: u64, file: &[u8]| {
        [bytemuck::cast_slice(&[start + offset, line]), file].concat()
    };
    record(
        DEBUG_INFO,
        time,
        &[start, 2],
        &[entry(0, 7, b"a.js\0"), entry(0x10, 9, b"\xff\0")].concat(),
    )
}

fn with_header(records: &[Vec<u8>]) -> Vec<u8> {
    [
        bytemuck::cast_slice(&[MAGIC, 1, 40, 62, 0, 1, 0, 0, 0, 0]),
        &records.concat()[..],
    ]
    .concat()
}

fn open(bytes: &[u8]) -> (JitDump, File) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let mapped = MappedFile::already_open("jit-1.dump".as_ref(), file.try_clone().unwrap());
    (JitDump::new(Arc::new(mapped), None, Some(0)), file)
}

fn at(dump: &mut JitDump, address: u64, time: u64) -> String {
    match dump.describe(address, time).map(|found| found.0.source) {
        Some(Source {
            function: Some(name),
            file: Some(file),
            line: Some(line),
        }) => format!("{name} {file}:{line}"),
        Some(Source {
            function: Some(name),
            ..
        }) => name.to_string(),
        _ => "none".to_owned(),
    }
}

fn history() -> Vec<u8> {
    let moved = record(CODE_MOVE, 20, &[0, 0x200, 0x100, 0x200, 0x20, 0], &[]);
    with_header(&[
        lines(10, 0x100),
        load(10, 0x100, "first"),
        record(99, 15, &[1], &[]),
        moved,
        load(30, 0x200, "second"),
    ])
}

#[test]
fn an_address_is_named_by_what_was_there_at_the_time() {
    let (mut dump, _file) = open(&history());
    assert_eq!(at(&mut dump, 0x100, 9), "none");
    assert_eq!(at(&mut dump, 0x10f, 10), "first a.js:7");
    assert_eq!(at(&mut dump, 0x110, 19), "first a.js:9");
    assert_eq!(at(&mut dump, 0x120, 19), "none");
    assert_eq!(at(&mut dump, 0x110, 20), "none");
    assert_eq!(at(&mut dump, 0x210, 29), "first a.js:9");
    assert_eq!(at(&mut dump, 0x210, 30), "second");
}

#[test]
fn times_are_those_of_the_writers_clock() {
    for (offset, second_begins) in [(5, 25), (-100, 130)] {
        let (mut dump, _file) = open(&history());
        dump.clock_offset = Some(offset);
        assert_eq!(at(&mut dump, 0x210, second_begins - 1), "first a.js:9");
        assert_eq!(at(&mut dump, 0x210, second_begins), "second");
    }
}

#[test]
fn without_its_clock_a_reused_address_has_only_a_guess() {
    let records = [
        load(10, 0x100, "only"),
        load(20, 0x200, "first"),
        load(30, 0x200, "second"),
    ];
    let (mut dump, _file) = open(&with_header(&records));
    dump.clock_offset = None;
    let found = [0x100, 0x200].map(|at| dump.describe(at, 25).unwrap().0.certainty(25, None));
    assert_eq!(found, [Certainty::Fact, Certainty::Guess].map(Some));
}

#[test]
fn a_file_cut_anywhere_is_taken_up_again_when_it_grows() {
    let whole = history();
    for cut in 0..whole.len() {
        let (mut dump, mut file) = open(&whole[..cut]);
        assert_ne!(at(&mut dump, 0x210, u64::MAX), "second");
        file.write_all(&whole[cut..]).unwrap();
        assert_eq!(at(&mut dump, 0x210, u64::MAX), "second", "cut at {cut}");
    }
}

#[test]
fn a_damaged_byte_does_not_undo_the_records_before_it() {
    let intact = with_header(&[load(1, 0x9000, "intact")]);
    let whole = [&intact[..], &history()[40..]].concat();
    for position in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[position] = 0xff;
        let name = at(&mut open(&damaged).0, 0x9000, u64::MAX);
        // A size grown by one byte's worth can cover the first function; nothing else may.
        assert!(
            position < intact.len()
                || ["intact", "first a.js:9", "second"].contains(&name.as_str()),
            "{position}: {name}"
        );
    }
}
