//! What a process runs, as its exec record tells it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use bytemuck::bytes_of;
use nix::sys::statvfs::{FsFlags, statvfs};

use super::outbox::Outbox;
use super::procfs::Status;
use crate::wire::{ExecBody, Head};

/// As much of the arguments as the BPF programs send.
const ARGV_SIZE: u64 = 24 << 10;

/// A call's own arguments were read at its entry, so the record is only for what shows processes.
pub fn push_exec(head: Head, old_tid: u32, outbox: &mut Outbox) {
    let mut argv = Vec::new();
    let file = File::open(format!("/proc/{}/cmdline", head.pid));
    // A process that has just been killed has no arguments.
    let _ = file.and_then(|file| file.take(ARGV_SIZE + 1).read_to_end(&mut argv));
    let is_cut = argv.len() as u64 > ARGV_SIZE;
    argv.truncate(ARGV_SIZE as usize);
    let argc = if head.has(crate::wire::flag::SNAPSHOT) {
        first_argc(head.pid).unwrap_or(0)
    } else {
        argv.iter().filter(|&&byte| byte == 0).count() as u32 + u32::from(is_cut)
    };
    let body = ExecBody {
        old_tid,
        argc,
        argv_size: argv.len() as u16,
        ..ExecBody::default()
    };
    // Under the number of no call, it never stands in for arguments that could not be read.
    let seq = head.seq.wrapping_sub(1);
    outbox.push(Head { seq, ..head }, &[bytes_of(&body), &argv]);
}

/// The first word of a program's stack still says how many arguments it began with.
fn first_argc(pid: u32) -> Option<u32> {
    const START_STACK: usize = 28;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let address = stat
        .rsplit_once(") ")?
        .1
        .split(' ')
        .nth(START_STACK - 3)?
        .parse()
        .ok()?;
    let mut word = [0; 4];
    super::memory::read_memory(pid, address, &mut word);
    Some(u32::from_le_bytes(word))
}

/// The program that a process has just started, if the kernel kept from it the privilege that it
/// would have had untraced.
pub fn program_without_privilege(pid: u32) -> Option<PathBuf> {
    let link = format!("/proc/{pid}/exe");
    let file = fs::metadata(&link).ok()?;
    let effective = |name| Status::of(pid)?.numbers(name).nth(1);
    let lacks = |bits: u32, name, id| file.mode() & bits == bits && effective(name) != Some(id);
    let lacks_id = lacks(libc::S_ISUID, "Uid", file.uid())
        || lacks(libc::S_ISGID | libc::S_IXGRP, "Gid", file.gid());
    let is_denied =
        (lacks_id && knows_id(pid, "uid_map", file.uid()) && knows_id(pid, "gid_map", file.gid()))
            || (!nix::unistd::geteuid().is_root() && has_file_capabilities(&link));
    (is_denied && !statvfs(&*link).ok()?.flags().contains(FsFlags::ST_NOSUID))
        .then(|| fs::read_link(&link).ok())
        .flatten()
}

/// Whether the process's user namespace maps one of rtrace's ids. If it does not map a file's owner
/// and group, the kernel ignores that file's setuid and setgid bits in any case.
fn knows_id(pid: u32, map: &str, id: u32) -> bool {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/user")).ok();
    // A line gives the first id inside, the first id outside, and a count.
    let column = usize::from(namespace(&pid.to_string()) != namespace("self"));
    let Ok(lines) = fs::read_to_string(format!("/proc/{pid}/{map}")) else {
        return true;
    };
    lines.lines().any(|line| {
        let numbers: Vec<u32> = line.split_whitespace().flat_map(str::parse).collect();
        numbers.len() == 3 && id.wrapping_sub(numbers[column]) < numbers[2]
    })
}

fn has_file_capabilities(path: &str) -> bool {
    std::ffi::CString::new(path).is_ok_and(|path| {
        // SAFETY: both are C strings, and with a size of 0 the call writes nothing.
        unsafe {
            libc::getxattr(
                path.as_ptr(),
                c"security.capability".as_ptr(),
                std::ptr::null_mut(),
                0,
            ) > 0
        }
    })
}
