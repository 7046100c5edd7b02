//! The TCP or UDP sockets of one network namespace, from /proc, which needs no privilege to enter it.

use std::net::{IpAddr, SocketAddr};

use rustc_hash::FxHashMap;

use super::procfs::Task;

const ESTABLISHED: u8 = 1;
const SYN_SENT: u8 = 2;
const SYN_RECEIVED: u8 = 3;
const CLOSE_WAIT: u8 = 8;
const LISTEN: u8 = 10;

#[derive(Clone, Copy)]
pub struct InetSocket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    /// 0 if no process has it yet, or has it any more.
    pub inode: u64,
    pub has_unsent_data: bool,
    state: u8,
}

impl InetSocket {
    pub fn is_listening(&self) -> bool {
        self.state == LISTEN
    }

    pub fn is_connecting(&self) -> bool {
        self.state == SYN_SENT
    }

    pub fn awaits_accept(&self) -> bool {
        self.inode == 0 && matches!(self.state, ESTABLISHED | SYN_RECEIVED | CLOSE_WAIT)
    }
}

#[derive(Default)]
pub struct InetTable {
    pub by_inode: FxHashMap<u64, InetSocket>,
    by_ends: FxHashMap<(SocketAddr, SocketAddr), InetSocket>,
    listeners: FxHashMap<u16, Vec<InetSocket>>,
}

impl InetTable {
    /// `protocol` is `tcp` or `udp`.
    pub fn read(task: Task, protocol: &str) -> Self {
        let mut table = Self::default();
        for version in ["", "6"] {
            let text = task.text(&format!("net/{protocol}{version}"));
            for socket in text.lines().skip(1).filter_map(parse) {
                table.by_inode.insert(socket.inode, socket);
                if socket.is_listening() {
                    table
                        .listeners
                        .entry(socket.local.port())
                        .or_default()
                        .push(socket);
                } else {
                    table.by_ends.insert((socket.local, socket.remote), socket);
                }
            }
        }
        table
    }

    pub fn peer_of(&self, socket: &InetSocket) -> Option<InetSocket> {
        self.by_ends.get(&(socket.remote, socket.local)).copied()
    }

    /// The inodes of the sockets that may take a connection to `address`.
    pub fn listeners(&self, address: SocketAddr) -> Vec<u64> {
        let on_port = self.listeners.get(&address.port()).map_or(&[][..], |it| it);
        let bound_to = |ip: IpAddr| {
            let bound = on_port.iter().filter(|socket| socket.local.ip() == ip);
            Some(Vec::from_iter(bound.map(|socket| socket.inode))).filter(|it| !it.is_empty())
        };
        // The kernel prefers the exact address, and then a socket of the same family.
        bound_to(address.ip())
            .or_else(|| address.is_ipv4().then(|| bound_to([0u8; 4].into()))?)
            .or_else(|| bound_to([0u8; 16].into()))
            .unwrap_or_default()
    }
}

fn parse(line: &str) -> Option<InetSocket> {
    let mut words = line.split_ascii_whitespace();
    Some(InetSocket {
        local: address(words.nth(1)?)?,
        remote: address(words.next()?)?,
        state: u8::from_str_radix(words.next()?, 16).ok()?,
        has_unsent_data: !words.next()?.starts_with("00000000:"),
        inode: words.nth(4)?.parse().ok()?,
    })
}

/// Parses `0100007F:1F90`. An IPv4 address has the same form at both ends, even if one is an IPv6 socket.
fn address(text: &str) -> Option<SocketAddr> {
    let (digits, port) = text.split_once(':')?;
    // The address is printed as words in the machine's byte order.
    let word = |index: usize| u32::from_str_radix(digits.get(8 * index..8 * index + 8)?, 16).ok();
    let ip = match digits.len() {
        8 => IpAddr::from(word(0)?.to_ne_bytes()),
        _ => IpAddr::from(bytemuck::cast::<_, [u8; 16]>([
            word(0)?,
            word(1)?,
            word(2)?,
            word(3)?,
        ])),
    };
    Some(SocketAddr::new(
        ip.to_canonical(),
        u16::from_str_radix(port, 16).ok()?,
    ))
}
