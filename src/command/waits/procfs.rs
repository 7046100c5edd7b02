//! Reading what /proc has of one thread.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};

use super::model::State;

pub fn check_mounted() -> Result<()> {
    ensure!(
        fs::read_link("/proc/self")
            .is_ok_and(|link| link == Path::new(&std::process::id().to_string())),
        "--waits needs the /proc of rtrace's own PID namespace; mount it, as `unshare --mount-proc` does"
    );
    Ok(())
}

/// The numbered entries of a directory, in rising order.
pub fn numbers_in(directory: &str) -> io::Result<Vec<u32>> {
    let entries = fs::read_dir(directory)?.map_while(Result::ok);
    let mut numbers: Vec<u32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The value on the line that starts with `name`, in a file such as `status` or `fdinfo`.
pub fn member<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim_start_matches([' ', '\t', ':']))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone)]
pub struct Stat {
    pub comm: Vec<u8>,
    pub state: State,
    pub parent: u32,
    pub group: u32,
    /// It runs no program, so its registers hold no call.
    pub is_of_kernel: bool,
    pub cpu: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Call {
    /// `None` if the thread is blocked outside any call, as in a page fault.
    pub nr: Option<i32>,
    pub args: [u64; 6],
    pub sp: u64,
    pub pc: u64,
}

/// What the scheduler knows of a thread.
#[derive(Clone, Default)]
pub struct Schedule {
    /// When it last ran, in milliseconds by the clock of its CPU.
    pub last_ran: Option<u64>,
    pub switches: Option<u64>,
}

impl Task {
    pub fn leader(pid: u32) -> Self {
        Self { pid, tid: pid }
    }

    pub fn with_id(tid: u32) -> Option<Self> {
        let status = fs::read(format!("/proc/{tid}/status")).ok()?;
        let pid = member(&String::from_utf8_lossy(&status), "Tgid:")?.parse();
        Some(Self {
            pid: pid.ok()?,
            tid,
        })
    }

    /// Some files directly under /proc/TID add up all the threads of the process, which would be quadratic.
    pub fn path(self, name: &str) -> String {
        format!("/proc/{}/task/{}/{name}", self.pid, self.tid)
    }

    pub fn read(self, name: &str) -> io::Result<Vec<u8>> {
        // Through `take`, no calls are spent on asking for a size that /proc does not know.
        let mut bytes = Vec::with_capacity(2048);
        let mut file = File::open(self.path(name))?.take(u64::MAX);
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// For a short file that the kernel writes whole at the first read.
    fn read_short(self, name: &str, buffer: &mut [u8]) -> io::Result<usize> {
        File::open(self.path(name))?.read(buffer)
    }

    /// It is empty if it cannot be read.
    pub fn text(self, name: &str) -> String {
        String::from_utf8(self.read(name).unwrap_or_default())
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    pub fn link(self, name: &str) -> Vec<u8> {
        let target = fs::read_link(self.path(name)).unwrap_or_default();
        target.into_os_string().into_vec()
    }

    pub fn namespace(self, kind: &str) -> Option<u64> {
        Some(fs::metadata(self.path(&format!("ns/{kind}"))).ok()?.ino())
    }

    /// A line of `status` such as `NSpid:`, which has an id for each PID namespace from rtrace's inwards.
    pub fn ids(self, name: &str) -> Vec<u32> {
        let status = self.text("status");
        let words = member(&status, name).unwrap_or_default().split('\t');
        words.filter_map(|word| word.parse().ok()).collect()
    }

    pub fn stat(self) -> Option<Stat> {
        const PF_IO_WORKER: u32 = 0x10;
        const PF_KTHREAD: u32 = 0x20_0000;
        let mut buffer = [0; 2048];
        let length = self.read_short("stat", &mut buffer).ok()?;
        let line = &buffer[..length];
        let (start, end) = (memchr::memchr(b'(', line)?, memchr::memrchr(b')', line)?);
        let fields: Vec<_> = str::from_utf8(line.get(end + 2..)?)
            .ok()?
            .split(' ')
            .collect();
        // They are numbered as in proc_pid_stat(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u32>().ok();
        Some(Stat {
            comm: line.get(start + 1..end)?.to_vec(),
            state: match fields[0] {
                "R" => State::Running,
                "D" => State::Uninterruptible,
                "T" => State::Stopped,
                "t" => State::Traced,
                "Z" | "X" => State::Exited,
                _ => State::Sleeping,
            },
            parent: number(4)?,
            group: number(5).unwrap_or(0),
            is_of_kernel: number(9)? & (PF_IO_WORKER | PF_KTHREAD) != 0,
            cpu: number(39)? as usize,
        })
    }

    /// `None` if it is running.
    pub fn call(self) -> io::Result<Option<Call>> {
        let mut buffer = [0; 256];
        let length = self.read_short("syscall", &mut buffer)?;
        Ok(str::from_utf8(&buffer[..length]).ok().and_then(parse_call))
    }

    pub fn kernel_function(self) -> Option<String> {
        // The compiler adds suffixes such as `.isra.0`.
        let name = self.text("wchan").split('.').next()?.to_owned();
        (!matches!(&*name, "" | "0")).then_some(name)
    }

    pub fn schedule(self) -> Schedule {
        let mut buffer = [0; 4096];
        let Ok(length) = self.read_short("sched", &mut buffer) else {
            // Before Linux 6.15, only a kernel with CONFIG_SCHED_DEBUG has that file.
            let status = self.text("status");
            let count = |name| member(&status, name)?.parse::<u64>().ok();
            let counts = count("voluntary_ctxt_switches").zip(count("nonvoluntary_ctxt_switches"));
            return Schedule {
                last_ran: None,
                switches: counts.map(|(one, other)| one.wrapping_add(other)),
            };
        };
        // The thread's name comes first, and may hold any bytes.
        let after_name = memchr::memmem::rfind(&buffer[..length], b"--\n").unwrap_or(0);
        let text = str::from_utf8(&buffer[after_name..length]).unwrap_or_default();
        let whole_number = |name| member(text, name)?.split('.').next()?.parse().ok();
        Schedule {
            last_ran: whole_number("se.exec_start").filter(|&time| time != 0),
            switches: whole_number("nr_switches"),
        }
    }
}

fn parse_call(line: &str) -> Option<Call> {
    let (nr, words) = line.trim_end().split_once(' ')?;
    let words = words.split(' ');
    let words = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let words: Vec<u64> = words.collect::<Option<_>>()?;
    let (args, &[sp, pc]) = words.split_last_chunk()?;
    Some(Call {
        nr: nr.parse().ok().filter(|&nr| nr >= 0),
        args: args.try_into().unwrap_or_default(),
        sp,
        pc,
    })
}
