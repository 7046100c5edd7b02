//! Names for code that a process compiled while running, from the files that it writes for perf.

mod clock;
mod description;
mod dump;
mod java;
mod lines;
mod perf_map;
mod unflushed;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::files::{MappedFile, Root};
use super::frame::{Source, text};
use super::ranges::RangeMap;
pub(super) use clock::clock_offset;
use description::{Certainty, Description};
use dump::JitDump;
pub(super) use java::Jvms;
use perf_map::PerfMap;
pub(super) use unflushed::StdioBuffers;

/// What is known of a frame of compiled code.
#[derive(Default)]
pub(super) struct Name {
    pub source: Source,
    /// Other code may have been at the address when the stack was taken.
    pub is_guess: bool,
    /// As in [`crate::wire::frames::Frame`].
    pub late_id: u32,
}

/// A file that a process writes, or that an ancestor wrote.
struct Shared<T> {
    file: Rc<RefCell<T>>,
    /// When the process's code parted from that of the file's first writer, if it has.
    forked: Option<u64>,
}

impl<T> Shared<T> {
    fn own(file: T) -> Self {
        Self {
            file: Rc::new(RefCell::new(file)),
            forked: None,
        }
    }

    fn for_child(&self, forked: u64) -> Self {
        Self {
            file: self.file.clone(),
            forked: self.forked.or(Some(forked)),
        }
    }
}

#[derive(Clone, Default)]
struct CodeMemory {
    /// The memory that has been executable, and has not been replaced since.
    in_use: RangeMap<()>,
    /// When new memory last took the place of such code.
    renewed: RangeMap<u64>,
}

/// A forked child runs its parent's code, so it shares its parent's files until it has its own.
pub(super) struct Jit {
    inner_pid: u32,
    dump: Option<Shared<JitDump>>,
    map: Shared<PerfMap>,
    inherited_map: Option<Shared<PerfMap>>,
    /// A child shares this with its parent until either changes it.
    memory: Rc<CodeMemory>,
    is_jvm: bool,
    /// A child that a JVM forks only to start a program has not, and writes no map.
    has_loaded_jvm: bool,
    /// That of [`clock_offset`], as the process last mapped a jitdump.
    pub clock_offset: Option<i64>,
}

impl Jit {
    pub(super) fn new(inner_pid: u32, started: u64, parent: Option<&Self>) -> Self {
        Self {
            inner_pid,
            dump: parent.and_then(|parent| Some(parent.dump.as_ref()?.for_child(started))),
            map: Shared::own(PerfMap::new(inner_pid, started)),
            inherited_map: parent.map(|parent| parent.map.for_child(started)),
            memory: parent
                .map(|parent| parent.memory.clone())
                .unwrap_or_default(),
            is_jvm: parent.is_some_and(|parent| parent.is_jvm),
            has_loaded_jvm: false,
            clock_offset: None,
        }
    }

    pub(super) fn set_dump(&mut self, file: Arc<MappedFile>, buffers: Option<StdioBuffers>) {
        self.dump = Some(Shared::own(JitDump::new(file, buffers, self.clock_offset)));
    }

    pub(super) fn note_code(&mut self, range: Range<u64>) {
        Rc::make_mut(&mut self.memory).in_use.insert(range, ());
    }

    /// `range` was mapped anew at `time`, so what was said before of any code there is no longer true.
    pub(super) fn forget(&mut self, range: Range<u64>, time: u64) {
        if self.memory.in_use.overlaps(&range) {
            let memory = Rc::make_mut(&mut self.memory);
            memory.in_use.remove(range.clone());
            memory.renewed.insert(range, time);
        }
    }

    pub(super) fn note_jvm(&mut self) {
        (self.is_jvm, self.has_loaded_jvm) = (true, true);
    }

    fn map_of_jvm(&self) -> Option<&Rc<RefCell<PerfMap>>> {
        self.has_loaded_jvm.then_some(&self.map.file)
    }

    /// What was at `address` at `time`.
    pub(super) fn name(&self, address: u64, time: u64, root: Option<&Root>) -> Option<Name> {
        let renewed = self.memory.renewed.get(address).copied();
        // What a parent describes after the fork is not in its child.
        let judge = |described: Description, forked: Option<u64>| {
            let certainty = described.certainty(forked.unwrap_or(time), renewed)?;
            Some(Name {
                source: described.source,
                is_guess: certainty == Certainty::Guess,
                late_id: 0,
            })
        };
        let dumped = self.dump.as_ref().and_then(|shared| {
            let mut dump = shared.file.borrow_mut();
            let (described, writer) = dump.describe(address, time)?;
            // A child may go on writing to its parent's file.
            match writer {
                None => judge(described, shared.forked),
                Some(pid) => judge(described, None).filter(|_| pid == self.inner_pid),
            }
        });
        let mapped = |shared: &Shared<PerfMap>| {
            let mut name = judge(
                shared.file.borrow_mut().describe(address, time, root)?,
                shared.forked,
            )?;
            name.is_guess |= self.is_jvm
                && !name
                    .source
                    .function
                    .as_deref()
                    .is_some_and(outlasts_methods);
            Some(name)
        };
        dumped.or_else(|| {
            std::iter::once(&self.map)
                .chain(&self.inherited_map)
                .find_map(mapped)
        })
    }
}

/// A JVM's perf map lists its code at one moment, and a method's address may have held another
/// method before or since. The interpreter and these stubs are made at start-up, and never freed.
fn outlasts_methods(name: &str) -> bool {
    name == "Interpreter" || name.starts_with("StubRoutines")
}

/// V8 writes `JS:~name file:line:column`, with the place where the function begins. Any other
/// name stays whole.
fn describe(name: &[u8]) -> Source {
    let name = String::from_utf8_lossy(name);
    let v8 = || {
        let (tag, rest) = name.split_once(':')?;
        [
            "JS",
            "LazyCompile",
            "Function",
            "Script",
            "Eval",
            "InterpretedFunction",
        ]
        .contains(&tag)
        .then_some(())?;
        let rest = rest.trim_start_matches(['~', '^', '+', '*']);
        // Both a function's name ("get size") and a path may hold spaces.
        let space = [" /", " file:", " node:"]
            .iter()
            .filter_map(|start| rest.find(start))
            .min()
            .or_else(|| rest.rfind(' '))?;
        let mut place = rest[space + 1..].rsplitn(3, ':');
        let (_column, line) = (
            place.next()?.parse::<u32>().ok()?,
            place.next()?.parse().ok()?,
        );
        let function = if space == 0 {
            "<anonymous>"
        } else {
            &rest[..space]
        };
        Some(Source {
            function: Some(text(function)),
            file: Some(text(place.next()?)),
            line: Some(line),
        })
    };
    v8().unwrap_or_else(|| Source {
        function: Some(text(&name)),
        ..Source::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_v8_are_taken_apart() {
        for (name, function, place) in [
            ("JS:~load /app/a.js:3:14", "load", Some(("/app/a.js", 3))),
            (
                "JS:*get size /my app/a.js:7:1",
                "get size",
                Some(("/my app/a.js", 7)),
            ),
            ("JS:^ node:fs:570:18", "<anonymous>", Some(("node:fs", 570))),
            ("Builtin:JSEntry", "Builtin:JSEntry", None),
            ("void a.B.run(int)", "void a.B.run(int)", None),
        ] {
            let source = describe(name.as_bytes());
            assert_eq!(
                (
                    source.function.as_deref(),
                    source.file.as_deref().zip(source.line)
                ),
                (Some(function), place)
            );
        }
    }
}
