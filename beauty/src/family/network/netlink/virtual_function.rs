//! The attributes of a network card's virtual functions.

use super::attribute::{Attributes, attributes};
use super::data::{Data::*, *};
use crate::generated::netlink_link::*;
use crate::lookup::values;

const HARDWARE: Data = Sized(MAX_ADDR_LEN, &Hardware);

pub static OF_LIST: Attributes = attributes!(VF_LIST { Nested(&OF_FUNCTION) => IFLA_VF_INFO });

static OF_FUNCTION: Attributes = attributes!(VF {
    Record(&[("vf", U32), ("mac", HARDWARE)]) => IFLA_VF_MAC;
    Record(&[("broadcast", HARDWARE)]) => IFLA_VF_BROADCAST;
    all(&U32, "vf vlan qos") => IFLA_VF_VLAN;
    all(&U32, "vf rate") => IFLA_VF_TX_RATE;
    all(&U32, "vf setting") => IFLA_VF_SPOOFCHK IFLA_VF_RSS_QUERY_EN IFLA_VF_TRUST;
    all(&U32, "vf min_tx_rate max_tx_rate") => IFLA_VF_RATE;
    Record(&[("vf", U32), ("link_state", Number(4, Named(&VF_STATES)))]) => IFLA_VF_LINK_STATE;
    Record(&[("vf", U32), ("", Padding(4)), ("guid", X64)]) => IFLA_VF_IB_NODE_GUID IFLA_VF_IB_PORT_GUID;
    Nested(&OF_COUNTERS) => IFLA_VF_STATS;
    Nested(&attributes!(VF_VLANS { VLAN => IFLA_VF_VLAN_INFO })) => IFLA_VF_VLAN_LIST;
});

#[rustfmt::skip]
const VLAN: Data = Record(&[
    ("vf", U32), ("vlan", U32), ("qos", U32), ("vlan_proto", Number(2, Ethernet("ETH_P_"))), ("", Padding(2)),
]);

static OF_COUNTERS: Attributes = attributes!(VF_COUNTERS {
    U64 => IFLA_VF_STATS_RX_PACKETS IFLA_VF_STATS_TX_PACKETS IFLA_VF_STATS_RX_BYTES IFLA_VF_STATS_TX_BYTES
        IFLA_VF_STATS_BROADCAST IFLA_VF_STATS_MULTICAST IFLA_VF_STATS_RX_DROPPED IFLA_VF_STATS_TX_DROPPED;
});

pub static OF_PORTS: Attributes = attributes!(VF_PORTS { Nested(&OF_PORT) => IFLA_VF_PORT });

pub static OF_PORT: Attributes = attributes!(PORT {
    U8 => IFLA_PORT_REQUEST;
    U16 => IFLA_PORT_RESPONSE;
    U32 => IFLA_PORT_VF;
    Text => IFLA_PORT_PROFILE;
});
