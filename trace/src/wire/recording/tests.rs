use rtrace_beauty::{Layouts, plan};

use super::*;
use crate::select::{Outcome, Selection};
use crate::wire::{Content, Head, StreamInfo, kind, push_record};

fn info() -> StreamInfo {
    StreamInfo {
        content: Content {
            selection: Selection::parse(&["open*,read".into()]).unwrap(),
            outcome: Outcome::Errnos(vec![2, 64, 4095]),
            min_duration: 7,
            plans: plan::Options {
                strsize: 99,
                memory: true,
                paths: false,
                cwd: true,
                fd_arrays: false,
            },
            describe_all: true,
            stacks: false,
            why: false,
            children: true,
        },
        clock_offset: -5,
        layouts: Layouts::default(),
    }
}

/// A stream of `count` records of 48 bytes, and its recording with `per_chunk` of them in a chunk.
fn recorded(count: u64, per_chunk: usize) -> (Vec<u8>, Vec<u8>) {
    let (mut stream, mut file) = (Vec::new(), Vec::new());
    for time in 0..count {
        push_record(
            &mut stream,
            Head {
                kind: kind::START,
                time,
                ..Head::default()
            },
            &[],
        );
    }
    let mut writer = Writer::new(&mut file, &info()).unwrap();
    for batch in stream.chunks(per_chunk * size_of::<Head>()) {
        writer.push(batch).unwrap();
        writer.flush().unwrap();
    }
    writer.finish().unwrap();
    (stream, file)
}

fn read(file: &[u8]) -> (Vec<u8>, Result<(), ReadError>) {
    let mut stream = Vec::new();
    let result = Reader::open(file).and_then(|(mut reader, _)| {
        while let Some(batch) = reader.next_batch()? {
            stream.extend(batch);
        }
        Ok(())
    });
    (stream, result)
}

#[test]
fn what_is_written_is_read() {
    let (stream, file) = recorded(5000, 5000);
    let (found, result) = read(&file);
    assert!(found == stream && result.is_ok());
    let (_, found) = Reader::open(&file[..]).unwrap();
    assert_eq!(format!("{found:?}"), format!("{:?}", info()));
}

#[test]
fn a_compressed_file_is_told_by_its_start() {
    for (start, command) in [
        (&b"\x1f\x8b\x08\0"[..], "`zcat "),
        (b"\xfd7zXZ\0\0\x04", "`xzcat "),
        (b"\x28\xb5\x2f\xfd\x04", "`zstdcat "),
        (b"\x50\x2a\x4d\x18\x04", "`zstdcat "),
        (b"BZh91AY&SY", "`bzcat "),
        (b"\x04\x22\x4d\x18\x64", "`lz4cat "),
    ] {
        let message = read(start).1.unwrap_err().to_string();
        assert!(message.contains(command), "{message}");
    }
}

#[test]
fn a_cut_anywhere_is_reported_and_costs_only_the_records_behind_it() {
    let (stream, file) = recorded(6, 6);
    let first_record = file.len() - size_of::<ChunkHead>() - stream.len();
    for cut in MAGIC.len()..file.len() {
        let (found, result) = read(&file[..cut]);
        assert!(
            matches!(result, Err(ReadError::CutShort(at)) if at == cut as u64),
            "{cut}"
        );
        let whole = (cut.saturating_sub(first_record) / 48).min(6);
        assert_eq!(found, stream[..whole * 48]);
    }
}

#[test]
fn a_changed_byte_anywhere_is_reported_and_never_delivered() {
    let (stream, file) = recorded(6, 2);
    for at in 0..file.len() {
        let mut file = file.clone();
        file[at] ^= 0x40;
        let (found, result) = read(&file);
        assert!(stream.starts_with(&found));
        match (at, result) {
            (0..8, Err(ReadError::Foreign)) | (8..12, Err(ReadError::Newer(_))) => {}
            (12.., Err(ReadError::Damaged(chunk))) => assert!(chunk <= at as u64),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_missing_chunk_a_huge_size_and_trailing_bytes_are_damage() {
    let (_, file) = recorded(2, 1);
    let end = file.len() - size_of::<ChunkHead>();
    let mut huge = ChunkHead {
        kind: RECORDS,
        size: u32::MAX,
        index: 3,
        ..ChunkHead::zeroed()
    };
    huge.head_crc = huge.checksum();
    for parts in [
        [&file[..end - size_of::<ChunkHead>() - 48], &file[end..]],
        [&file[..end], bytemuck::bytes_of(&huge)],
        [&file, &file],
    ] {
        assert!(matches!(
            read(&parts.concat()).1,
            Err(ReadError::Damaged(_))
        ));
    }
}
