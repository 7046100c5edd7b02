//! `/tmp/perf-PID.map`: lines of `START SIZE name`, with no times, so the last for an address wins.

use std::fs::Metadata;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::capture::clock::now;
use crate::stacks::files::{Located, Root, Unreadable};
use crate::stacks::frame::Source;
use crate::stacks::ranges::RangeMap;

const MAX_FILE_SIZE: u64 = 256 << 20;
/// The rest of a longer line is ignored.
const MAX_LINE_SIZE: u64 = 64 << 10;

/// File times come from a coarse clock, which runs up to a tick behind.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

pub(super) struct PerfMap {
    path: PathBuf,
    started: u64,
    /// The file is open only while new lines are read from it.
    file: Option<Located>,
    /// Its size when it was last read.
    size: u64,
    /// The end of the last line that was read.
    read_up_to: u64,
    /// Whether `read_up_to` is instead in the middle of a line that is too long.
    is_in_long_line: bool,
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
            size: 0,
            read_up_to: 0,
            is_in_long_line: false,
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
            if let Err(cause) = self.find(root).and_then(|()| self.read_new_lines()) {
                cause.report_unless_gone(&self.path);
            }
        }
        self.functions.get(address).cloned()
    }

    fn find(&mut self, root: Option<&Root>) -> Result<(), Unreadable> {
        if let (None, Some(root)) = (&self.file, root) {
            let found = root.locate(&self.path)?;
            if !self.is_stale(&found.metadata()?) {
                self.file = Some(root.detach(found));
            }
        }
        Ok(())
    }

    /// Nothing removes these files, so one may be from an earlier process with the same id.
    fn is_stale(&self, metadata: &Metadata) -> bool {
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        // The file's age is taken first, so that a pause between the two cannot make it look older.
        modified.elapsed().is_ok_and(|age| {
            age > Duration::from_nanos(now().saturating_sub(self.started)) + CLOCK_SLACK
        })
    }

    fn read_new_lines(&mut self) -> Result<(), Unreadable> {
        let located = self.file.as_ref().ok_or(Unreadable::Gone)?;
        let whole_size = located.metadata()?.len();
        if whole_size == self.size {
            return Ok(());
        }
        if whole_size > MAX_FILE_SIZE {
            Unreadable::LongerThan(MAX_FILE_SIZE).report(&self.path);
        }
        let size = whole_size.min(MAX_FILE_SIZE);
        if size < self.read_up_to {
            (self.read_up_to, self.is_in_long_line) = (0, false);
            self.functions = RangeMap::default();
        }
        let mut file = located.open()?;
        self.size = whole_size;
        file.seek(SeekFrom::Start(self.read_up_to))?;
        let mut reader = BufReader::new(file.take(size - self.read_up_to));
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = (&mut reader)
                .take(MAX_LINE_SIZE)
                .read_until(b'\n', &mut line)? as u64;
            let has_end = line.pop_if(|last| *last == b'\n').is_some();
            // A line without its end is still being written.
            if !has_end && length < MAX_LINE_SIZE {
                return Ok(());
            }
            self.read_up_to += length;
            if !self.is_in_long_line
                && let Some((range, name)) = parse_line(&line)
            {
                self.functions.insert(range, super::describe(name));
            }
            self.is_in_long_line = !has_end;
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
            file: Located::at(writer.path()).ok(),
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
        let long = format!(
            "0 1 {}120 10 tail\n110 10 third\n",
            "x".repeat(MAX_LINE_SIZE as usize - 4)
        );
        assert_eq!(names_after(&long), [name("a b"), name("third"), None]);
    }

    #[test]
    fn a_map_older_than_the_process_is_stale() {
        let map = PerfMap::new(1, now());
        let file = tempfile::tempfile().unwrap();
        assert!(!map.is_stale(&file.metadata().unwrap()));
        file.set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
        assert!(map.is_stale(&file.metadata().unwrap()));
    }
}
