//! The public API, on the sample recordings of every format version.

#[allow(dead_code, reason = "its main is not called")]
#[path = "../examples/bytes_read.rs"]
mod example;

use std::fs::File;
use std::path::{Path, PathBuf};

use rtrace_trace::internal::wire::recording::{Reader, Writer};
use rtrace_trace::internal::wire::records;
use rtrace_trace::{Abi, Descriptor, Event, ReadError, Recording, Shape, Value, Visitor};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/recordings/{name}.rtrace"))
}

/// Spells all that it is given.
#[derive(Default)]
struct Words(Vec<String>);

impl Visitor for Words {
    fn value(&mut self, name: Option<&str>, value: Value) {
        let text = match value {
            Value::Bytes { bytes, .. } => format!("{:?}", String::from_utf8_lossy(bytes)),
            Value::Fd {
                number,
                descriptor: Some(Descriptor::File(file)),
            } => {
                format!("{number}<{}>", String::from_utf8_lossy(&file.path))
            }
            other => format!("{other:?}"),
        };
        self.0
            .push(name.map_or(text.clone(), |name| format!("{name}={text}")));
    }

    fn enter(&mut self, name: Option<&str>, shape: Shape) {
        self.0
            .push(format!("{}={shape:?}(", name.unwrap_or_default()));
    }

    fn leave(&mut self) {
        self.0.push(")".into());
    }
}

/// A line for each event, less those of what was found running.
fn lines(recording: &mut Recording<impl std::io::Read>) -> Vec<String> {
    let mut lines = Vec::new();
    let result = recording.for_each(|event| {
        lines.extend(match event {
            Event::Call(call) | Event::InProgress(call) => {
                let mut words = Words::default();
                call.visit_arguments(&mut words);
                words.0.push(format!("-> {:?}", call.result()));
                call.visit_result(&mut words);
                Some(format!("{} {}", call.name().unwrap(), words.0.join(" ")))
            }
            Event::Signal { number, .. } => Some(format!("signal {number}")),
            Event::Start {
                task, was_running, ..
            } => (!was_running).then(|| format!("start {}", task.tid)),
            Event::Exec {
                argv, was_running, ..
            } => (!was_running).then(|| format!("exec {}", argv.escape_ascii())),
            Event::Exit {
                status,
                whole_process,
                ..
            } => Some(format!("{status} {whole_process}")),
            _ => panic!("the samples have no other events"),
        })
    });
    result.unwrap();
    lines
}

#[test]
fn the_example_totals_what_sample_c_reads() {
    for name in ["1-selected", "1-plain", "2-stacks"] {
        let totals = example::bytes_read(&sample(name)).unwrap();
        assert_eq!(Vec::from_iter(totals), [("/mnt/note".to_owned(), 5)]);
    }
}

#[test]
fn events_and_values_are_those_of_sample_c() {
    for name in ["1-plain", "2-stacks"] {
        let mut recording = Recording::open(sample(name)).unwrap();
        assert_eq!(recording.machine(), Some(Abi::X86_64));
        let lines = lines(&mut recording);
        for expected in [
            r"exec ./sample\x00one\x00",
            r#"openat dfd=-100</mnt> filename="note" flags=Flags( Constant("O_RDWR") Constant("O_CREAT") ) mode=Uint(420) -> Some(Ok(3)) 3</mnt/note>"#,
            r#"pread64 fd=3</mnt/note> buf="ello\n" count=Uint(8) pos=Int(1) -> Some(Ok(5)) Int(5)"#,
            "signal 15",
            "signal: 15 (SIGTERM) true",
            "exit_group error_code=Int(3) -> None",
            "exit status: 3 true",
        ] {
            assert!(
                lines.iter().any(|line| line == expected),
                "{expected}\n{lines:#?}"
            );
        }
    }
}

#[test]
fn a_cut_recording_gives_its_events_and_then_the_error() {
    let bytes = std::fs::read(sample("2-stacks")).unwrap();
    let mut last_is_exit = false;
    let mut recording = Recording::new(&bytes[..bytes.len() - 1]).unwrap();
    let result = recording.for_each(|event| last_is_exit = matches!(event, Event::Exit { .. }));
    assert!(last_is_exit && matches!(result, Err(ReadError::CutShort(_))));
}

#[test]
fn a_reader_that_starts_at_any_checkpoint_sees_what_one_from_the_start_sees() {
    for name in ["1-plain", "1-stacks", "1-why", "2-threads"] {
        let (mut reader, info) = Reader::open(File::open(sample(name)).unwrap()).unwrap();
        let mut stream = Vec::new();
        while let Some(batch) = reader.next_batch().unwrap() {
            stream.extend(batch);
        }
        let all: Vec<&[u8]> = records(&stream)
            .map(|record| record.unwrap().bytes)
            .collect();
        let write = |before: &[&[u8]], after: &[&[u8]]| {
            let mut file = Vec::new();
            let mut writer = Writer::new(&mut file, &info).unwrap();
            writer.push(&before.concat()).unwrap();
            writer.checkpoint().unwrap();
            writer.push(&after.concat()).unwrap();
            writer.finish().unwrap();
            file
        };
        let whole = lines(&mut Recording::open(sample(name)).unwrap());
        for place in 0..=all.len() {
            let (before, after) = all.split_at(place);
            let shown_before = lines(&mut Recording::new(&write(before, &[])[..]).unwrap()).len();
            let file = write(before, after);
            assert_eq!(lines(&mut Recording::new(&file[..]).unwrap()), whole);

            let mut recording = Recording::new(&file[..]).unwrap();
            assert!(recording.skip_to_checkpoint().unwrap());
            assert_eq!(
                lines(&mut recording),
                whole[shown_before..],
                "{name} from {place}"
            );
            assert!(!recording.skip_to_checkpoint().unwrap());
        }
    }
}
