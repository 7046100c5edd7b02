//! Clones the mount of a file. Only a member of a mount namespace can do that, so a short-lived task
//! enters it.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::thread;

use nix::sched::{CloneFlags, clone, setns, unshare};
use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitPidFlag, waitpid};

use crate::raw_fd::own_fd;

const HELPER_STACK_SIZE: usize = 64 << 10;

/// `file`, on a mount that is attached nowhere. This takes CAP_SYS_ADMIN, unless `namespace` belongs
/// to a user namespace that this user made.
pub(super) fn clone_mount(file: BorrowedFd, namespace: &File) -> Option<OwnedFd> {
    let attempts = || {
        // The helper inherits this, and so runs none of rtrace's handlers.
        SigSet::all().thread_block().ok()?;
        unshare(CloneFlags::CLONE_FS).ok()?;
        enter_and_clone(file, namespace).or_else(|| clone_as_owner(file, namespace))
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, attempts).ok()?;
        thread.join().ok()?
    })
}

fn enter_and_clone(file: BorrowedFd, namespace: &File) -> Option<OwnedFd> {
    const OPEN_TREE_CLONE: libc::c_int = 1;
    setns(namespace, CloneFlags::CLONE_NEWNS).ok()?;
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_EMPTY_PATH;
    // SAFETY: the path is a C string that outlives the call. The result is a new descriptor.
    unsafe {
        own_fd(libc::syscall(
            libc::SYS_open_tree,
            file.as_raw_fd(),
            c"".as_ptr(),
            flags,
        ))
    }
    .ok()
}

/// A thread cannot enter a user namespace, so this uses a process that shares rtrace's descriptors.
fn clone_as_owner(file: BorrowedFd, namespace: &File) -> Option<OwnedFd> {
    // SAFETY: this request takes no argument. The result is a new descriptor.
    let owner = unsafe { own_fd(libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS)) };
    let owner = owner.ok()?;
    let mut mount = None;
    let helper = Box::new(|| {
        if setns(owner.as_fd(), CloneFlags::CLONE_NEWUSER).is_ok() {
            mount = enter_and_clone(file, namespace);
        }
        0
    });
    let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK | CloneFlags::CLONE_FILES;
    // SAFETY: this thread is suspended until the helper ends, so the helper has the use of its
    // borrows and thread-local storage. The helper makes three syscalls, which its stack has room for.
    let helper = unsafe { clone(helper, &mut vec![0; HELPER_STACK_SIZE], flags, None) }.ok()?;
    // It sends no signal when it ends, so no other wait collects it.
    let _ = waitpid(helper, Some(WaitPidFlag::__WCLONE));
    mount
}
