//! Asks sock_diag(7) about Unix sockets, since nothing else tells which socket is the peer of another.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use nix::errno::Errno;
use nix::sched::{CloneFlags, clone, setns};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use nix::sys::socket::{recv, send, socket};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use crate::raw_fd::own_fd;
use crate::wire::split_pod;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const UNIX_DIAG_NAME: u16 = 0;
const UNIX_DIAG_PEER: u16 = 2;
const UNIX_DIAG_ICONS: u16 = 3;
const LISTENING: u8 = 10;
/// The kernel puts no more than this in one datagram of a list.
const MAX_DATAGRAM: usize = 32 << 10;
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
    state: u8,
    unused: u8,
    inode: u32,
    cookie: [u32; 2],
}

pub struct ListedSocket {
    pub inode: u64,
    pub kind: u8,
    pub is_listening: bool,
    /// The bytes of its `sun_path`.
    pub name: Vec<u8>,
    /// The peer's inode, which is 0 before it is accepted and after it is closed.
    pub peer: Option<u64>,
    /// The inodes of the clients whose connections it has yet to accept.
    pub clients: Vec<u64>,
}

pub(super) fn open_diag() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let protocol = SockProtocol::NetlinkSockDiag;
    socket(AddressFamily::Netlink, SockType::Raw, flags, protocol)
}

/// An ordinary user must first join the user namespace that owns `network`, which a process with
/// threads may not do. So a child makes the socket, in a table of descriptors that it shares.
pub(super) fn open_diag_in(network: &File) -> Option<OwnedFd> {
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

pub(super) fn find_unix_socket(diag: &OwnedFd, inode: u32) -> Option<ListedSocket> {
    ask(
        diag,
        Request {
            inode,
            ..request(0)
        },
    )?;
    let mut buffer = [0; 512];
    let length = recv(diag.as_raw_fd(), &mut buffer, MsgFlags::empty()).ok()?;
    parse(&buffer[..length]).filter(|socket| socket.inode == u64::from(inode))
}

/// All those of a thread's network namespace. `None` if that may not be entered.
pub fn list_unix_sockets(tid: u32) -> Option<Vec<ListedSocket>> {
    let network = File::open(format!("/proc/{tid}/ns/net")).ok()?;
    let own = fs::metadata("/proc/thread-self/ns/net").ok()?;
    let diag = match network.metadata().ok()?.ino() == own.ino() {
        true => open_diag().ok()?,
        false => open_diag_in(&network)?,
    };
    // A listener's clients may fit only in a large datagram, which the kernel sends once it has seen a large buffer.
    let mut sockets = list(&diag, !(1 << LISTENING), 0)?;
    sockets.extend(list(&diag, 1 << LISTENING, 1 << UNIX_DIAG_ICONS)?);
    Some(sockets)
}

fn list(diag: &OwnedFd, states: u32, more_attributes: u32) -> Option<Vec<ListedSocket>> {
    let mut request = request(libc::NLM_F_DUMP);
    request.states = states;
    request.show |= more_attributes;
    ask(diag, request)?;
    let (mut sockets, mut buffer) = (Vec::new(), vec![0; MAX_DATAGRAM]);
    loop {
        let length = recv(diag.as_raw_fd(), &mut buffer, MsgFlags::empty()).ok()?;
        let mut rest = &buffer[..length];
        while let Some((header, _)) = split_pod::<Header>(rest) {
            if i32::from(header.kind) == libc::NLMSG_DONE {
                return Some(sockets);
            }
            let size = header.length as usize;
            sockets.push(parse(rest.get(..size)?)?);
            rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn request(flags: libc::c_int) -> Request {
    Request {
        header: Header {
            length: size_of::<Request>() as u32,
            kind: SOCK_DIAG_BY_FAMILY,
            flags: (libc::NLM_F_REQUEST | flags) as u16,
            ..Header::default()
        },
        family: libc::AF_UNIX as u8,
        show: 1 << UNIX_DIAG_NAME | 1 << UNIX_DIAG_PEER,
        cookie: NO_COOKIE,
        ..Request::default()
    }
}

/// The kernel has queued its answer by the time that this returns.
fn ask(diag: &OwnedFd, request: Request) -> Option<()> {
    send(diag.as_raw_fd(), bytes_of(&request), MsgFlags::empty())
        .ok()
        .map(drop)
}

fn parse(message: &[u8]) -> Option<ListedSocket> {
    let (reply, mut attributes) = split_pod::<Reply>(message)?;
    (reply.header.kind == SOCK_DIAG_BY_FAMILY).then_some(())?;
    let mut socket = ListedSocket {
        inode: reply.inode.into(),
        kind: reply.kind,
        is_listening: reply.state == LISTENING,
        name: Vec::new(),
        peer: None,
        clients: Vec::new(),
    };
    while let Some(([length, kind], _)) = split_pod::<[u16; 2]>(attributes) {
        let value = attributes.get(4..length.into())?;
        let mut inodes = value
            .chunks_exact(4)
            .map(|word| u64::from(pod_read_unaligned::<u32>(word)));
        match kind {
            UNIX_DIAG_NAME => socket.name = value.to_vec(),
            UNIX_DIAG_PEER => socket.peer = inodes.next(),
            UNIX_DIAG_ICONS => socket.clients = inodes.collect(),
            _ => {}
        }
        let next = usize::from(length).next_multiple_of(4);
        attributes = attributes.get(next..).unwrap_or_default();
    }
    Some(socket)
}
