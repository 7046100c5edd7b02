//! Recordings that no kernel would produce, made as docs/internals/recording-format.md describes them.

use std::io::{self, Write};
use std::process::Command;

use bytemuck::{bytes_of, cast_slice};

use crate::support::{Outcome, Running};

pub const CALL: u16 = 1;
pub const PENDING: u16 = 3;
pub const TASK: u16 = 4;
const EXEC: u16 = 5;
pub const FRAMES: u16 = 18;
const SNAPSHOT: u16 = 4;

/// Of a process with one thread.
pub struct Record {
    kind: u16,
    flags: u16,
    id: u32,
    body: Vec<u8>,
}

impl Record {
    pub fn new(kind: u16, id: u32, body: Vec<u8>) -> Record {
        Record {
            kind,
            flags: 0,
            id,
            body,
        }
    }

    pub fn getpid(kind: u16, id: u32) -> Record {
        let words: [u64; 9] = [0, 1, 0, 0, 0, 0, 0, 0, 39];
        Record::new(kind, id, bytes_of(&words).to_vec())
    }

    pub fn exec(id: u32, argv: &[u8]) -> Record {
        let words = [id, 1, 0, (argv.len() as u32) << 16];
        Record::new(EXEC, id, [bytes_of(&words), argv].concat())
    }

    pub fn found_task(id: u32, parent: u32) -> Record {
        let words = [0, id, id, 0, parent, parent];
        Record {
            flags: SNAPSHOT,
            ..Record::new(TASK, id, bytes_of(&words).to_vec())
        }
    }

    /// Twenty frames, whose functions' names take about `size` bytes together.
    pub fn stack(id: u32, size: usize) -> Record {
        let name = vec![b'f'; size / 20];
        let head: [u16; 12] = [0, 0, 0, 0, 0, 0, 0, name.len() as u16, 0, 0, 0, 0];
        let blob = [bytes_of(&head), &name].concat().repeat(20);
        Record::new(FRAMES, id, [bytes_of(&(blob.len() as u64)), &blob].concat())
    }

    fn append_to(&self, chunk: &mut Vec<u8>) {
        let size = 48 + self.body.len().next_multiple_of(8);
        let end = chunk.len() + size;
        let mut head = [0; 12];
        let kind = u32::from(self.kind) | u32::from(self.flags) << 16;
        head[..4].copy_from_slice(&[size as u32, kind, self.id, self.id]);
        chunk.extend_from_slice(bytes_of(&head));
        chunk.extend_from_slice(&self.body);
        chunk.resize(end, 0);
    }
}

/// Says that every call was captured, with stacks and child processes.
fn header() -> Vec<u8> {
    let mut header = vec![0; 928];
    header[16] = 32;
    header[22] = 0b1011_1111;
    header[24..408].fill(0xff);
    header
}

fn write_recording(records: impl Iterator<Item = Record>, out: &mut impl Write) -> io::Result<()> {
    out.write_all(b"\x89RTRACE\n\x01\0\0\0")?;
    let mut index = 0;
    let mut write_chunk = |kind: u32, payload: &[u8]| {
        let head = [kind, payload.len() as u32, index, crc32fast::hash(payload)];
        index += 1;
        out.write_all(cast_slice(&head))?;
        out.write_all(bytes_of(&crc32fast::hash(cast_slice(&head))))?;
        out.write_all(payload)
    };
    write_chunk(1, &header())?;
    let mut chunk = Vec::new();
    for record in records {
        record.append_to(&mut chunk);
        if chunk.len() >= 64 << 10 {
            write_chunk(2, &chunk)?;
            chunk.clear();
        }
    }
    write_chunk(2, &chunk)?;
    write_chunk(3, &[])
}

/// Feeds `rtrace -i -` a recording of `records`.
pub fn replay(rtrace: &mut Command, records: impl IntoIterator<Item = Record>) -> Outcome {
    let mut running = Running::start(rtrace.args(["-i", "-"]));
    // If rtrace stops reading, its status tells why.
    let _ = write_recording(records.into_iter(), running.child.stdin.as_mut().unwrap());
    running.finish()
}
