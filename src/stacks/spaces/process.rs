//! The reader's view of each process, as of the record that it has reached.

use std::ops::Range;
use std::rc::Rc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::mappings::{FileMapping, Mappings, Origin};
use super::{Region, Step, Update};
use crate::stacks::files::{MappedFile, SharedRoot, Unreadable};
use crate::stacks::jit::{Jit, StdioBuffers};
use crate::stacks::native::{Binaries, Binary};
use crate::stacks::python::Interpreter;

/// How long the reader waits for the watcher, which may be stuck on a slow file system.
const WATCHER_TIMEOUT: Duration = Duration::from_secs(10);

/// What is at an address of executable memory.
pub(in crate::stacks) enum Code<'a> {
    /// `address` is in the binary's own numbering, which its symbols use.
    Binary {
        module: &'a str,
        binary: &'a Binary,
        file: &'a MappedFile,
        address: u64,
    },
    /// A file that is gone, changed or not ELF.
    Unreadable {
        module: &'a str,
        offset: u64,
    },
    Anonymous,
}

pub(in crate::stacks) struct Process {
    pub root: SharedRoot,
    pub jit: Jit,
    pub interpreter: Option<Interpreter>,
    pub is_node: bool,
    pub pid: u32,
    changed: u64,
    /// The time of the record that the reader has reached.
    time: u64,
    /// A child shares this with its parent until either changes it.
    mappings: Rc<Mappings>,
    libc: Option<Rc<FileMapping>>,
}

/// Whether `module` is Node itself, under a name such as `node-22` or `libnode.so.108`.
fn is_node(module: &str) -> bool {
    let name = module.rsplit('/').next().unwrap_or(module);
    let unversioned = name.trim_end_matches(|letter| matches!(letter, '0'..='9' | '.' | '-' | '_'));
    matches!(unversioned, "node" | "nodejs" | "libnode.so")
}

impl Process {
    /// Whether V8 made `code`, or has it built in. An addon or a library is not V8's.
    pub(in crate::stacks) fn is_of_v8(&self, code: Option<&Code>) -> bool {
        match code {
            Some(Code::Binary { module, .. } | Code::Unreadable { module, .. }) => is_node(module),
            _ => self.is_node,
        }
    }

    pub(in crate::stacks) fn has_code_at(&self, address: u64) -> bool {
        self.mappings.contains(address)
    }

    pub(in crate::stacks) fn code_at(
        &self,
        address: u64,
        binaries: &mut Binaries,
    ) -> Option<Code<'_>> {
        let root = self.root.as_deref();
        let mapping = match self.mappings.origin(address, binaries, root)? {
            Origin::Anonymous => return Some(Code::Anonymous),
            Origin::Unreadable(mapping) => mapping,
            Origin::Binary(mapping, ..) if mapping.file.was_written_by(self.time) => {
                Unreadable::Gone.report(&mapping.file.path);
                mapping
            }
            Origin::Binary(mapping, binary, address) => {
                let binary = binaries.latest(binary, &mapping.file, root);
                binary.prepare_site(address, root);
                return Some(Code::Binary {
                    module: &mapping.module,
                    binary,
                    file: &mapping.file,
                    address,
                });
            }
        };
        Some(Code::Unreadable {
            module: &mapping.module,
            offset: mapping.offset_of(address),
        })
    }

    fn map(&mut self, Region { range, file }: Region) {
        let mapping = file.map(|(file, offset)| FileMapping::new(file, range.start, offset));
        if let Some(mapping) = &mapping {
            self.is_node |= is_node(&mapping.module);
            if mapping.is_named(&["libjvm.so"]) {
                self.jit.note_jvm();
            }
            if mapping.is_named(&["libc.so", "libc-"]) {
                self.libc = Some(mapping.clone());
            } else if MappedFile::is_jitdump(&mapping.file.path) {
                let streams = self
                    .libc
                    .as_ref()
                    .and_then(|libc| libc.exported_address("_IO_list_all"));
                self.jit.set_dump(
                    mapping.file.clone(),
                    streams.map(|list| StdioBuffers::new(self.pid, list)),
                );
            }
        }
        self.own_mappings().map(range, mapping);
    }

    /// A JIT's names go by address, so they are not those of the code that has moved there.
    fn remap(&mut self, from: u64, to: Range<u64>, time: u64) {
        if from != to.start {
            self.jit.forget(to.clone(), time);
        }
        if self.has_code_at(from) {
            self.jit.note_code(to.clone());
        }
        self.own_mappings().remap(from, to);
    }

    fn own_mappings(&mut self) -> &mut Mappings {
        Rc::make_mut(&mut self.mappings)
    }
}

