//! Messages about addresses and routes, and about the rules and settings that choose among them.

use super::attribute::{Attributes, attributes};
use super::body::Body;
use super::data::{Data::*, *};
use super::span::{Framing, Span};
use crate::context::pod;
use crate::generated::net::{FAMILIES, IP_PROTOCOLS};
use crate::generated::netlink_route::*;
use crate::lookup::values;
use crate::sink::{Part, Sink};

const SCOPE: Data = Number(1, NamedOr(&SCOPES, ""));
const ORIGIN: Data = Number(1, Named(&ROUTE_PROTOCOLS));
const SERVICE: Data = Number(1, Flags(&SERVICES));
const TABLE: Data = Number(4, NamedOr(&TABLES, ""));
const ENCAPSULATION: Data = Number(2, Named(&ENCAPSULATIONS));

#[rustfmt::skip]
pub static ADDRESS_BODY: Body = Body {
    members: &[
        ("ifa_family", FAMILY), ("ifa_prefixlen", U8), ("ifa_flags", Number(1, Flags(&ADDRESS_FLAGS))),
        ("ifa_scope", SCOPE), ("ifa_index", INTERFACE),
    ],
    rest: Nested(&attributes!(ADDRESS_ATTRIBUTES {
        Ip => IFA_ADDRESS IFA_LOCAL IFA_BROADCAST IFA_ANYCAST IFA_MULTICAST;
        Text => IFA_LABEL;
        all(&U32, "ifa_prefered ifa_valid cstamp tstamp") => IFA_CACHEINFO;
        Number(4, Flags(&ADDRESS_FLAGS)) => IFA_FLAGS;
        U32 => IFA_RT_PRIORITY;
        S32 => IFA_TARGET_NETNSID;
    })),
};

#[rustfmt::skip]
pub static LABEL_BODY: Body = Body {
    members: &[
        ("ifal_family", FAMILY), ("", Padding(1)), ("ifal_prefixlen", U8), ("ifal_flags", U8),
        ("ifal_index", INTERFACE), ("ifal_seq", U32),
    ],
    rest: Nested(&attributes!(ADDRESS_LABEL { Ip => IFAL_ADDRESS; U32 => IFAL_LABEL })),
};

#[rustfmt::skip]
pub static ROUTE_BODY: Body = Body {
    members: &[
        ("rtm_family", FAMILY), ("rtm_dst_len", U8), ("rtm_src_len", U8), ("rtm_tos", SERVICE),
        ("rtm_table", Number(1, NamedOr(&TABLES, ""))), ("rtm_protocol", ORIGIN), ("rtm_scope", SCOPE),
        ("rtm_type", Number(1, Named(&ROUTE_KINDS))), ("rtm_flags", Number(4, Flags(&ROUTE_FLAGS))),
    ],
    rest: Nested(&OF_ROUTE),
};

#[rustfmt::skip]
const CACHE: Data = Record(&[
    ("rta_clntref", U32), ("rta_lastuse", U32), ("rta_expires", U32), ("rta_error", U32),
    ("rta_used", U32), ("rta_id", X32), ("rta_ts", U32), ("rta_tsage", U32),
]);

static OF_ROUTE: Attributes = attributes!(ROUTE {
    Ip => RTA_DST RTA_SRC RTA_GATEWAY RTA_PREFSRC RTA_NEWDST;
    INTERFACE => RTA_IIF RTA_OIF;
    U8 => RTA_PREF RTA_TTL_PROPAGATE RTA_IP_PROTO;
    U16 => RTA_SPORT RTA_DPORT;
    U32 => RTA_PRIORITY RTA_PROTOINFO RTA_FLOW RTA_MP_ALGO RTA_MARK RTA_UID RTA_NH_ID;
    U64 => RTA_EXPIRES;
    Number(4, NetworkOrder) => RTA_FLOWLABEL;
    TABLE => RTA_TABLE;
    ENCAPSULATION => RTA_ENCAP_TYPE;
    CACHE => RTA_CACHEINFO;
    all(&U64, "mfcs_packets mfcs_bytes mfcs_wrong_if") => RTA_MFC_STATS;
    Custom(write_via) => RTA_VIA;
    Custom(write_hops) => RTA_MULTIPATH;
    Nested(&OF_METRICS) => RTA_METRICS;
});

static OF_METRICS: Attributes = attributes!(METRICS {
    U32 => RTAX_LOCK RTAX_MTU RTAX_WINDOW RTAX_RTT RTAX_RTTVAR RTAX_SSTHRESH RTAX_CWND RTAX_ADVMSS
        RTAX_REORDERING RTAX_HOPLIMIT RTAX_INITCWND RTAX_FEATURES RTAX_RTO_MIN RTAX_INITRWND RTAX_QUICKACK;
    Text => RTAX_CC_ALGO;
});

/// A gateway, whose family may differ from the route's.
fn write_via(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let family: u16 = pod(span.bytes)?;
    out.record(|out| {
        out.field("rtvia_family").named(&FAMILIES, family);
        if span.length > 2 {
            let family = family.try_into().unwrap_or(0);
            ip_field("rtvia_addr", family, span.skip(2), scope.cx, out);
        }
    });
    Some(())
}

