//! Keeps the command's own output from landing inside a line, in a pipe or socket that both share.
//!
//! The kernel's `pipe_write` holds the pipe's lock until the pipe is full. So a write of up to
//! `PIPE_BUF` bytes always stays in one piece, and a longer one does if there is room for it all.
//! A UNIX socket queues a write of up to 32 KiB as one buffer. A terminal or a regular file is locked
//! for the whole of a write, and needs no help.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::{Duration, Instant};

use memchr::{memchr, memrchr};
use nix::fcntl::{FcntlArg, fcntl};

use super::reader_has_gone;

/// The most that any user may ask for, by default.
const LARGE_PIPE: usize = 1 << 20;
/// A pipe is full when its slots are, and small writes fill only part of a slot. The rest of this
/// factor is room for what the command writes between the check and the write.
const SLACK: usize = 4;
/// A command that never lets the pipe drain must not hold the trace back for ever.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct WholeLines {
    is_pipe: bool,
    /// The last wait for room was in vain, so there is none until room has been seen again.
    gave_up: bool,
}

impl WholeLines {
    pub fn for_file(file: &File) -> Option<WholeLines> {
        let kind = file.metadata().ok()?.file_type();
        (kind.is_fifo() || kind.is_socket()).then_some(WholeLines {
            is_pipe: kind.is_fifo(),
            gave_up: false,
        })
    }

    /// The front of `bytes` that can now be written in one piece: some short lines, or one long one.
    pub fn next_write<'a>(&mut self, output: BorrowedFd, bytes: &'a [u8]) -> &'a [u8] {
        // What does not end as a line does is a recording.
        if bytes.len() <= libc::PIPE_BUF || !bytes.ends_with(b"\n") {
            return bytes;
        }
        if let Some(end) = memrchr(b'\n', &bytes[..libc::PIPE_BUF]) {
            return &bytes[..=end];
        }
        let line = memchr(b'\n', bytes).map_or(bytes, |end| &bytes[..=end]);
        if self.is_pipe {
            self.wait_for_room(output, line.len());
        }
        line
    }

    fn wait_for_room(&mut self, pipe: BorrowedFd, size: usize) {
        let capacity = grow(pipe, size);
        let start = Instant::now();
        // No event tells that a pipe has this much room, so this looks again and again.
        while let Some(unread @ 1..) = unread_bytes(pipe)
            && (unread + size) * SLACK > capacity
        {
            let waited = start.elapsed();
            if self.gave_up || waited > PATIENCE || reader_has_gone(pipe) {
                self.gave_up = true;
                return;
            }
            let pause = (waited / 4).clamp(Duration::from_micros(50), Duration::from_millis(10));
            std::thread::sleep(pause);
        }
        self.gave_up = false;
    }
}

/// Makes the pipe large enough for a line of `size` bytes, if that is allowed. Returns its capacity.
fn grow(pipe: BorrowedFd, size: usize) -> usize {
    let capacity = fcntl(pipe, FcntlArg::F_GETPIPE_SZ).unwrap_or(0) as usize;
    [LARGE_PIPE.max(size * SLACK), LARGE_PIPE]
        .into_iter()
        .filter(|&wanted| wanted > capacity)
        .find_map(|wanted| fcntl(pipe, FcntlArg::F_SETPIPE_SZ(wanted.try_into().ok()?)).ok())
        .map_or(capacity, |grown| grown as usize)
}

fn unread_bytes(pipe: BorrowedFd) -> Option<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and `count` outlives the call.
    let result = unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &raw mut count) };
    (result == 0).then_some(count as usize)
}
