//! Messages about neighbours, and about the tables that hold them.

use super::attribute::{Attributes, attributes};
use super::body::Body;
use super::data::{Data::*, *};
use super::header::Header;
use crate::generated::net::{FAMILIES, IP_PROTOCOLS};
use crate::generated::netlink::{GET_FLAGS, ROUTE_TYPES};
use crate::generated::netlink_route::*;
use crate::lookup::{value, values};
use crate::sink::{Part, Sink};

/// Whether this request for the entries of bridges starts with the struct of a link, as those of older
/// programs do. The kernel tells them by their size, and strace takes every such request for one.
pub fn is_shaped_as_link(header: Header, family: u8, size: usize, out: &dyn Sink) -> bool {
    // An ndmsg, and up to two interfaces.
    const OWN_SIZES: [usize; 3] = [12, 20, 28];
    let is_old = header.has(value!(GET_FLAGS: NLM_F_DUMP)) && !OWN_SIZES.contains(&size);
    u64::from(header.kind) == value!(ROUTE_TYPES: RTM_GETNEIGH)
        && u64::from(family) == value!(FAMILIES: AF_BRIDGE)
        && (is_old || out.shows(Part::Strace))
}

#[rustfmt::skip]
pub static NEIGHBOUR_BODY: Body = Body {
    members: &[
        ("ndm_family", FAMILY), ("", Padding(3)), ("ndm_ifindex", INTERFACE),
        ("ndm_state", Number(2, Flags(&NEIGHBOUR_STATES))), ("ndm_flags", Number(1, Flags(&NEIGHBOUR_FLAGS))),
        ("ndm_type", Number(1, Named(&ROUTE_KINDS))),
    ],
    rest: Nested(&attributes!(NEIGHBOUR {
        Ip => NDA_DST;
        Hardware => NDA_LLADDR;
        all(&U32, "ndm_confirmed ndm_used ndm_updated ndm_refcnt") => NDA_CACHEINFO;
        U16 => NDA_VLAN;
        U32 => NDA_PROBES NDA_VNI NDA_LINK_NETNSID NDA_SRC_VNI NDA_NH_ID;
        Number(2, NetworkOrder) => NDA_PORT;
        INTERFACE => NDA_IFINDEX NDA_MASTER;
        Widening(1, Named(&IP_PROTOCOLS)) => NDA_PROTOCOL;
        Short(4, Flags(&NEIGHBOUR_EXTRA_FLAGS)) => NDA_FLAGS_EXT;
        Short(2, Flags(&NEIGHBOUR_STATES)) => NDA_NDM_STATE_MASK;
        Short(1, Flags(&NEIGHBOUR_FLAGS)) => NDA_NDM_FLAGS_MASK;
        Nested(&OF_FORWARDING) => NDA_FDB_EXT_ATTRS;
    })),
};

static OF_FORWARDING: Attributes = attributes!(FORWARDING {
    Short(1, Flags(&FORWARDING_FLAGS)) => NFEA_ACTIVITY_NOTIFY;
});

const HASH_MASK: Spell = Other(|mask, out| match mask {
    _ if out.shows(Part::Native) => out.hex(mask),
    0 => out.symbol("00000000"),
    _ => out.word(format_args!("{mask:#08x}")),
});

#[rustfmt::skip]
const CONFIGURATION: Data = Record(&[
    ("ndtc_key_len", U16), ("ndtc_entry_size", U16), ("ndtc_entries", U32), ("ndtc_last_flush", U32),
    ("ndtc_last_rand", U32), ("ndtc_hash_rnd", U32), ("ndtc_hash_mask", Number(4, HASH_MASK)), ("ndtc_hash_chain_gc", U32),
    ("ndtc_proxy_qlen", U32),
]);

const COUNTERS: &str = "ndts_allocs ndts_destroys ndts_hash_grows ndts_res_failed ndts_lookups ndts_hits
    ndts_rcv_probes_mcast ndts_rcv_probes_ucast ndts_periodic_gc_runs ndts_forced_gc_runs ndts_table_fulls";

pub static TABLE_BODY: Body = Body {
    members: &[("ndtm_family", FAMILY)],
    rest: Nested(&attributes!(NEIGHBOUR_TABLE {
        Text => NDTA_NAME;
        U32 => NDTA_THRESH1 NDTA_THRESH2 NDTA_THRESH3;
        U64 => NDTA_GC_INTERVAL;
        CONFIGURATION => NDTA_CONFIG;
        Alike(&U64, 10, COUNTERS) => NDTA_STATS;
        Nested(&OF_SETTINGS) => NDTA_PARMS;
    })),
};

static OF_SETTINGS: Attributes = attributes!(NEIGHBOUR_SETTINGS {
    INTERFACE => NDTPA_IFINDEX;
    U32 => NDTPA_REFCNT NDTPA_QUEUE_LEN NDTPA_APP_PROBES NDTPA_UCAST_PROBES NDTPA_MCAST_PROBES
        NDTPA_PROXY_QLEN NDTPA_QUEUE_LENBYTES NDTPA_MCAST_REPROBES;
    U64 => NDTPA_REACHABLE_TIME NDTPA_BASE_REACHABLE_TIME NDTPA_RETRANS_TIME NDTPA_GC_STALETIME
        NDTPA_DELAY_PROBE_TIME NDTPA_ANYCAST_DELAY NDTPA_PROXY_DELAY NDTPA_LOCKTIME
        NDTPA_INTERVAL_PROBE_TIME_MS;
});
