//! Socket addresses.

use std::fmt::{self, Display};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::generated::net::*;
use crate::prelude::*;

/// The size of `struct sockaddr_storage`.
pub const MAX_ADDRESS: u32 = 128;

const AF_UNIX: u64 = value!(FAMILIES: AF_UNIX);
const AF_INET: u64 = value!(FAMILIES: AF_INET);
const AF_INET6: u64 = value!(FAMILIES: AF_INET6);
const AF_NETLINK: u64 = value!(FAMILIES: AF_NETLINK);
const AF_PACKET: u64 = value!(FAMILIES: AF_PACKET);
const AF_VSOCK: u64 = value!(FAMILIES: AF_VSOCK);
const AF_ALG: u64 = value!(FAMILIES: AF_ALG);

/// The index of a network interface.
pub const INTERFACE: Arg = &Scalar(|cx, index, out| write_interface(cx, index as u32, out));

/// An address whose length is in the argument of this index.
pub struct Sockaddr(pub u8);

impl Kind for Sockaddr {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at_entry(|asm| {
            Len::Int(self.0).with_reg(asm, |asm, length| asm.array(value, length, 1, MAX_ADDRESS));
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        write_sockaddr_at(cx, When::Entry, value, cx.arg(self.0) as i32, out);
    }
}

/// The address of `bind` or `connect`, which names a file if it is a Unix socket's path.
pub struct Endpoint(pub Sockaddr);

impl Kind for Endpoint {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at_entry(|asm| {
            asm.for_paths(|asm| self.0.capture(asm, value));
            asm.cwd();
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        self.0.decode(cx, value, out);
    }

    fn operand<'a>(&self, cx: &Context<'a>, value: u64) -> Option<Operand<'a>> {
        let length = (cx.arg(self.0.0) as u32).min(MAX_ADDRESS);
        let bytes = cx.bytes(When::Entry, value, length.into())?;
        let path = until_nul(bytes.strip_prefix(&(AF_UNIX as u16).to_le_bytes())?);
        let dirfd = AT_FDCWD;
        (!path.is_empty()).then_some(Operand::Path { dirfd, path })
    }
}

/// An address that the call returns, with its length behind the argument of this index.
pub const fn returned(length: u8) -> Filled {
    Filled {
        length,
        most: MAX_ADDRESS,
        decode: |bytes, cx, out| write_sockaddr(cx, bytes, out),
    }
}

/// The length of the address in the argument of this index. The kernel ignores it if that is NULL.
pub struct AddressLength(pub u8);

const SOCKLEN: Arg = &updated::<Int>();

impl Kind for AddressLength {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        SOCKLEN.capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        match cx.arg(self.0) {
            0 if out.shows(Part::Strace) => out.address(value),
            _ => SOCKLEN.decode(cx, value, out),
        }
    }
}

pub const RETURNED_SOCKADDR: Arg = &returned(2);

pub fn write_sockaddr_at(cx: &Context, when: When, address: u64, length: i32, out: &mut dyn Sink) {
    let length = u64::try_from(length).unwrap_or(0).min(MAX_ADDRESS.into());
    match cx.bytes(when, address, length) {
        Some(bytes @ [_, _, ..]) => write_sockaddr(cx, bytes, out),
        _ => out.address(address),
    }
}

/// perf has its own words for addresses: `{ .family: LOCAL, path: /run/x }`.
fn in_perf_words(out: &dyn Sink) -> bool {
    out.shows(Part::Native) && out.shows(Part::Text)
}

pub fn write_family(family: u32, out: &mut dyn Sink) {
    if u64::from(family) == AF_UNIX && in_perf_words(out) {
        out.leaf(Leaf::Constant("AF_LOCAL", FAMILIES.prefix));
    } else {
        out.named(&FAMILIES, family);
    }
}

pub fn write_sockaddr(cx: &Context, bytes: &[u8], out: &mut dyn Sink) {
    let Some((family, data)) = bytes.split_first_chunk() else {
        return out.string(bytes, false);
    };
    let family = u16::from_le_bytes(*family);
    out.group(Group::Attributes, |out| {
        let key = if in_perf_words(out) {
            ".family"
        } else {
            "family"
        };
        write_family(family.into(), out.field((key, "sa_family")));
        match (u64::from(family), data.len()) {
            (_, 0) => {}
            (AF_UNIX, _) => unix(data, out),
            (AF_INET, 14..) => inet(padded(data), out),
            (AF_INET6, 22..) => inet6(cx, padded(bytes), bytes.len() >= size_of::<Inet6>(), out),
            (AF_NETLINK, 10..) => netlink(padded(bytes), out),
            (AF_PACKET, 18..) => packet(cx, padded(bytes), &bytes[size_of::<Packet>()..], out),
            (AF_VSOCK, 14..) => vsock(padded(bytes), out),
            (AF_ALG, 23..) => algorithm(data, out),
            (0, _) if in_perf_words(out) => {}
            (family, _) => write_rare(cx, family, data, out),
        }
    });
}

