//! Acts on each change while the process that made it is still there.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::time::Duration;

use libbpf_rs::{MapCore, MapFlags, MapHandle};
use nix::sys::memfd::{MFdFlags, memfd_create};
use rustc_hash::FxHashMap;

use super::proc_maps::{self, Backing};
use super::{Region, Step, Update};
use crate::stacks::files::{
    FileId, MappedFile, Root, RootId, SharedRoot, open_regular, read_at, value_at,
};
use crate::stacks::jit;
use crate::stacks::python::{Build, Interpreter};
use crate::stacks::records::{SpaceChange, change_kind};
use crate::wire::split_pod;

/// The caches are swept at this size.
const MAX_REMEMBERED: usize = 1 << 14;
/// Past this the ring fills, and BPF has each process that lost a change adopted afresh.
const MAX_BACKLOG: usize = 1 << 20;
const MAX_VDSO_SIZE: u64 = 1 << 20;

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
    /// The BPF map that says how to walk each process's Python frames.
    interpreters: MapHandle,
    processes: FxHashMap<u32, Watched>,
    roots: FxHashMap<RootId, Weak<Root>>,
    files: FxHashMap<(FileId, PathBuf), Weak<MappedFile>>,
    /// For each file examined, the Python in it, if any.
    builds: FxHashMap<FileId, Option<Arc<Build>>>,
    /// By whether it is the one for 64-bit programs.
    vdsos: [Option<Arc<MappedFile>>; 2],
}

fn task_directory(change: &SpaceChange) -> PathBuf {
    format!("/proc/{}", change.tid).into()
}

/// This reaches a file that has been deleted, too. It takes CAP_SYS_ADMIN.
fn open_mapping(change: &SpaceChange, range: &Range<u64>) -> Option<File> {
    open_regular(
        &task_directory(change).join(format!("map_files/{:x}-{:x}", range.start, range.end)),
    )
}

impl Watcher {
    pub(in crate::stacks) fn new(updates: Sender<Update>, interpreters: MapHandle) -> Self {
        let (backlog, processes, roots, files, builds, vdsos) = Default::default();
        Self {
            updates,
            backlog,
            interpreters,
            processes,
            roots,
            files,
            builds,
            vdsos,
        }
    }

    pub(in crate::stacks) fn handle(&mut self, record: &[u8]) {
        let Some((ref change, names)) = split_pod::<SpaceChange>(record) else {
            return;
        };
        let range = change.start..change.end;
        match change.kind {
            change_kind::END => return self.end(change),
            change_kind::ADOPT | change_kind::FORK | change_kind::EXEC => self.begin(change),
            _ => self.follow_root(change),
        }
        match change.kind {
            change_kind::ADOPT => self.adopt(change),
            change_kind::MAP_FILE => {
                let names = names.rsplit(|&byte| byte == 0).map(OsStr::from_bytes);
                let path: PathBuf = std::iter::once(OsStr::new("/")).chain(names).collect();
                let file = self.pin(change, &range, &path);
                self.map_file(change, range, file, change.offset);
            }
            change_kind::MAP_ANONYMOUS => {
                self.send(change, Step::Map(Region { range, file: None }))
            }
            change_kind::MAP_VDSO_64 => self.map_vdso(change, range, true),
            change_kind::MAP_VDSO_32 => self.map_vdso(change, range, false),
            _ => {}
        }
        self.send(change, Step::ChangeComplete);
    }

    fn send(&self, change: &SpaceChange, step: Step) {
        while Arc::strong_count(&self.backlog) > MAX_BACKLOG {
            std::thread::sleep(Duration::from_millis(10));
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
        // A space that is adopted afresh is still the same space, even if /proc no longer shows it.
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

    /// BPF removes the entry too, but this side may have written it since. One that is already a
    /// later space's stays.
    fn forget_interpreter(&self, process: u32, ended: &Watched) {
        let key = process.to_ne_bytes();
        if ended.interpreter.is_some()
            && let Ok(Some(entry)) = self.interpreters.lookup(&key, MapFlags::ANY)
            && value_at(&entry, 0) == Some(ended.born)
        {
            let _ = self.interpreters.delete(&key);
        }
    }

    /// If the new root is already out of reach the old one stays: it may hold the same files.
    fn follow_root(&mut self, change: &SpaceChange) {
        let watched = self.processes.entry(change.process).or_default();
        if watched.root_id == Some(change.root) {
            return;
        }
        let known = self.roots.get(&change.root).and_then(Weak::upgrade);
        let Some(root) =
            known.or_else(|| Root::pin(&task_directory(change), change.root).map(Arc::new))
        else {
            return;
        };
        remember(&mut self.roots, change.root, &root);
        (watched.root_id, watched.root) = (Some(change.root), Some(root.clone()));
        self.send(change, Step::Root(Some(root)));
    }

    fn root_of(&self, change: &SpaceChange) -> Option<&Root> {
        self.processes.get(&change.process)?.root.as_deref()
    }

    fn open_in_root(&self, change: &SpaceChange, path: &Path) -> Option<File> {
        self.root_of(change)?.open(path)
    }

    fn pin(&mut self, change: &SpaceChange, range: &Range<u64>, path: &Path) -> Arc<MappedFile> {
        let key = (change.file, path.to_owned());
        if let Some(held) = self.files.get(&key).and_then(Weak::upgrade) {
            return held;
        }
        // A dump goes on growing, so its size and time say nothing.
        let is_right = |file: &File| jit::is_dump(path) || change.file.describes(file);
        let file = self
            .open_in_root(change, path)
            .filter(is_right)
            .or_else(|| open_mapping(change, range).filter(is_right));
        let file = file.or_else(|| {
            open_regular(&task_directory(change).join("exe"))
                .filter(|exe| change.file.describes(exe))
        });
        self.hold(change, change.file, path, file)
    }

    fn hold(
        &mut self,
        change: &SpaceChange,
        id: FileId,
        path: &Path,
        file: Option<File>,
    ) -> Arc<MappedFile> {
        let key = (id, path.to_owned());
        self.files
            .get(&key)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let mapped = Arc::new(MappedFile::new(id, path, file, self.root_of(change)));
                if mapped.file.is_some() {
                    remember(&mut self.files, key, &mapped);
                }
                mapped
            })
    }

