//! Messages about traffic control: queueing disciplines, classes and filters.

use super::attribute::{Attributes, attributes};
use super::body::Body;
use super::data::{Data::*, *};
use crate::generated::netlink_route::*;
use crate::lookup::values;

#[rustfmt::skip]
pub static TRAFFIC_BODY: Body = Body {
    members: &[
        ("tcm_family", FAMILY), ("", Padding(3)), ("tcm_ifindex", INTERFACE), ("tcm_handle", U32),
        ("tcm_parent", U32), ("tcm_info", U32),
    ],
    rest: Nested(&attributes!(TRAFFIC {
        Text => TCA_KIND TCA_EXT_WARN_MSG;
        U8 => TCA_HW_OFFLOAD;
        U32 => TCA_FCNT TCA_CHAIN TCA_INGRESS_BLOCK TCA_EGRESS_BLOCK TCA_DUMP_FLAGS;
        Record(&[
            ("bytes", U64), ("packets", U32), ("drops", U32), ("overlimits", U32), ("bps", U32),
            ("pps", U32), ("qlen", U32), ("backlog", U32),
        ]) => TCA_STATS;
        Record(&[("interval", Number(1, Signed)), ("ewma_log", U8)]) => TCA_RATE;
        Nested(&OF_COUNTERS) => TCA_STATS2;
        Nested(&OF_SIZE_TABLE) => TCA_STAB;
    })),
};

static OF_COUNTERS: Attributes = attributes!(TRAFFIC_COUNTERS {
    Record(&[("bytes", U64), ("packets", U32)]) => TCA_STATS_BASIC TCA_STATS_BASIC_HW;
    all(&U32, "bps pps") => TCA_STATS_RATE_EST;
    all(&U64, "bps pps") => TCA_STATS_RATE_EST64;
    all(&U32, "qlen backlog drops requeues overlimits") => TCA_STATS_QUEUE;
    U64 => TCA_STATS_PKT64;
});

static OF_SIZE_TABLE: Attributes = attributes!(SIZE_TABLE {
    Record(&[
        ("cell_log", U8), ("size_log", U8), ("cell_align", Number(2, Signed)), ("overhead", S32),
        ("linklayer", U32), ("mpu", U32), ("mtu", U32), ("tsize", U32),
    ]) => TCA_STAB_BASE;
    Array(&U16) => TCA_STAB_DATA;
});
