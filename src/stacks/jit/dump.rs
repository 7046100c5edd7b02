//! A jitdump file, replayed up to the time of each stack, so that a reused address is named right.

use std::fs::File;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use super::StdioBuffers;
use super::description::Description;
use super::lines::{self, Line};
use crate::capture::clock::now;
use crate::stacks::files::{MappedFile, Unreadable, read_at, split_at_nul, value_at};
use crate::stacks::frame::Source;
use crate::stacks::ranges::RangeMap;

const MAGIC: u32 = 0x4a69_5444;
const FILE_HEADER_SIZE: u64 = 40;
const FLAGS_OFFSET: usize = 32;
/// Where the name is in the body of a `CODE_LOAD` record.
const NAME_OFFSET: usize = 40;
const RECORD_HEADER_SIZE: u64 = 16;
/// This flag says that the times are in the processor's cycles, which rtrace cannot use.
const FLAG_ARCH_TIMESTAMP: u64 = 1;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;

/// V8 fills the header's padding with this.
const V8_PADDING: u32 = 0xdead_beef;

const MAX_FILE_SIZE: u64 = 4 << 30;
const MAX_LOAD_READ: u64 = 2048;
const MAX_DEBUG_INFO_SIZE: u64 = 4 << 20;
/// After this many bytes of debug records, further functions get no lines.
const MAX_LINES_SIZE: u64 = 256 << 20;

struct Function {
    source: Source,
    lines: Vec<Line>,
    /// The id of the process that compiled it, unless that one began the file.
    other_writer: Option<u32>,
}

/// A function at one address.
#[derive(Clone)]
struct Placed {
    function: Rc<Function>,
    start: u64,
    written: RangeInclusive<u64>,
    replaced_another: bool,
}

#[derive(Clone, Copy)]
struct Format {
    /// How far the times are ahead of the kernel's, if rtrace can use them.
    clock_offset: Option<i64>,
    pid: u32,
    is_v8: bool,
}

/// The file, followed by what was still in its writer's buffer when rtrace last looked.
struct Contents {
    mapped: Arc<MappedFile>,
    buffers: Option<StdioBuffers>,
    flushed: u64,
    tail: Vec<u8>,
    checked: u64,
}

impl Contents {
    fn file(&self) -> Option<&File> {
        self.mapped.keep_open()
    }

    /// Whether the first `size` bytes had been written, looking again if they may have been by `time`.
    fn reaches(&mut self, size: u64, time: u64) -> bool {
        let known = |contents: &Self| {
            contents
                .flushed
                .saturating_add(contents.tail.len() as u64)
                .min(MAX_FILE_SIZE)
        };
        if size > known(self)
            && time > self.checked
            && let Some(file) = self.mapped.keep_open()
        {
            self.checked = now();
            let live = self.buffers.as_mut().and_then(|buffers| buffers.tail(file));
            (self.flushed, self.tail) = live
                .unwrap_or_else(|| (file.metadata().map_or(0, |found| found.len()), Vec::new()));
            if self.flushed > MAX_FILE_SIZE {
                Unreadable::LongerThan(MAX_FILE_SIZE).report(&self.mapped.path);
            }
        }
        size <= known(self)
    }

    fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let in_file = self.flushed.saturating_sub(offset).min(size);
        let mut bytes = read_at(self.file()?, offset, in_file)?;
        let tail = self
            .tail
            .get(offset.saturating_sub(self.flushed) as usize..)?;
        bytes.extend(tail.get(..(size - in_file) as usize)?);
        Some(bytes)
    }
}

pub(super) struct JitDump {
    contents: Contents,
    clock_offset: Option<i64>,
    format: Option<Format>,
    /// The offset of the next record, and a time before which it does not apply.
    next: u64,
    next_time: u64,
    /// A function's lines come before the function, with its address.
    pending_lines: Option<Vec<u8>>,
    lines_size: u64,
    functions: RangeMap<Placed>,
}

impl JitDump {
    pub(super) fn new(
        mapped: Arc<MappedFile>,
        buffers: Option<StdioBuffers>,
        clock_offset: Option<i64>,
    ) -> Self {
        Self {
            contents: Contents {
                mapped,
                buffers,
                flushed: 0,
                tail: Vec::new(),
                checked: 0,
            },
            clock_offset,
            format: None,
            next: 0,
            next_time: 0,
            pending_lines: None,
            lines_size: 0,
            functions: RangeMap::default(),
        }
    }

