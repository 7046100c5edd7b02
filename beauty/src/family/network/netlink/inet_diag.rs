//! What sock_diag says of TCP, UDP and the other Internet sockets.

use super::attribute::{Attributes, attributes};
use super::body::Body;
use super::data::{Data::*, *};
use super::diag::{COOKIE, MEMORY, STATE, WANTED_STATES};
use super::span::Span;
use crate::context::{padded, pod};
use crate::family::network::address::{MAX_ADDRESS, write_sockaddr};
use crate::generated::net::IP_PROTOCOLS;
use crate::generated::netlink_diag::*;
use crate::lookup::values;
use crate::sink::{Form, Group, Leaf, Part, Sink};

const PORT: Data = Number(2, NetworkOrder);
const PROTOCOL: Data = Widening(1, Named(&IP_PROTOCOLS));
/// It asks for attributes, and its first bit stands for the first of them.
const WANTED: Data = Number(1, Bits(&INET, 1));

#[rustfmt::skip]
const ID: Data = Record(&[
    ("idiag_sport", PORT), ("idiag_dport", PORT), ("idiag_src", Sized(16, &Ip)), ("idiag_dst", Sized(16, &Ip)),
    ("idiag_if", INTERFACE), ("idiag_cookie", COOKIE),
]);

#[rustfmt::skip]
pub static REQUEST: Body = Body {
    members: &[
        ("sdiag_family", FAMILY), ("sdiag_protocol", Sized(1, &PROTOCOL)), ("idiag_ext", WANTED), ("", Padding(1)),
        ("idiag_states", WANTED_STATES), ("id", ID),
    ],
    rest: Nested(&OF_REQUEST),
};

#[rustfmt::skip]
pub static OLD_REQUEST: Body = Body {
    members: &[
        ("idiag_family", FAMILY), ("idiag_src_len", U8), ("idiag_dst_len", U8), ("idiag_ext", WANTED), ("id", ID),
        ("idiag_states", WANTED_STATES), ("idiag_dbs", U32),
    ],
    rest: Nested(&OF_REQUEST),
};

static OF_REQUEST: Attributes = attributes!(INET_REQUEST {
    Custom(write_filter) => INET_DIAG_REQ_BYTECODE;
    PROTOCOL => INET_DIAG_REQ_PROTOCOL;
});

/// The first operation of a filter, with its operand. The rest is shown as bytes.
fn write_filter(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    const OPERATION: Data = Record(&[
        ("code", Number(1, Named(&INET_OPERATIONS))),
        ("yes", U8),
        ("no", U16),
    ]);
    let [code, ..]: [u8; 4] = pod(span.bytes)?;
    let operand = match INET_OPERATIONS.name(code.into()).unwrap_or_default() {
        "INET_DIAG_BC_S_COND" | "INET_DIAG_BC_D_COND" => Custom(write_host),
        "INET_DIAG_BC_S_GE" | "INET_DIAG_BC_S_LE" | "INET_DIAG_BC_D_GE" | "INET_DIAG_BC_D_LE" => {
            OPERATION
        }
        "INET_DIAG_BC_DEV_COND" => INTERFACE,
        "INET_DIAG_BC_MARK_COND" => all(&U32, "mark mask"),
        _ => Bytes,
    };
    write_side_by_side(out, |out| {
        OPERATION.write(scope, span, out);
        if span.length > 4 {
            operand.write(scope, span.skip(4), out);
        }
    });
    Some(())
}

/// strace puts several values of one attribute side by side. The other formats need a list.
fn write_side_by_side(out: &mut dyn Sink, write: impl FnOnce(&mut dyn Sink)) {
    if out.shows(Part::Strace) {
        write(out);
    } else {
        out.list(|out| write(out));
    }
}

fn write_host(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    const MEMBERS: Members = &[
        ("family", FAMILY),
        ("prefix_len", U8),
        ("", Padding(2)),
        ("port", U32),
    ];
    let [family, ..]: [u8; 8] = pod(span.bytes)?;
    out.record(|out| {
        write_members(MEMBERS, scope, span, out);
        if span.length > 8 {
            ip_field("addr", family, span.skip(8), scope.cx, out);
        }
    });
    Some(())
}

