//! Reading the memory of a stopped thread.

use std::io::IoSliceMut;
use std::sync::{LazyLock, Once};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::notice::notice;

const WORD: usize = size_of::<libc::c_long>();

/// Some seccomp profiles allow ptrace and deny `process_vm_readv`, and a kernel may be built without it.
static CAN_COPY: LazyLock<bool> = LazyLock::new(|| {
    let own = 0u8;
    copy(std::process::id(), &raw const own as u64, &mut [0]).is_ok()
});

/// Fills as much of `buffer` as is mapped, and returns how much that is.
#[inline]
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> usize {
    if !*CAN_COPY {
        return peek_words(tid, address, buffer);
    }
    copy(tid, address, buffer).unwrap_or_else(|errno| {
        if errno == Errno::EPERM {
            mention_closed_memory(tid);
        }
        0
    })
}

#[inline]
fn copy(tid: u32, address: u64, buffer: &mut [u8]) -> nix::Result<usize> {
    let remote = RemoteIoVec {
        base: address as usize,
        len: buffer.len(),
    };
    let local = IoSliceMut::new(buffer);
    process_vm_readv(Pid::from_raw(tid as i32), &mut [local], &[remote])
}

/// The words are aligned, so that none reaches into a page that the bytes do not.
#[cold]
fn peek_words(tid: u32, address: u64, buffer: &mut [u8]) -> usize {
    let mut done = 0;
    while done < buffer.len() {
        let next = address.wrapping_add(done as u64) as usize;
        let (skipped, mut word) = (next % WORD, [0u8; WORD]);
        let request = libc::c_long::from(libc::PTRACE_PEEKDATA);
        // SAFETY: made as a bare syscall, the request writes one word to its last argument.
        if unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                request,
                tid as usize,
                next - skipped,
                &raw mut word,
            )
        } != 0
        {
            break;
        }
        let size = (WORD - skipped).min(buffer.len() - done);
        buffer[done..][..size].copy_from_slice(&word[skipped..][..size]);
        done += size;
    }
    done
}

/// For when /proc has refused something of the thread's, which it also does for one that is dying.
#[cold]
pub fn mention_if_undumpable(tid: u32) {
    read_memory(tid, 0, &mut [0]);
}

#[cold]
fn mention_closed_memory(tid: u32) {
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        notice(format_args!(
            "task {tid} is undumpable, so ptrace may not read its memory or its descriptors, \
             and its arguments are shown as numbers. Run with sudo to see them"
        ));
    });
}