    fn adopt(&mut self, change: &SpaceChange) {
        let Some(maps) = proc_maps::read(&task_directory(change), change.first_stack) else {
            return;
        };
        for (range, backing) in proc_maps::executable_ranges(&maps) {
            match backing {
                Backing::Anonymous => self.send(change, Step::Map(Region { range, file: None })),
                Backing::Vdso => {
                    self.map_vdso(change, range.clone(), range.start > u32::MAX.into())
                }
                Backing::File {
                    path,
                    inode,
                    offset,
                } => {
                    let is_right =
                        |file: &File| file.metadata().is_ok_and(|found| found.ino() == inode);
                    let file = open_mapping(change, &range)
                        .or_else(|| self.open_in_root(change, path).filter(is_right));
                    let id = file
                        .as_ref()
                        .and_then(|file| Some(FileId::of(&file.metadata().ok()?)));
                    let file = self.hold(change, id.unwrap_or_default(), path, file);
                    self.map_file(change, range, file, offset);
                }
            }
        }
    }

    fn map_file(
        &mut self,
        change: &SpaceChange,
        range: Range<u64>,
        file: Arc<MappedFile>,
        offset: u64,
    ) {
        let build = self.python_in(change, &file);
        if let Some(interpreter) =
            build.and_then(|build| Interpreter::new(build, file.clone(), range.start, offset))
        {
            self.set_interpreter(change, interpreter);
        }
        self.send(
            change,
            Step::Map(Region {
                range,
                file: Some((file, offset)),
            }),
        );
    }

    fn python_in(&mut self, change: &SpaceChange, mapped: &MappedFile) -> Option<Arc<Build>> {
        if let Some(known) = self.builds.get(&mapped.id) {
            return known.clone();
        }
        let detected = Build::detect(mapped.file.as_ref()?);
        if let Some(Err(reason)) = detected {
            let notice = format!(
                "no Python frames for {:?}: {reason}; showing its native frames",
                mapped.path
            );
            self.send(change, Step::Notice(notice));
        }
        let build = detected.and_then(Result::ok).map(Arc::new);
        if self.builds.len() >= MAX_REMEMBERED {
            self.builds.clear();
        }
        self.builds.insert(mapped.id, build.clone());
        build
    }

    fn set_interpreter(&mut self, change: &SpaceChange, interpreter: Interpreter) {
        let entry = interpreter.entry(change.born);
        if let Err(error) = self.interpreters.update(
            &change.process.to_ne_bytes(),
            bytemuck::bytes_of(&entry),
            MapFlags::ANY,
        ) {
            self.send(
                change,
                Step::Notice(format!("some processes get no Python frames: {error}")),
            );
        }
        self.processes
            .entry(change.process)
            .or_default()
            .interpreter = Some(interpreter.clone());
        self.send(change, Step::Python(interpreter));
    }

    fn map_vdso(&mut self, change: &SpaceChange, range: Range<u64>, is_64: bool) {
        let known = &mut self.vdsos[usize::from(is_64)];
        if known.is_none() {
            *known = copy_vdso(change, &range).map(Arc::new);
        }
        let file = known.clone().unwrap_or_else(|| {
            Arc::new(MappedFile::new(
                FileId::default(),
                Path::new(VDSO),
                None,
                None,
            ))
        });
        self.send(
            change,
            Step::Map(Region {
                range,
                file: Some((file, 0)),
            }),
        );
    }
}

const VDSO: &str = "[vdso]";

/// The vDSO is a whole ELF file that exists only in memory.
fn copy_vdso(change: &SpaceChange, range: &Range<u64>) -> Option<MappedFile> {
    let memory = File::open(task_directory(change).join("mem")).ok()?;
    let image = read_at(
        &memory,
        range.start,
        range.end.checked_sub(range.start)?.min(MAX_VDSO_SIZE),
    )?;
    let mut file = File::from(memfd_create("vdso", MFdFlags::MFD_CLOEXEC).ok()?);
    file.write_all(&image).ok()?;
    Some(MappedFile::new(
        FileId::of(&file.metadata().ok()?),
        Path::new(VDSO),
        Some(file),
        None,
    ))
}

fn remember<K: Eq + std::hash::Hash, V>(table: &mut FxHashMap<K, Weak<V>>, key: K, value: &Arc<V>) {
    if table.len() >= MAX_REMEMBERED && table.len() == table.capacity() {
        table.retain(|_, held| held.strong_count() > 0);
    }
    table.insert(key, Arc::downgrade(value));
}
