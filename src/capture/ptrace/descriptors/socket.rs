//! A socket's protocol and endpoints, from a copy of its descriptor. Nothing that is asked of the
//! copy changes the socket.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::LazyLock;

use bytemuck::{Zeroable, bytes_of_mut};
use nix::NixPath;
use nix::sys::stat::fstat;
use rtrace_trace::internal::wire::descriptor::{Endpoint, SocketDescription};

use super::link::Link;
use super::socket_tables;
use super::unix_diag::UnixDiag;
use crate::raw_fd::own_fd;

const TCP_CLOSE: u8 = 7;
/// Where `struct tcp_info` has `tcpi_advmss`, which is zero until the first connection.
const ADVERTISED_MSS: std::ops::Range<usize> = 84..88;

#[derive(Default)]
pub struct Sockets {
    unix: UnixDiag,
}

impl Sockets {
    pub fn describe(
        &mut self,
        pid: u32,
        link: Link,
        inode: u64,
        all: bool,
    ) -> Option<SocketDescription> {
        let mut socket = SocketDescription::zeroed();
        read_protocol_name(link, &mut socket.protocol_name);
        if !all && !socket.protocol_name.starts_with(b"NETLINK\0") {
            return None;
        }
        match copy_descriptor(pid, link, inode) {
            Some(copy) => {
                let is_connected = ask(&copy, &mut socket);
                if is_connected && i32::from(socket.family) == libc::AF_UNIX {
                    let found = self.unix.find(link.tid, inode);
                    socket.peer_inode = found.map_or(0, |found| found.peer_inode);
                } else if is_connected_to_port_zero(&copy, &socket) {
                    socket_tables::look_up(link.tid, inode, &mut self.unix, &mut socket);
                }
            }
            None => socket_tables::look_up(link.tid, inode, &mut self.unix, &mut socket),
        }
        Some(socket)
    }

    pub fn leave_namespace(&mut self) {
        self.unix.leave_namespace();
    }
}

fn read_protocol_name(link: Link, name: &mut [u8; 32]) {
    let attribute = c"system.sockprotoname".as_ptr();
    // SAFETY: both strings end in NUL, and the kernel writes at most the length of `name`.
    let _ = link.path().with_nix_path(|path| unsafe {
        libc::getxattr(path.as_ptr(), attribute, name.as_mut_ptr().cast(), 32)
    });
}

