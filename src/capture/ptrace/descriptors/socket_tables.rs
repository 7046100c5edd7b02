//! Finds a socket in the kernel's tables, for when its descriptor cannot be copied. That is slower,
//! and most tables list a socket only once it is in use.

use std::fs::File;
use std::io::{BufRead, BufReader};

use rtrace_trace::internal::wire::descriptor::{Endpoint, SocketDescription};
use rtrace_trace::internal::wire::until_nul;

use super::socket::endpoint;
use super::unix_diag::UnixDiag;

/// Zero would stand for `NETLINK_ROUTE`, and messages would be decoded as that protocol's.
const UNKNOWN_PROTOCOL: u16 = u16::MAX;
/// The same in the tables of netlink and of the Internet protocols.
const INODE_COLUMN: usize = 9;

/// Fills in what it can of `socket`, which has its protocol's name.
pub fn look_up(tid: u32, inode: u64, unix: &mut UnixDiag, socket: &mut SocketDescription) {
    let name = socket.protocol_name;
    match until_nul(&name) {
        b"UNIX" | b"UNIX-STREAM" => {
            socket.family = libc::AF_UNIX as u16;
            if let Some(found) = unix.find(tid, inode) {
                (socket.kind, socket.local) = (found.kind, found.name);
                socket.peer_inode = found.peer_inode;
                if let Some(peer) = unix.find(tid, found.peer_inode) {
                    socket.peer = peer.name;
                }
            }
        }
        b"NETLINK" => {
            (socket.family, socket.kind) = (libc::AF_NETLINK as u16, libc::SOCK_RAW as u16);
            let row = row(tid, "netlink", inode);
            let column = |index: usize| row.as_ref()?[index].parse::<u32>().ok();
            socket.protocol = column(1).map_or(UNKNOWN_PROTOCOL, |protocol| protocol as u16);
            socket.local.port = column(2).unwrap_or(0);
        }
        name => look_up_inet(tid, inode, name, socket),
    }
}

fn look_up_inet(tid: u32, inode: u64, name: &[u8], socket: &mut SocketDescription) {
    let (name, family, version) = match name.strip_suffix(b"v6") {
        Some(name) => (name, libc::AF_INET6, "6"),
        None => (name, libc::AF_INET, ""),
    };
    let (table, kind, protocol) = match name {
        b"TCP" => ("tcp", libc::SOCK_STREAM, libc::IPPROTO_TCP),
        b"UDP" => ("udp", libc::SOCK_DGRAM, libc::IPPROTO_UDP),
        b"PING" if version.is_empty() => ("icmp", libc::SOCK_DGRAM, libc::IPPROTO_ICMP),
        b"PING" => ("icmp", libc::SOCK_DGRAM, libc::IPPROTO_ICMPV6),
        b"RAW" => ("raw", libc::SOCK_RAW, UNKNOWN_PROTOCOL.into()),
        _ => return,
    };
    (socket.family, socket.kind, socket.protocol) = (family as u16, kind as u16, protocol as u16);
    if let Some(row) = row(tid, &format!("{table}{version}"), inode)
        && let (Some(local), Some(peer)) = (inet_endpoint(&row[1]), inet_endpoint(&row[2]))
    {
        (socket.local, socket.peer) = (local, peer);
    }
}

fn row(tid: u32, table: &str, inode: u64) -> Option<Vec<String>> {
    let table = File::open(format!("/proc/{tid}/net/{table}")).ok()?;
    let inode = inode.to_string();
    let mut lines = BufReader::new(table).lines().map_while(Result::ok);
    let line = lines.find(|line| line.split_whitespace().nth(INODE_COLUMN) == Some(&inode))?;
    Some(line.split_whitespace().map(Into::into).collect())
}

/// Parses `0100007F:1F90`, where the address is printed as words in the machine's byte order.
fn inet_endpoint(text: &str) -> Option<Endpoint> {
    let (words, port) = text.split_once(':')?;
    let mut address = Vec::new();
    for word in words.as_bytes().chunks(8) {
        let word = u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?;
        address.extend(word.to_ne_bytes());
    }
    Some(endpoint(u32::from_str_radix(port, 16).ok()?, &address))
}
