//! The values of socket options.

use super::address::{
    ipv6_field, write_family, write_hardware_address, write_interface, write_ipv4, write_sockaddr,
};
use crate::errno::errno_name;
use crate::family::timespec::Timeval;
use crate::generated::net::SOCKET_TYPES;
use crate::generated::sockopt::{ICMP_TYPES, LEVELS, PACKET_MEMBERSHIPS, TXREHASH_MODES};
use crate::prelude::*;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub level: u64,
    /// The option's; empty if it has none.
    pub name: &'static str,
    /// At entry the option is set, and at exit it was got.
    pub when: When,
    pub address: u64,
    pub length: u64,
    /// As far as they could be read. The kernel reads no more than the option needs.
    pub bytes: &'a [u8],
}

/// The options of `SOL_SOCKET` that may be other than an `int`.
#[rustfmt::skip]
const NOT_INTS: [&str; 27] = [
    "SO_TYPE", "SO_PROTOCOL", "SO_DOMAIN", "SO_RCVTIMEO_OLD", "SO_SNDTIMEO_OLD", "SO_RCVTIMEO_NEW",
    "SO_SNDTIMEO_NEW", "SO_BINDTODEVICE", "SO_BINDTOIFINDEX", "SO_PEERNAME", "SO_PEERSEC", "SO_PEERGROUPS",
    "SO_PEERPIDFD", "SO_PEERCRED", "SO_MAX_PACING_RATE", "SO_BPF_EXTENSIONS", "SO_ATTACH_BPF",
    "SO_ATTACH_REUSEPORT_EBPF", "SO_MEMINFO", "SO_COOKIE", "SO_NETNS_COOKIE", "SO_TXTIME", "SO_BUF_LOCK",
    "SO_DEVMEM_DONTNEED", "SO_SECURITY_AUTHENTICATION", "SO_SECURITY_ENCRYPTION_TRANSPORT",
    "SO_SECURITY_ENCRYPTION_NETWORK",
];

impl Value<'_> {
    fn is_int(&self) -> bool {
        let is_general = self.level == value!(LEVELS: SOL_SOCKET) && !self.name.is_empty();
        (is_general && !NOT_INTS.contains(&self.name))
            || values!(LEVELS: SOL_NETLINK SOL_TIPC).contains(&self.level)
    }
}

pub fn write(cx: &Context, value: Value, out: &mut dyn Sink) {
    if out.shows(Part::Native) && write_beyond_strace(cx, value, out).is_some() {
        return;
    }
    let written = match value.when {
        When::Entry => write_set(cx, value, out),
        When::Exit => write_got(cx, value, out),
    };
    if written.is_none() {
        out.address(value.address);
    }
}

/// What strace leaves as numbers or bytes.
fn write_beyond_strace(cx: &Context, value: Value, out: &mut dyn Sink) -> Option<()> {
    let (Value { bytes, when, .. }, int) = (value, pod::<u32>(value.bytes));
    match (value.name, int) {
        ("SO_TYPE", Some(kind)) => out.boxed(|out| out.named(&SOCKET_TYPES, kind)),
        ("SO_DOMAIN", Some(family)) => out.boxed(|out| write_family(family, out)),
        ("SO_RCVTIMEO_OLD" | "SO_SNDTIMEO_OLD", _) => {
            Timeval::parse(cx.time_abi(), bytes)?.decode(cx, when, out)
        }
        ("SO_RCVTIMEO_NEW" | "SO_SNDTIMEO_NEW", _) => pod::<Timeval>(bytes)?.decode(cx, when, out),
        ("SO_BINDTODEVICE" | "TCP_CONGESTION" | "TCP_ULP", _)
            if bytes.contains(&0) || cx.before_fault(when, value.address).is_none() =>
        {
            out.string(until_nul(bytes), false)
        }
        ("SO_MAX_PACING_RATE", Some(rate)) if value.length == 4 => out.boxed(|out| out.uint(rate)),
        ("SO_PEERNAME", _) => write_sockaddr(cx, bytes, out),
        ("SO_PEERGROUPS", _) => write_ints(cx, value, out),
        _ => return None,
    }
    Some(())
}

/// `None`, with nothing written, if the value is too short for its option.
fn write_set(cx: &Context, value: Value, out: &mut dyn Sink) -> Option<()> {
    let is_negative = i32::try_from(value.length).is_err();
    let bytes = if is_negative { &[] } else { value.bytes };
    match value.name {
        "SO_LINGER" => write_fields(&["l_onoff", "l_linger"], bytes.get(..8)?, out),
        "SO_ATTACH_FILTER" | "SO_ATTACH_REUSEPORT_CBPF" => {
            let mut words = cx.words(bytes);
            let (count, filter) = (words.next()?, words.next()?);
            out.record(|out| {
                out.field("len").uint(count as u16);
                out.field("filter").address(filter);
            });
        }
        "IP_ADD_MEMBERSHIP" | "IP_DROP_MEMBERSHIP" => {
            let [group, local] = pod(bytes)?;
            out.record(|out| {
                write_ipv4(group, out.field("imr_multiaddr"));
                write_ipv4(local, out.field("imr_interface"));
                if let Some(index) = pod(&bytes[8..]).filter(|_| out.shows(Part::Native)) {
                    write_interface(cx, index, out.field("imr_ifindex"));
                }
            });
        }
        "IPV6_ADD_MEMBERSHIP"
        | "IPV6_DROP_MEMBERSHIP"
        | "IPV6_JOIN_ANYCAST"
        | "IPV6_LEAVE_ANYCAST" => {
            let (group, interface) = (pod(bytes)?, pod(bytes.get(16..)?)?);
            out.record(|out| {
                ipv6_field(("ipv6mr_multiaddr", "ipv6mr_multiaddr"), group, out);
                write_interface(cx, interface, out.field("ipv6mr_interface"));
            });
        }
        "MCAST_JOIN_GROUP" | "MCAST_LEAVE_GROUP" => {
            let group = bytes.get(cx.abi().word() as usize..)?.get(..128)?;
            out.record(|out| {
                write_interface(cx, padded(bytes), out.field("gr_interface"));
                write_sockaddr(cx, group, out.field("gr_group"));
            });
        }
        "PACKET_RX_RING" | "PACKET_TX_RING" => {
            let names = [
                "tp_block_size",
                "tp_block_nr",
                "tp_frame_size",
                "tp_frame_nr",
            ];
            write_counts(&names, bytes.get(..16)?, out);
        }
        "PACKET_ADD_MEMBERSHIP" | "PACKET_DROP_MEMBERSHIP" => {
            write_packet_membership(cx, pod(bytes)?, out)
        }
        _ if value.is_int() && bytes.len() < 4 => return None,
        _ => write_either(cx, value, out),
    }
    Some(())
}

