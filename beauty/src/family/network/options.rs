//! The arguments of `getsockopt` and `setsockopt`.

use super::option_values::{self, Value};
use crate::generated::sockopt::*;
use crate::prelude::*;

/// Holds the largest struct that is decoded, whatever `strsize` is.
const LARGEST_STRUCT: u32 = 136;

/// Each level's options, and the names that take their place in `getsockopt`.
static NAMES: &[(u64, &Table, Option<&Table>)] = &[
    (value!(LEVELS: SOL_SOCKET), &SOCKET, Some(&SOCKET_GET)),
    (value!(LEVELS: SOL_TCP), &TCP, None),
    (value!(LEVELS: SOL_IP), &IP, Some(&IP_GET)),
    (value!(LEVELS: SOL_IPV6), &IPV6, Some(&IPV6_GET)),
    (value!(LEVELS: SOL_UDP), &UDP, None),
    (value!(LEVELS: SOL_SCTP), &SCTP, None),
    (value!(LEVELS: SOL_RAW), &RAW, None),
    (value!(LEVELS: SOL_PACKET), &PACKET, None),
    (value!(LEVELS: SOL_NETLINK), &NETLINK, None),
    (value!(LEVELS: SOL_CAN_RAW), &CAN_RAW, None),
    (value!(LEVELS: SOL_ALG), &ALG, None),
    (value!(LEVELS: SOL_TLS), &TLS, None),
    (value!(LEVELS: SOL_XDP), &XDP, None),
    (value!(LEVELS: SOL_AX25), &AX25, None),
    (value!(LEVELS: SOL_LLC), &LLC, None),
    (value!(LEVELS: SOL_DCCP), &DCCP, None),
    (value!(LEVELS: SOL_TIPC), &TIPC, None),
    (value!(LEVELS: SOL_RXRPC), &RXRPC, None),
    (value!(LEVELS: SOL_PPPOL2TP), &PPPOL2TP, None),
    (value!(LEVELS: SOL_BLUETOOTH), &BLUETOOTH, None),
    (value!(LEVELS: SOL_PNPIPE), &PNPIPE, None),
    (value!(LEVELS: SOL_RDS), &RDS, None),
    (value!(LEVELS: SOL_IUCV), &IUCV, None),
    (value!(LEVELS: SOL_CAIF), &CAIF, None),
    (value!(LEVELS: SOL_NFC), &NFC, None),
    (value!(LEVELS: SOL_KCM), &KCM, None),
    (value!(LEVELS: AF_VSOCK), &VSOCK, None),
];

fn number(cx: &Context) -> u64 {
    (cx.arg(2) as u32).into()
}

/// The table for the call's option. Its value is known at entry if it is set, else at exit.
fn table(cx: &Context, when: When) -> Option<&'static Table> {
    let level = u64::from(cx.arg(1) as u32);
    let &(_, options, for_get) = NAMES.iter().find(|names| names.0 == level)?;
    let own = for_get.filter(|table| when == When::Exit && table.name(number(cx)).is_some());
    Some(own.unwrap_or(options))
}

fn write_name(cx: &Context, when: When, out: &mut dyn Sink) {
    match table(cx, when) {
        Some(table) => out.named(table, number(cx)),
        None => out.uint(number(cx)),
    }
}

pub const LEVEL: Arg = &Always(&one_of(&LEVELS).hint("SOL_??"));
pub const SET_NAME: Arg = &Always(&Scalar(|cx, _, out| write_name(cx, When::Entry, out)));
pub const GET_NAME: Arg = &Always(&Scalar(|cx, _, out| write_name(cx, When::Exit, out)));

fn capture_value(asm: &mut Asm, address: Reg, length: Reg) {
    asm.array(address, length, 1, asm.options.strsize.max(LARGEST_STRUCT));
}

fn write_value(cx: &Context, when: When, address: u64, length: Option<i32>, out: &mut dyn Sink) {
    // strace takes a negative length for a large one.
    let is_shown = |&length: &i32| length >= 0 || (when == When::Entry && out.shows(Part::Strace));
    let length = length
        .filter(is_shown)
        .map(|length| u64::from(length as u32));
    let Some((length, bytes)) =
        length.and_then(|length| Some((length, cx.readable(when, address, length)?)))
    else {
        return out.address(address);
    };
    let name = table(cx, when).and_then(|table| table.name(number(cx)));
    let value = Value {
        level: (cx.arg(1) as u32).into(),
        name: name.unwrap_or_default(),
        when,
        address,
        length,
        bytes,
    };
    option_values::write(cx, value, out);
}

pub const SET_VALUE: Arg = &Custom {
    capture: |asm, address| {
        asm.at_entry(|asm| {
            Len::Int(4).with_reg(asm, |asm, length| capture_value(asm, address, length))
        });
    },
    decode: |cx, address, out| write_value(cx, When::Entry, address, Some(cx.arg(4) as i32), out),
};

fn length_at(cx: &Context, when: When) -> Option<i32> {
    cx.pod(when, cx.arg(4))
}

pub const GET_VALUE: Arg = &Custom {
    capture: |asm, address| {
        asm.on_success(|asm| {
            asm.member(Reg::arg(4), 0, 4, |asm, length| {
                capture_value(asm, address, length)
            });
            asm.unless(
                Op::JumpNe,
                Reg::arg(2),
                value!(SOCKET: SO_PEERCRED) as i64,
                |asm| {
                    asm.member(address, 0, 4, Asm::pid);
                },
            );
            let pidfd = value!(SOCKET: SO_PEERPIDFD) as i64;
            asm.unless(Op::JumpNe, Reg::arg(2), pidfd, |asm| {
                asm.member(address, 0, 4, Asm::listed_fd)
            });
        });
    },
    decode: |cx, address, out| {
        let lengths = length_at(cx, When::Entry).zip(length_at(cx, When::Exit));
        let written = cx
            .result()
            .and(lengths)
            .map(|(room, length)| room.min(length));
        write_value(cx, When::Exit, address, written, out);
    },
};

/// A call that fails for lack of room stores how much it needs.
pub const GET_LENGTH: Arg = &Custom {
    capture: |asm, address| {
        asm.before_overwrite(|asm| asm.fixed(address, 4));
        asm.at_exit(|asm| asm.fixed(address, 4));
    },
    decode: |cx, address, out| match length_at(cx, When::Entry) {
        Some(room) => out.boxed(|out| {
            out.changed(room, length_at(cx, When::Exit), |out, length| {
                out.int(length)
            });
        }),
        None => out.address(address),
    },
};
