//! What /proc says of a task.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rtrace_beauty::abi::Abi;

use super::requests::Registers;
use crate::wire::InnerIds;

/// With another namespace's /proc, every name and path would be some other task's.
pub fn check_mounted() -> Result<()> {
    ensure!(
        fs::read_link("/proc/self")
            .is_ok_and(|link| link == Path::new(&std::process::id().to_string())),
        "ptrace needs the /proc of rtrace's own PID namespace; mount it, as `unshare --mount-proc` does"
    );
    Ok(())
}

/// Names and paths come from files of /proc, some of which are kept open, and would be missing from
/// the lines if those could not be opened. A launched command has been forked, and keeps its own limit.
pub fn make_room_for_files() -> Result<()> {
    const FEWEST: u64 = 80;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    ensure!(
        most >= FEWEST,
        "ptrace needs {FEWEST} open files, and the limit is {most}; raise `ulimit -n`"
    );
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

/// For how many nanoseconds the thread has been on a CPU. A kernel without scheduler statistics does not tell.
pub fn cpu_time(tid: u32) -> Option<u64> {
    let mut text = [0; 64];
    File::open(format!("/proc/{tid}/schedstat"))
        .ok()?
        .read_at(&mut text, 0)
        .ok()?;
    let (first, _) = str::from_utf8(&text).ok()?.split_once(' ')?;
    first.parse().ok()
}

/// The path of the thread's cgroup v2. The kernel leaves its line out until that is first mounted.
pub fn cgroup(tid: u32) -> Option<Vec<u8>> {
    let text = fs::read(format!("/proc/{tid}/cgroup")).ok()?;
    let mut lines = text.split(|&byte| byte == b'\n');
    let path = lines.find_map(|line| line.strip_prefix(b"0::"));
    Some(path.unwrap_or_default().into())
}

/// The numbered entries of a directory of /proc.
pub fn ids_in(directory: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The text of `/proc/ID/status`, in which a task's name is escaped.
pub struct Status(String);

impl Status {
    pub fn of(id: u32) -> Option<Status> {
        let bytes = fs::read(format!("/proc/{id}/status")).ok()?;
        Some(Status(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn member(&self, name: &str) -> &str {
        let mut lines = self.0.split('\n');
        lines
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t"))
            .unwrap_or_default()
    }

    pub fn numbers(&self, name: &str) -> impl Iterator<Item = u32> {
        self.member(name)
            .split('\t')
            .filter_map(|word| word.parse().ok())
    }

    /// 0 if there is none.
    pub fn number(&self, name: &str) -> u32 {
        self.numbers(name).next().unwrap_or(0)
    }

    /// A set of signals, with a bit for each from signal 1 up.
    pub fn signals(&self, name: &str) -> u64 {
        u64::from_str_radix(self.member(name), 16).unwrap_or(0)
    }

    pub fn state(&self) -> Option<char> {
        self.member("State").chars().next()
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.state(), Some('Z' | 'X'))
    }

    pub fn inner_ids(&self) -> InnerIds {
        let tid = self.number("Pid");
        let namespace = fs::metadata(format!("/proc/{tid}/ns/pid"));
        InnerIds {
            pid_ns: namespace.map_or(0, |link| link.ino() as u32),
            pid: self.numbers("NStgid").last().unwrap_or(self.number("Tgid")),
            tid: self.numbers("NSpid").last().unwrap_or(tid),
            reserved: 0,
        }
    }
}

/// The call that a thread is blocked in or, if it is stopped, is leaving.
pub struct CurrentCall {
    pub nr: i32,
    pub args: [u64; 6],
    pub stack_pointer: u64,
    /// After the instruction that made it.
    #[cfg_attr(target_arch = "x86_64", expect(dead_code))]
    pub pc: u64,
}

impl CurrentCall {
    pub fn registers(&self, abi: Abi) -> Registers {
        Registers::new(abi, self.nr, self.args, self.stack_pointer)
    }
}

pub fn current_call(tid: u32) -> Option<CurrentCall> {
    let text = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    let (nr, words) = text.trim_end().split_once(' ')?;
    let words = words
        .split(' ')
        .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let words: Vec<u64> = words.collect::<Option<_>>()?;
    let (&args, &[stack_pointer, pc]) = words.split_first_chunk()? else {
        return None;
    };
    Some(CurrentCall {
        nr: nr.parse().ok()?,
        args,
        stack_pointer,
        pc,
    })
}

pub type Name = [u8; 16];

fn read_name(file: &File) -> Option<Name> {
    let mut line = [0; size_of::<Name>() + 1];
    let length = file.read_at(&mut line, 0).ok()?.checked_sub(1)?;
    line[length.min(size_of::<Name>() - 1)..].fill(0);
    line.first_chunk().copied()
}

fn open_name(id: u32) -> Option<File> {
    File::open(format!("/proc/{id}/comm")).ok()
}

pub fn name_of(id: u32) -> Option<Name> {
    read_name(&open_name(id)?)
}

/// Any thread can rename any other, so a name is read anew for each record. This keeps a few files open.
#[derive(Default)]
pub struct Names([Option<(u32, File)>; 32]);

impl Names {
    #[inline]
    pub fn of(&mut self, tid: u32) -> Option<Name> {
        let place = &mut self.0[tid as usize % self.0.len()];
        // A file that was opened for an earlier task with this id can no longer be read.
        let kept = place.as_ref().filter(|(known, _)| *known == tid);
        kept.and_then(|(_, file)| read_name(file))
            .or_else(|| read_name(&place.insert((tid, open_name(tid)?)).1))
    }
}
