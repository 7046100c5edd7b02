//! Control messages: the ancillary data of a `msghdr`.

use super::address::{ipv6_field, write_interface, write_ipv4, write_sockaddr};
use super::option_values::write_credentials;
use crate::family::timespec::{Timespec, Timespec64, Timeval};
use crate::generated::net::{IP_CONTROLS, IP_PROTOCOLS, SOCKET_CONTROLS};
use crate::generated::sockopt::{IPV6, LEVELS, UDP};
use crate::prelude::*;

/// Holds the 253 descriptors that one message may pass, several times over.
const MAX_CONTROL: u32 = 4096;

const SOL_SOCKET: u64 = value!(LEVELS: SOL_SOCKET);
const SOL_IP: u64 = value!(LEVELS: SOL_IP);
const SOL_IPV6: u64 = value!(LEVELS: SOL_IPV6);
const SOL_UDP: u64 = value!(LEVELS: SOL_UDP);

/// Uses up `cursor` and `left`, and takes three more registers.
pub fn capture(asm: &mut Asm, cursor: Reg, left: Reg) {
    let word = asm.word();
    let header = i64::from(word) + 8;
    // `cmsg_level` and `cmsg_type`, read as one integer.
    let passing = (*values!(SOCKET_CONTROLS: SCM_RIGHTS SCM_PIDFD))
        .map(|kind| (kind << 32 | SOL_SOCKET) as i64);
    asm.array(cursor, left, 1, MAX_CONTROL);
    asm.if_useful(|asm| {
        asm.min(left, Reg::ZERO, MAX_CONTROL.into());
        asm.with_temps(|asm, [length, slot, value]| {
            let [message, descriptors, next, done] = [(); 4].map(|()| asm.label());
            asm.place(message);
            asm.jump_if(Op::JumpLt, left, Reg::ZERO, header, done);
            asm.load(length, cursor, 0, word);
            asm.min(length, left, 0);
            asm.jump_if(Op::JumpLt, length, Reg::ZERO, header, done);
            asm.load(value, cursor, word, 8);
            asm.set(slot, cursor, 1, header);
            asm.add(left, cursor);
            asm.add(cursor, length);
            asm.jump_if(Op::JumpEq, value, Reg::ZERO, passing[0], descriptors);
            asm.jump_if(Op::JumpNe, value, Reg::ZERO, passing[1], next);
            asm.place(descriptors);
            asm.jump_if(Op::JumpLt, cursor, slot, 4, next);
            asm.load(value, slot, 0, 4);
            asm.listed_fd(value);
            asm.set(slot, slot, 1, 4);
            asm.jump(descriptors);
            asm.place(next);
            asm.set(value, Reg::ZERO, 0, 0);
            asm.sub(value, length);
            asm.bits(value, value, 0, (word - 1).into());
            asm.add(cursor, value);
            asm.sub(left, cursor);
            asm.jump(message);
            asm.place(done);
        });
    });
}

/// Gives `each` the descriptors in the control messages, and whether each is the sender's pidfd.
pub fn passed_fds(mut bytes: &[u8], word: usize, each: &mut dyn FnMut(u32, bool)) {
    let header = word + 8;
    while bytes.len() >= header {
        let size = unsigned(&bytes[..word]).clamp(header as u64, bytes.len() as u64) as usize;
        let [level, kind] = padded::<[u32; 2]>(&bytes[word..]).map(u64::from);
        if level == SOL_SOCKET && values!(SOCKET_CONTROLS: SCM_RIGHTS SCM_PIDFD).contains(&kind) {
            let (ints, _) = bytes[header..size].as_chunks::<4>();
            // A pidfd that could not be made is an error number.
            let fds = ints
                .iter()
                .flat_map(|int| u32::try_from(i32::from_le_bytes(*int)));
            fds.for_each(|fd| each(fd, kind == value!(SOCKET_CONTROLS: SCM_PIDFD)));
        }
        bytes = bytes.get(size.next_multiple_of(word)..).unwrap_or_default();
    }
}

pub fn write(cx: &Context, when: When, address: u64, length: u64, out: &mut dyn Sink) {
    let word = cx.abi().word() as usize;
    let header = word + 8;
    let Some(bytes) = cx
        .bytes(when, address, length)
        .filter(|bytes| bytes.len() >= header)
        // strace reads them all or none.
        .filter(|bytes| {
            !out.shows(Part::Strace) || bytes.len() as u64 >= length.min(MAX_CONTROL.into())
        })
    else {
        return out.address(address);
    };
    out.list(|out| {
        let mut offset = 0;
        while let Some(rest) = bytes.get(offset..).filter(|rest| rest.len() >= header) {
            if out.cut_if_full() {
                return;
            }
            let claimed = unsigned(&rest[..word]);
            let size = claimed.clamp(header as u64, rest.len() as u64) as usize;
            let [level, kind] = padded::<[u32; 2]>(&rest[word..]).map(u64::from);
            out.record(|out| {
                out.field("cmsg_len").uint(claimed);
                out.field("cmsg_level").named(&LEVELS, level);
                let name = write_type(level, kind, out.field("cmsg_type"));
                let data = &rest[header..size];
                if !data.is_empty() {
                    write_data(cx, when, name, data, out.field("cmsg_data"));
                }
            });
            offset += size.next_multiple_of(word);
            if claimed < header as u64 {
                break;
            }
        }
        if (offset as u64) < length {
            out.more();
            let rest = address.wrapping_add(offset as u64);
            out.only(Part::Strace, |out| out.comment(format_args!("{rest:#x}")));
        }
    });
}

