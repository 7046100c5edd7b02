//! Waits on a socket, and who has its far end.

use std::cell::{LazyCell, OnceCell};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::descriptors::{Descriptor, FileId};
use super::inet_table::{InetSocket, InetTable};
use super::model::{Direction, FarEnd, Holder, Object, Wait};
use super::procfs::Task;
use super::survey::Survey;
use crate::capture::sock_diag::{ListedSocket, list_unix_sockets};
use crate::wire::until_nul;

#[derive(Default)]
struct UnixTable {
    by_inode: FxHashMap<u64, ListedSocket>,
    /// For each client whose connection has not been accepted, the listening socket.
    listener_of: FxHashMap<u64, u64>,
}

/// A network namespace. Each table is read when it is first needed.
struct Network {
    member: Task,
    unix: OnceCell<UnixTable>,
    tcp: OnceCell<InetTable>,
    udp: OnceCell<InetTable>,
}

impl Network {
    fn unix(&self) -> &UnixTable {
        self.unix.get_or_init(|| {
            let mut table = UnixTable::default();
            for socket in list_unix_sockets(self.member.tid).unwrap_or_default() {
                let clients = socket.clients.iter().map(|&client| (client, socket.inode));
                table.listener_of.extend(clients);
                table.by_inode.insert(socket.inode, socket);
            }
            table
        })
    }

    fn tcp(&self) -> &InetTable {
        self.tcp.get_or_init(|| InetTable::read(self.member, "tcp"))
    }

    fn udp(&self) -> &InetTable {
        self.udp.get_or_init(|| InetTable::read(self.member, "udp"))
    }
}

#[derive(Default)]
pub struct Sockets {
    networks: BTreeMap<u64, Rc<Network>>,
    has_all_networks: bool,
    /// The network of the thread that asked last.
    last: Option<(Task, Rc<Network>)>,
}

impl Sockets {
    fn network_of(&mut self, member: Task) -> Option<Rc<Network>> {
        if let Some((_, network)) = self.last.as_ref().filter(|(task, _)| *task == member) {
            return Some(network.clone());
        }
        let network = self
            .networks
            .entry(member.namespace("net")?)
            .or_insert_with(|| {
                let (unix, tcp, udp) = Default::default();
                Rc::new(Network {
                    member,
                    unix,
                    tcp,
                    udp,
                })
            });
        self.last = Some((member, network.clone()));
        Some(network.clone())
    }
}

/// What the tables say of a socket.
struct Found {
    name: Vec<u8>,
    far_end: FarEnd,
    /// The inodes of the sockets whose holders are wanted.
    others: Vec<u64>,
    is_guess: bool,
    /// Data may come though the holders send no more.
    expects_data: bool,
}

impl Found {
    fn new(name: impl Into<Vec<u8>>, far_end: FarEnd, others: Vec<u64>) -> Self {
        Self {
            name: name.into(),
            far_end,
            is_guess: others.len() > 1,
            others,
            expects_data: false,
        }
    }
}

impl Survey {
    pub fn socket_wait(&mut self, at: Descriptor, socket: FileId, direction: Direction) -> Wait {
        let found = self.find_socket(at, socket.inode).unwrap_or_else(|| {
            let name = format!("{}:[{}]", protocol_name(at), socket.inode);
            Found::new(name, FarEnd::Unknown, Vec::new())
        });
        self.wait_for_found(found, socket, direction)
    }

