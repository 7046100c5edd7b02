//! The reader's view of each process, as of the record that it has reached.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Region, Step, Update};
use crate::stacks::files::elf::Elf;
use crate::stacks::files::{MappedFile, SharedRoot};
use crate::stacks::frame::text;
use crate::stacks::jit::{Jit, StdioBuffers};
use crate::stacks::native::{Binaries, Binary};
use crate::stacks::python::Interpreter;
use crate::stacks::ranges::RangeMap;

/// How long the reader waits for the watcher, which may be stuck on a slow file system.
const WATCHER_TIMEOUT: Duration = Duration::from_secs(10);

struct FileMapping {
    file: Arc<MappedFile>,
    module: Rc<str>,
    start: u64,
    offset: u64,
    /// The binary, and the address that `start` has in it. It is read when a stack first needs it.
    binary: OnceCell<Option<(Rc<Binary>, u64)>>,
}

impl FileMapping {
    fn is_named(&self, prefixes: &[&str]) -> bool {
        self.module
            .rsplit('/')
            .next()
            .is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    fn exported_address(&self, name: &str) -> Option<u64> {
        let file = self.file.open()?;
        let elf = Elf::parse(&file)?;
        let bias = self
            .start
            .wrapping_sub(elf.segments.code_address(self.offset)?);
        Some(elf.symbols(".dynsym")?.address_of(name)?.wrapping_add(bias))
    }
}

/// What is at an address of executable memory.
pub(in crate::stacks) enum Code<'a> {
    /// `address` is in the binary's own numbering, which its symbols use.
    Binary {
        module: &'a str,
        binary: &'a Binary,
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
    /// A child shares this with its parent until either changes it. `None` is anonymous memory.
    mappings: Rc<RangeMap<Option<Rc<FileMapping>>>>,
    libc: Option<Rc<FileMapping>>,
}

impl Process {
    pub(in crate::stacks) fn has_code_at(&self, address: u64) -> bool {
        self.mappings.get(address).is_some()
    }

    pub(in crate::stacks) fn code_at(
        &self,
        address: u64,
        binaries: &mut Binaries,
    ) -> Option<Code<'_>> {
        let Some(mapping) = self.mappings.get(address)? else {
            return Some(Code::Anonymous);
        };
        let binary = mapping.binary.get_or_init(|| {
            let binary = binaries.get(&mapping.file, self.root.as_deref())?;
            binary
                .segments
                .code_address(mapping.offset)
                .map(|start| (binary, start))
        });
        let (module, within) = (&*mapping.module, address - mapping.start);
        Some(match binary {
            Some((binary, start)) => {
                let address = start.wrapping_add(within);
                binary.prepare_site(address, self.root.as_deref());
                Code::Binary {
                    module,
                    binary,
                    address,
                }
            }
            None => Code::Unreadable {
                module,
                offset: mapping.offset.wrapping_add(within),
            },
        })
    }

    fn map(&mut self, Region { range, file }: Region) {
        let mapping = file.map(|(file, offset)| {
            let module = text(&file.path.to_string_lossy());
            Rc::new(FileMapping {
                file,
                module,
                start: range.start,
                offset,
                binary: OnceCell::new(),
            })
        });
        if let Some(mapping) = &mapping {
            self.is_node |= mapping.is_named(&["node", "libnode."]);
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
        Rc::make_mut(&mut self.mappings).insert(range, mapping);
    }
}

pub(in crate::stacks) struct Processes {
    updates: Receiver<Update>,
    /// An update that has been received, but is later than the reader's place in the stream.
    next_update: Option<Update>,
    /// The watcher has not been heard from since the reader last gave up on it.
    is_stalled: bool,
    by_id: FxHashMap<u32, Process>,
    pub notices: Vec<String>,
}

impl Processes {
    pub(in crate::stacks) fn new(updates: Receiver<Update>) -> Self {
        Self {
            updates,
            next_update: None,
            is_stalled: false,
            by_id: FxHashMap::default(),
            notices: Vec::new(),
        }
    }

    /// Applies the changes up to `time` that have arrived.
    pub(in crate::stacks) fn advance(&mut self, time: u64) {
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
        self.by_id.get(&id)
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
                if region.file.is_none() {
                    process.jit.note_code(region.range.clone());
                }
                process.map(region);
            }
            (Step::Clock(offset), Some(process)) => process.jit.clock_offset = offset,
            (Step::Renew(range), Some(process)) => process.jit.forget(range, time),
            (Step::Python(interpreter), Some(process)) => process.interpreter = Some(interpreter),
            (Step::ChangeComplete, Some(process)) => process.changed = process.changed.max(time),
            (_, None) => {}
        }
    }
}
