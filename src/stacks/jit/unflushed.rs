//! What a live process has written to a file through glibc's stdio, but not yet flushed.
//!
//! The end of a jitdump describes the functions compiled last, which are the likeliest to be
//! running, and an idle server may leave it in its buffer for ever.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use crate::stacks::files::{read_at, value_at};

// Offsets in glibc's `FILE`, which are part of its ABI.
const WRITE_BASE: usize = 32;
const WRITE_POINTER: usize = 40;
const CHAIN: usize = 104;
const DESCRIPTOR: usize = 112;
const STREAM_SIZE: u64 = 120;

/// A flush between two looks at the file spoils an attempt to read the buffer.
const MAX_ATTEMPTS: usize = 3;
const MAX_STREAMS: usize = 256;
const MAX_BUFFER_SIZE: u64 = 4 << 20;

pub(in crate::stacks) struct StdioBuffers {
    pid: u32,
    /// The address of `_IO_list_all`.
    list: u64,
    /// The process's memory, and the address of the stream in it.
    found: Option<(File, u64)>,
}

impl StdioBuffers {
    pub(in crate::stacks) fn new(pid: u32, list: u64) -> Self {
        Self {
            pid,
            list,
            found: None,
        }
    }

    /// The size of `file` and the bytes that are to follow it, as both were at one moment.
    pub(super) fn tail(&mut self, file: &File) -> Option<(u64, Vec<u8>)> {
        if self.found.is_none() {
            self.found = self.find_stream(file);
        }
        let (memory, stream) = self.found.as_ref()?;
        let size = || Some(file.metadata().ok()?.len());
        (0..MAX_ATTEMPTS).find_map(|_| {
            let before = size()?;
            let stream = read_at(memory, *stream, STREAM_SIZE)?;
            let base = value_at(&stream, WRITE_BASE)?;
            let length = value_at::<u64>(&stream, WRITE_POINTER)?
                .checked_sub(base)
                .filter(|&length| length <= MAX_BUFFER_SIZE)?;
            let buffered = read_at(memory, base, length)?;
            // Just after a flush the bytes are in both places.
            let is_flushed = before
                .checked_sub(length)
                .and_then(|at| read_at(file, at, length))
                .as_ref()
                == Some(&buffered);
            (size()? == before).then_some((before, if is_flushed { Vec::new() } else { buffered }))
        })
    }

    fn find_stream(&self, file: &File) -> Option<(File, u64)> {
        let wanted = file.metadata().ok()?;
        let memory = File::open(format!("/proc/{}/mem", self.pid)).ok()?;
        let mut address = value_at(&read_at(&memory, self.list, 8)?, 0)?;
        for _ in 0..MAX_STREAMS {
            let stream = read_at(&memory, address, STREAM_SIZE)?;
            let open = fs::metadata(format!(
                "/proc/{}/fd/{}",
                self.pid,
                value_at::<i32>(&stream, DESCRIPTOR)?
            ));
            if open.is_ok_and(|open| (open.dev(), open.ino()) == (wanted.dev(), wanted.ino())) {
                return Some((memory, address));
            }
            address = value_at(&stream, CHAIN)?;
        }
        None
    }
}
