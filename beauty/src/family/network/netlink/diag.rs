//! sock_diag, through which `ss` asks about sockets.

use super::attribute::attributes;
use super::body::Body;
use super::data::{Data::*, *};
use super::header::Header;
use super::inet_diag;
use super::span::Span;
use crate::context::pod;
use crate::generated::net::{ETHERNET_PROTOCOLS, FAMILIES, SOCKET_TYPES};
use crate::generated::netlink::{FLAGS, PROTOCOLS, SOCK_DIAG_TYPES};
use crate::generated::netlink_diag::*;
use crate::lookup::{value, values};
use crate::sink::{Form, Part, Sink};

const AF_UNIX: u8 = value!(FAMILIES: AF_UNIX) as u8;
const AF_NETLINK: u8 = value!(FAMILIES: AF_NETLINK) as u8;
const AF_PACKET: u8 = value!(FAMILIES: AF_PACKET) as u8;

pub const COOKIE: Data = Sized(8, &Array(&U32));
pub const STATE: Data = Number(1, Named(&STATES));
pub const WANTED_STATES: Data = Number(4, Bits(&STATES, 0));
pub const MEMORY: Data = Indexed(&MEMORY_COUNTERS, 0, &U32);
const TYPE: Data = Number(1, Named(&SOCKET_TYPES));

pub fn body(header: Header, family: u8) -> Option<&'static Body> {
    let is_old =
        values!(SOCK_DIAG_TYPES: TCPDIAG_GETSOCK DCCPDIAG_GETSOCK).contains(&header.kind.into());
    let (request, answer) = match family {
        AF_INET | AF_INET6 if is_old => (&inet_diag::OLD_REQUEST, &inet_diag::ANSWER),
        AF_INET | AF_INET6 => (&inet_diag::REQUEST, &inet_diag::ANSWER),
        AF_UNIX => (&UNIX_REQUEST, &UNIX_ANSWER),
        AF_NETLINK => (&NETLINK_REQUEST, &NETLINK_ANSWER),
        AF_PACKET => (&PACKET_REQUEST, &PACKET_ANSWER),
        _ => return None,
    };
    let is_request = header.has(value!(FLAGS: NLM_F_REQUEST));
    Some(if is_request { request } else { answer })
}

#[rustfmt::skip]
static UNIX_REQUEST: Body = Body {
    members: &[
        ("sdiag_family", FAMILY), ("sdiag_protocol", U8), ("", Padding(2)), ("udiag_states", WANTED_STATES),
        ("udiag_ino", U32), ("udiag_show", Number(4, Flags(&UNIX_SHOW))), ("udiag_cookie", COOKIE),
    ],
    rest: Bytes,
};

#[rustfmt::skip]
static UNIX_ANSWER: Body = Body {
    members: &[
        ("udiag_family", FAMILY), ("udiag_type", TYPE), ("udiag_state", STATE), ("", Padding(1)),
        ("udiag_ino", U32), ("udiag_cookie", COOKIE),
    ],
    rest: Nested(&attributes!(UNIX {
        Text => UNIX_DIAG_NAME;
        Custom(write_file) => UNIX_DIAG_VFS;
        U32 => UNIX_DIAG_PEER;
        Array(&U32) => UNIX_DIAG_ICONS;
        all(&U32, "udiag_rqueue udiag_wqueue") => UNIX_DIAG_RQLEN;
        MEMORY => UNIX_DIAG_MEMINFO;
        U8 => UNIX_DIAG_SHUTDOWN;
        USER => UNIX_DIAG_UID;
    })),
};

fn write_file(_: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let [inode, device]: [u32; 2] = pod(span.bytes)?;
    // This is the kernel's own form of a device, with 20 bits for the minor number. strace reads
    // it as that of `stat`.
    let (major, minor) = (u64::from(device >> 20), u64::from(device & 0xf_ffff));
    let device = match out.shows(Part::Strace) {
        true => device.into(),
        false => minor >> 8 << 20 | major << 8 | minor & 0xff,
    };
    out.record(|out| {
        out.field("udiag_vfs_dev").device(device);
        out.field("udiag_vfs_ino").uint(inode);
    });
    Some(())
}

const WANTED_PROTOCOL: Spell = Other(|protocol, out| match ANY_PROTOCOL.name(protocol) {
    Some(_) => out.named(&ANY_PROTOCOL, protocol),
    None => out.named(&PROTOCOLS, protocol),
});

