//! Describes the descriptors of a stopped thread through /proc, as the BPF programs do from within
//! the kernel.

mod detail;
mod file;
mod link;
mod long_path;
mod socket;
mod socket_tables;
#[cfg(test)]
mod tests;
mod unix_diag;

use bytemuck::bytes_of;
use rtrace_trace::internal::wire::descriptor::{FdDescription, FdDetail, ROOT_FD, fd_kind};
use rustc_hash::FxHashSet;

pub use detail::is_read_only;
use link::{Link, Links};
use socket::Sockets;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Described {
    pub is_cut: bool,
    pub is_outside_root: bool,
    pub is_netlink: bool,
}

/// A pipe, a socket or the like, to which no path leads.
const PATHLESS: Described = Described {
    is_cut: false,
    is_outside_root: true,
    is_netlink: false,
};

/// One serves a whole trace.
#[derive(Default)]
pub struct Describer {
    links: Links,
    sockets: Sockets,
    /// The threads whose root is known to be no chroot.
    plain_roots: FxHashSet<u32>,
    /// What /proc last said of a descriptor, and of a root.
    target: Vec<u8>,
    root: Vec<u8>,
}

impl Describer {
    /// Appends the payload for `fd`, which may be `AT_FDCWD` or [`ROOT_FD`].
    ///
    /// Appends nothing if `fd` is not open, if it is a root that is no chroot or, unless `all`, if
    /// it is neither a file nor a netlink socket.
    pub fn describe(
        &mut self,
        pid: u32,
        tid: u32,
        fd: i32,
        all: bool,
        out: &mut Vec<u8>,
    ) -> Option<Described> {
        if fd == ROOT_FD as i32 {
            self.read_root(tid);
            let link = Link { tid, fd };
            return (!self.root.is_empty()).then(|| Described {
                is_outside_root: true,
                ..file::describe(link, &self.root, b"", out)
            });
        }
        if fd < 0 && fd != libc::AT_FDCWD {
            return None;
        }
        let link = Link { tid, fd };
        self.links.read(link, &mut self.target)?;
        if self.target.is_empty() || self.target.starts_with(b"/") {
            self.read_root(tid);
            return Some(file::describe(link, &self.target, &self.root, out));
        }
        match split_inode(&self.target) {
            Some((b"socket", inode)) => {
                let socket = self.sockets.describe(pid, link, inode, all)?;
                push_header(out, fd_kind::SOCKET, inode, false);
                out.extend_from_slice(bytes_of(&socket));
                return Some(Described {
                    is_netlink: i32::from(socket.family) == libc::AF_NETLINK,
                    ..PATHLESS
                });
            }
            _ if !all => return None,
            Some((b"pipe", inode)) => push_header(out, fd_kind::PIPE, inode, false),
            Some((b"pidfd", inode)) => push_header(out, fd_kind::PIDFD, inode, false),
            Some((kind, inode)) => {
                push_header(out, fd_kind::UNNAMED, inode, false);
                push_name(out, kind);
            }
            None => {
                let name = self.target.strip_prefix(b"anon_inode:")?;
                push_header(out, fd_kind::ANONYMOUS, 0, false);
                push_name(out, name);
            }
        }
        Some(PATHLESS)
    }

    /// More on the descriptor that was described last.
    pub fn detail(&self, tid: u32, fd: i32) -> Option<FdDetail> {
        (fd >= 0).then(|| detail::find(Link { tid, fd }, &self.target))?
    }

    /// The thread has gone, has run a new program, or may have changed its root.
    pub fn forget(&mut self, tid: u32) {
        self.plain_roots.remove(&tid);
        self.links.forget(tid);
        self.sockets.leave_namespace();
    }

    /// Leaves `root` empty unless the thread is in a chroot. The path of a chroot is read every
    /// time, since its directory may be renamed.
    fn read_root(&mut self, tid: u32) {
        self.root.clear();
        if self.plain_roots.contains(&tid) {
            return;
        }
        let fd = ROOT_FD as i32;
        self.links.read(Link { tid, fd }, &mut self.root);
        if self.root == b"/" {
            self.root.clear();
            self.plain_roots.insert(tid);
        }
    }
}

/// Splits a name such as `pipe:[1234]`.
fn split_inode(target: &[u8]) -> Option<(&[u8], u64)> {
    let (kind, rest) = target.split_at(memchr::memchr(b':', target)?);
    let digits = rest.strip_prefix(b":[")?.strip_suffix(b"]")?;
    Some((kind, str::from_utf8(digits).ok()?.parse().ok()?))
}

fn push_header(out: &mut Vec<u8>, kind: u32, inode: u64, deleted: bool) {
    out.extend_from_slice(bytes_of(&FdDescription {
        inode,
        kind,
        deleted: deleted.into(),
    }));
}

fn push_name(out: &mut Vec<u8>, name: &[u8]) {
    out.extend_from_slice(name);
    out.push(0);
}