    /// Also gives the id of the process that wrote it, unless that one began the file.
    pub(super) fn describe(
        &mut self,
        address: u64,
        time: u64,
    ) -> Option<(Description, Option<u32>)> {
        while self.apply_next(time).is_some() {}
        let placed = self.functions.get(address)?;
        let (start, function) = (placed.start, &placed.function);
        let mut source = function.source.clone();
        if let Some(line) = function.lines[..function
            .lines
            .partition_point(|line| line.offset <= address - start)]
            .last()
        {
            (source.file, source.line) = (Some(line.file.clone()), Some(line.number));
        }
        let description = Description {
            source,
            written: placed.written.clone(),
            replaced_another: placed.replaced_another,
        };
        Some((description, function.other_writer))
    }

    fn read_format(&mut self, time: u64) -> Option<Format> {
        self.contents
            .reaches(FILE_HEADER_SIZE, time)
            .then_some(())?;
        let header = self.contents.read(0, FILE_HEADER_SIZE)?;
        let [magic, _version, size, _machine, padding, pid]: [u32; 6] = value_at(&header, 0)?;
        (magic == MAGIC).then_some(())?;
        self.next = size.into();
        let has_times = value_at::<u64>(&header, FLAGS_OFFSET)? & FLAG_ARCH_TIMESTAMP == 0;
        self.format = Some(Format {
            clock_offset: self.clock_offset.filter(|_| has_times),
            pid,
            is_v8: padding == V8_PADDING,
        });
        self.format
    }

    /// `None` if the next record is later than `time`, incomplete or malformed.
    fn apply_next(&mut self, time: u64) -> Option<()> {
        let format = self.format.or_else(|| self.read_format(time))?;
        let body_offset = self.next + RECORD_HEADER_SIZE;
        (self.next_time <= time && self.contents.reaches(body_offset, time)).then_some(())?;
        let header = self.contents.read(self.next, RECORD_HEADER_SIZE)?;
        let [kind, size]: [u32; 2] = value_at(&header, 0)?;
        let stated: u64 = value_at(&header, size_of::<[u32; 2]>())?;
        let exact = format
            .clock_offset
            .map(|offset| stated.saturating_sub_signed(offset));
        if let Some(written) = exact.filter(|&written| written > time) {
            // The buffer may have been read in the middle of a write, so only a flushed time is kept.
            if body_offset <= self.contents.flushed {
                self.next_time = written;
            }
            return None;
        }
        let body_size = u64::from(size).checked_sub(RECORD_HEADER_SIZE)?;
        self.contents
            .reaches(body_offset + body_size, time)
            .then_some(())?;
        let body = |limit: u64| self.contents.read(body_offset, body_size.min(limit));
        let written = exact.map_or(0..=self.contents.checked, |exact| exact..=exact);
        match kind {
            CODE_LOAD => self.load(&body(MAX_LOAD_READ)?, format, written),
            CODE_MOVE => self.relocate(&body(MAX_LOAD_READ)?, written),
            DEBUG_INFO if body_size <= MAX_DEBUG_INFO_SIZE && self.lines_size < MAX_LINES_SIZE => {
                self.pending_lines = Some(body(body_size)?);
                self.lines_size += body_size;
                None
            }
            _ => None,
        };
        self.next = body_offset + body_size;
        Some(())
    }

    fn load(&mut self, body: &[u8], format: Format, written: RangeInclusive<u64>) -> Option<()> {
        let [_ids, _mapping, start, size, _index]: [u64; 5] = value_at(body, 0)?;
        let name = &body[NAME_OFFSET..];
        let name = split_at_nul(name).map_or(name, |(name, _)| name);
        let source = super::describe(name);
        let record = self
            .pending_lines
            .take_if(|record| value_at(record, 0) == Some(start));
        let lines = record.and_then(|record| {
            if format.is_v8 {
                lines::of_v8(&record, name, source.file.as_ref()?)
            } else {
                lines::parse(&record)
            }
        });
        let lines = lines.unwrap_or_default();
        let function = Function {
            source,
            lines,
            // A writer that does not fill in the id leaves it 0.
            other_writer: value_at(body, 0).filter(|&pid| pid != format.pid && pid != 0),
        };
        self.place(Rc::new(function), start, size, written)
    }

    fn relocate(&mut self, body: &[u8], written: RangeInclusive<u64>) -> Option<()> {
        let [_ids, _mapping, from, to, size]: [u64; 5] = value_at(body, 0)?;
        let function = self.functions.get(from)?.function.clone();
        self.functions.remove(from..from.checked_add(size)?);
        self.place(function, to, size, written)
    }

    fn place(
        &mut self,
        function: Rc<Function>,
        start: u64,
        size: u64,
        written: RangeInclusive<u64>,
    ) -> Option<()> {
        let range = start..start.checked_add(size)?;
        let replaced_another = self.functions.overlaps(&range);
        self.functions.insert(
            range,
            Placed {
                function,
                start,
                written,
                replaced_another,
            },
        );
        Some(())
    }
}

#[cfg(test)]
#[path = "dump_tests.rs"]
mod tests;
