//! Reports of a made-up stream, whose every figure is known.

mod damage;
mod filters;
mod late_names;
mod lines;
mod perfetto;
mod summaries;
mod tallies;
mod terminal;
mod tree;
mod unfinished;

use std::io::{Read, Seek};

use bytemuck::bytes_of;
use rtrace_beauty::Layouts;
use serde_json::{Value, json};

use super::*;
use crate::wire::frames::{Frame, FrameKind};
use crate::wire::{
    CallBody, ExecBody, ExitBody, Head, TaskBody, flag, kind, push_blob, push_record,
};

const CLOSE: i32 = 3;
const GETPID: i32 = 39;
const EXIT_GROUP: i32 = 231;
const MS: u64 = 1_000_000;

#[derive(Default)]
struct Stream {
    bytes: Vec<u8>,
    seq: u32,
}

impl Stream {
    fn head(&self, kind: u16, pid: u32, time: u64) -> Head {
        let comm = *b"a;\x1b\0............";
        Head {
            kind,
            pid,
            tid: pid,
            time,
            seq: self.seq,
            comm,
            ..Head::default()
        }
    }

    fn push(&mut self, kind: u16, flags: u16, pid: u32, time: u64, pieces: &[&[u8]]) {
        let head = Head {
            flags,
            ..self.head(kind, pid, time)
        };
        push_record(&mut self.bytes, head, pieces);
    }

    fn call(&mut self, kind: u16, flags: u16, nr: i32, ret: i64, [entry_time, end]: [u64; 2]) {
        let body = CallBody {
            entry_time,
            ret,
            nr,
            args: [9, 0, 0, 0, 0, 0],
            ..CallBody::default()
        };
        self.push(kind, flags, 7, end, &[bytes_of(&body)]);
        self.seq += u32::from(kind == kind::CALL);
    }

    fn frames(&mut self, offset: u64) {
        let inner = Frame {
            module: b"/lib/c.so",
            offset: 0x1f,
            ..Frame::unknown(FrameKind::Native)
        };
        let outer = Frame {
            kind: FrameKind::Python,
            function: b"f",
            file: b"x.py",
            line: 3,
            offset,
            ..inner
        };
        let mut blob = Vec::new();
        [inner, outer]
            .iter()
            .for_each(|frame| frame.push(&mut blob));
        let head = self.head(kind::FRAMES, 7, 0);
        push_blob(&mut self.bytes, head, kind::FRAMES, &blob);
    }

    fn process(&mut self, pid: u32, parent_pid: u32, time: u64, argv: &[u8]) {
        let task = TaskBody {
            parent_pid,
            ..TaskBody::default()
        };
        self.push(kind::TASK, 0, pid, time, &[bytes_of(&task)]);
        let exec = ExecBody {
            old_tid: pid,
            argc: 2,
            argv_size: argv.len() as u16,
            ..ExecBody::default()
        };
        self.push(kind::EXEC, 0, pid, time, &[bytes_of(&exec), argv]);
    }

    fn exit(&mut self, pid: u32, time: u64, status: i32) {
        let body = ExitBody {
            status,
            group_status: -1,
            ..ExitBody::default()
        };
        self.push(kind::EXIT, flag::LAST_THREAD, pid, time, &[bytes_of(&body)]);
    }
}

fn stream() -> Vec<u8> {
    let mut stream = Stream::default();
    stream.process(7, 1, MS, b"sh\0a b\0");
    stream.call(kind::CALL, flag::NO_ENTRY, GETPID, 7, [0, MS]);
    stream.push(kind::START, 0, 0, 2 * MS, &[]);
    stream.frames(1);
    stream.call(kind::CALL, 0, CLOSE, 0, [2 * MS, 3 * MS]);
    stream.process(8, 7, 3 * MS, b"cc\0-cut");
    stream.exit(8, 4 * MS, libc::SIGSEGV | 0x80);
    for nanos in [MS / 2, MS / 4] {
        stream.push(kind::TOTAL_TIME, 0, 8, 4 * MS, &[bytes_of(&nanos)]);
    }
    stream.call(kind::PENDING, 0, CLOSE, 0, [4 * MS, 5 * MS]);
    stream.frames(2);
    stream.call(kind::CALL, 0, CLOSE, -9, [4 * MS, 7 * MS]);
    stream.push(
        kind::LOST,
        0,
        0,
        0,
        &[bytes_of(&Loss {
            calls: 12,
            tasks: 1,
            ..Loss::default()
        })],
    );
    stream.call(kind::CALL, flag::NO_RETURN, EXIT_GROUP, 0, [8 * MS, 9 * MS]);
    stream.exit(7, 9 * MS, 9 << 8);
    stream.bytes
}

fn print(options: Options) -> String {
    print_stream(&stream(), options)
}

fn print_stream(stream: &[u8], options: Options) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let info = StreamInfo {
        content: content(&options),
        machine: None,
        clock_offset: 0,
        layouts: Layouts::default(),
    };
    let mut report = Report::new(&options, &info, Box::new(file.try_clone().unwrap())).unwrap();
    report.push(stream).unwrap();
    report.finish().unwrap();
    let mut text = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    text
}

fn in_format(format: Format) -> Options {
    Options {
        format,
        ..Options::default()
    }
}

fn summary(by: GroupBy, format: Format) -> Options {
    Options {
        summary: Some(SummaryOptions {
            by,
            with_trace: false,
            errnos: true,
            max_rows: None,
        }),
        ..in_format(format)
    }
}

fn objects(options: Options) -> Vec<Value> {
    print(options)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