#[rustfmt::skip]
static RARE: &[(u64, &[Field])] = &[
    (value!(FAMILIES: AF_XDP), &[
        field("sxdp_flags", 2, &flags(&XDP_BIND_FLAGS)), field("sxdp_ifindex", 4, INTERFACE),
        field("sxdp_queue_id", 4, UINT), field("sxdp_shared_umem_fd", 4, INT).if_set(),
    ]),
    (value!(FAMILIES: AF_QIPCRTR), &[gap(2), field("sq_node", 4, HEX), field("sq_port", 4, HEX)]),
    (value!(FAMILIES: AF_X25), &[inner("sx25_addr", &[chars_field("x25_addr", 16)])]),
    (value!(FAMILIES: AF_MCTP), &[
        field("__smctp_pad0", 2, HEX).if_set(), field("smctp_network", 4, HEX),
        inner("smctp_addr", &[field("s_addr", 1, HEX)]), field("smctp_type", 1, HEX), field("smctp_tag", 1, HEX),
        field("__smctp_pad1", 1, HEX).if_set(),
    ]),
];

/// Programs that read JSON expect the bytes, even if the family is known.
fn write_rare(cx: &Context, family: u64, data: &[u8], out: &mut dyn Sink) {
    let known = RARE
        .iter()
        .find(|known| known.0 == family && data.len() >= size_of_fields(known.1));
    if known.is_none() || out.shows(Part::Detail) {
        out.field(("data", "sa_data")).string(data, false);
    }
    if let Some((_, fields)) = known {
        write_fields(fields, data, &[], cx, out);
    }
}

fn unix(data: &[u8], out: &mut dyn Sink) {
    const UNIX_PATH_MAX: usize = 108;
    let name = match &data[..data.len().min(UNIX_PATH_MAX)] {
        abstract_name @ [0, ..] => abstract_name,
        path => until_nul(path),
    };
    out.field(("path", "sun_path"))
        .text(Form::Bare, name, false);
}