pub(in crate::stacks) struct Processes {
    updates: Receiver<Update>,
    /// An update that has been received, but is later than the reader's place in the stream.
    next_update: Option<Update>,
    /// The watcher has not been heard from since the reader last gave up on it.
    is_stalled: bool,
    /// The time of the record that the reader has reached.
    time: u64,
    by_id: FxHashMap<u32, Process>,
    pub notices: Vec<String>,
}

impl Processes {
    pub(in crate::stacks) fn new(updates: Receiver<Update>) -> Self {
        Self {
            updates,
            next_update: None,
            is_stalled: false,
            time: 0,
            by_id: FxHashMap::default(),
            notices: Vec::new(),
        }
    }

    /// Applies the changes up to `time` that have arrived.
    pub(in crate::stacks) fn advance(&mut self, time: u64) {
        self.time = time;
        while let Some(update) = self
            .next_update
            .take()
            .or_else(|| self.updates.try_recv().ok())
        {
            if update.time > time {
                self.next_update = Some(update);
                break;
            }
            self.apply(update);
        }
    }

    /// The process as it was after its change at `changed`, waiting for the watcher if need be.
    pub(in crate::stacks) fn as_of(&mut self, id: u32, changed: u64) -> Option<&Process> {
        while self
            .by_id
            .get(&id)
            .is_none_or(|process| process.changed < changed)
        {
            let timeout = if self.is_stalled {
                Duration::ZERO
            } else {
                WATCHER_TIMEOUT
            };
            let update = self
                .next_update
                .take()
                .or_else(|| self.updates.recv_timeout(timeout).ok());
            self.is_stalled = update.is_none();
            self.apply(update?);
        }
        let process = self.by_id.get_mut(&id)?;
        process.time = self.time;
        Some(process)
    }

    /// Lets go of an ended process's files now; its own `End` may have to wait for another record.
    pub(in crate::stacks) fn forget(&mut self, pid: u32) {
        self.by_id.retain(|_, process| process.pid != pid);
    }

    fn apply(
        &mut self,
        Update {
            time,
            process: id,
            step,
            ..
        }: Update,
    ) {
        match (step, self.by_id.get_mut(&id)) {
            (
                Step::Begin {
                    parent,
                    pid,
                    inner_pid,
                    started,
                },
                _,
            ) => {
                let parent = parent.and_then(|parent| self.by_id.get(&parent));
                let process = Process {
                    root: None,
                    jit: Jit::new(inner_pid, started, parent.map(|parent| &parent.jit)),
                    interpreter: None,
                    is_node: false,
                    pid,
                    changed: 0,
                    time,
                    mappings: parent
                        .map(|parent| parent.mappings.clone())
                        .unwrap_or_default(),
                    libc: parent.and_then(|parent| parent.libc.clone()),
                };
                self.by_id.insert(id, process);
            }
            (Step::End, _) => drop(self.by_id.remove(&id)),
            (Step::Notice(notice), _) => self.notices.push(notice),
            (Step::Unreadable(failure), _) => failure.1.report_unless_gone(&failure.0),
            (Step::Root(root), Some(process)) => process.root = root,
            (Step::Map(region), Some(process)) => {
                process.jit.note_code(region.range.clone());
                process.map(region);
            }
            (Step::Clock(offset), Some(process)) => process.jit.clock_offset = offset,
            (Step::Renew(range), Some(process)) => process.jit.forget(range, time),
            (Step::Remap { from, to }, Some(process)) => process.remap(from, to, time),
            (
                Step::Original {
                    range,
                    file,
                    start,
                    offset,
                },
                Some(process),
            ) => {
                let original = FileMapping::new(file, start, offset);
                process.own_mappings().set_original(range, original);
            }
            (Step::Check(samples), Some(process)) => process.own_mappings().check(samples),
            (Step::Python(interpreter), Some(process)) => process.interpreter = Some(interpreter),
            (Step::ChangeComplete, Some(process)) => process.changed = process.changed.max(time),
            (_, None) => {}
        }
    }
}
