//! Finding the processes that read rtrace's output, since tracing them would feed on itself.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::{fstat, major, makedev, minor};

/// Bits that say whose calls are left out: those of the process, and those of its descendants.
pub const FILTER_SELF: u32 = 1;
pub const FILTER_CHILDREN: u32 = 2;

const PTY_MASTER: u64 = makedev(5, 2);
const PTY_MAJOR: u64 = 136;

#[derive(Clone, Copy, PartialEq)]
enum Channel {
    Pipe { device: u64, inode: u64 },
    Terminal { number: u64 },
}

impl Channel {
    fn of(mode: u32, device: u64, inode: u64, special: u64) -> Option<Channel> {
        match mode & libc::S_IFMT {
            libc::S_IFIFO => Some(Channel::Pipe { device, inode }),
            libc::S_IFCHR if major(special) == PTY_MAJOR => Some(Channel::Terminal {
                number: minor(special),
            }),
            _ => None,
        }
    }
}

/// A process's hold on a channel.
struct End {
    process: PathBuf,
    fd: u32,
    channel: Channel,
    reads: bool,
}

/// Values for `pids_filtered`, by pid: whoever reads `output`, whoever reads their output, and so on.
pub fn readers_of(output: BorrowedFd) -> BTreeMap<u32, u32> {
    let mut readers = BTreeMap::new();
    let Some(first) = fstat(output)
        .ok()
        .and_then(|file| Channel::of(file.st_mode, file.st_dev, file.st_ino, file.st_rdev))
    else {
        return readers;
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = processes.filter(|entry| {
        entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.parse::<u32>().is_ok())
    });
    let ends: Vec<End> = processes.flat_map(|entry| ends_of(entry.path())).collect();
    let level = namespace_pids(Path::new("/proc/self"))
        .len()
        .saturating_sub(1);

    let (mut channels, mut next) = (vec![first], 0);
    while let Some(&channel) = channels.get(next) {
        next += 1;
        for reader in ends
            .iter()
            .filter(|end| end.reads && end.channel == channel)
        {
            let Some(&pid) = namespace_pids(&reader.process).get(level) else {
                continue;
            };
            // The children of a pipeline's stage work on the output too; those of a terminal do not.
            let is_stage = reader.fd == 0 && matches!(channel, Channel::Pipe { .. });
            *readers.entry(pid).or_default() |= if is_stage {
                FILTER_SELF | FILTER_CHILDREN
            } else {
                FILTER_SELF
            };
            // A multiplexer draws on its client's terminal, under any descriptor.
            for end in ends
                .iter()
                .filter(|end| end.process == reader.process && !end.reads)
            {
                let is_output =
                    matches!(end.fd, 1 | 2) || matches!(end.channel, Channel::Terminal { .. });
                if is_output && !channels.contains(&end.channel) {
                    channels.push(end.channel);
                }
            }
        }
    }
    readers
}

fn ends_of(process: PathBuf) -> impl Iterator<Item = End> {
    fs::read_dir(process.join("fd"))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(move |entry| {
            // Only these are looked at closely, since a file on a dead network mount would block.
            let link = fs::read_link(entry.path()).ok()?;
            let fd: u32 = entry.file_name().to_str()?.parse().ok()?;
            if !(link.to_str()?.starts_with("pipe:") || link.starts_with("/dev") || fd == 0) {
                return None;
            }
            let file = fs::metadata(entry.path()).ok()?;
            let info = |name: &str, radix: u32| {
                let info = fs::read_to_string(process.join(format!("fdinfo/{fd}"))).ok()?;
                u64::from_str_radix(
                    info.lines()
                        .find_map(|line| line.strip_prefix(name))?
                        .trim(),
                    radix,
                )
                .ok()
            };
            let (channel, reads) =
                match Channel::of(file.mode(), file.dev(), file.ino(), file.rdev()) {
                    Some(pipe @ Channel::Pipe { .. }) => (
                        pipe,
                        info("flags:", 8)? as i32 & libc::O_ACCMODE != libc::O_WRONLY,
                    ),
                    Some(terminal) => (terminal, false),
                    None if file.rdev() == PTY_MASTER => (
                        Channel::Terminal {
                            number: info("tty-index:", 10)?,
                        },
                        true,
                    ),
                    None => return None,
                };
            Some(End {
                process: process.clone(),
                fd,
                channel,
                reads,
            })
        })
}

/// A process's ids, from the namespace of /proc inwards; /proc may belong to an outer namespace.
fn namespace_pids(process: &Path) -> Vec<u32> {
    let status = fs::read(process.join("status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let ids = status
        .lines()
        .find_map(|line| line.strip_prefix("NStgid:"))
        .unwrap_or_default();
    ids.split_whitespace()
        .filter_map(|id| id.parse().ok())
        .collect()
}