fn write_got(cx: &Context, value: Value, out: &mut dyn Sink) -> Option<()> {
    let bytes = value.bytes;
    match value.name {
        "SO_GET_FILTER" => return None,
        _ if value.is_int() && bytes.is_empty() => return None,
        _ if value.is_int() && bytes.len() < 4 => out.text(Form::Binary, bytes, false),
        "SO_LINGER" => write_fields(&["l_onoff", "l_linger"], bytes, out),
        "SO_PEERPIDFD" if bytes.len() == 4 => {
            out.boxed(|out| out.listed_fd(When::Exit, padded(bytes)))
        }
        "SO_PEERCRED" => write_credentials(bytes, out),
        "SO_ERROR" => out.boxed(|out| {
            let number: u32 = padded(bytes);
            match u16::try_from(number).ok().and_then(errno_name) {
                Some(name) => out.symbol(name),
                None => out.uint(number),
            }
        }),
        "NETLINK_LIST_MEMBERSHIPS" => write_ints(cx, value, out),
        "PACKET_STATISTICS" => {
            write_counts(&["tp_packets", "tp_drops", "tp_freeze_q_cnt"], bytes, out)
        }
        _ => write_either(cx, value, out),
    }
    Some(())
}

/// A value that reads the same whether it is set or got.
fn write_either(cx: &Context, value: Value, out: &mut dyn Sink) {
    match (value.name, pod::<i32>(value.bytes)) {
        ("ICMP_FILTER", Some(blocked)) => write_icmp_filter(blocked as u32, out),
        ("SO_TXREHASH", Some(mode)) => out.boxed(|out| out.named_or_int(&TXREHASH_MODES, mode)),
        (_, Some(int)) if value.length == 4 || value.is_int() => out.boxed(|out| out.int(int)),
        _ => write_buffer(
            cx,
            value.when,
            value.address,
            value.length,
            Form::Quoted,
            out,
        ),
    }
}

fn ints(bytes: &[u8]) -> impl Iterator<Item = i32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|int| i32::from_le_bytes(*int))
}

fn write_ints(cx: &Context, value: Value, out: &mut dyn Sink) {
    let shown = ints(value.bytes).take(cx.strsize);
    out.list_of(shown, value.length / 4, |out, int| out.uint(int as u32));
}

/// A struct of `int`s, as far as `bytes` go.
fn write_fields(names: &[&str], bytes: &[u8], out: &mut dyn Sink) {
    out.record(|out| {
        for (&name, int) in names.iter().zip(ints(bytes)) {
            out.field(name).int(int);
        }
    });
}

/// The same, of unsigned members.
fn write_counts(names: &[&str], bytes: &[u8], out: &mut dyn Sink) {
    out.record(|out| {
        for (&name, int) in names.iter().zip(ints(bytes)) {
            out.field(name).uint(int as u32);
        }
    });
}

/// A `ucred`, as far as `bytes` go.
pub fn write_credentials(bytes: &[u8], out: &mut dyn Sink) {
    let mut ints = ints(bytes);
    out.record(|out| {
        if let Some(pid) = ints.next() {
            out.field("pid").pid(pid);
        }
        for (name, id) in ["uid", "gid"].into_iter().zip(ints) {
            out.field(name).id(id as u32);
        }
    });
}

fn write_packet_membership(cx: &Context, request: [u8; 16], out: &mut dyn Sink) {
    let [_, _, kind, length]: [u16; 4] = padded(&request);
    out.record(|out| {
        write_interface(cx, padded(&request), out.field("mr_ifindex"));
        out.field("mr_type").named(&PACKET_MEMBERSHIPS, kind);
        out.field("mr_alen").uint(length);
        write_hardware_address(
            &request[8..8 + usize::from(length).min(8)],
            out.field("mr_address"),
        );
    });
}

/// The types that are blocked, or those that are not, if they are fewer.
fn write_icmp_filter(blocked: u32, out: &mut dyn Sink) {
    let (group, listed) = match blocked.count_ones() {
        17.. => (Group::Complement, !blocked),
        _ => (Group::Set, blocked),
    };
    out.group(group, |out| {
        for kind in (0..32).filter(|kind| listed >> kind & 1 != 0) {
            out.named_or_int(&ICMP_TYPES, kind);
        }
    });
}