/// Fails in most containers, whose seccomp profiles deny `pidfd_getfd`.
fn copy_descriptor(pid: u32, link: Link, inode: u64) -> Option<OwnedFd> {
    // The kernel gives a socket the traffic class and priority of whoever receives it.
    static OWN_CLASS: LazyLock<Vec<String>> = LazyLock::new(|| network_cgroups("self"));
    if !OWN_CLASS.is_empty() && *OWN_CLASS != network_cgroups(&link.tid.to_string()) {
        return None;
    }
    // SAFETY: the call takes no pointer, and makes a new descriptor.
    let open =
        |id: u32, flags: u32| unsafe { own_fd(libc::syscall(libc::SYS_pidfd_open, id, flags)) };
    // Before Linux 6.9 only a leader has a pidfd, and its descriptors may not be the thread's.
    let task = open(link.tid, libc::PIDFD_THREAD).or_else(|_| open(pid, 0));
    let task = task.ok()?;
    let (task, fd) = (task.as_raw_fd(), link.fd);
    // SAFETY: as above.
    let copy = unsafe { own_fd(libc::syscall(libc::SYS_pidfd_getfd, task, fd, 0)) }.ok()?;
    let status = fstat(&copy).ok()?;
    (status.st_ino == inode && status.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(copy)
}

fn network_cgroups(task: &str) -> Vec<String> {
    let cgroups = std::fs::read_to_string(format!("/proc/{task}/cgroup")).unwrap_or_default();
    let is_network = |line: &&str| line.split(':').nth(1).is_some_and(|it| it.contains("net_"));
    cgroups.lines().filter(is_network).map(Into::into).collect()
}

/// Returns whether the socket has a peer.
fn ask(copy: &OwnedFd, socket: &mut SocketDescription) -> bool {
    let number = |name| {
        let mut value = 0i32;
        option(copy, libc::SOL_SOCKET, name, bytes_of_mut(&mut value));
        value
    };
    let family = number(libc::SO_DOMAIN);
    socket.family = family as u16;
    socket.kind = number(libc::SO_TYPE) as u16;
    socket.protocol = number(libc::SO_PROTOCOL) as u16;
    let (mut local, mut peer) = ([0; 128], [0; 128]);
    match family {
        libc::AF_INET | libc::AF_INET6 if !has_given_up_port(copy, socket) => {
            let (size, address) = match family {
                libc::AF_INET => (size_of::<libc::sockaddr_in>(), 4..8),
                _ => (size_of::<libc::sockaddr_in6>(), 8..24),
            };
            name(copy, libc::getsockname, &mut local);
            // Unlike getpeername, this answers while a connection is still being made.
            option(copy, libc::SOL_SOCKET, libc::SO_PEERNAME, &mut peer[..size]);
            [socket.local, socket.peer] = [local, peer].map(|name| {
                let port = u16::from_be_bytes([name[2], name[3]]);
                endpoint(port.into(), &name[address.clone()])
            });
        }
        libc::AF_UNIX => {
            let local = name(copy, libc::getsockname, &mut local);
            let peer = name(copy, libc::getpeername, &mut peer);
            [socket.local, socket.peer] =
                [local, peer].map(|name| unix_endpoint(name.get(2..).unwrap_or_default()));
            return !peer.is_empty();
        }
        libc::AF_NETLINK => {
            name(copy, libc::getsockname, &mut local);
            socket.local.port = bytemuck::pod_read_unaligned(&local[4..8]);
        }
        _ => {}
    }
    false
}

/// No call names such a peer, but only a connected socket knows its path's MTU.
fn is_connected_to_port_zero(copy: &OwnedFd, socket: &SocketDescription) -> bool {
    let (level, name) = match socket.family.into() {
        libc::AF_INET => (libc::IPPROTO_IP, libc::IP_MTU),
        libc::AF_INET6 => (libc::IPPROTO_IPV6, libc::IPV6_MTU),
        _ => return false,
    };
    let mut mtu = 0i32;
    if i32::from(socket.kind) == libc::SOCK_DGRAM && socket.peer.port == 0 {
        option(copy, level, name, bytes_of_mut(&mut mtu));
    }
    mtu != 0
}

/// After a TCP connection has ended or failed, getsockname still gives the port that it had.
fn has_given_up_port(copy: &OwnedFd, socket: &SocketDescription) -> bool {
    let mut info = [0; ADVERTISED_MSS.end];
    if socket.protocol_name.starts_with(b"TCP") {
        option(copy, libc::IPPROTO_TCP, libc::TCP_INFO, &mut info);
    }
    info[0] == TCP_CLOSE && info[ADVERTISED_MSS] != [0; 4]
}

pub fn endpoint(port: u32, address: &[u8]) -> Endpoint {
    let mut end = Endpoint::zeroed();
    end.port = port;
    let length = address.len().min(end.address.len());
    end.address[..length].copy_from_slice(&address[..length]);
    end
}

pub fn unix_endpoint(name: &[u8]) -> Endpoint {
    let name = &name[..name.len().min(Endpoint::zeroed().address.len())];
    endpoint(name.len() as u32, name)
}

/// Leaves `value` as it is if the socket has no such option.
fn option(socket: &OwnedFd, level: i32, name: i32, value: &mut [u8]) {
    let (fd, mut length) = (socket.as_raw_fd(), value.len() as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes.
    unsafe { libc::getsockopt(fd, level, name, value.as_mut_ptr().cast(), &mut length) };
}

type GetName = unsafe extern "C" fn(i32, *mut libc::sockaddr, *mut libc::socklen_t) -> i32;

fn name<'a>(socket: &OwnedFd, get: GetName, buffer: &'a mut [u8]) -> &'a [u8] {
    let mut length = buffer.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, and needs no alignment.
    match unsafe { get(socket.as_raw_fd(), buffer.as_mut_ptr().cast(), &mut length) } {
        0 => buffer.get(..length as usize).unwrap_or_default(),
        _ => &[],
    }
}
