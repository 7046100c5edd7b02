//! What a file descriptor referred to at the moment of a call.

use std::net::SocketAddr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Descriptor {
    File(File),
    Pipe {
        inode: u64,
    },
    /// An anonymous inode, by the kernel's name for it: `[eventfd]`, `inotify`, `[pidfd]`.
    Anonymous {
        name: Vec<u8>,
    },
    /// A file of an internal filesystem that has no names: `net:[4026531840]`.
    Unnamed {
        kind: Vec<u8>,
        inode: u64,
    },
    Socket(Socket),
}

/// What is known of a descriptor beyond its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    Device {
        is_block: bool,
        major: u32,
        minor: u32,
        /// For the master of a pty, its number in `/dev/pts`.
        terminal: Option<u32>,
    },
    /// The task that a pidfd stands for, while it exists.
    Pid(u32),
    Eventfd {
        count: u64,
        id: u32,
        is_semaphore: Option<bool>,
    },
    Signalfd {
        /// Bit 0 is signal 1.
        signals: u64,
    },
}

/// Anything with a path: a file, a directory, a device, a FIFO or a memfd.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct File {
    /// From the process's own root.
    pub path: Vec<u8>,
    pub deleted: bool,
    /// `path` is only the end of one that is longer than `PATH_MAX`, or that leads to no root.
    pub cut: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Socket {
    pub inode: u64,
    pub family: u16,
    /// `SOCK_STREAM`, `SOCK_DGRAM` and so on.
    pub kind: u16,
    pub protocol: u16,
    /// The kernel's name for the protocol: `TCP`, `UDPv6`, `UNIX-STREAM`, `NETLINK`.
    pub protocol_name: Vec<u8>,
    pub endpoints: Endpoints,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoints {
    Unknown,
    /// Each is `None` until the socket is bound, or connected.
    Inet {
        local: Option<SocketAddr>,
        peer: Option<SocketAddr>,
    },
    /// A name is empty if unbound; an abstract one starts with NUL.
    Unix {
        peer_inode: Option<u64>,
        name: Vec<u8>,
        peer_name: Vec<u8>,
    },
    Netlink {
        port: u32,
    },
}
