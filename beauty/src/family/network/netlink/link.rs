//! Messages about links, which are network interfaces.

use super::attribute::{Attributes, attributes};
use super::body::Body;
use super::data::{Data::*, *};
use super::span::Span;
use super::{bridge, virtual_function};
use crate::context::until_nul;
use crate::generated::net::{FAMILIES, HARDWARE_TYPES};
use crate::generated::netlink_link::*;
use crate::lookup::{value, values};
use crate::sink::{Part, Sink};

const AF_BRIDGE: u8 = value!(FAMILIES: AF_BRIDGE) as u8;

#[rustfmt::skip]
pub static LINK_BODY: Body = Body {
    members: &[
        ("ifi_family", FAMILY), ("", Padding(1)), ("ifi_type", Number(2, Named(&HARDWARE_TYPES))),
        ("ifi_index", INTERFACE), ("ifi_flags", Number(4, Flags(&LINK_FLAGS))), ("ifi_change", X32),
    ],
    rest: Nested(&OF_LINK),
};

const COUNTERS: &str = "rx_packets tx_packets rx_bytes tx_bytes rx_errors tx_errors rx_dropped
    tx_dropped multicast collisions rx_length_errors rx_over_errors rx_crc_errors rx_frame_errors
    rx_fifo_errors rx_missed_errors tx_aborted_errors tx_carrier_errors tx_fifo_errors
    tx_heartbeat_errors tx_window_errors rx_compressed tx_compressed rx_nohandler rx_otherhost_dropped";

#[rustfmt::skip]
const MAP: Data = Record(&[
    ("mem_start", X64), ("mem_end", X64), ("base_addr", X64), ("irq", U16), ("dma", U8), ("port", U8),
]);

static OF_LINK: Attributes = attributes!(LINK {
    Custom(write_address) => IFLA_ADDRESS IFLA_BROADCAST IFLA_PERM_ADDRESS;
    Text => IFLA_IFNAME IFLA_QDISC IFLA_IFALIAS IFLA_PHYS_PORT_NAME IFLA_ALT_IFNAME
        IFLA_PARENT_DEV_NAME IFLA_PARENT_DEV_BUS_NAME;
    U8 => IFLA_OPERSTATE IFLA_LINKMODE IFLA_CARRIER IFLA_PROTO_DOWN IFLA_NETNS_IMMUTABLE;
    U16 => IFLA_HEADROOM IFLA_TAILROOM;
    U32 => IFLA_MTU IFLA_LINK IFLA_MASTER IFLA_TXQLEN IFLA_WEIGHT IFLA_NET_NS_PID IFLA_NUM_VF
        IFLA_GROUP IFLA_PROMISCUITY IFLA_NUM_TX_QUEUES IFLA_NUM_RX_QUEUES IFLA_CARRIER_CHANGES
        IFLA_GSO_MAX_SEGS IFLA_GSO_MAX_SIZE IFLA_CARRIER_UP_COUNT IFLA_CARRIER_DOWN_COUNT IFLA_MIN_MTU
        IFLA_MAX_MTU IFLA_GRO_MAX_SIZE IFLA_TSO_MAX_SIZE IFLA_TSO_MAX_SEGS IFLA_ALLMULTI
        IFLA_DEVLINK_PORT IFLA_GSO_IPV4_MAX_SIZE IFLA_GRO_IPV4_MAX_SIZE;
    U64 => IFLA_MAX_PACING_OFFLOAD_HORIZON;
    S32 => IFLA_NET_NS_FD IFLA_LINK_NETNSID IFLA_NEW_NETNSID IFLA_IF_NETNSID;
    INTERFACE => IFLA_NEW_IFINDEX;
    Short(4, Flags(&FILTERS)) => IFLA_EXT_MASK;
    Number(4, Named(&EVENTS)) => IFLA_EVENT;
    // Only the 64-bit struct has the last counter.
    Sized(24 * 4, &Alike(&U32, 23, COUNTERS)) => IFLA_STATS;
    Alike(&U64, 23, COUNTERS) => IFLA_STATS64;
    MAP => IFLA_MAP;
    Custom(write_protocol_info) => IFLA_PROTINFO;
    Custom(write_by_family) => IFLA_AF_SPEC;
    Nested(&OF_INFO) => IFLA_LINKINFO;
    Nested(&OF_XDP) => IFLA_XDP;
    Nested(&attributes!(LINK { Text => IFLA_ALT_IFNAME })) => IFLA_PROP_LIST;
    Nested(&OF_DOWN_REASON) => IFLA_PROTO_DOWN_REASON;
    Nested(&virtual_function::OF_LIST) => IFLA_VFINFO_LIST;
    Nested(&virtual_function::OF_PORTS) => IFLA_VF_PORTS;
    Nested(&virtual_function::OF_PORT) => IFLA_PORT_SELF;
});

