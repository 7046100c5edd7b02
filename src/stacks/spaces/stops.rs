//! Under ptrace, finds the changes that `src/bpf/stacks/spaces.h` would report. The target is stopped
//! while the watcher takes hold of its files, so it cannot remove them first.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::Duration;

use bytemuck::Zeroable;
use nix::time::{ClockId, clock_gettime};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::syscall;
use rustc_hash::{FxHashMap, FxHashSet};

use super::proc_maps::{Origin, path_in_root, shown_path};
use super::{Update, Watcher};
use crate::capture::clock::now;
use crate::stacks::files::{FileId, RootId, page_size};
use crate::stacks::python::Interpreter;
use crate::stacks::records::{SpaceChange, change_kind};
use crate::wire::Head;

/// /proc counts time in these, whatever the kernel's own tick is.
const TICK_NS: u64 = 10_000_000;
/// The first argument with which `ipc` stands for `shmat`.
const IPC_SHMAT: u16 = 21;

enum Role {
    /// Its offset counts units of this many bytes.
    Maps(u64),
    /// Only /proc tells what it has mapped. The old `mmap` of i386 has its arguments in memory.
    MapsIndirectly,
    /// `ipc` stands for `shmat` among other calls, and does not return the address.
    MayAttach,
    Remaps,
    Protects,
    SetsPersonality,
    ChangesRoot,
}

fn role(abi: Abi, nr: i32) -> Option<Role> {
    Some(match syscall(abi, nr)?.name() {
        "mmap" if abi == Abi::I386 => Role::MapsIndirectly,
        "mmap" => Role::Maps(1),
        "mmap2" => Role::Maps(4096),
        "shmat" | "remap_file_pages" => Role::MapsIndirectly,
        "ipc" => Role::MayAttach,
        "mremap" => Role::Remaps,
        "personality" => Role::SetsPersonality,
        "mprotect" | "pkey_mprotect" => Role::Protects,
        "chroot" | "fchroot" | "pivot_root" | "setns" | "unshare" => Role::ChangesRoot,
        _ => return None,
    })
}

pub(in crate::stacks) fn changes_space(abi: Abi, nr: i32) -> bool {
    role(abi, nr).is_some()
}

/// A process that may have mapped code without a stop.
#[derive(Default)]
struct Unseen {
    /// Some of its threads are not traced. Otherwise it could do so only while rtrace attached.
    is_lasting: bool,
    /// The ranges that /proc listed last, each with a hash of what it maps.
    listed: FxHashSet<(Range<u64>, u64)>,
}

pub(in crate::stacks) struct StoppedSpaces {
    watcher: Watcher,
    /// The last change of each process, from which its next takes what stays the same.
    last: FxHashMap<u32, SpaceChange>,
    unseen: FxHashMap<u32, Unseen>,
    hasher: RandomState,
    /// In these processes the kernel may make all readable memory executable.
    reads_imply_exec: FxHashSet<u32>,
}

impl StoppedSpaces {
    pub(in crate::stacks) fn new(updates: Sender<Update>) -> Self {
        Self {
            watcher: Watcher::new(updates, None),
            last: FxHashMap::default(),
            unseen: FxHashMap::default(),
            hasher: RandomState::new(),
            reads_imply_exec: FxHashSet::default(),
        }
    }

    pub(in crate::stacks) fn last_change(&self, pid: u32) -> Option<&SpaceChange> {
        self.last.get(&pid)
    }

    pub(in crate::stacks) fn interpreter(&self, pid: u32) -> Option<&Interpreter> {
        self.watcher.interpreter(pid)
    }

    pub(in crate::stacks) fn start(&mut self, head: &Head, parent: Option<u32>, is_whole: bool) {
        if !is_whole || parent.is_none_or(|parent| self.unseen.contains_key(&parent)) {
            self.unseen.entry(head.pid).or_default().is_lasting = !is_whole;
        }
        self.note_personality(head);
        let mut change = new_space(head);
        // With CLONE_PARENT, or if its maker was killed, the tracer may name another process.
        let is_original = |parent: &u32| {
            let space = self.last.get(parent);
            space.is_some_and(|space| space.first_stack == change.first_stack)
        };
        match parent.filter(is_original) {
            Some(parent) => (change.kind, change.parent) = (change_kind::FORK, parent),
            None => change.started = start_time(head.pid),
        }
        self.report(change);
    }