    /// A Unix socket blocks in `connect` while the listener's backlog is full.
    pub fn connect_wait(&mut self, at: Descriptor, address: u64, length: u64) -> Option<Wait> {
        let socket = self.descriptors.status(at)?.id();
        let length = (length as u32 as usize).min(size_of::<libc::sockaddr_un>());
        let address = self.processes.array::<u8>(at.task, address, length)?;
        let (family, name) = address.split_first_chunk()?;
        if i32::from(u16::from_ne_bytes(*family)) != libc::AF_UNIX {
            return Some(self.descriptor_wait(at, Some(Direction::Write)));
        }
        let name = shown_name(name);
        let networks = self.all_networks();
        let sockets = networks.iter().flat_map(|it| it.unix().by_inode.values());
        let listeners = sockets.filter(|it| it.is_listening && shown_name(&it.name) == name);
        let listeners = listeners.map(|it| it.inode).collect();
        let found = Found {
            // The same name can stand for different files.
            is_guess: true,
            ..Found::new(
                unix_name(socket.inode, None, &name),
                FarEnd::NotAccepted,
                listeners,
            )
        };
        Some(Wait {
            fd: Some(at.fd),
            ..self.wait_for_found(found, socket, Direction::Write)
        })
    }

    fn wait_for_found(&mut self, found: Found, socket: FileId, direction: Direction) -> Wait {
        let mut holders_of = |&inode: &u64| {
            let other = FileId { inode, ..socket };
            self.descriptors.holders(other, None, &mut self.processes)
        };
        let holders = match &found.others[..] {
            [only] if !found.is_guess => holders_of(only),
            all => {
                let mut guesses: Vec<Holder> = Vec::new();
                for holders in all.iter().map(holders_of) {
                    guesses.extend(holders.iter().map(|it| it.clone().guessed_if(true)));
                }
                guesses.sort_by_key(|holder| holder.pid);
                guesses.into()
            }
        };
        Wait {
            file: found.name,
            may_lack_holders: !found.others.is_empty() && self.descriptors.is_incomplete(),
            can_end_otherwise: found.expects_data && direction == Direction::Read,
            ..Wait::held_by(Object::Socket(direction, found.far_end), holders)
        }
    }

    fn all_networks(&mut self) -> Vec<Rc<Network>> {
        if !std::mem::replace(&mut self.sockets.has_all_networks, true) {
            for &pid in self.processes.all().keys() {
                self.sockets.network_of(self.processes.live_thread(pid));
            }
        }
        self.sockets.networks.values().cloned().collect()
    }

    /// A socket stays in the namespace where it was made, which need not be the thread's.
    fn find_socket(&mut self, at: Descriptor, inode: u64) -> Option<Found> {
        let (own, protocol) = (
            self.sockets.network_of(at.task)?,
            LazyCell::new(|| protocol_name(at)),
        );
        let is_in =
            |table: Option<&InetTable>| table.is_some_and(|it| it.by_inode.contains_key(&inode));
        // Tables that have been read already save a question for each of many sockets.
        let kind = match own.unix.get() {
            Some(table) if table.by_inode.contains_key(&inode) => "UNI",
            _ if is_in(own.tcp.get()) => "TCP",
            _ => protocol.get(..3)?,
        };
        let find_in = |survey: &mut Self, network: &Network| match kind {
            "UNI" => Some(survey.follow_unix(network, network.unix().by_inode.get(&inode)?)),
            "TCP" => Some(survey.follow_tcp(network, network.tcp().by_inode.get(&inode)?)),
            "UDP" => Some(describe_udp(network.udp().by_inode.get(&inode)?)),
            _ => None,
        };
        find_in(self, &own).or_else(|| self.all_networks().iter().find_map(|it| find_in(self, it)))
    }

    fn follow_unix(&mut self, network: &Network, socket: &ListedSocket) -> Found {
        let name =
            |named: &ListedSocket| unix_name(socket.inode, socket.peer, &shown_name(&named.name));
        match socket.peer {
            _ if socket.is_listening => Found::new(name(socket), FarEnd::Listening, Vec::new()),
            None => Found::new(name(socket), FarEnd::Unconnected, Vec::new()),
            // The peer has no inode until it is accepted, or once it is closed.
            Some(0) => {
                let networks = self.all_networks();
                let listener = networks
                    .iter()
                    .map(|it| it.unix())
                    .find_map(|table| table.by_inode.get(table.listener_of.get(&socket.inode)?));
                match listener {
                    Some(it) => Found::new(name(it), FarEnd::NotAccepted, vec![it.inode]),
                    None => Found::new(name(socket), FarEnd::Unknown, Vec::new()),
                }
            }
            Some(peer) => {
                let named = network
                    .unix()
                    .by_inode
                    .get(&peer)
                    .filter(|_| socket.name.is_empty());
                Found::new(name(named.unwrap_or(socket)), FarEnd::Local, vec![peer])
            }
        }
    }

