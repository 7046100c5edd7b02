//! The hex dumps of `-e read=` and `-e write=`.

use std::io::Write;

use rtrace_beauty::abi::Call;
use rtrace_beauty::{When, syscall, x32};

use crate::report::strace::Options;
use crate::report::write::text::Append;

const BYTES_PER_LINE: usize = 16;
/// A `struct msghdr` has its vector and that one's length at these words. A `struct mmsghdr` adds
/// the length of the message.
const VECTOR: u64 = 2;
const VECTOR_LENGTH: u64 = 3;
const MESSAGE_LENGTH: u64 = 7;
const MMSGHDR_WORDS: u64 = 8;

/// What a call's second argument points to.
enum Data {
    Buffer,
    Vector,
    Message,
    Messages,
}

pub fn write_dump(call: &Call, options: &Options, out: &mut Vec<u8>) {
    let (when, data) = match syscall(call.abi, call.nr).map_or("", |syscall| syscall.name()) {
        "read" | "pread64" | "recv" | "recvfrom" | "mq_timedreceive" => (When::Exit, Data::Buffer),
        "write" | "pwrite64" | "send" | "sendto" | "mq_timedsend" => (When::Entry, Data::Buffer),
        "readv" | "preadv" | "preadv2" => (When::Exit, Data::Vector),
        "writev" | "pwritev" | "pwritev2" | "vmsplice" => (When::Entry, Data::Vector),
        "recvmsg" => (When::Exit, Data::Message),
        "sendmsg" => (When::Entry, Data::Message),
        "recvmmsg" | "recvmmsg_time64" => (When::Exit, Data::Messages),
        "sendmmsg" => (When::Entry, Data::Messages),
        _ => return,
    };
    let [fd, address, count, ..] = call.args;
    let result = call
        .ret
        .filter(|_| call.errno().is_none())
        .map(|ret| ret as u64);
    // All that was offered to a write is shown, even if the write failed.
    let (fds, limit) = match when {
        When::Entry => (&options.writes, Some(u64::MAX)),
        When::Exit => (&options.reads, result),
    };
    let Some(limit) = limit.filter(|_| fds.contains(fd as i32)) else {
        return;
    };
    let dump = Dump { call, when };
    match data {
        Data::Buffer => dump.buffer(address, count.min(limit), out),
        Data::Vector => dump.vector(address, count, limit, out),
        Data::Message => dump.message(address, 0, limit, out),
        Data::Messages => dump.messages(address, result.unwrap_or(0), out),
    }
}

struct Dump<'a> {
    call: &'a Call<'a>,
    /// When the data was captured.
    when: When,
}

impl Dump<'_> {
    fn memory(&self, when: When, pointer: u64) -> Option<&[u8]> {
        let address = self.call.abi.untagged(pointer);
        Some(self.call.snapshot.memory(when, address)?.bytes)
    }

    /// A word of the array at `address`, which may have been captured on either side of the call.
    fn word(&self, address: u64, index: u64) -> Option<u64> {
        let size = x32::layout_abi(self.call.abi, self.call.nr).word() as usize;
        [When::Exit, When::Entry].into_iter().find_map(|when| {
            let bytes = self.memory(when, address)?;
            let word = bytes.chunks_exact(size).nth(index as usize)?;
            Some(
                word.iter()
                    .rfold(0, |sum, &byte| sum << 8 | u64::from(byte)),
            )
        })
    }

    fn buffer(&self, address: u64, length: u64, out: &mut Vec<u8>) {
        let bytes = self.memory(self.when, address).unwrap_or_default();
        let bytes = &bytes[..length.min(bytes.len() as u64) as usize];
        for (index, line) in bytes.chunks(BYTES_PER_LINE).enumerate() {
            write_line(index * BYTES_PER_LINE, line, out);
        }
        if let missing @ 1.. = length - bytes.len() as u64 {
            out.text(" | <")
                .number(missing)
                .text(" bytes were not captured>\n");
        }
    }

    fn vector(&self, vector: u64, count: u64, mut left: u64, out: &mut Vec<u8>) {
        for index in 0..count {
            let base = self.word(vector, 2 * index);
            let Some((base, length)) = base.zip(self.word(vector, 2 * index + 1)) else {
                out.text(" * <")
                    .number(count - index)
                    .text(" buffers were not captured>\n");
                return;
            };
            // strace ends its dump at the first buffer that is empty.
            let length @ 1.. = length.min(left) else {
                return;
            };
            left -= length;
            out.text(" * ")
                .number(length)
                .text(" bytes in buffer ")
                .number(index)
                .text("\n");
            self.buffer(base, length, out);
        }
    }

    /// The header starts at the word `first` of what `address` points to.
    fn message(&self, address: u64, first: u64, length: u64, out: &mut Vec<u8>) {
        let vector = self.word(address, first + VECTOR);
        if let Some((vector, count)) = vector.zip(self.word(address, first + VECTOR_LENGTH)) {
            self.vector(vector, count, length, out);
        }
    }

    fn messages(&self, address: u64, count: u64, out: &mut Vec<u8>) {
        for index in 0..count {
            let first = index * MMSGHDR_WORDS;
            let buffers = self.word(address, first + VECTOR_LENGTH);
            let Some((buffers, length)) = buffers.zip(self.word(address, first + MESSAGE_LENGTH))
            else {
                return;
            };
            out.text(" = ")
                .number(buffers)
                .text(" buffers in vector ")
                .number(index)
                .text("\n");
            self.message(address, first, (length as u32).into(), out);
        }
    }
}

fn write_line(offset: usize, bytes: &[u8], out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = write!(out, " | {offset:05x} ");
    for index in 0..BYTES_PER_LINE {
        out.spaces(1 + usize::from(index == BYTES_PER_LINE / 2));
        match bytes.get(index) {
            Some(byte) => _ = write!(out, "{byte:02x}"),
            None => _ = out.spaces(2),
        }
    }
    let printable = |&byte: &u8| {
        if matches!(byte, b' '..=b'~') {
            byte
        } else {
            b'.'
        }
    };
    out.spaces(2).extend(bytes.iter().map(printable));
    out.spaces(BYTES_PER_LINE - bytes.len()).text(" |\n");
}