    pub(in crate::stacks) fn exec(&mut self, head: &Head) {
        if let Some(mut unseen) = self
            .unseen
            .remove(&head.pid)
            .filter(|unseen| unseen.is_lasting)
        {
            unseen.listed.clear();
            self.unseen.insert(head.pid, unseen);
        }
        self.note_personality(head);
        self.report(new_space(head));
    }

    pub(in crate::stacks) fn end(&mut self, head: &Head) {
        if let Some(change) = self.next_change(head, change_kind::END) {
            self.report(change);
            self.last.remove(&head.pid);
            self.unseen.remove(&head.pid);
            self.reads_imply_exec.remove(&head.pid);
        }
    }

    /// Brings the space up to date, if it may have changed without a stop.
    pub(in crate::stacks) fn find_unseen_changes(&mut self, head: &Head) {
        let Some(before) = self.unseen.remove(&head.pid) else {
            return;
        };
        let Some(change) = self.next_change(head, change_kind::ADOPT) else {
            return;
        };
        let mut listed = FxHashSet::default();
        self.watcher.look_at(&change, |(range, backing)| {
            let entry = (range.clone(), self.hasher.hash_one(backing));
            let is_new = !before.listed.contains(&entry);
            listed.insert(entry);
            is_new
        });
        self.last.insert(head.pid, change);
        if before.is_lasting {
            self.unseen.insert(head.pid, Unseen { listed, ..before });
        }
    }

    /// Does the work of `src/bpf/stacks/renewal.h`, but leaves it to the reader to see whether code was there.
    pub(in crate::stacks) fn follow_new_memory(
        &mut self,
        head: &Head,
        (abi, nr, args): (Abi, i32, &[u64; 6]),
        ret: i64,
    ) -> Option<()> {
        (matches!(role(abi, nr)?, Role::Maps(_)) && !(-4095..0).contains(&ret)).then_some(())?;
        let [start, length] =
            [ret as u64, args[1]].map(|word| word & (u64::MAX >> (64 - 8 * abi.word())));
        let mut change = self.next_change(head, change_kind::RENEW)?;
        (change.start, change.end) = (
            start,
            start
                .checked_add(length)?
                .checked_next_multiple_of(page_size())?,
        );
        self.report(change);
        Some(())
    }

    /// Returns `None` if the call changed nothing.
    pub(in crate::stacks) fn follow_call(
        &mut self,
        head: &Head,
        (abi, nr, args): (Abi, i32, &[u64; 6]),
        ret: i64,
    ) -> Option<()> {
        const ERRORS: Range<i64> = -4095..0;
        let role = role(abi, nr).filter(|_| !ERRORS.contains(&ret))?;
        let word = |value: u64| value & (u64::MAX >> (64 - 8 * abi.word()));
        let [address, length, protection, flags, fd, offset] = args.map(word);
        let implied = if self.reads_imply_exec.contains(&head.pid) {
            libc::PROT_READ
        } else {
            0
        };
        let is_code = protection & (libc::PROT_EXEC | implied) as u64 != 0;
        let mut change = self.next_change(head, change_kind::MAP_ANONYMOUS)?;
        let range = |start: u64, length| {
            let end = start.checked_add(length)?;
            Some((start, end.checked_next_multiple_of(page_size())?))
        };
        match role {
            Role::Maps(unit) if is_code => {
                (change.start, change.end) = range(word(ret as u64), length)?;
                if let Some(unseen) = self.unseen.get_mut(&head.pid) {
                    unseen
                        .listed
                        .retain(|(range, _)| !overlaps(range, change.start, change.end));
                }
                change.offset = offset.wrapping_mul(unit);
                if flags & libc::MAP_ANONYMOUS as u64 != 0 {
                    self.report(change);
                } else if self.report_file(change, fd as u32).is_none() {
                    // What was at these addresses before must not lend its names.
                    change.kind = change_kind::ADOPT;
                    self.report(change);
                }
            }
            // `remap_file_pages` returns 0.
            Role::MapsIndirectly if ret == 0 => self.look_at(change, range(address, 1)?),
            Role::MapsIndirectly => self.look_at(change, range(word(ret as u64), 1)?),
            Role::MayAttach if address as u16 == IPC_SHMAT => self.look_at(change, (0, u64::MAX)),
            Role::Remaps => {
                let [_, _, new_length, ..] = args.map(word);
                (change.start, change.end) = range(word(ret as u64), new_length)?;
                (change.kind, change.offset) = (change_kind::REMAP, address);
                self.report(change);
                if flags & libc::MREMAP_FIXED as u64 != 0 {
                    change.time = now();
                    self.watcher.sample(&change);
                    self.last.insert(change.process, change);
                }
            }
            Role::Protects if is_code => {
                let (start, end) = range(address, length)?;
                self.watcher.look_at_protected(&change, start..end);
                self.last.insert(change.process, change);
            }
            Role::SetsPersonality => self.note_personality(head),
            Role::ChangesRoot => {
                change.kind = change_kind::ROOT;
                change.root = RootId::of_task(&directory(head.tid)).ok()?;
                self.report(change);
            }
            Role::Maps(_) | Role::MayAttach | Role::Protects => return None,
        }
        Some(())
    }

