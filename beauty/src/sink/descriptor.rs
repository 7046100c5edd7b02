//! The wording of what a descriptor refers to, which is strace's in every dialect.

use super::FdRole;
use super::append::push_decimal;
use super::escape::{Escaper, push_word};
use crate::call::{Snapshot, When};
use crate::descriptor::{Descriptor, Detail, Endpoints, Socket};
use crate::generated::netlink::PROTOCOLS;
use crate::style::{FdWording, Hex};

pub const AT_FDCWD: i32 = -100;

/// What `fd` referred to, if a sink may tell. Whether the working directory and listed descriptors
/// were captured depends on other options, so they show only when `all` are asked for.
#[inline]
pub fn find(snapshot: &dyn Snapshot, fd: i32, role: FdRole, all: bool) -> Option<&Descriptor> {
    let when = match role {
        FdRole::Plain(when) if fd >= 0 => when,
        FdRole::Listed(when) if fd >= 0 && all => when,
        FdRole::Directory if fd >= 0 || (fd == AT_FDCWD && all) => When::Entry,
        _ => return None,
    };
    snapshot.descriptor(when, fd)
}

/// A description, and how much of it is told.
#[derive(Clone, Copy)]
pub struct Worded<'a> {
    pub descriptor: &'a Descriptor,
    pub detail: Option<Detail>,
    has_endpoints: bool,
}

impl<'a> Worded<'a> {
    /// `descriptor` is what [`find`] gave for `fd`.
    #[inline]
    pub fn new(
        snapshot: &dyn Snapshot,
        fd: i32,
        descriptor: &'a Descriptor,
        wording: FdWording,
    ) -> Self {
        let is_its_side = |&when: &When| {
            snapshot
                .descriptor(when, fd)
                .is_some_and(|it| std::ptr::eq(it, descriptor))
        };
        let detail =
            || snapshot.detail([When::Entry, When::Exit].into_iter().find(is_its_side)?, fd);
        Worded {
            descriptor,
            detail: (wording == FdWording::Details).then(detail).flatten(),
            has_endpoints: wording != FdWording::Links,
        }
    }

    /// Of most descriptors, a path is all that there is to tell.
    #[inline]
    pub fn plain_path(&self) -> Option<&'a [u8]> {
        match (&self.detail, self.descriptor) {
            (None, Descriptor::File(file)) if !file.cut && !file.deleted => Some(&file.path),
            _ => None,
        }
    }

    #[inline]
    pub fn push(self, out: &mut Vec<u8>, name: impl Fn(&mut Vec<u8>, &[u8])) {
        match (self.detail, self.descriptor) {
            (Some(detail), _) => {
                super::detail::push(out, detail, |out| push(out, self.descriptor, name))
            }
            (None, Descriptor::Socket(socket)) if !self.has_endpoints => {
                push_numbered(out, b"socket", socket.inode)
            }
            (None, descriptor) => push(out, descriptor, name),
        }
    }
}

/// `name` escapes the bytes that come from the target.
pub fn push(out: &mut Vec<u8>, descriptor: &Descriptor, name: impl Fn(&mut Vec<u8>, &[u8])) {
    match descriptor {
        Descriptor::File(file) => {
            if file.cut {
                out.extend_from_slice(b"...");
            }
            name(out, &file.path);
        }
        Descriptor::Pipe { inode } => push_numbered(out, b"pipe", *inode),
        Descriptor::Anonymous { name: kind } => {
            out.extend_from_slice(b"anon_inode:");
            name(out, kind);
        }
        Descriptor::Unnamed { kind, inode } => {
            name(out, kind);
            push_numbered(out, b"", *inode);
        }
        Descriptor::Socket(socket) => push_socket(out, socket, name),
    }
}

/// `<description>`, as it follows a descriptor's number in text.
#[inline]
pub fn push_angled(out: &mut Vec<u8>, worded: Worded, unicode: bool, hex: Hex) {
    let angles = false;
    let escaper = Escaper { unicode, angles };
    match worded.plain_path() {
        Some(path) if hex == Hex::Never => escaper.push_between(out, b"<", path, b">"),
        _ => push_any_angled(out, worded, escaper, hex),
    }
}

#[inline(never)]
fn push_any_angled(out: &mut Vec<u8>, worded: Worded, escaper: Escaper, hex: Hex) {
    let is_path = matches!(worded.descriptor, Descriptor::File(_));
    let hex = if is_path { hex } else { Hex::Never };
    out.push(b'<');
    worded.push(out, |out, name| escaper.push_in(hex, out, name));
    out.push(b'>');
    if is_deleted(worded.descriptor) {
        out.extend_from_slice(b"(deleted)");
    }
}

pub fn is_deleted(descriptor: &Descriptor) -> bool {
    matches!(descriptor, Descriptor::File(file) if file.deleted)
}

fn push_numbered(out: &mut Vec<u8>, kind: &[u8], inode: u64) {
    out.extend_from_slice(kind);
    out.extend_from_slice(b":[");
    push_decimal(out, inode);
    out.push(b']');
}

fn push_socket(out: &mut Vec<u8>, socket: &Socket, name: impl Fn(&mut Vec<u8>, &[u8])) {
    match socket.protocol_name.as_slice() {
        [] => out.extend_from_slice(b"socket"),
        protocol => name(out, protocol),
    }
    out.extend_from_slice(b":[");
    match &socket.endpoints {
        Endpoints::Inet {
            local: Some(local),
            peer,
        } => {
            push_word(out, format_args!("{local}"));
            if let Some(peer) = peer {
                push_word(out, format_args!("->{peer}"));
            }
        }
        Endpoints::Unix {
            peer_inode,
            name: path,
            ..
        } => {
            push_decimal(out, socket.inode);
            if let Some(peer) = peer_inode {
                out.extend_from_slice(b"->");
                push_decimal(out, *peer);
            }
            if !path.is_empty() {
                let hidden = path.strip_prefix(b"\0");
                out.extend_from_slice(if hidden.is_some() { b",@" } else { b"," });
                out.push(b'"');
                name(out, hidden.unwrap_or(path));
                out.push(b'"');
            }
        }
        Endpoints::Netlink { port } if *port != 0 => {
            match PROTOCOLS.name(socket.protocol.into()) {
                Some(protocol) => name(out, protocol.trim_start_matches("NETLINK_").as_bytes()),
                None => push_decimal(out, socket.protocol),
            }
            out.push(b':');
            push_decimal(out, *port);
        }
        _ => push_decimal(out, socket.inode),
    }
    out.push(b']');
}
