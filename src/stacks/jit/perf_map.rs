//! `/tmp/perf-PID.map`: lines of `START SIZE name`, with no times, so the last for an address wins.

use std::fs::Metadata;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::description::Description;
use crate::capture::clock::now;
use crate::stacks::files::{Located, Root, Unreadable, read_at};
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
    /// Its size and its time when it was last read.
    version: Option<(u64, SystemTime)>,
    /// The end of the last line that was read.
    read_up_to: u64,
    /// What came just before `read_up_to`. If that changes, the file has been written anew.
    last_line: Vec<u8>,
    was_rewritten: bool,
    /// Whether `read_up_to` is instead in the middle of a line that is too long.
    is_in_long_line: bool,
    /// The map has all that was written before this time.
    checked: u64,
    functions: RangeMap<Description>,
}

impl PerfMap {
    pub(super) fn new(inner_pid: u32, started: u64) -> Self {
        let path = format!("/tmp/perf-{inner_pid}.map").into();
        Self {
            path,
            started,
            file: None,
            version: None,
            last_line: Vec::new(),
            was_rewritten: false,
            read_up_to: 0,
            is_in_long_line: false,
            checked: 0,
            functions: RangeMap::default(),
        }
    }

    pub(super) fn describe(
        &mut self,
        address: u64,
        time: u64,
        root: Option<&Root>,
    ) -> Option<Description> {
        if time > self.checked {
            self.refresh(root);
        }
        self.get(address).cloned()
    }

    /// As of the last `refresh`.
    pub(super) fn get(&self, address: u64) -> Option<&Description> {
        self.functions.get(address)
    }

    pub(super) fn refresh(&mut self, root: Option<&Root>) {
        let since = std::mem::replace(&mut self.checked, now());
        if let Err(cause) = self
            .find(root)
            .and_then(|metadata| self.read_new_lines(&metadata, since))
        {
            cause.report_unless_gone(&self.path);
        }
    }

    /// A map that has been deleted stays in use until another takes its place.
    fn find(&mut self, root: Option<&Root>) -> Result<Metadata, Unreadable> {
        let held = self.file.as_ref().map(Located::metadata).transpose()?;
        let Some(root) = root.filter(|_| held.as_ref().is_none_or(|held| held.nlink() == 0)) else {
            return held.ok_or(Unreadable::Gone);
        };
        let found = match root.locate(&self.path) {
            Ok(found) => found,
            Err(cause) => return held.ok_or(cause),
        };
        let metadata = found.metadata()?;
        if self.is_stale(&metadata) {
            return held.ok_or(Unreadable::Gone);
        }
        if self.file.replace(root.detach(found)).is_some() {
            self.start_over();
        }
        Ok(metadata)
    }

    fn start_over(&mut self) {
        (self.read_up_to, self.is_in_long_line, self.was_rewritten) = (0, false, true);
        self.last_line.clear();
        self.functions = RangeMap::default();
    }

    /// Nothing removes these files, so one may be from an earlier process with the same id.
    fn is_stale(&self, metadata: &Metadata) -> bool {
        written_by(metadata) < self.started
    }

    /// The new lines were written after the time `since`.
    fn read_new_lines(&mut self, metadata: &Metadata, since: u64) -> Result<(), Unreadable> {
        let (whole_size, version) = (metadata.len(), Some((metadata.len(), metadata.modified()?)));
        if version == self.version {
            return Ok(());
        }
        if whole_size > MAX_FILE_SIZE {
            Unreadable::LongerThan(MAX_FILE_SIZE).report(&self.path);
        }
        let size = whole_size.min(MAX_FILE_SIZE);
        let mut file = self.file.as_ref().ok_or(Unreadable::Gone)?.open()?;
        self.version = version;
        let length = self.last_line.len() as u64;
        if size < self.read_up_to
            || read_at(&file, self.read_up_to - length, length).as_ref() != Some(&self.last_line)
        {
            self.start_over();
        }
        let written = since..=written_by(metadata).min(now()).max(since);
        file.seek(SeekFrom::Start(self.read_up_to))?;
        let mut reader = BufReader::new(file.take(size - self.read_up_to));
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = (&mut reader)
                .take(MAX_LINE_SIZE)
                .read_until(b'\n', &mut line)? as u64;
            let has_end = line.ends_with(b"\n");
            // A line without its end is still being written.
            if !has_end && length < MAX_LINE_SIZE {
                return Ok(());
            }
            self.read_up_to += length;
            if !self.is_in_long_line
                && let Some((range, name)) = parse_line(line.strip_suffix(b"\n").unwrap_or(&line))
            {
                let description = Description {
                    source: super::describe(name),
                    written: written.clone(),
                    replaced_another: self.was_rewritten || self.functions.overlaps(&range),
                };
                self.functions.insert(range, description);
            }
            std::mem::swap(&mut self.last_line, &mut line);
            self.is_in_long_line = !has_end;
        }
    }
}

/// A time of the records' clock, after which the file was not written.
fn written_by(metadata: &Metadata) -> u64 {
    // The file's age is taken first, so that a pause between the two cannot make it look older.
    let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
    let age = modified.elapsed().unwrap_or_default().as_nanos();
    let latest = now().saturating_add(CLOCK_SLACK.as_nanos() as u64);
    latest.saturating_sub(age.try_into().unwrap_or(u64::MAX))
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
    use crate::stacks::jit::Certainty;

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
                map.describe(at, u64::MAX, None)
                    .map(|found| found.source.function.unwrap().to_string())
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

    fn map_of(file: &tempfile::NamedTempFile, text: &[u8]) -> PerfMap {
        std::fs::write(file, text).unwrap();
        PerfMap {
            file: Located::at(file.path()).ok(),
            ..PerfMap::new(1, 0)
        }
    }

    #[test]
    fn a_name_that_may_have_come_after_the_stack_is_a_guess() {
        let (file, before) = (tempfile::NamedTempFile::new().unwrap(), now());
        let mut map = map_of(&file, b"100 10 only\n200 10 first\n200 10 second\n");
        let mut at = |address, time| map.describe(address, time, None)?.certainty(time, None);
        assert_eq!(at(0x100, before), Some(Certainty::Fact));
        assert_eq!(at(0x200, before), Some(Certainty::Guess));
        assert_eq!(at(0x200, now()), Some(Certainty::Fact));
    }

    #[test]
    fn a_map_that_is_written_anew_loses_its_old_names() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut map = map_of(&file, b"100 10 old\n");
        assert!(map.describe(0x100, u64::MAX, None).is_some());
        std::fs::write(&file, "200 10 new\n300 10 longer\n").unwrap();
        let found = [0x100, 0x200, 0x300].map(|at| map.describe(at, u64::MAX, None).is_some());
        assert_eq!(found, [false, true, true]);
    }

    #[test]
    fn a_damaged_byte_spares_the_lines_before_it() {
        let whole = b"0x9000 0x10 intact\n0x100 0x68 int a.B.c(long)\n200 10 JS:*f /a.js:1:2\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        for position in b"0x9000 0x10 intact\n".len()..whole.len() {
            for byte in *b"\0\xff\n :" {
                let mut damaged = *whole;
                damaged[position] = byte;
                let found = map_of(&file, &damaged).describe(0x9000, u64::MAX, None);
                assert_eq!(found.unwrap().source.function.as_deref(), Some("intact"));
            }
        }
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
