//! The files of `-ff`, one for each thread.
//!
//! A file is open only while it is written to, so any number of threads fits the limit on descriptors.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::report::strace::SeparateFiles;

const FULL: usize = 1 << 20;

pub struct Files {
    options: SeparateFiles,
    unwritten: FxHashMap<u32, Vec<u8>>,
    unwritten_bytes: usize,
    /// A later thread with one of these ids adds to its file.
    made: FxHashSet<u32>,
    error: Option<io::Error>,
}

impl Files {
    pub fn new(options: SeparateFiles) -> Files {
        Files {
            options,
            unwritten: FxHashMap::default(),
            unwritten_bytes: 0,
            made: FxHashSet::default(),
            error: None,
        }
    }

    /// The thread gets its file even if `lines` is empty.
    pub fn add(&mut self, tid: u32, lines: &[u8]) {
        self.unwritten
            .entry(tid)
            .or_default()
            .extend_from_slice(lines);
        self.unwritten_bytes += lines.len() + 1;
        if self.unwritten_bytes >= FULL {
            self.error = self.flush().err();
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.unwritten_bytes = 0;
        let unwritten = std::mem::take(&mut self.unwritten);
        self.error.take().map_or(Ok(()), Err)?;
        unwritten
            .into_iter()
            .try_for_each(|(tid, lines)| self.write(tid, &lines))
    }

    fn write(&mut self, tid: u32, lines: &[u8]) -> io::Result<()> {
        let mut path = self.options.prefix.clone().into_os_string();
        path.push(format!(".{tid}"));
        let path = PathBuf::from(path);
        let appends = !self.made.insert(tid) || self.options.appends;
        let mut how = File::options();
        how.create(true)
            .write(true)
            .append(appends)
            .truncate(!appends);
        let written = how.open(&path).and_then(|mut file| file.write_all(lines));
        written.map_err(|error| {
            io::Error::other(format!("cannot write to {}: {error}", path.display()))
        })
    }
}