fn inet([high, low, address @ ..]: [u8; 6], out: &mut dyn Sink) {
    port(
        u16::from_be_bytes([high, low]),
        out.field(("port", "sin_port")),
    );
    write_ipv4(address, out.field(("addr", "sin_addr")));
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Inet6 {
    family: u16,
    port: u16,
    flowinfo: u32,
    address: [u8; 16],
    scope: u32,
}

fn inet6(cx: &Context, address: Inet6, has_scope: bool, out: &mut dyn Sink) {
    let flowinfo = |out: &mut dyn Sink| {
        let value = u32::from_be(address.flowinfo).into();
        out.sparse_field(("flowinfo", "sin6_flowinfo"), value, |out, value| {
            out.stands_for_bytes(&address.flowinfo.to_ne_bytes());
            out.group(Group::Converted("htonl"), |out| out.uint(value));
        });
    };
    port(u16::from_be(address.port), out.field(("port", "sin6_port")));
    out.only(Part::Strace, |out| flowinfo(out));
    ipv6_field(("addr", "sin6_addr"), address.address, out);
    out.only(Part::Native, |out| flowinfo(out));
    if has_scope {
        let on_link = matches!(address.address, [0xfe, 0x80..=0xbf, ..])
            || (address.address[0] == 0xff && address.address[1] & 0xf == 2);
        out.sparse_field(
            ("scope_id", "sin6_scope_id"),
            address.scope.into(),
            |out, _| {
                if on_link {
                    write_interface(cx, address.scope, out);
                } else {
                    out.uint(address.scope);
                }
            },
        );
    }
}

fn netlink([start, port, groups]: [u32; 3], out: &mut dyn Sink) {
    if start >> 16 != 0 {
        out.field(("pad", "nl_pad")).hex(start >> 16);
    }
    out.field(("pid", "nl_pid")).int(port as i32);
    let out = out.field(("groups", "nl_groups"));
    match groups {
        _ if out.shows(Part::Native) => out.hex(groups),
        0 => out.symbol("00000000"),
        _ => out.word(format_args!("{groups:#08x}")),
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Packet {
    family: u16,
    protocol: u16,
    interface: u32,
    hardware: u16,
    kind: u8,
    length: u8,
}

fn packet(cx: &Context, address: Packet, room: &[u8], out: &mut dyn Sink) {
    write_ethernet_protocol(address.protocol, out.field(("protocol", "sll_protocol")));
    write_interface(cx, address.interface, out.field(("ifindex", "sll_ifindex")));
    out.field(("hatype", "sll_hatype"))
        .named(&HARDWARE_TYPES, address.hardware);
    out.field(("pkttype", "sll_pkttype"))
        .named(&PACKET_TYPES, address.kind);
    out.field(("halen", "sll_halen")).uint(address.length);
    if address.length == 0 {
        return;
    }
    let bytes = &room[..room.len().min(address.length.into())];
    let out = out.field(("addr", "sll_addr"));
    if out.shows(Part::Native) {
        return write_hardware_address(bytes, out);
    }
    out.list_of(bytes, address.length.into(), |out, &byte| match byte {
        0 => out.symbol("00"),
        _ => out.hex(byte),
    });
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Vsock {
    family: u16,
    reserved: u16,
    port: u32,
    cid: u32,
    flags: u8,
    zero: [u8; 3],
}

fn vsock(address: Vsock, out: &mut dyn Sink) {
    let number = |table: &Table, value: u32, out: &mut dyn Sink| match table.name(value.into()) {
        None if out.shows(Part::Native) => out.uint(value),
        _ => out.named_or(table, value.into(), ""),
    };
    if address.reserved != 0 {
        out.field(("reserved1", "svm_reserved1"))
            .hex(address.reserved);
    }
    number(&VSOCK_CIDS, address.cid, out.field(("cid", "svm_cid")));
    number(&VSOCK_PORTS, address.port, out.field(("port", "svm_port")));
    out.sparse_field(
        ("flags", "svm_flags"),
        address.flags.into(),
        |out, flags| {
            out.flags(&VSOCK_FLAGS, flags);
        },
    );
    if address.zero != [0; 3] {
        out.field(("zero", "svm_zero"))
            .text(Form::Binary, &address.zero, false);
    }
}

fn algorithm(data: &[u8], out: &mut dyn Sink) {
    let (kind, rest) = data.split_at(14);
    let [features, mask]: [u32; 2] = padded(rest);
    out.field(("type", "salg_type")).chars(kind);
    out.field(("feat", "salg_feat")).hex(features);
    out.field(("mask", "salg_mask")).hex(mask);
    out.field(("name", "salg_name")).chars(&rest[8..]);
}

fn port(port: u16, out: &mut dyn Sink) {
    out.stands_for_bytes(&port.to_be_bytes());
    out.group(Group::Converted("htons"), |out| out.uint(port));
}

/// `protocol` is in network order.
pub fn write_ethernet_protocol(protocol: u16, out: &mut dyn Sink) {
    out.group(Group::Converted("htons"), |out| {
        out.named(&ETHERNET_PROTOCOLS, u16::from_be(protocol));
    });
}

/// strace names an interface as the tracer's own namespace knows it. Without those names, the
/// first interface of every namespace is still its loopback.
pub fn write_interface(cx: &Context, index: u32, out: &mut dyn Sink) {
    const LOOPBACK_IFINDEX: u32 = 1;
    let name = match cx.spelling.interface_name {
        _ if index == 0 || out.shows(Part::Native) => None,
        Some(look_up) => look_up(index),
        None => (index == LOOPBACK_IFINDEX).then(|| b"lo".into()),
    };
    let Some(name) = name else {
        return out.uint(index);
    };
    out.stands_for(Leaf::Uint(index.into()));
    out.group(Group::Converted("if_nametoindex"), |out| {
        out.string(&name, false)
    });
}

fn write_ip(address: impl Display, out: &mut dyn Sink) {
    const INET6_ADDRSTRLEN: usize = 46;
    let mut text = [0; INET6_ADDRSTRLEN];
    let fits = write!(&mut text[..], "{address}").is_ok();
    out.text(Form::Bare, until_nul(&text), !fits);
}

pub fn write_ipv4(address: [u8; 4], out: &mut dyn Sink) {
    out.stands_for_bytes(&address);
    out.group(Group::Converted("inet_addr"), |out| {
        write_ip(Ipv4Addr::from(address), out)
    });
}

fn write_ipv6_text(address: [u8; 16], out: &mut dyn Sink) {
    match u32::try_from(u128::from_be_bytes(address)) {
        // The C library spells an IPv4-compatible address with dots, and Rust does not.
        Ok(ipv4 @ 0x1_0000..) => write_ip(format_args!("::{}", Ipv4Addr::from(ipv4)), out),
        _ => write_ip(Ipv6Addr::from(address), out),
    }
}

/// strace gives the call that would make the address, and that would store it in `member`.
fn write_ipv6_into(member: Option<&str>, address: [u8; 16], out: &mut dyn Sink) {
    if out.shows(Part::Native) {
        return write_ipv6_text(address, out);
    }
    out.stands_for_bytes(&address);
    out.group(Group::Macro("inet_pton"), |out| {
        out.named(&FAMILIES, AF_INET6);
        write_ipv6_text(address, out);
        if let Some(member) = member {
            out.word(format_args!("&{member}"));
        }
    });
}

pub fn write_ipv6(address: [u8; 16], out: &mut dyn Sink) {
    write_ipv6_into(None, address, out);
}

pub fn ipv6_field((name, member): (&str, &str), address: [u8; 16], out: &mut dyn Sink) {
    if out.shows(Part::Numbers) {
        return write_ipv6(address, out.field(member));
    }
    write_ipv6_into(Some(member), address, out.field((name, "")));
}

/// `02:00:ab:01:02:03`.
pub fn write_hardware_address(bytes: &[u8], out: &mut dyn Sink) {
    let colons = fmt::from_fn(|f| {
        let separators = std::iter::once("").chain(std::iter::repeat(":"));
        separators
            .zip(bytes)
            .try_for_each(|(separator, byte)| write!(f, "{separator}{byte:02x}"))
    });
    out.stands_for_bytes(bytes);
    out.word(format_args!("{colons}"));
}
