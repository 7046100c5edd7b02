//! Requests on network interfaces.

use super::Cases;
use crate::family::network::address::{write_hardware_address, write_sockaddr};
use crate::generated::ioctl::{INTERFACE_FLAGS, SOCKET};
use crate::generated::net::HARDWARE_TYPES;
use crate::prelude::*;

/// The part of `struct ifreq` that all ABIs share: a name, and a union as long as a `sockaddr`.
type Request = [[u8; 16]; 2];

/// Which member of the union a request uses.
#[derive(Clone, Copy)]
enum Member {
    Int(&'static str),
    Address(&'static str),
    Flags,
    Hardware,
    NewName,
}

impl Member {
    fn write(self, cx: &Context, value: &[u8; 16], out: &mut dyn Sink) {
        match self {
            Member::Int(name) => out.field(name).int(padded::<i32>(value)),
            Member::Address(name) => write_sockaddr(cx, value, out.field(name)),
            Member::Flags => out
                .field("ifr_flags")
                .flags(&INTERFACE_FLAGS, padded::<u16>(value)),
            Member::NewName => out.field("ifr_newname").chars(value),
            Member::Hardware => out.field("ifr_hwaddr").record(|out| {
                let kind = u64::from(padded::<u16>(value));
                let is_mac = values!(HARDWARE_TYPES: ARPHRD_ETHER ARPHRD_LOOPBACK).contains(&kind);
                out.field("sa_family").named(&HARDWARE_TYPES, kind);
                write_hardware_address(
                    &value[2..if is_mac { 8 } else { 16 }],
                    out.field("sa_data"),
                );
            }),
        }
    }
}

/// An `ifreq` that names an interface, with a member that is there on that side of the call.
struct Named(When, Member);

fn capture_request(asm: &mut Asm, address: Reg) {
    asm.fixed(address, size_of::<Request>() as u32);
}

fn returned(cx: &Context, address: u64) -> Option<Request> {
    cx.result().and(cx.pod(When::Exit, address))
}

impl Kind for Named {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        asm.at_entry(|asm| capture_request(asm, address));
        if self.0 == When::Exit {
            asm.on_success(|asm| capture_request(asm, address));
        }
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let Some(given @ [name, _]) = cx.pod::<Request>(When::Entry, address) else {
            return out.address(address);
        };
        let request = match self.0 {
            When::Entry => Some(given),
            When::Exit => returned(cx, address),
        };
        out.record(|out| {
            out.field("ifr_name").chars(&name);
            if let Some([_, value]) = request {
                self.1.write(cx, &value, out);
            }
        });
    }
}

const INDEX: Member = Member::Int("ifr_ifindex");

/// `SIOCGIFNAME` goes the other way.
const NAME_OF_INDEX: Arg = &Custom {
    capture: |asm, address| Named(When::Exit, INDEX).capture(asm, address),
    decode: |cx, address, out| match cx.pod::<Request>(When::Entry, address) {
        Some([_, index]) => out.record(|out| {
            INDEX.write(cx, &index, out);
            if let Some([name, _]) = returned(cx, address) {
                out.field("ifr_name").chars(&name);
            }
        }),
        None => out.address(address),
    },
};

/// The whole of `struct ifreq`, whose longest member has two `long`s and six bytes.
fn request_size(abi: Abi) -> u32 {
    24 + 2 * abi.word()
}

fn read_list(cx: &Context, when: When, address: u64) -> Option<(i32, u64)> {
    let mut words = cx.words(cx.bytes(when, address, u64::MAX)?);
    Some((words.next()? as i32, words.next()?))
}

fn write_list(cx: &Context, address: u64, out: &mut dyn Sink) {
    let Some((room, buffer)) = read_list(cx, When::Entry, address) else {
        return out.address(address);
    };
    let size = request_size(cx.abi()) as i32;
    let filled = cx
        .result()
        .and(read_list(cx, When::Exit, address))
        .map(|(length, _)| length);
    // Without a buffer the call only tells how much room it needs.
    let before = filled.filter(|_| buffer == 0).unwrap_or(room);
    out.record(|out| {
        out.field("ifc_len").changed(before, filled, |out, length| {
            out.int(length);
            if length > 0 && length % size == 0 && out.shows(Part::Strace) {
                out.comment(format_args!("{} * sizeof(struct ifreq)", length / size));
            }
        });
        let length = filled.and_then(|length| u64::try_from(length).ok());
        let Some((length, bytes)) =
            length.and_then(|length| Some((length, cx.bytes(When::Exit, buffer, length)?)))
        else {
            return out.field("ifc_buf").address(buffer);
        };
        let requests = bytes
            .chunks_exact(size as usize)
            .take(cx.strsize)
            .map(padded::<Request>);
        out.field("ifc_buf")
            .list_of(requests, length / size as u64, |out, [name, address]| {
                out.record(|out| {
                    out.field("ifr_name").chars(&name);
                    write_sockaddr(cx, &address, out.field("ifr_addr"));
                });
            });
    });
}

/// `struct ifconf`.
const LIST: Arg = &Custom {
    capture: |asm, address| {
        let (word, most) = (
            asm.word(),
            asm.options.strsize.saturating_mul(request_size(asm.abi)),
        );
        asm.before_overwrite(|asm| asm.fixed(address, 2 * word));
        asm.on_success(|asm| {
            asm.fixed(address, 2 * word);
            asm.member(address, 0, 4, |asm, length| {
                asm.member(address, word as usize, word, |asm, buffer| {
                    asm.array(buffer, length, 1, most)
                });
            });
        });
    },
    decode: write_list,
};

const fn get(member: Member) -> Named {
    Named(When::Exit, member)
}

const fn set(member: Member) -> Named {
    Named(When::Entry, member)
}

#[rustfmt::skip]
pub const CASES: Cases = &[
    (values!(SOCKET: SIOCGIFCONF), LIST),
    (values!(SOCKET: SIOCGIFNAME), NAME_OF_INDEX),
    (values!(SOCKET: SIOCSIFNAME), &set(Member::NewName)),
    (values!(SOCKET: SIOCGIFINDEX), &get(INDEX)),
    (values!(SOCKET: SIOCGIFFLAGS), &get(Member::Flags)),
    (values!(SOCKET: SIOCSIFFLAGS), &set(Member::Flags)),
    (values!(SOCKET: SIOCGIFMTU), &get(Member::Int("ifr_mtu"))),
    (values!(SOCKET: SIOCSIFMTU), &set(Member::Int("ifr_mtu"))),
    (values!(SOCKET: SIOCGIFMETRIC), &get(Member::Int("ifr_metric"))),
    (values!(SOCKET: SIOCSIFMETRIC), &set(Member::Int("ifr_metric"))),
    (values!(SOCKET: SIOCGIFTXQLEN), &get(Member::Int("ifr_qlen"))),
    (values!(SOCKET: SIOCSIFTXQLEN), &set(Member::Int("ifr_qlen"))),
    (values!(SOCKET: SIOCGIFADDR), &get(Member::Address("ifr_addr"))),
    (values!(SOCKET: SIOCSIFADDR), &set(Member::Address("ifr_addr"))),
    (values!(SOCKET: SIOCGIFDSTADDR), &get(Member::Address("ifr_dstaddr"))),
    (values!(SOCKET: SIOCSIFDSTADDR), &set(Member::Address("ifr_dstaddr"))),
    (values!(SOCKET: SIOCGIFBRDADDR), &get(Member::Address("ifr_broadaddr"))),
    (values!(SOCKET: SIOCSIFBRDADDR), &set(Member::Address("ifr_broadaddr"))),
    (values!(SOCKET: SIOCGIFNETMASK), &get(Member::Address("ifr_netmask"))),
    (values!(SOCKET: SIOCSIFNETMASK), &set(Member::Address("ifr_netmask"))),
    (values!(SOCKET: SIOCGIFHWADDR), &get(Member::Hardware)),
    (values!(SOCKET: SIOCSIFHWADDR), &set(Member::Hardware)),
    (values!(SOCKET: FIOGETOWN SIOCGPGRP SIOCATMARK), &output::<Int>()),
    (values!(SOCKET: FIOSETOWN SIOCSPGRP), &input::<Int>()),
];
