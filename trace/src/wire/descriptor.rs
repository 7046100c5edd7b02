//! The payload that describes a descriptor.

use std::net::{IpAddr, SocketAddr};

use bytemuck::{Pod, Zeroable};
use rtrace_beauty::descriptor::{Descriptor, Detail, Endpoints, File, Socket};

use super::{split_pod, until_nul};

/// Each thread's last descriptions are remembered on both sides, in slot `fd % FD_SLOTS`.
pub const FD_SLOTS: usize = 16;

/// Stands for the task's root directory, which is described by its path outside any chroot.
pub const ROOT_FD: u32 = 0x8000_000b;
/// Beside a descriptor's number: its path did not meet the task's root, so it starts outside that.
pub const OUTSIDE_ROOT: u64 = 1 << 32;
/// The kernel stops after 4 KiB and one more name, so only a crafted recording has more.
const MAX_PAYLOAD: usize = 4608;

/// Values of [`FdDescription::kind`].
pub mod fd_kind {
    pub const FILE: u32 = 0;
    pub const PIPE: u32 = 1;
    pub const ANONYMOUS: u32 = 2;
    pub const UNNAMED: u32 = 3;
    pub const SOCKET: u32 = 4;
    pub const PIDFD: u32 = 5;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FdDescription {
    pub inode: u64,
    pub kind: u32,
    pub deleted: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Endpoint {
    pub port: u32,
    pub address: [u8; 108],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SocketDescription {
    pub peer_inode: u64,
    pub family: u16,
    pub kind: u16,
    pub protocol: u16,
    pub reserved: u16,
    pub protocol_name: [u8; 32],
    pub local: Endpoint,
    pub peer: Endpoint,
}

/// Values of [`FdDetail::kind`].
pub mod detail_kind {
    pub const CHAR_DEVICE: u32 = 1;
    pub const BLOCK_DEVICE: u32 = 2;
    pub const PID: u32 = 3;
    pub const EVENTFD: u32 = 4;
    pub const SIGNALFD: u32 = 5;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FdDetail {
    pub kind: u32,
    /// A major number, a pid, or an eventfd's id.
    pub id: u32,
    /// A minor number, an eventfd's count, or a signalfd's signals.
    pub value: u64,
    /// One more than the index of a pty that this is the master of, or whether an eventfd is a semaphore.
    pub extra: u64,
}

impl FdDetail {
    /// In `extra`, for an eventfd.
    pub const UNKNOWN: u64 = u64::MAX;
}

pub fn parse_detail(payload: &[u8]) -> Option<Detail> {
    let (
        FdDetail {
            kind,
            id,
            value,
            extra,
        },
        _,
    ) = split_pod(payload)?;
    Some(match kind {
        detail_kind::CHAR_DEVICE | detail_kind::BLOCK_DEVICE => Detail::Device {
            is_block: kind == detail_kind::BLOCK_DEVICE,
            major: id,
            minor: value as u32,
            terminal: (extra as u32).checked_sub(1),
        },
        detail_kind::PID => Detail::Pid(id),
        detail_kind::EVENTFD => Detail::Eventfd {
            count: value,
            id,
            is_semaphore: (extra != FdDetail::UNKNOWN).then_some(extra != 0),
        },
        detail_kind::SIGNALFD => Detail::Signalfd { signals: value },
        _ => return None,
    })
}

pub fn parse(payload: &[u8], cut: bool) -> Option<Descriptor> {
    let (
        FdDescription {
            inode,
            kind,
            deleted,
        },
        rest,
    ) = split_pod(&payload[..payload.len().min(MAX_PAYLOAD)])?;
    let cut = cut || payload.len() > MAX_PAYLOAD;
    Some(match kind {
        fd_kind::FILE => Descriptor::File(File {
            path: join_path(rest),
            deleted: deleted != 0,
            cut,
        }),
        fd_kind::PIPE => Descriptor::Pipe { inode },
        fd_kind::ANONYMOUS => Descriptor::Anonymous {
            name: until_nul(rest).to_vec(),
        },
        fd_kind::PIDFD => Descriptor::Anonymous {
            name: b"[pidfd]".to_vec(),
        },
        fd_kind::UNNAMED => Descriptor::Unnamed {
            kind: until_nul(rest).to_vec(),
            inode,
        },
        fd_kind::SOCKET => Descriptor::Socket(socket(inode, &split_pod(rest)?.0)),
        _ => return None,
    })
}

/// The kernel climbs from the file to the root, so the names come innermost first.
fn join_path(names: &[u8]) -> Vec<u8> {
    let names = names.strip_suffix(&[0]).unwrap_or(names);
    let mut path = Vec::with_capacity(names.len() + 1);
    for name in names.rsplit(|&byte| byte == 0) {
        path.push(b'/');
        path.extend_from_slice(name);
    }
    path
}

fn socket(inode: u64, socket: &SocketDescription) -> Socket {
    let SocketDescription {
        local,
        peer,
        peer_inode,
        ..
    } = socket;
    // A datagram socket can be connected to port 0. A stream keeps the address of a peer that has gone.
    let has_any_port = i32::from(socket.kind) == libc::SOCK_DGRAM;
    let endpoints = match i32::from(socket.family) {
        libc::AF_INET => Endpoints::Inet {
            local: local.inet::<4>(false),
            peer: peer.inet::<4>(has_any_port),
        },
        libc::AF_INET6 => Endpoints::Inet {
            local: local.inet::<16>(false),
            peer: peer.inet::<16>(has_any_port),
        },
        libc::AF_UNIX => Endpoints::Unix {
            peer_inode: (*peer_inode != 0).then_some(*peer_inode),
            name: local.unix_name(),
            peer_name: peer.unix_name(),
        },
        libc::AF_NETLINK => Endpoints::Netlink { port: local.port },
        _ => Endpoints::Unknown,
    };
    Socket {
        inode,
        family: socket.family,
        kind: socket.kind,
        protocol: socket.protocol,
        protocol_name: until_nul(&socket.protocol_name).to_vec(),
        endpoints,
    }
}

impl Endpoint {
    fn inet<const SIZE: usize>(&self, has_any_port: bool) -> Option<SocketAddr>
    where
        IpAddr: From<[u8; SIZE]>,
    {
        let address = IpAddr::from(*self.address.first_chunk::<SIZE>()?);
        (self.port != 0 || has_any_port && !address.is_unspecified())
            .then(|| SocketAddr::new(address, self.port as u16))
    }

    fn unix_name(&self) -> Vec<u8> {
        match self.address.get(..self.port as usize).unwrap_or_default() {
            name @ [0, ..] => name.to_vec(),
            path => until_nul(path).to_vec(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::join_path;

    #[test]
    fn names_are_joined_outermost_first() {
        assert_eq!(join_path(b"hosts\0etc\0"), b"/etc/hosts");
        assert_eq!(join_path(b""), b"/");
    }
}
