//! What is known of a descriptor beyond its name. It is the twin of `src/bpf/core/detail.h`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use bytemuck::Zeroable;
use rtrace_trace::internal::wire::descriptor::{FdDetail, detail_kind};

use super::link::{Link, status};

const PTMX: (u32, u32) = (5, 2);

/// `target` is the text of the descriptor's link in /proc.
pub fn find(link: Link, target: &[u8]) -> Option<FdDetail> {
    let mut detail = FdDetail::zeroed();
    match target {
        [b'/', ..] => return device(link),
        b"anon_inode:[eventfd]" => {
            let info = Info::of(link)?;
            detail.kind = detail_kind::EVENTFD;
            detail.id = info.number("eventfd-id", 10)? as u32;
            detail.value = info.number("eventfd-count", 16)?;
            // Linux tells this from 6.5 on.
            detail.extra = info
                .number("eventfd-semaphore", 10)
                .unwrap_or(FdDetail::UNKNOWN);
        }
        b"anon_inode:[signalfd]" => {
            detail.kind = detail_kind::SIGNALFD;
            detail.value = Info::of(link)?.number("sigmask", 16)?;
        }
        _ if target == b"anon_inode:[pidfd]" || target.starts_with(b"pidfd:") => {
            detail.kind = detail_kind::PID;
            detail.id = Info::of(link)?.number("Pid", 10).filter(|&pid| pid > 0)? as u32;
        }
        _ => return None,
    }
    Some(detail)
}

fn device(link: Link) -> Option<FdDetail> {
    let file = status(&link.path(), 0)?;
    let kind = match u32::from(file.stx_mode) & libc::S_IFMT {
        libc::S_IFCHR => detail_kind::CHAR_DEVICE,
        libc::S_IFBLK => detail_kind::BLOCK_DEVICE,
        _ => return None,
    };
    let (major, minor) = (file.stx_rdev_major, file.stx_rdev_minor);
    let terminal = ((major, minor) == PTMX).then(|| Info::of(link)?.number("tty-index", 10));
    Some(FdDetail {
        kind,
        id: major,
        value: minor.into(),
        extra: terminal.flatten().map_or(0, |index| index + 1),
    })
}

/// The link's own permissions say how the file was opened.
pub fn is_read_only(tid: u32, fd: i32) -> bool {
    let link = || fs::symlink_metadata(Link { tid, fd }.path());
    fd >= 0 && link().is_ok_and(|link| link.mode() & libc::S_IWUSR == 0)
}

/// The descriptor's file in `/proc/TID/fdinfo`.
struct Info(String);

impl Info {
    fn of(Link { tid, fd }: Link) -> Option<Info> {
        fs::read_to_string(format!("/proc/{tid}/fdinfo/{fd}"))
            .ok()
            .map(Info)
    }

    fn number(&self, name: &str, radix: u32) -> Option<u64> {
        let mut lines = self.0.lines();
        let text = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        u64::from_str_radix(text.trim(), radix).ok()
    }
}