    fn follow_tcp(&mut self, network: &Network, socket: &InetSocket) -> Found {
        if socket.is_listening() {
            return Found::new(
                format!("TCP:[{}]", socket.local),
                FarEnd::Listening,
                Vec::new(),
            );
        }
        let name = format!("TCP:[{}->{}]", socket.local, socket.remote);
        let far_end_in = |network: &Network| {
            let (table, peer) = (network.tcp(), network.tcp().peer_of(socket)?);
            let (far_end, others) = match peer.inode {
                _ if peer.awaits_accept() => (FarEnd::NotAccepted, table.listeners(peer.local)),
                0 => return None,
                inode => (FarEnd::Local, vec![inode]),
            };
            Some(Found {
                expects_data: peer.has_unsent_data,
                ..Found::new(name.clone(), far_end, others)
            })
        };
        let elsewhere = || {
            if socket.remote.ip().is_loopback() {
                // A listener whose backlog is full drops the first packet of a connection.
                let listeners = socket
                    .is_connecting()
                    .then(|| network.tcp().listeners(socket.remote));
                let listeners = listeners.filter(|it| !it.is_empty())?;
                return Some(Found::new(name.clone(), FarEnd::NotAccepted, listeners));
            }
            // Networks that are apart may use the same addresses.
            let found = self.all_networks().iter().find_map(|it| far_end_in(it))?;
            Some(Found {
                is_guess: true,
                ..found
            })
        };
        let found = far_end_in(network).or_else(elsewhere);
        found.unwrap_or_else(|| Found::new(name, FarEnd::Unknown, Vec::new()))
    }
}

fn describe_udp(socket: &InetSocket) -> Found {
    let (ends, far_end) = match socket.remote.port() {
        0 => (socket.local.to_string(), FarEnd::Unconnected),
        _ => (
            format!("{}->{}", socket.local, socket.remote),
            FarEnd::Unknown,
        ),
    };
    Found::new(format!("UDP:[{ends}]"), far_end, Vec::new())
}

/// A path, or an abstract name after `@`.
fn shown_name(name: &[u8]) -> Vec<u8> {
    match name {
        [0, rest @ ..] => [b"@", rest].concat(),
        path => until_nul(path).to_vec(),
    }
}

fn unix_name(inode: u64, peer: Option<u64>, name: &[u8]) -> Vec<u8> {
    let peer = peer
        .filter(|&peer| peer != 0)
        .map(|peer| format!("->{peer}"));
    let start = format!("UNIX:[{inode}{}", peer.unwrap_or_default());
    let comma: &[u8] = if name.is_empty() { b"" } else { b"," };
    [start.as_bytes(), comma, name, b"]"].concat()
}

/// As in `TCPv6` or `UNIX-STREAM`.
fn protocol_name(at: Descriptor) -> String {
    let path = CString::new(at.task.path(&format!("fd/{}", at.fd))).unwrap_or_default();
    let (attribute, mut name) = (c"system.sockprotoname", [0u8; 32]);
    // SAFETY: both strings end in a NUL, and the kernel writes no more than the length given.
    unsafe {
        libc::getxattr(
            path.as_ptr(),
            attribute.as_ptr(),
            name.as_mut_ptr().cast(),
            name.len(),
        )
    };
    match until_nul(&name) {
        [] => "socket".to_owned(),
        name => String::from_utf8_lossy(name).into_owned(),
    }
}
