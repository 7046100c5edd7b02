use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Layouts, plan};

use super::*;
use crate::select::{Outcome, Selection};
use crate::wire::{CallBody, Content, Head, StreamInfo, kind, push_record};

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
            environment: false,
            stacks: false,
            why: false,
            operations: true,
            cgroups: true,
            wakers: true,
            total_times: true,
            events: Default::default(),
            children: true,
        },
        machine: Some(Abi::Aarch64),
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
fn a_selection_of_every_call_covers_an_abi_that_the_recorder_did_not_know() {
    let read_back = |selection| {
        let mut info = info();
        info.content.selection = selection;
        let (read, _) = header::decode(&header::encode(&info)).unwrap();
        read.content.selection
    };
    let mut older = Selection::ALL;
    older.bits[Abi::Arm as usize].fill(0);
    assert_eq!(read_back(older), Selection::ALL);
    for list in ["none", "!set_tls", "!read", "read"] {
        let selection = Selection::parse(&[list.into()]).unwrap();
        assert_eq!(read_back(selection.clone()), selection);
    }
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

fn chunk_starts(file: &[u8]) -> Vec<usize> {
    let next = |&start: &usize| {
        let (head, _) = crate::wire::split_pod::<ChunkHead>(&file[start..])?;
        Some(start + size_of::<ChunkHead>() + head.size as usize).filter(|&next| next < file.len())
    };
    std::iter::successors(Some(MAGIC.len() + 4), next).collect()
}

#[test]
fn a_cut_anywhere_is_reported_and_costs_only_the_chunks_from_it_on() {
    let (stream, file) = recorded(6, 2);
    let ends_of_records = &chunk_starts(&file)[2..];
    for cut in MAGIC.len()..file.len() {
        let (found, result) = read(&file[..cut]);
        assert!(
            matches!(result, Err(ReadError::CutShort(at)) if at == cut as u64),
            "{cut}"
        );
        let whole = ends_of_records.iter().filter(|&&end| end <= cut).count();
        assert_eq!(found, stream[..whole * 2 * 48]);
    }
}

#[test]
fn a_cut_in_the_last_chunk_leaves_most_of_a_recording_of_any_length() {
    for count in [200, 3000, 100_000] {
        let (stream, file) = recorded(count, usize::MAX >> 8);
        let (found, _) = read(&file[..file.len() - size_of::<ChunkHead>() - 1]);
        let missing = stream.len() - found.len();
        assert!(
            missing <= (stream.len() / 8).min(FULL_CHUNK) + 48,
            "{missing}"
        );
    }
}

#[test]
fn a_cut_recording_of_version_1_gives_every_whole_record() {
    let file = include_bytes!("../../../../tests/recordings/1-selected.rtrace");
    let (stream, _) = read(file);
    let end = *chunk_starts(file).last().unwrap();
    let last = crate::wire::records(&stream)
        .last()
        .unwrap()
        .unwrap()
        .bytes
        .len();
    let (found, result) = read(&file[..end - 1]);
    assert!(
        found == stream[..stream.len() - last] && matches!(result, Err(ReadError::CutShort(_)))
    );
}

fn push_call(stream: &mut Vec<u8>, seq: u32, [entry_time, time]: [u64; 2], abi: u16) {
    let head = Head {
        kind: kind::CALL,
        seq,
        time,
        ..Head::default()
    };
    let body = CallBody {
        entry_time,
        abi,
        ..CallBody::default()
    };
    push_record(stream, head, &[bytemuck::bytes_of(&body)]);
}

fn file_of(stream: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, &info()).unwrap();
    writer.push(stream).unwrap();
    writer.finish().unwrap();
    file
}

