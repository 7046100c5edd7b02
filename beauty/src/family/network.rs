//! Sockets.

pub mod address;
mod control;
pub mod data;
pub mod message;
mod netlink;
mod option_values;
mod options;

use self::address::{Endpoint, RETURNED_SOCKADDR, Sockaddr, write_ethernet_protocol, write_family};
use self::data::{RECEIVED, SENT};
use self::message::{Messages, RECEIVED_MESSAGE, SENT_MESSAGE};
use self::options::{GET_LENGTH, GET_NAME, GET_VALUE, LEVEL, SET_NAME, SET_VALUE};
use super::timespec::{Timespec, Timespec64};
use super::waiting::{TimeLeft, count_and_time_left, write_timeout};
use crate::generated::net::*;
use crate::generated::netlink::PROTOCOLS;
use crate::prelude::*;

const FAMILY: Arg = &Always(&Scalar(|_, family, out| write_family(family as u32, out)));
const SOCKLEN: Arg = &address::AddressLength(1);
const MSG: Arg = &flags(&MESSAGE_FLAGS);
const HOW: Arg = &Always(&one_of(&SHUTDOWN_MODES));

const TYPE: Arg = &Scalar(|_, value, out| {
    const SOCK_TYPE_MASK: u64 = 0xf;
    let value = u64::from(value as u32);
    match SOCKET_TYPES.name(value & SOCK_TYPE_MASK) {
        Some(_) => out.group(Group::Flags, |out| {
            out.named(&SOCKET_TYPES, value & SOCK_TYPE_MASK);
            out.end_number();
            out.hinted_bits(&SOCKET_FLAGS, value & !SOCK_TYPE_MASK, SOCKET_FLAGS.prefix);
        }),
        None => out.flags(&SOCKET_FLAGS, value),
    }
});

const ETHERNET: Arg = &Scalar(|_, value, out| write_ethernet_protocol(value as u16, out));
#[rustfmt::skip]
const PROTOCOLS_BY_FAMILY: &[(&[u64], Arg)] = &[
    (values!(FAMILIES: AF_INET AF_INET6), &one_of(&IP_PROTOCOLS)),
    (values!(FAMILIES: AF_NETLINK), &Always(&one_of(&PROTOCOLS))),
    (values!(FAMILIES: AF_PACKET), ETHERNET),
    (values!(FAMILIES: AF_CAN), &one_of(&CAN_PROTOCOLS)),
    (values!(FAMILIES: AF_BLUETOOTH), &one_of(&BLUETOOTH_PROTOCOLS)),
    (values!(FAMILIES: AF_ISDN), &one_of(&ISDN_PROTOCOLS)),
    (values!(FAMILIES: AF_PHONET), &one_of(&PHONET_PROTOCOLS)),
    (values!(FAMILIES: AF_CAIF), &one_of(&CAIF_PROTOCOLS)),
    (values!(FAMILIES: AF_NFC), &one_of(&NFC_PROTOCOLS)),
    (values!(FAMILIES: AF_KCM), &one_of(&KCM_PROTOCOLS)),
    (values!(FAMILIES: AF_SMC), &one_of(&SMC_PROTOCOLS)),
    (values!(FAMILIES: AF_RXRPC), FAMILY),
];
const PROTOCOL: Arg = &OrInStrace {
    usual: &switch(0, PROTOCOLS_BY_FAMILY, ULONG),
    // The kernel ignores the upper half of the family's register, and strace does not.
    in_strace: &switch(0, PROTOCOLS_BY_FAMILY, ULONG).mask(u64::MAX),
};

/// The result of `recvmmsg`. strace takes a call for no messages for one that timed out.
struct Received<T>(TimeLeft<T>);

impl<T: Struct> Kind for Received<T> {
    fn capture(&self, asm: &mut Asm, count: Reg) {
        self.0.capture(asm, count);
    }

