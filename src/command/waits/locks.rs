//! Waits for a file lock.
//!
//! A `flock` or OFD lock belongs to an open file, which many processes may share, and the process that
//! /proc/locks names may be dead. So the holders come from each descriptor's `fdinfo`.

use std::cell::OnceCell;
use std::fs;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::descriptors::{Descriptor, FileId, by_process, includes};
use super::model::{Holder, Lock, LockKind, Object, Wait};
use super::procfs::{Task, member};
use super::survey::Survey;

/// What 32-bit programs use for `F_SETLKW` with 64-bit offsets.
const F_SETLKW64: i32 = 14;

/// A line of /proc/locks or of `fdinfo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Listed {
    lock: Lock,
    is_waiting: bool,
    /// Who asked for it. An OFD lock does not say.
    pid: Option<u32>,
    file: FileId,
}

#[derive(Default)]
struct Table {
    held: FxHashMap<FileId, Vec<Listed>>,
    wanted: FxHashMap<u32, Vec<Listed>>,
}

#[derive(Default)]
pub struct Locks {
    by_file: FxHashMap<FileId, Rc<[(Descriptor, Lock)]>>,
    table: OnceCell<Table>,
}

impl Locks {
    fn table(&self) -> &Table {
        self.table.get_or_init(|| {
            let (text, mut table) = (fs::read_to_string("/proc/locks"), Table::default());
            // A lock is listed twice if another is taken between two reads of the file.
            let mut seen = FxHashSet::default();
            let each = text.iter().flat_map(|text| text.lines()).filter_map(parse);
            for listed in each.filter(|listed| seen.insert(*listed)) {
                match (listed.is_waiting, listed.pid) {
                    (false, _) => table.held.entry(listed.file).or_default().push(listed),
                    (true, Some(pid)) => table.wanted.entry(pid).or_default().push(listed),
                    (true, None) => {}
                }
            }
            table
        })
    }
}

impl Lock {
    fn conflicts_with(&self, other: &Lock) -> bool {
        let reaches = |lock: &Lock, byte| lock.last.is_none_or(|last| last >= byte);
        (self.kind == LockKind::Flock) == (other.kind == LockKind::Flock)
            && (self.is_exclusive || other.is_exclusive)
            && reaches(self, other.first)
            && reaches(other, self.first)
    }
}

impl Survey {
    pub fn flock_wait(&mut self, at: Descriptor, operation: i32) -> Option<Wait> {
        let wanted = Lock {
            kind: LockKind::Flock,
            is_exclusive: operation & libc::LOCK_EX != 0,
            first: 0,
            last: None,
        };
        let file = self.descriptors.status(at)?.id();
        Some(self.lock_wait(at.task, Some(at), file, wanted))
    }

    pub fn fcntl_wait(&mut self, at: Descriptor, command: i32, address: u64) -> Option<Wait> {
        let kind = match command {
            libc::F_SETLKW | F_SETLKW64 => LockKind::Posix,
            libc::F_OFD_SETLKW => LockKind::Ofd,
            _ => return None,
        };
        let (task, abi) = (at.task, self.processes.abi(at.task));
        let [mode, whence] = self
            .processes
            .value::<[i16; 2]>(task, address)?
            .map(i32::from);
        let [start, length] = if !abi.is_native() && command == libc::F_SETLKW {
            self.processes
                .value::<[i32; 2]>(task, address.checked_add(4)?)?
                .map(i64::from)
        } else {
            // Only i386 does not align 64-bit members.
            let offset = if abi == rtrace_beauty::abi::Abi::I386 {
                4
            } else {
                8
            };
            self.processes.value(task, address.checked_add(offset)?)?
        };
        let status = self.descriptors.status(at)?;
        let base: u64 = match whence {
            libc::SEEK_CUR => member(&at.info(), "pos:")?.parse().ok()?,
            libc::SEEK_END => status.size,
            _ => 0,
        };
        let start = base.checked_add_signed(start)?;
        let (first, last) = match length {
            0 => (start, None),
            1.. => (start, Some(start.checked_add_signed(length - 1)?)),
            _ => (
                start.checked_add_signed(length)?,
                Some(start.checked_sub(1)?),
            ),
        };
        let wanted = Lock {
            kind,
            is_exclusive: mode == libc::F_WRLCK,
            first,
            last,
        };
        Some(self.lock_wait(task, Some(at), status.id(), wanted))
    }

    /// The lock that /proc/locks shows the process to wait for. Anybody may read that.
    pub fn listed_lock_wait(&mut self, task: Task) -> Option<Wait> {
        let &[listed] = &self.locks.table().wanted.get(&task.pid)?[..] else {
            return None;
        };
        let descriptors = self.descriptors.of_file(listed.file, &mut self.processes);
        let own = descriptors.iter().find(|at| at.task.pid == task.pid);
        let mut wait = self.lock_wait(task, None, listed.file, listed.lock);
        let FileId {
            device: [major, minor],
            inode,
        } = listed.file;
        let unnamed = || format!("inode {inode} of device {major}:{minor}").into();
        wait.file = own.map_or_else(unnamed, |at| at.link());
        // The table does not say which thread it is.
        wait.is_guess = self.processes.tids(task.pid).len() > 1;
        Some(wait)
    }

