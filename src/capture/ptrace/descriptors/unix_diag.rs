//! Looks a Unix socket up in rtrace's network namespace, and then in the thread's.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use bytemuck::Zeroable;
use rtrace_trace::internal::wire::descriptor::Endpoint;

use super::socket::unix_endpoint;
use crate::capture::sock_diag::{find_unix_socket, open_diag, open_diag_in};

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

fn query(diag: &OwnedFd, inode: u32) -> Option<UnixSocket> {
    let socket = find_unix_socket(diag, inode)?;
    Some(UnixSocket {
        kind: socket.kind.into(),
        name: match &socket.name[..] {
            [] => Endpoint::zeroed(),
            name => unix_endpoint(name),
        },
        peer_inode: socket.peer.unwrap_or(0),
    })
}