    /// Each thread has its own personality, so a process stays noted until it ends.
    fn note_personality(&mut self, head: &Head) {
        let text = fs::read_to_string(directory(head.tid).join("personality")).unwrap_or_default();
        if i32::from_str_radix(text.trim(), 16)
            .is_ok_and(|bits| bits & libc::READ_IMPLIES_EXEC != 0)
        {
            self.reads_imply_exec.insert(head.pid);
        }
    }

    fn next_change(&self, head: &Head, kind: u32) -> Option<SpaceChange> {
        Some(SpaceChange {
            time: now(),
            kind,
            tid: head.tid,
            ..*self.last.get(&head.pid)?
        })
    }

    fn report(&mut self, change: SpaceChange) {
        self.watcher.follow(&change, Path::new(""), None);
        self.last.insert(change.process, change);
    }

    fn look_at(&mut self, change: SpaceChange, (start, end): (u64, u64)) {
        self.watcher
            .look_at(&change, |(range, _)| overlaps(range, start, end));
        self.last.insert(change.process, change);
    }

    fn report_file(&mut self, mut change: SpaceChange, fd: u32) -> Option<()> {
        let task = directory(change.tid);
        let descriptor = task.join(format!("fd/{fd}"));
        let name = fs::read_link(&descriptor).ok()?;
        let path = path_in_root(&task, shown_path(name.as_os_str().as_bytes()));
        let facts = fs::read_to_string(task.join(format!("fdinfo/{fd}"))).ok()?;
        let flags = i32::from_str_radix(field(&facts, "flags:")?.trim(), 8).ok()?;
        change.kind = change_kind::MAP_FILE;
        change.file = FileId::of(&fs::metadata(&descriptor).ok()?);
        change.is_writable = (flags & libc::O_ACCMODE != libc::O_RDONLY).into();
        // A file with a write lease is open only once, so any such lease is listed here.
        change.has_had_locks = field(&facts, "lock:").is_some().into();
        // Another process's `pivot_root` changes this one's root too.
        change.root = RootId::of_task(&task).unwrap_or(change.root);
        self.watcher.follow(&change, &path, Some(&descriptor));
        self.last.insert(change.process, change);
        Some(())
    }
}

fn overlaps(range: &Range<u64>, start: u64, end: u64) -> bool {
    range.start < end && start < range.end
}

fn directory(tid: u32) -> PathBuf {
    format!("/proc/{tid}").into()
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name))
}

/// A change that has the space read from /proc. The watcher reports what cannot be read there.
fn new_space(head: &Head) -> SpaceChange {
    let (task, time) = (directory(head.tid), now());
    let status = fs::read(task.join("status")).unwrap_or_default();
    let inner_pid = field(&String::from_utf8_lossy(&status), "NStgid:")
        .and_then(|ids| ids.split_whitespace().next_back()?.parse().ok());
    SpaceChange {
        time,
        born: time,
        started: time,
        kind: change_kind::ADOPT,
        process: head.pid,
        pid: head.pid,
        tid: head.tid,
        inner_pid: inner_pid.unwrap_or(head.pid),
        root: RootId::of_task(&task).unwrap_or_default(),
        first_stack: Origin::of(&task).unwrap_or_default().first_stack,
        ..SpaceChange::zeroed()
    }
}

/// When a running process started, by the clock of the records.
fn start_time(pid: u32) -> u64 {
    let started = Origin::of(&directory(pid)).unwrap_or_default().started;
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::MAX, Duration::from);
    let age = (uptime.as_nanos() as u64).saturating_sub(started.saturating_mul(TICK_NS));
    now().saturating_sub(age)
}