/// Returns the name that it gave, which is empty for a number.
fn write_type(level: u64, kind: u64, out: &mut dyn Sink) -> &'static str {
    let table = match level {
        SOL_SOCKET => &SOCKET_CONTROLS,
        SOL_IP => &IP_CONTROLS,
        SOL_IPV6 if out.shows(Part::Native) => &IPV6,
        SOL_UDP if out.shows(Part::Native) => &UDP,
        _ => {
            out.hex(kind);
            return "";
        }
    };
    out.named(table, kind);
    table.name(kind).unwrap_or_default()
}

fn write_data(cx: &Context, when: When, name: &str, data: &[u8], out: &mut dyn Sink) {
    if write_known(cx, when, name, data, out).is_none() {
        if name.starts_with("SO_TIMESTAMP") && out.shows(Part::Strace) {
            return out.word(format_args!("???"));
        }
        let shown = data.len().min(cx.strsize);
        out.text(Form::Binary, &data[..shown], shown < data.len());
    }
}

/// `None`, with nothing written, for an unknown type or too little data.
fn write_known(
    cx: &Context,
    when: When,
    name: &str,
    data: &[u8],
    out: &mut dyn Sink,
) -> Option<()> {
    let (abi, (ints, _)) = (cx.time_abi(), data.as_chunks::<4>());
    let shown_ints = ints
        .iter()
        .take(cx.strsize)
        .map(|int| i32::from_le_bytes(*int));
    match name {
        "SCM_RIGHTS" if !ints.is_empty() => {
            out.list_of(shown_ints, ints.len() as u64, |out, fd| {
                out.listed_fd(when, fd)
            });
        }
        "SCM_PIDFD" => out.listed_fd(when, pod(data)?),
        "SCM_CREDENTIALS" => write_credentials(data.get(..12)?, out),
        "SCM_SECURITY" => out.text(Form::Long, data, false),
        "SO_TIMESTAMP_OLD" => Timeval::parse(abi, data)?.decode(cx, when, out),
        "SO_TIMESTAMP_NEW" => Wide::<Timeval>::parse(abi, data)?.decode(cx, when, out),
        "SO_TIMESTAMPNS_OLD" => Timespec::parse(abi, data)?.decode(cx, when, out),
        "SO_TIMESTAMPNS_NEW" => Timespec64::parse(abi, data)?.decode(cx, when, out),
        "SO_TIMESTAMPING_OLD" => <[Timespec; 3]>::parse(abi, data)?.decode(cx, when, out),
        "SO_TIMESTAMPING_NEW" => <[Timespec64; 3]>::parse(abi, data)?.decode(cx, when, out),
        "IP_TTL" | "IP_CHECKSUM" if !ints.is_empty() && out.shows(Part::Strace) => {
            out.list_of(shown_ints, ints.len() as u64, |out, int| {
                out.uint(int as u32)
            });
        }
        "IP_TTL" | "IP_CHECKSUM" | "IPV6_HOPLIMIT" | "IPV6_TCLASS" | "UDP_GRO"
            if !ints.is_empty() =>
        {
            out.list_of(shown_ints, ints.len() as u64, |out, int| out.int(int));
        }
        "IP_TOS" | "IP_RECVOPTS" | "IP_RETOPTS" => {
            out.list_of(
                data.iter().take(cx.strsize),
                data.len() as u64,
                |out, &byte| out.hex(byte),
            );
        }
        "UDP_SEGMENT" => out.uint(pod::<u16>(data)?),
        "IP_PROTOCOL" => {
            let protocol: u32 = pod(data)?;
            out.boxed(|out| out.named(&IP_PROTOCOLS, protocol));
        }
        "IP_ORIGDSTADDR" | "IPV6_ORIGDSTADDR" => write_sockaddr(cx, data, out),
        "IP_PKTINFO" => write_packet_info(cx, pod(data)?, out),
        "IPV6_PKTINFO" => {
            let (address, interface) = (pod(data)?, pod(data.get(16..)?)?);
            out.record(|out| {
                ipv6_field(("ipi6_addr", "ipi6_addr"), address, out);
                write_interface(cx, interface, out.field("ipi6_ifindex"));
            });
        }
        "IP_RECVERR" | "IPV6_RECVERR" if data.len() >= 32 => write_error(cx, data, out),
        _ => return None,
    }
    Some(())
}

fn write_packet_info(
    cx: &Context,
    [interface, local, destination]: [[u8; 4]; 3],
    out: &mut dyn Sink,
) {
    out.record(|out| {
        write_interface(cx, u32::from_le_bytes(interface), out.field("ipi_ifindex"));
        write_ipv4(local, out.field("ipi_spec_dst"));
        write_ipv4(destination, out.field("ipi_addr"));
    });
}

/// A `sock_extended_err`, and the address of whoever reported it.
fn write_error(cx: &Context, data: &[u8], out: &mut dyn Sink) {
    let [errno, codes, info, extra]: [u32; 4] = padded(data);
    out.record(|out| {
        out.field("ee_errno").uint(errno);
        for (name, code) in ["ee_origin", "ee_type", "ee_code"]
            .into_iter()
            .zip(codes.to_le_bytes())
        {
            out.field(name).uint(code);
        }
        out.field("ee_info").uint(info);
        out.field("ee_data").uint(extra);
        write_sockaddr(cx, &data[16..], out.field("offender"));
    });
}