static OF_DOWN_REASON: Attributes = attributes!(DOWN_REASON {
    X32 => IFLA_PROTO_DOWN_REASON_MASK IFLA_PROTO_DOWN_REASON_VALUE;
});

static OF_XDP: Attributes = attributes!(XDP {
    S32 => IFLA_XDP_FD IFLA_XDP_EXPECTED_FD;
    U32 => IFLA_XDP_PROG_ID IFLA_XDP_DRV_PROG_ID IFLA_XDP_SKB_PROG_ID IFLA_XDP_HW_PROG_ID;
    Short(1, Named(&XDP_MODES)) => IFLA_XDP_ATTACHED;
    Number(4, Flags(&XDP_FLAGS)) => IFLA_XDP_FLAGS;
});

/// strace shows no more of an address than the link's type of hardware has.
fn write_address(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let length = match HARDWARE_TYPES.name(scope.hardware.into()) {
        _ if span.length > MAX_ADDR_LEN || out.shows(Part::Native) => span.length,
        Some("ARPHRD_NETROM") => 7,
        Some("ARPHRD_ETHER" | "ARPHRD_LOOPBACK") => 6,
        _ => span.length,
    };
    Hardware.try_write(scope, span.up_to(length), out)
}

/// The order of these counters depends on the kernel, so only the strace format names them.
fn write_counters(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    match out.shows(Part::Strace) {
        true => Indexed(&INET6_COUNTERS, 0, &U64).try_write(scope, span, out),
        false => Array(&U64).try_write(scope, span, out),
    }
}

fn write_protocol_info(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let attributes = match scope.family {
        AF_BRIDGE => &bridge::OF_PORT,
        AF_INET6 => &OF_INET6,
        _ => return None,
    };
    Nested(attributes).try_write(scope, span, out)
}

fn write_by_family(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let attributes = match scope.family {
        AF_BRIDGE => &bridge::OF_FAMILY,
        _ => &OF_FAMILIES,
    };
    Nested(attributes).try_write(scope, span, out)
}

static OF_FAMILIES: Attributes = attributes!(FAMILIES {
    Nested(&attributes!(INET { Indexed(&INET_SETTINGS, 1, &S32) => IFLA_INET_CONF })) => AF_INET;
    Nested(&OF_INET6) => AF_INET6;
    Nested(&attributes!(MCTP { U32 => IFLA_MCTP_NET; X8 => IFLA_MCTP_PHYS_BINDING })) => AF_MCTP;
});

static OF_INET6: Attributes = attributes!(INET6 {
    Short(4, Flags(&INET6_FLAGS)) => IFLA_INET6_FLAGS;
    Indexed(&INET6_SETTINGS, 0, &S32) => IFLA_INET6_CONF;
    Custom(write_counters) => IFLA_INET6_STATS;
    Indexed(&ICMP6_COUNTERS, 0, &U64) => IFLA_INET6_ICMP6STATS;
    all(&U32, "max_reasm_len tstamp reachable_time retrans_time") => IFLA_INET6_CACHEINFO;
    Ipv6 => IFLA_INET6_TOKEN;
    Short(1, Named(&INET6_ADDRESS_MODES)) => IFLA_INET6_ADDR_GEN_MODE;
    U32 => IFLA_INET6_RA_MTU;
});

/// The places in `Scope::of_kinds`.
const OWN: usize = 0;
const OF_MASTER: usize = 1;

static OF_INFO: Attributes = attributes!(INFO {
    Custom(note_kind::<OWN>) => IFLA_INFO_KIND;
    Custom(note_kind::<OF_MASTER>) => IFLA_INFO_SLAVE_KIND;
    Custom(write_of_kind::<OWN>) => IFLA_INFO_DATA;
    Custom(write_of_kind::<OF_MASTER>) => IFLA_INFO_SLAVE_DATA;
});

/// A link's kind says what the data after it means.
fn note_kind<const WHOSE: usize>(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let kind = until_nul(span.bytes);
    scope.of_kinds[WHOSE].set(match (WHOSE, kind) {
        (OWN, b"bridge") => Some(&bridge::OF_BRIDGE),
        (OWN, b"tun") => Some(&OF_TUN),
        (OF_MASTER, b"bridge") => Some(&bridge::OF_PORT),
        _ => None,
    });
    Text.try_write(scope, span.up_to(kind.len() + 1), out)
}

fn write_of_kind<const WHOSE: usize>(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    Nested(scope.of_kinds[WHOSE].get()?).try_write(scope, span, out)
}

static OF_TUN: Attributes = attributes!(TUN {
    USER => IFLA_TUN_OWNER IFLA_TUN_GROUP;
    Short(1, Named(&TUN_TYPES)) => IFLA_TUN_TYPE;
    U8 => IFLA_TUN_PI IFLA_TUN_VNET_HDR IFLA_TUN_PERSIST IFLA_TUN_MULTI_QUEUE;
    U32 => IFLA_TUN_NUM_QUEUES IFLA_TUN_NUM_DISABLED_QUEUES;
});