/// A socket that was never connected has the state in which every socket starts.
const NETLINK_STATE: Spell = Other(|state, out| match state == value!(STATES: TCP_CLOSE) {
    true => out.named(&STATES, state),
    false => out.named(&NETLINK_STATES, state),
});

#[rustfmt::skip]
static NETLINK_REQUEST: Body = Body {
    members: &[
        ("sdiag_family", FAMILY), ("sdiag_protocol", Number(1, WANTED_PROTOCOL)), ("", Padding(2)),
        ("ndiag_ino", U32), ("ndiag_show", Number(4, Flags(&NETLINK_SHOW))), ("ndiag_cookie", COOKIE),
    ],
    rest: Bytes,
};

#[rustfmt::skip]
static NETLINK_ANSWER: Body = Body {
    members: &[
        ("ndiag_family", FAMILY), ("ndiag_type", TYPE), ("ndiag_protocol", Number(1, Named(&PROTOCOLS))),
        ("ndiag_state", Number(1, NETLINK_STATE)), ("ndiag_portid", U32), ("ndiag_dst_portid", U32),
        ("ndiag_dst_group", U32), ("ndiag_ino", U32), ("ndiag_cookie", COOKIE),
    ],
    rest: Nested(&attributes!(NETLINK {
        MEMORY => NETLINK_DIAG_MEMINFO;
        Custom(write_groups) => NETLINK_DIAG_GROUPS;
        all(&U32, "ndr_block_size ndr_block_nr ndr_frame_size ndr_frame_nr")
            => NETLINK_DIAG_RX_RING NETLINK_DIAG_TX_RING;
        Number(4, Flags(&NETLINK_FLAGS)) => NETLINK_DIAG_FLAGS;
    })),
};

/// A bitmap in `long`s.
fn write_groups(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    let word = if scope.cx.abi().word() == 4 {
        &X32
    } else {
        &X64
    };
    Array(word).try_write(scope, span, out)
}

#[rustfmt::skip]
static PACKET_REQUEST: Body = Body {
    members: &[
        ("sdiag_family", FAMILY), ("sdiag_protocol", X8), ("", Padding(2)), ("pdiag_ino", U32),
        ("pdiag_show", Number(4, Flags(&PACKET_SHOW))), ("pdiag_cookie", COOKIE),
    ],
    rest: Bytes,
};

#[rustfmt::skip]
static PACKET_ANSWER: Body = Body {
    members: &[
        ("pdiag_family", FAMILY), ("pdiag_type", TYPE), ("pdiag_num", Number(2, Named(&ETHERNET_PROTOCOLS))),
        ("pdiag_ino", U32), ("pdiag_cookie", COOKIE),
    ],
    rest: Nested(&attributes!(PACKET {
        Record(&[
            ("pdi_index", INTERFACE), ("pdi_version", Number(4, Named(&PACKET_VERSIONS))), ("pdi_reserve", U32),
            ("pdi_copy_thresh", U32), ("pdi_tstamp", U32), ("pdi_flags", Number(4, Flags(&PACKET_FLAGS))),
        ]) => PACKET_DIAG_INFO;
        Array(&Sized(12 + MAX_ADDR_LEN, &Custom(write_membership))) => PACKET_DIAG_MCLIST;
        all(&U32, "pdr_block_size pdr_block_nr pdr_frame_size pdr_frame_nr pdr_retire_tmo pdr_sizeof_priv
            pdr_features") => PACKET_DIAG_RX_RING PACKET_DIAG_TX_RING;
        U32 => PACKET_DIAG_FANOUT;
        USER => PACKET_DIAG_UID;
        MEMORY => PACKET_DIAG_MEMINFO;
        Custom(write_filter) => PACKET_DIAG_FILTER;
    })),
};

fn write_membership(scope: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    const MEMBERS: Members = &[
        ("pdmc_index", INTERFACE),
        ("pdmc_count", U32),
        ("pdmc_type", U16),
        ("pdmc_alen", U16),
    ];
    let length: u16 = pod(span.bytes.get(10..)?)?;
    out.record(|out| {
        write_members(MEMBERS, scope, span, out);
        let address = span.skip(size_of_members(MEMBERS)).up_to(length.into());
        out.field("pdmc_addr")
            .text(Form::Binary, address.bytes, false);
    });
    Some(())
}

/// strace gives only the address of a program of 8-byte instructions.
fn write_filter(_: &Scope, span: Span, out: &mut dyn Sink) -> Option<()> {
    (span.length >= 8 && out.shows(Part::Strace)).then(|| out.address(span.address))
}