    fn lock_wait(
        &mut self,
        task: Task,
        at: Option<Descriptor>,
        file: FileId,
        wanted: Lock,
    ) -> Wait {
        let is_own = |other: Descriptor, lock: Lock| match (wanted.kind, lock.kind) {
            (LockKind::Posix, LockKind::Posix) => other.task.pid == task.pid,
            (LockKind::Ofd, LockKind::Ofd) => at.is_some_and(|at| is_same_open_file(at, other)),
            _ => false,
        };
        let held = self.locks_on(file);
        let in_the_way = held
            .iter()
            .filter(|&&(other, lock)| lock.conflicts_with(&wanted) && !is_own(other, lock));
        let mut descriptors: Vec<_> = in_the_way.map(|&(other, _)| other).collect();
        descriptors.dedup_by_key(|other| (other.task, other.fd));
        let mut holders = by_process(&descriptors);
        if self.descriptors.closed_processes() > 0 {
            self.add_closed_holders(task, file, wanted, &mut holders);
        }
        Wait {
            fd: at.map(|at| at.fd),
            file: at.map(Descriptor::link).unwrap_or_default(),
            may_lack_holders: self.descriptors.is_incomplete(),
            ..Wait::held_by(Object::FileLock(wanted), holders)
        }
    }

    /// Of a process that may not be looked into, it is known only that it took the lock.
    fn add_closed_holders(
        &self,
        task: Task,
        file: FileId,
        wanted: Lock,
        holders: &mut Vec<Holder>,
    ) {
        for listed in self.locks.table().held.get(&file).into_iter().flatten() {
            let is_posix = listed.lock.kind == LockKind::Posix;
            if let Some(pid) = listed.pid
                && self.descriptors.is_closed(pid)
                && listed.lock.conflicts_with(&wanted)
                && !(is_posix && wanted.kind == LockKind::Posix && pid == task.pid)
                && !includes(holders, pid)
            {
                let place = holders.partition_point(|holder| holder.pid < pid);
                holders.insert(place, Holder::process(pid).guessed_if(!is_posix));
            }
        }
    }

    fn locks_on(&mut self, file: FileId) -> Rc<[(Descriptor, Lock)]> {
        let find = || {
            let mut found = Vec::new();
            for at in self.descriptors.of_file(file, &mut self.processes) {
                let info = at.info();
                let lines = info.lines().filter_map(|line| line.strip_prefix("lock:"));
                found.extend(lines.filter_map(parse).map(|listed| (at, listed.lock)));
            }
            found.into()
        };
        self.locks.by_file.entry(file).or_insert_with(find).clone()
    }
}

fn is_same_open_file(one: Descriptor, other: Descriptor) -> bool {
    const KCMP_FILE: libc::c_long = 0;
    let [tid, other_tid] = [one, other].map(|at| libc::c_long::from(at.task.tid));
    let [fd, other_fd] = [one, other].map(|at| libc::c_long::from(at.fd));
    // SAFETY: the call takes only numbers.
    match unsafe { libc::syscall(libc::SYS_kcmp, tid, other_tid, KCMP_FILE, fd, other_fd) } {
        // Containers often forbid the call.
        -1 => one.task.pid == other.task.pid && one.fd == other.fd,
        order => order == 0,
    }
}

/// Parses `1: -> POSIX  ADVISORY  WRITE 812 fe:00:1234 0 EOF`. A lease gives `None`.
fn parse(line: &str) -> Option<Listed> {
    let words: Vec<_> = line.split_ascii_whitespace().collect();
    let (before, &[kind, _, mode, pid, file, first, last]) = words.split_last_chunk()?;
    let (major, rest) = file.split_once(':')?;
    let (minor, inode) = rest.split_once(':')?;
    let hex = |digits| u32::from_str_radix(digits, 16).ok();
    Some(Listed {
        lock: Lock {
            kind: match kind {
                "FLOCK" => LockKind::Flock,
                "POSIX" => LockKind::Posix,
                "OFDLCK" => LockKind::Ofd,
                _ => return None,
            },
            is_exclusive: mode == "WRITE",
            first: first.parse().ok()?,
            last: last.parse().ok(),
        },
        is_waiting: before.contains(&"->"),
        pid: pid.parse().ok().filter(|&pid| pid != 0),
        file: FileId {
            device: [hex(major)?, hex(minor)?],
            inode: inode.parse().ok()?,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locks_conflict_as_the_man_pages_say() {
        let lock = |words: &str| {
            let [kind, mode, first, last] = words.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{words}");
            };
            let line = format!("1: {kind}  ADVISORY  {mode} -1 fe:00:7 {first} {last}");
            parse(&line).unwrap().lock
        };
        for (one, other, conflicts) in [
            ("FLOCK WRITE 0 EOF", "FLOCK READ 0 EOF", true),
            ("FLOCK READ 0 EOF", "FLOCK READ 0 EOF", false),
            ("FLOCK WRITE 0 EOF", "POSIX WRITE 0 EOF", false),
            ("OFDLCK WRITE 0 9", "POSIX READ 9 EOF", true),
            ("OFDLCK WRITE 0 9", "POSIX WRITE 10 EOF", false),
        ] {
            assert_eq!(
                lock(one).conflicts_with(&lock(other)),
                conflicts,
                "{one}, {other}"
            );
            assert_eq!(
                lock(other).conflicts_with(&lock(one)),
                conflicts,
                "{other}, {one}"
            );
        }
    }
}
