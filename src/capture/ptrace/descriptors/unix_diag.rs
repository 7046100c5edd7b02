//! Asks sock_diag(7) about a Unix socket, since nothing else tells which socket is its peer.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use bytemuck::{Pod, Zeroable, bytes_of};
use nix::errno::Errno;
use nix::sched::{CloneFlags, clone, setns};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use nix::sys::socket::{recv, send, socket};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use rtrace_trace::internal::wire::descriptor::Endpoint;
use rtrace_trace::internal::wire::split_pod;

use super::socket::unix_endpoint;
use crate::raw_fd::own_fd;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const UNIX_DIAG_NAME: u16 = 0;
const UNIX_DIAG_PEER: u16 = 2;
const NO_COOKIE: [u32; 2] = [u32::MAX; 2];

/// `struct nlmsghdr`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Header {
    length: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port: u32,
}

/// `struct unix_diag_req`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Request {
    header: Header,
    family: u8,
    unused: [u8; 3],
    states: u32,
    inode: u32,
    show: u32,
    cookie: [u32; 2],
}

/// `struct unix_diag_msg`, which attributes follow.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reply {
    header: Header,
    family: u8,
    kind: u8,
    unused: [u8; 2],
    inode: u32,
    cookie: [u32; 2],
}

pub struct UnixSocket {
    pub kind: u16,
    pub name: Endpoint,
    pub peer_inode: u64,
}

/// A netlink socket sees only the network namespace in which it was made.
#[derive(Default)]
pub struct UnixDiag {
    own: Option<OwnedFd>,
    /// The other namespace that was last asked, with no socket if it could not be entered.
    other: Option<(u64, Option<OwnedFd>)>,
}

impl UnixDiag {
    pub fn find(&mut self, tid: u32, inode: u64) -> Option<UnixSocket> {
        let inode = u32::try_from(inode).ok().filter(|&inode| inode != 0)?;
        if self.own.is_none() {
            self.own = open_diag().ok();
        }
        let found = self.own.as_ref().and_then(|diag| query(diag, inode));
        found.or_else(|| query(self.in_namespace_of(tid)?, inode))
    }

    /// Our socket would keep a namespace alive after its last process.
    pub fn leave_namespace(&mut self) {
        self.other = None;
    }

    fn in_namespace_of(&mut self, tid: u32) -> Option<&OwnedFd> {
        let network = File::open(format!("/proc/{tid}/ns/net")).ok()?;
        let id = network.metadata().ok()?.ino();
        if id == fs::metadata("/proc/thread-self/ns/net").ok()?.ino() {
            return None;
        }
        if self.other.as_ref().is_none_or(|other| other.0 != id) {
            self.other = Some((id, open_diag_in(&network)));
        }
        self.other.as_ref()?.1.as_ref()
    }
}

fn open_diag() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let protocol = SockProtocol::NetlinkSockDiag;
    socket(AddressFamily::Netlink, SockType::Raw, flags, protocol)
}

/// An ordinary user must first join the user namespace that owns `network`, which a process with
/// threads may not do. So a child makes the socket, in a table of descriptors that it shares.
fn open_diag_in(network: &File) -> Option<OwnedFd> {
    // SAFETY: the request takes no argument, and makes a new descriptor.
    let owner = unsafe { own_fd(libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS)) }.ok()?;
    let place = open_diag().ok()?;
    let replace = || {
        // This fails if the namespace is ours already.
        let _ = setns(&owner, CloneFlags::CLONE_NEWUSER);
        let diag = setns(network, CloneFlags::CLONE_NEWNET).and_then(|()| open_diag());
        // SAFETY: `place` stays open, and nothing uses it meanwhile.
        diag.map_or(1, |diag| unsafe {
            (libc::dup3(diag.as_raw_fd(), place.as_raw_fd(), libc::O_CLOEXEC) < 0).into()
        })
    };
    let mut stack = vec![0; 64 << 10];
    // SAFETY: the child has its own copy of the memory, and makes only syscalls on a shallow stack.
    let child = unsafe { clone(Box::new(replace), &mut stack, CloneFlags::CLONE_FILES, None) };
    let child = child.ok()?;
    loop {
        match waitpid(child, Some(WaitPidFlag::__WALL)) {
            Err(Errno::EINTR) => {}
            Ok(WaitStatus::Exited(_, 0)) => return Some(place),
            _ => return None,
        }
    }
}

/// The kernel has queued its answer by the time that `send` returns.
fn query(diag: &OwnedFd, inode: u32) -> Option<UnixSocket> {
    let request = Request {
        header: Header {
            length: size_of::<Request>() as u32,
            kind: SOCK_DIAG_BY_FAMILY,
            flags: libc::NLM_F_REQUEST as u16,
            ..Header::default()
        },
        family: libc::AF_UNIX as u8,
        inode,
        show: 1 << UNIX_DIAG_NAME | 1 << UNIX_DIAG_PEER,
        cookie: NO_COOKIE,
        ..Request::default()
    };
    send(diag.as_raw_fd(), bytes_of(&request), MsgFlags::empty()).ok()?;
    let mut buffer = [0; 512];
    let length = recv(diag.as_raw_fd(), &mut buffer, MsgFlags::empty()).ok()?;
    let (reply, mut attributes) = split_pod::<Reply>(&buffer[..length])?;
    if reply.header.kind != SOCK_DIAG_BY_FAMILY || reply.inode != inode {
        return None;
    }
    let mut found = UnixSocket {
        kind: reply.kind.into(),
        name: Endpoint::zeroed(),
        peer_inode: 0,
    };
    while let Some(([length, kind], _)) = split_pod::<[u16; 2]>(attributes) {
        let value = attributes.get(4..length.into())?;
        match kind {
            UNIX_DIAG_NAME => found.name = unix_endpoint(value),
            UNIX_DIAG_PEER => found.peer_inode = split_pod::<u32>(value)?.0.into(),
            _ => {}
        }
        let next = usize::from(length).next_multiple_of(4);
        attributes = attributes.get(next..).unwrap_or_default();
    }
    Some(found)
}
