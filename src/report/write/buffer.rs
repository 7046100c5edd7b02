//! The buffer in front of the output. It holds whole lines, so that no write ends inside one.

use std::io::{self, Write};

/// A write of a quarter of this costs a file system half as much again for each byte.
const FULL: usize = 256 << 10;

pub struct Output {
    pub buffer: Vec<u8>,
    out: Box<dyn Write>,
}

impl Output {
    pub fn new(out: Box<dyn Write>) -> Output {
        Output {
            buffer: Vec::with_capacity(FULL + FULL / 4),
            out,
        }
    }

    pub(crate) fn swap(&mut self, other: &mut Box<dyn Write>) {
        std::mem::swap(&mut self.out, other);
    }

    #[inline]
    pub fn write_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() < FULL {
            Ok(())
        } else {
            self.flush()
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.out.write_all(&self.buffer);
        self.buffer.clear();
        written.and_then(|()| self.out.flush())
    }
}
