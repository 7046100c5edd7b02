//! `/tmp/perf-PID.map`: lines of `START SIZE name`, with no times, so the last for an address wins.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::capture::clock::now;
use crate::stacks::files::Root;
use crate::stacks::frame::Source;
use crate::stacks::ranges::RangeMap;

const MAX_FILE_SIZE: u64 = 256 << 20;

/// File times come from a coarse clock, which runs up to a tick behind.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

pub(super) struct PerfMap {
    path: PathBuf,
    started: u64,
    file: Option<File>,
    read_up_to: u64,
    /// The map has all that was written before this time.
    checked: u64,
    functions: RangeMap<Source>,
}

impl PerfMap {
    pub(super) fn new(inner_pid: u32, started: u64) -> Self {
        let path = format!("/tmp/perf-{inner_pid}.map").into();
        Self {
            path,
            started,
            file: None,
            read_up_to: 0,
            checked: 0,
            functions: RangeMap::default(),
        }
    }

    pub(super) fn source(
        &mut self,
        address: u64,
        time: u64,
        root: Option<&Root>,
    ) -> Option<Source> {
        if time > self.checked {
            self.checked = now();
            if self.file.is_none() {
                self.file = root
                    .and_then(|root| root.open(&self.path))
                    .filter(|file| !self.is_stale(file));
            }
            self.read_new_lines();
        }
        self.functions.get(address).cloned()
    }

    /// Nothing removes these files, so one may be from an earlier process with the same id.
    fn is_stale(&self, file: &File) -> bool {
        let running = Duration::from_nanos(now().saturating_sub(self.started));
        let modified = file
            .metadata()
            .and_then(|metadata| metadata.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH);
        modified
            .elapsed()
            .is_ok_and(|age| age > running + CLOCK_SLACK)
    }

    fn read_new_lines(&mut self) -> Option<()> {
        let mut file = self.file.as_ref()?;
        let size = file.metadata().ok()?.len().min(MAX_FILE_SIZE);
        if size < self.read_up_to {
            (self.read_up_to, self.functions) = (0, RangeMap::default());
        }
        (size > self.read_up_to).then_some(())?;
        file.seek(SeekFrom::Start(self.read_up_to)).ok()?;
        let mut reader = BufReader::new(file.take(size - self.read_up_to));
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = reader.read_until(b'\n', &mut line).ok()?;
            // A line without its end is still being written.
            let whole = line.strip_suffix(b"\n")?;
            self.read_up_to += length as u64;
            if let Some((range, name)) = parse_line(whole) {
                self.functions.insert(range, super::describe(name));
            }
        }
    }
}

fn parse_line(line: &[u8]) -> Option<(std::ops::Range<u64>, &[u8])> {
    let mut words = line.splitn(3, |&byte| byte == b' ');
    let mut number = || {
        u64::from_str_radix(
            str::from_utf8(words.next()?).ok()?.trim_start_matches("0x"),
            16,
        )
        .ok()
    };
    let (start, size) = (number()?, number()?);
    Some((start..start.checked_add(size)?, words.next()?))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_growing_map_is_read_by_whole_lines_and_the_last_wins() {
        let mut writer = tempfile::NamedTempFile::new().unwrap();
        let mut map = PerfMap {
            file: Some(writer.reopen().unwrap()),
            ..PerfMap::new(1, 0)
        };
        let mut names_after = |more: &str| {
            writer.write_all(more.as_bytes()).unwrap();
            [0x100, 0x110, 0x120].map(|at| {
                map.source(at, u64::MAX, None)
                    .map(|source| source.function.unwrap().to_string())
            })
        };
        let name = |text: &str| Some(text.to_owned());
        assert_eq!(
            names_after("junk\nffffffffffffffff 2 wraps\n100 20 a b\n0x110 10 sec"),
            [name("a b"), name("a b"), None]
        );
        assert_eq!(names_after("ond\n"), [name("a b"), name("second"), None]);
    }

    #[test]
    fn a_map_older_than_the_process_is_stale() {
        let map = PerfMap::new(1, now());
        let file = tempfile::tempfile().unwrap();
        assert!(!map.is_stale(&file));
        file.set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
        assert!(map.is_stale(&file));
    }
}
