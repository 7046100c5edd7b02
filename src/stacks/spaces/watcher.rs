//! Turns each reported change into updates for the reader, while the process that made the
//! change is still there to be looked at.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use libbpf_rs::MapHandle;
use rustc_hash::FxHashMap;

use super::holder::{Holder, Mapping};
use super::proc_maps::{self, Backing, Listed};
use super::pythons::Pythons;
use super::samples::{self, Samples};
use super::vdso::Vdsos;
use super::{Region, Step, Update};
use crate::capture::clock::now;
use crate::stacks::files::{MappedFile, RootId, SharedRoot};
use crate::stacks::jit::clock_offset;
use crate::stacks::python::Interpreter;
use crate::stacks::records::{SpaceChange, change_kind};
use crate::wire::split_pod;

/// The watcher pauses while this many updates wait for the reader. If its ring then fills, BPF asks
/// for each process that lost a change to be read from /proc again.
const MAX_BACKLOG: usize = 1 << 20;
/// The most sets of samples that are kept, for all processes together. Each takes 4 KiB.
const MAX_SAMPLED: usize = 1 << 14;
const BACKLOG_PAUSE: Duration = Duration::from_millis(10);
/// For this long, BPF's report that a file has no lease is taken to be still true.
const LEASE_REPORT_LIFETIME_NS: u64 = 20_000_000;

#[derive(Default)]
struct Watched {
    born: u64,
    root_id: Option<RootId>,
    root: SharedRoot,
    interpreter: Option<Interpreter>,
}

pub(in crate::stacks) struct Watcher {
    updates: Sender<Update>,
    backlog: Arc<()>,
    sampled: Arc<()>,
    processes: FxHashMap<u32, Watched>,
    holder: Holder,
    pythons: Pythons,
    vdsos: Vdsos,
    /// Nobody can have a write lease on these files, because rtrace has them mapped.
    own_files: Vec<(u64, PathBuf)>,
}

fn task_directory(change: &SpaceChange) -> PathBuf {
    format!("/proc/{}", change.tid).into()
}

impl Watcher {
    pub(in crate::stacks) fn new(updates: Sender<Update>, interpreters: Option<MapHandle>) -> Self {
        Self {
            updates,
            backlog: Arc::default(),
            sampled: Arc::default(),
            processes: FxHashMap::default(),
            holder: Holder::default(),
            pythons: Pythons::new(interpreters),
            vdsos: Vdsos::default(),
            own_files: proc_maps::own_files(),
        }
    }

    /// Takes a record from BPF's ring of changes.
    pub(in crate::stacks) fn handle(&mut self, record: &[u8]) {
        let Some((change, rest)) = split_pod::<SpaceChange>(record) else {
            return;
        };
        if change.kind == change_kind::SAMPLES {
            self.send_samples(&change, change.start..change.end, rest);
            self.send(&change, Step::ChangeComplete);
        } else {
            let names = rest.rsplit(|&byte| byte == 0).map(OsStr::from_bytes);
            let path: PathBuf = std::iter::once(OsStr::new("/")).chain(names).collect();
            self.follow(&change, &path, None);
        }
    }

    pub(super) fn interpreter(&self, process: u32) -> Option<&Interpreter> {
        self.processes.get(&process)?.interpreter.as_ref()
    }

    /// Takes from /proc the code that `is_wanted`.
    pub(super) fn look_at(
        &mut self,
        change: &SpaceChange,
        is_wanted: impl FnMut(&(Range<u64>, Backing)) -> bool,
    ) {
        self.map_listed(change, None, is_wanted);
        self.send(change, Step::ChangeComplete);
    }

    /// Takes from /proc the code at `range`, which a stopped thread has just made executable.
    pub(super) fn look_at_protected(&mut self, change: &SpaceChange, range: Range<u64>) {
        self.map_listed(change, Some(range), |_| true);
        self.send(change, Step::ChangeComplete);
    }

    /// Samples the memory that a stopped thread has just moved over other memory.
    pub(super) fn sample(&mut self, change: &SpaceChange) {
        self.sample_range(change, change.start..change.end);
        self.send(change, Step::ChangeComplete);
    }