#[test]
fn any_times_and_numbers_come_back_as_they_were() {
    let mut stream = Vec::new();
    let odd = [0, 1, 127, 128, 1 << 35, i64::MAX as u64, 1 << 63, u64::MAX];
    for time in odd {
        for entry in odd {
            push_call(&mut stream, (time ^ entry) as u32, [entry, time], 0);
        }
    }
    assert!(read(&file_of(&stream)).0 == stream);
}

#[test]
fn a_long_stream_has_checkpoints_that_a_reader_from_the_start_does_not_see() {
    let mut stream = Vec::new();
    (0..100_000).for_each(|seq| push_call(&mut stream, seq, [seq.into(); 2], 0));
    let file = file_of(&stream);
    assert!(read(&file).0 == stream);
    let (mut reader, _) = Reader::open(&file[..]).unwrap();
    let checkpoints = std::iter::from_fn(|| reader.skip_to_checkpoint().unwrap().then_some(()));
    assert_eq!(checkpoints.count(), stream.len() >> 22);
}

#[test]
fn what_a_newer_writer_adds_is_skipped_and_counted_unless_it_hides_nothing() {
    let (mut known, mut stream) = (Vec::new(), Vec::new());
    for (seq, kind) in [(1, 99), (2, 99 | HIDES_NOTHING)] {
        push_record(
            &mut stream,
            Head {
                kind,
                time: 5,
                ..Head::default()
            },
            &[b"new"],
        );
        push_call(&mut stream, seq, [7, 9], 0);
        push_call(&mut known, seq, [7, 9], 0);
    }
    push_call(&mut stream, 3, [7, 9], 77);
    let mut packer = packing::Packer::new().unwrap();
    crate::wire::records(&stream).for_each(|record| packer.push(&record.unwrap()));
    let quiet = u32::from(HIDES_NOTHING);
    let mut sections = header::encode(&info());
    header::push_section(&mut sections, 99, b"new");
    header::push_section(&mut sections, 99 | quiet, b"new");

    let mut file = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    let chunks = [
        (chunk::HEADER, sections),
        (99, vec![1]),
        (99 | quiet, vec![2]),
        (chunk::RECORDS, packer.take().unwrap()),
        (chunk::END, Vec::new()),
    ];
    for (index, (kind, payload)) in (0..).zip(chunks) {
        file.extend(bytemuck::bytes_of(&ChunkHead::new(kind, index, &payload)));
        file.extend(payload);
    }
    let (mut reader, _) = Reader::open(&file[..]).unwrap();
    assert_eq!(reader.next_batch().unwrap(), Some(&known[..]));
    assert!(reader.next_batch().unwrap().is_none());
    // A section, a chunk, a kind of record and an ABI.
    assert_eq!(reader.left_out(), 4);
}

#[test]
fn a_chunk_that_unpacks_to_too_much_or_to_nonsense_is_damage() {
    let packed = |bytes: &[u8]| zstd::bulk::compress(bytes, 1).unwrap();
    let without_times = [&recorded(1, 1).0[..], &48u32.to_le_bytes()].concat();
    for payload in [
        packed(&vec![0; packing::MAX_UNPACKED + 1]),
        packed(&[0xff; 64]),
        packed(&without_times),
        b"not zstd".to_vec(),
    ] {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file, &info()).unwrap();
        writer.write_chunk(chunk::RECORDS, &payload).unwrap();
        writer.finish().unwrap();
        assert!(matches!(read(&file).1, Err(ReadError::Damaged(_))));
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
    let [.., last, end] = chunk_starts(&file)[..] else {
        panic!()
    };
    let mut huge = ChunkHead {
        kind: chunk::RECORDS,
        size: u32::MAX,
        index: 3,
        ..ChunkHead::zeroed()
    };
    huge.head_crc = huge.checksum();
    for parts in [
        [&file[..last], &file[end..]],
        [&file[..end], bytemuck::bytes_of(&huge)],
        [&file, &file],
    ] {
        assert!(matches!(
            read(&parts.concat()).1,
            Err(ReadError::Damaged(_))
        ));
    }
}