/// The next hops of a route, each of which has attributes of its own.
fn write_hops(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    const FRAMING: Framing = Framing {
        header: 8,
        length_size: 2,
    };
    #[rustfmt::skip]
    const HOP: Data = Record(&[
        ("rtnh_len", U16), ("rtnh_flags", Number(1, Flags(&HOP_FLAGS))), ("rtnh_hops", U8),
        ("rtnh_ifindex", INTERFACE),
    ]);
    let write_all = |out: &mut dyn Sink| {
        FRAMING.each(scope.cx, span, out, |rest, out| {
            match FRAMING.payload(*rest) {
                Span { length: 0, .. } => HOP.write(scope, *rest, out),
                attributes => out.list(|out| {
                    HOP.write(scope, *rest, out);
                    Nested(&OF_ROUTE).write(scope, attributes, out);
                }),
            }
        });
    };
    span.bytes.get(..FRAMING.header)?;
    if FRAMING.rest(span).is_none() && out.shows(Part::Strace) {
        write_all(out);
    } else {
        out.list(|out| write_all(out));
    }
    Some(())
}

#[rustfmt::skip]
pub static RULE_BODY: Body = Body {
    members: &[
        ("family", FAMILY), ("dst_len", U8), ("src_len", U8), ("tos", SERVICE),
        ("table", Number(1, Named(&TABLES))), ("", Padding(2)), ("action", Number(1, Named(&RULE_ACTIONS))),
        ("flags", Number(4, Flags(&RULE_FLAGS))),
    ],
    rest: Nested(&attributes!(RULE {
        Ip => FRA_DST FRA_SRC;
        Text => FRA_IIFNAME FRA_OIFNAME;
        U8 => FRA_L3MDEV FRA_DSCP;
        U32 => FRA_GOTO FRA_PRIORITY FRA_FWMARK FRA_FLOW FRA_SUPPRESS_IFGROUP FRA_SUPPRESS_PREFIXLEN FRA_FWMASK;
        X8 => FRA_DSCP_MASK;
        X16 => FRA_SPORT_MASK FRA_DPORT_MASK;
        Number(4, NetworkOrder) => FRA_FLOWLABEL FRA_FLOWLABEL_MASK;
        Number(8, NetworkOrder) => FRA_TUN_ID;
        TABLE => FRA_TABLE;
        ORIGIN => FRA_PROTOCOL;
        Widening(1, Named(&IP_PROTOCOLS)) => FRA_IP_PROTO;
        all(&U32, "start end") => FRA_UID_RANGE;
        all(&U16, "start end") => FRA_SPORT_RANGE FRA_DPORT_RANGE;
    })),
};

#[rustfmt::skip]
pub static NEXT_HOP_BODY: Body = Body {
    members: &[
        ("nh_family", FAMILY), ("nh_scope", SCOPE), ("nh_protocol", ORIGIN), ("resvd", IfSet(1, Hex)),
        ("nh_flags", Number(4, Flags(&HOP_FLAGS))),
    ],
    rest: Nested(&attributes!(NEXT_HOP {
        U32 => NHA_ID NHA_BLACKHOLE NHA_GROUPS NHA_FDB;
        INTERFACE => NHA_OIF NHA_MASTER;
        Ip => NHA_GATEWAY;
        Array(&Record(&[("id", U32), ("weight", U8), ("weight_high", U8), ("resvd2", IfSet(2, Hex))])) => NHA_GROUP;
        Short(2, Named(&HOP_GROUP_TYPES)) => NHA_GROUP_TYPE;
        ENCAPSULATION => NHA_ENCAP_TYPE;
        Nested(&OF_RESILIENT_GROUP) => NHA_RES_GROUP;
        Nested(&OF_RESILIENT_BUCKET) => NHA_RES_BUCKET;
    })),
};

static OF_RESILIENT_GROUP: Attributes = attributes!(RESILIENT_GROUP {
    U16 => NHA_RES_GROUP_BUCKETS;
    TICKS => NHA_RES_GROUP_IDLE_TIMER NHA_RES_GROUP_UNBALANCED_TIMER NHA_RES_GROUP_UNBALANCED_TIME;
});

static OF_RESILIENT_BUCKET: Attributes = attributes!(RESILIENT_BUCKET {
    U16 => NHA_RES_BUCKET_INDEX;
    TICKS => NHA_RES_BUCKET_IDLE_TIME;
    U32 => NHA_RES_BUCKET_NH_ID;
});

pub static NETCONF_BODY: Body = Body {
    members: &[("ncm_family", FAMILY)],
    rest: Nested(&attributes!(NETCONF {
        INTERFACE => NETCONFA_IFINDEX;
        S32 => NETCONFA_FORWARDING NETCONFA_RP_FILTER NETCONFA_MC_FORWARDING NETCONFA_PROXY_NEIGH
            NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN NETCONFA_INPUT NETCONFA_BC_FORWARDING
            NETCONFA_FORCE_FORWARDING;
    })),
};

pub static NAMESPACE_BODY: Body = Body {
    members: &[("rtgen_family", FAMILY)],
    rest: Nested(&attributes!(NAMESPACE {
        S32 => NETNSA_NSID NETNSA_FD NETNSA_TARGET_NSID NETNSA_CURRENT_NSID;
        U32 => NETNSA_PID;
    })),
};