    fn decode(&self, cx: &Context, count: u64, out: &mut dyn Sink) {
        if count != 0 || !out.shows(Part::Strace) {
            return self.0.decode(cx, count, out);
        }
        out.uint(count);
        out.group(Group::Aside, write_timeout);
    }
}

const ADDRESSES: &str = "addresses of rare families are bytes";
const PAYLOADS: &str = "rare netlink messages and addresses of rare families are bytes";
const OPTIONS: &str = "the options of IPX and IrDA are numbers; the key of TCP_AO_ADD_KEY is bytes";

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("socket", NETWORK, &[FAMILY, TYPE, PROTOCOL]).opens(ClosesIf(1, O_CLOEXEC))
        .partial("the protocols of AX.25 and IrDA are numbers"),
    row("socketpair", NETWORK, &[FAMILY, TYPE, ULONG, &output::<[NewFd; 2]>()]).changes_fds(fd_rules::socketpair),
    row("bind connect", NETWORK, &[FD, &Endpoint(Sockaddr(2)), INT]).partial(ADDRESSES),
    row("listen", NETWORK, &[FD, INT]),
    row("accept", NETWORK, &[FD, RETURNED_SOCKADDR, SOCKLEN]).opens(Stays).partial(ADDRESSES),
    row("accept4", NETWORK, &[FD, RETURNED_SOCKADDR, SOCKLEN, &flags(&SOCKET_FLAGS)]).opens(ClosesIf(3, O_CLOEXEC))
        .partial(ADDRESSES),
    row("getsockname getpeername", NETWORK, &[FD, RETURNED_SOCKADDR, SOCKLEN]).partial(ADDRESSES),
    row("shutdown", NETWORK, &[FD, HOW]),
    row("sendto", NETWORK, &[FD, SENT, ULONG, MSG, &Sockaddr(5), INT]).writes().partial(PAYLOADS),
    row("recvfrom", NETWORK, &[FD, RECEIVED, ULONG, MSG, &address::returned(5), &address::AddressLength(4)]).reads()
        .partial(PAYLOADS),
    row("send", NETWORK, &[FD, SENT, ULONG, MSG]).writes().partial(PAYLOADS),
    row("recv", NETWORK, &[FD, RECEIVED, ULONG, MSG]).reads().partial(PAYLOADS),
    row("sendmsg", NETWORK, &[FD, SENT_MESSAGE, MSG]).writes().partial(PAYLOADS),
    row("recvmsg", NETWORK, &[FD, RECEIVED_MESSAGE, MSG]).reads().partial(PAYLOADS).changes_fds(fd_rules::recvmsg),
    row("sendmmsg", NETWORK, &[FD, &Messages(When::Entry), UINT, MSG]).writes().in_messages().partial(PAYLOADS),
    row("recvmmsg", NETWORK, &[FD, &Messages(When::Exit), UINT, MSG, &input::<Timespec>().overwritten()])
        .returns(&Received(count_and_time_left::<Timespec>(4))).reads().in_messages().partial(PAYLOADS)
        .changes_fds(fd_rules::recvmmsg),
    row("recvmmsg_time64", NETWORK, &[FD, &Messages(When::Exit), UINT, MSG, &input::<Timespec64>().overwritten()])
        .returns(&Received(count_and_time_left::<Timespec64>(4))).reads().in_messages().partial(PAYLOADS)
        .changes_fds(fd_rules::recvmmsg),
    row("setsockopt", NETWORK, &[FD, LEVEL, SET_NAME, SET_VALUE, INT]).partial(OPTIONS),
    row("getsockopt", NETWORK, &[FD, LEVEL, GET_NAME, GET_VALUE, GET_LENGTH]).partial(OPTIONS)
        .changes_fds(fd_rules::getsockopt),
    row("socketcall", NETWORK, &[&one_of_or_int(&SOCKETCALLS), ADDRESS])
        .partial("shows as the call that it stands for; accept, send and recv as accept4, sendto and recvfrom"),
];