    /// `path` and `descriptor` are those of a mapped file, as in `Mapping`.
    pub(super) fn follow(&mut self, change: &SpaceChange, path: &Path, descriptor: Option<&Path>) {
        let range = change.start..change.end;
        match change.kind {
            change_kind::END => return self.end(change),
            change_kind::ADOPT | change_kind::FORK | change_kind::EXEC => self.begin(change),
            _ => self.follow_root(change),
        }
        match change.kind {
            change_kind::ADOPT => self.map_listed(change, None, |_| true),
            change_kind::MAP_FILE if proc_maps::is_anonymous(path) => {
                self.send_mapping(change, range, None)
            }
            change_kind::MAP_FILE => self.map_reported_file(change, path, descriptor),
            change_kind::MAP_ANONYMOUS => self.send_mapping(change, range, None),
            change_kind::REMAP => self.send(
                change,
                Step::Remap {
                    from: change.offset,
                    to: range,
                },
            ),
            change_kind::MAP_VDSO_64 => self.map_vdso(change, range, true),
            change_kind::RENEW => self.send(change, Step::Renew(range)),
            change_kind::MAP_VDSO_32 => self.map_vdso(change, range, false),
            _ => {}
        }
        self.send(change, Step::ChangeComplete);
    }

    fn send(&self, change: &SpaceChange, step: Step) {
        while Arc::strong_count(&self.backlog) > MAX_BACKLOG {
            std::thread::sleep(BACKLOG_PAUSE);
        }
        // The reader has gone only when rtrace is ending.
        let _ = self.updates.send(Update {
            time: change.time,
            process: change.process,
            step,
            _backlog: self.backlog.clone(),
        });
    }

    fn begin(&mut self, change: &SpaceChange) {
        let parent = (change.kind == change_kind::FORK).then_some(change.parent);
        let before = self.processes.get(&parent.unwrap_or(change.process));
        let (root_id, root) = before
            .map(|before| (before.root_id, before.root.clone()))
            .unwrap_or_default();
        // A space that is read from /proc again keeps its Python, even if the process has gone.
        let inherited = before.filter(|before| parent.is_some() || before.born == change.born);
        let interpreter = inherited.and_then(|before| before.interpreter.clone());
        let watched = Watched {
            born: change.born,
            root_id,
            root: root.clone(),
            interpreter: None,
        };
        if let Some(replaced) = self
            .processes
            .insert(change.process, watched)
            .filter(|replaced| replaced.born != change.born)
        {
            self.forget_interpreter(change.process, &replaced);
        }
        self.send(
            change,
            Step::Begin {
                parent,
                pid: change.pid,
                inner_pid: change.inner_pid,
                started: change.started,
            },
        );
        self.send(change, Step::Root(root));
        self.follow_root(change);
        if let Some(interpreter) = interpreter {
            self.set_interpreter(change, interpreter);
        }
    }

    fn end(&mut self, change: &SpaceChange) {
        if let Some(ended) = self.processes.remove(&change.process) {
            self.forget_interpreter(change.process, &ended);
        }
        self.send(change, Step::End);
    }

    fn forget_interpreter(&self, process: u32, ended: &Watched) {
        if ended.interpreter.is_some() {
            self.pythons.withdraw(process, ended.born);
        }
    }

    /// If the new root is already out of reach, the old one stays, since it may hold the same files.
    fn follow_root(&mut self, change: &SpaceChange) {
        let watched = self.processes.entry(change.process).or_default();
        if watched.root_id == Some(change.root) {
            return;
        }
        let task = task_directory(change);
        let step = match self.holder.root(&task, change.root) {
            Ok(root) => {
                (watched.root_id, watched.root) = (Some(change.root), Some(root.clone()));
                Step::Root(Some(root))
            }
            Err(cause) => Step::unreadable(&task.join("root"), cause),
        };
        self.send(change, step);
    }

    fn root_of(&self, change: &SpaceChange) -> SharedRoot {
        self.processes.get(&change.process)?.root.clone()
    }

    fn map_reported_file(&mut self, change: &SpaceChange, path: &Path, descriptor: Option<&Path>) {
        let range = change.start..change.end;
        let (task, root) = (task_directory(change), self.root_of(change));
        let mapping = Mapping {
            task: &task,
            root: root.as_ref(),
            range: &range,
            path,
            time: change.time,
            descriptor,
        };
        let file = self.holder.reported_file(&mapping, change.file);
        // No loader opens a program for writing. The target may be about to lease such a file.
        if change.is_writable == 0 {
            let is_old = now().saturating_sub(change.time) > LEASE_REPORT_LIFETIME_NS;
            let may_be_leased = change.has_had_locks != 0 || is_old;
            self.look_for_python(change, &file, range.start, change.offset, may_be_leased);
        }
        self.send_mapping(change, range, Some((file, change.offset)));
    }