#[rustfmt::skip]
pub static ANSWER: Body = Body {
    members: &[
        ("idiag_family", FAMILY), ("idiag_state", STATE), ("idiag_timer", U8), ("idiag_retrans", U8), ("id", ID),
        ("idiag_expires", U32), ("idiag_rqueue", U32), ("idiag_wqueue", U32), ("idiag_uid", U32),
        ("idiag_inode", U32),
    ],
    rest: Nested(&attributes!(INET {
        all(&U32, "idiag_rmem idiag_wmem idiag_fmem idiag_tmem") => INET_DIAG_MEMINFO;
        all(&U32, "tcpv_enabled tcpv_rttcnt tcpv_rtt tcpv_minrtt") => INET_DIAG_VEGASINFO;
        Record(&[
            ("dctcp_enabled", U16), ("dctcp_ce_state", U16), ("dctcp_alpha", U32), ("dctcp_ab_ecn", U32),
            ("dctcp_ab_tot", U32),
        ]) => INET_DIAG_DCTCPINFO;
        Record(&[
            ("bbr_bw_lo", X32), ("bbr_bw_hi", X32), ("bbr_min_rtt", U32), ("bbr_pacing_gain", U32),
            ("bbr_cwnd_gain", U32),
        ]) => INET_DIAG_BBRINFO;
        Text => INET_DIAG_CONG;
        U8 => INET_DIAG_TOS INET_DIAG_TCLASS INET_DIAG_SKV6ONLY;
        U32 => INET_DIAG_MARK INET_DIAG_CLASS_ID;
        U64 => INET_DIAG_CGROUP_ID;
        MEMORY => INET_DIAG_SKMEMINFO;
        PROTOCOL => INET_DIAG_PROTOCOL;
        Short(1, Other(write_shutdown)) => INET_DIAG_SHUTDOWN;
        Array(&Sized(MAX_ADDRESS as usize, &Custom(write_endpoint))) => INET_DIAG_LOCALS INET_DIAG_PEERS;
        Custom(write_options) => INET_DIAG_SOCKOPT;
        Array(&Sized(100, &Custom(write_signature))) => INET_DIAG_MD5SIG;
        Nested(&OF_UPPER_LAYER) => INET_DIAG_ULP_INFO;
        Nested(&attributes!(STORAGES { Nested(&OF_STORAGE) => SK_DIAG_BPF_STORAGE })) => INET_DIAG_SK_BPF_STORAGES;
    })),
};

fn write_endpoint(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    write_sockaddr(scope.cx, span.whole()?, out);
    Some(())
}

fn write_shutdown(directions: u64, out: &mut dyn Sink) {
    if out.shows(Part::Native) {
        return out.flags(&SHUTDOWNS, directions);
    }
    match directions & 3 {
        0 if directions != 0 => return out.leaf(Leaf::Unknown(directions, "???_SHUTDOWN")),
        _ => out.hex(directions),
    }
    if directions != 0 {
        out.group(Group::Comment, |out| out.flags(&SHUTDOWNS, directions));
    }
}

/// A struct of single bits, of which only those that are set are shown.
fn write_options(_: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    const NAMES: &str = "recverr is_icsk freebind hdrincl mc_loop transparent mc_all nodefrag
        bind_address_no_port recverr_rfc4884 defer_connect";
    let bits: u16 = pod(span.bytes)?;
    out.record(|out| {
        for (bit, name) in NAMES.split_whitespace().enumerate() {
            if bits >> bit & 1 != 0 {
                out.field(name).uint(1u8);
            }
        }
        if bits >> 11 != 0 {
            out.field("unused").hex(bits >> 11);
            out.only(Part::Strace, |out| out.comment(format_args!("bits 3..8")));
        }
    });
    Some(())
}

fn write_signature(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    const MEMBERS: Members = &[
        ("tcpm_family", FAMILY),
        ("tcpm_prefixlen", U8),
        ("tcpm_keylen", U16),
    ];
    let length: u16 = pod(span.bytes.get(2..)?)?;
    out.record(|out| {
        write_members(MEMBERS, scope, span, out);
        ip_field(
            "tcpm_addr",
            padded(span.bytes),
            span.skip(4).up_to(16),
            scope.cx,
            out,
        );
        let key = span.skip(20).up_to(length.into());
        out.field("tcpm_key").text(Form::Binary, key.bytes, false);
    });
    Some(())
}

static OF_STORAGE: Attributes = attributes!(STORAGE {
    U32 => SK_DIAG_BPF_STORAGE_MAP_ID;
    Custom(|scope, span, out| {
        span.length.is_power_of_two().then_some(Widening(1, Hex))?.try_write(scope, span, out)
    }) => SK_DIAG_BPF_STORAGE_MAP_VALUE;
});

static OF_UPPER_LAYER: Attributes = attributes!(UPPER_LAYER {
    Text => INET_ULP_INFO_NAME;
    Nested(&OF_TLS) => INET_ULP_INFO_TLS;
    Nested(&OF_SUBFLOW) => INET_ULP_INFO_MPTCP;
});

static OF_TLS: Attributes = attributes!(TLS {
    Short(2, NamedOr(&TLS_VERSIONS, "TLS_???_VERSION")) => TLS_INFO_VERSION;
    Short(2, Named(&TLS_CIPHERS)) => TLS_INFO_CIPHER;
    Short(2, Named(&TLS_MODES)) => TLS_INFO_TXCONF TLS_INFO_RXCONF;
});

static OF_SUBFLOW: Attributes = attributes!(SUBFLOW {
    X32 => MPTCP_SUBFLOW_ATTR_TOKEN_REM MPTCP_SUBFLOW_ATTR_TOKEN_LOC;
    U8 => MPTCP_SUBFLOW_ATTR_ID_REM MPTCP_SUBFLOW_ATTR_ID_LOC;
    U16 => MPTCP_SUBFLOW_ATTR_MAP_DATALEN;
    U32 => MPTCP_SUBFLOW_ATTR_RELWRITE_SEQ MPTCP_SUBFLOW_ATTR_MAP_SFSEQ MPTCP_SUBFLOW_ATTR_SSN_OFFSET;
    U64 => MPTCP_SUBFLOW_ATTR_MAP_SEQ;
    Short(4, Flags(&SUBFLOW_FLAGS)) => MPTCP_SUBFLOW_ATTR_FLAGS;
});