    /// Reads from /proc mappings that were not reported. `protected` is the range of an `mprotect`.
    /// Only that range is read then, and it is sampled, since the process may have written to it.
    fn map_listed(
        &mut self,
        change: &SpaceChange,
        protected: Option<Range<u64>>,
        is_wanted: impl FnMut(&(Range<u64>, Backing)) -> bool,
    ) {
        let task = task_directory(change);
        let maps = match proc_maps::read(&task, change.first_stack) {
            Ok(maps) => maps,
            Err(cause) => return self.send(change, Step::unreadable(&task.join("maps"), cause)),
        };
        let neighbours = LazyCell::new(|| {
            let program = fs::read_link(task.join("exe")).unwrap_or_default();
            proc_maps::files_around(&maps, proc_maps::shown_path(program.as_os_str().as_bytes()))
        });
        let limits = protected.clone().unwrap_or(0..u64::MAX);
        for (whole, backing) in proc_maps::executable_ranges(&maps).filter(is_wanted) {
            let range = whole.start.max(limits.start)..whole.end.min(limits.end);
            if range.is_empty() {
                continue;
            }
            let mut is_sampled = protected.is_some();
            match backing {
                Backing::Anonymous => {
                    self.send_mapping(change, range.clone(), None);
                    if !is_sampled && let Some((place, listed)) = neighbours.get(&whole.start) {
                        let original = Step::Original {
                            range: range.clone(),
                            file: self.hold_listed(change, place, listed),
                            start: place.start,
                            offset: listed.offset,
                        };
                        self.send(change, original);
                        is_sampled = true;
                    }
                }
                Backing::Vdso => {
                    self.map_vdso(change, whole.clone(), whole.start > u32::MAX.into())
                }
                Backing::File(listed) => {
                    let file = self.hold_listed(change, &whole, &listed);
                    let is_own = self
                        .own_files
                        .contains(&(listed.inode, listed.path.to_owned()));
                    self.look_for_python(change, &file, whole.start, listed.offset, !is_own);
                    let offset = listed.offset.wrapping_add(range.start - whole.start);
                    self.send_mapping(change, range.clone(), Some((file, offset)));
                }
            }
            if is_sampled {
                self.sample_range(change, range);
            }
        }
    }

    fn hold_listed(
        &mut self,
        change: &SpaceChange,
        range: &Range<u64>,
        listed: &Listed,
    ) -> Arc<MappedFile> {
        let (task, root) = (task_directory(change), self.root_of(change));
        let mapping = Mapping {
            task: &task,
            root: root.as_ref(),
            range,
            path: &proc_maps::path_in_root(&task, listed.path),
            time: now(),
            descriptor: None,
        };
        self.holder.listed_file(&mapping, listed)
    }

    fn sample_range(&self, change: &SpaceChange, range: Range<u64>) {
        let bytes = samples::read(&task_directory(change), &range);
        self.send_samples(change, range, &bytes);
    }

    /// Code that cannot be checked gets no names.
    fn send_samples(&self, change: &SpaceChange, range: Range<u64>, bytes: &[u8]) {
        if Arc::strong_count(&self.sampled) > MAX_SAMPLED {
            return self.send_mapping(change, range, None);
        }
        self.send(
            change,
            Step::Check(Samples::new(range, bytes, &self.sampled)),
        );
    }

    fn map_vdso(&mut self, change: &SpaceChange, range: Range<u64>, is_64: bool) {
        let file = self.vdsos.get(&task_directory(change), &range, is_64);
        self.send_mapping(change, range, Some((file, 0)));
    }

    fn send_mapping(
        &self,
        change: &SpaceChange,
        range: Range<u64>,
        file: Option<(Arc<MappedFile>, u64)>,
    ) {
        if file
            .as_ref()
            .is_some_and(|(file, _)| MappedFile::is_jitdump(&file.path))
        {
            self.send(change, Step::Clock(clock_offset(&task_directory(change))));
        }
        self.send(change, Step::Map(Region { range, file }));
    }

    /// The code of `file` from `offset` on is mapped at `start`.
    fn look_for_python(
        &mut self,
        change: &SpaceChange,
        file: &Arc<MappedFile>,
        start: u64,
        offset: u64,
        may_be_leased: bool,
    ) {
        match self.pythons.build_in(file, may_be_leased) {
            Ok(Some(build)) => {
                if let Some(interpreter) = Interpreter::new(build, file.clone(), start, offset) {
                    self.set_interpreter(change, interpreter);
                }
            }
            Ok(None) => {}
            Err(report) => self.send(change, report),
        }
    }

    fn set_interpreter(&mut self, change: &SpaceChange, interpreter: Interpreter) {
        if let Err(error) = self
            .pythons
            .publish(change.process, change.born, &interpreter)
        {
            let notice = format!("some processes get no Python frames: {error}");
            self.send(change, Step::Notice(notice));
        }
        let watched = self.processes.entry(change.process).or_default();
        watched.interpreter = Some(interpreter.clone());
        self.send(change, Step::Python(interpreter));
    }
}
