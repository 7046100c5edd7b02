//! The header of a message, whose types and flags depend on the socket's protocol.

use crate::generated::netlink::*;
use crate::prelude::*;

/// Lower types mean the same in every protocol.
pub const NLMSG_MIN_TYPE: u16 = 0x10;
pub const ROUTE: u64 = value!(PROTOCOLS: NETLINK_ROUTE);
pub const SOCK_DIAG: u64 = value!(PROTOCOLS: NETLINK_SOCK_DIAG);
pub const GENERIC: u64 = value!(PROTOCOLS: NETLINK_GENERIC);
const XFRM: u64 = value!(PROTOCOLS: NETLINK_XFRM);
const AUDIT: u64 = value!(PROTOCOLS: NETLINK_AUDIT);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub length: u32,
    pub kind: u16,
    pub flags: u16,
    sequence: u32,
    port: u32,
}

impl Header {
    pub fn has(self, flag: u64) -> bool {
        u64::from(self.flags) & flag != 0
    }

    pub fn write(self, protocol: u64, out: &mut dyn Sink) {
        let (types, hint) = match protocol {
            _ if self.kind < NLMSG_MIN_TYPE => (&CONTROL_TYPES, "NLMSG_"),
            ROUTE => (&ROUTE_TYPES, "RTM_"),
            SOCK_DIAG => (&SOCK_DIAG_TYPES, "SOCK_DIAG_"),
            XFRM => (&XFRM_TYPES, "XFRM_MSG_"),
            AUDIT => (&AUDIT_TYPES, "AUDIT_"),
            GENERIC => (&GENERIC_TYPES, "GENERIC_FAMILY_"),
            _ => (&CONTROL_TYPES, "NLMSG_"),
        };
        out.record(|out| {
            out.field("nlmsg_len").uint(self.length);
            out.field("nlmsg_type")
                .named_or(types, self.kind.into(), hint);
            let modifiers = self.modifiers(protocol, types.name(self.kind.into()));
            write_flags(self.flags.into(), modifiers, out.field("nlmsg_flags"));
            out.field("nlmsg_seq").uint(self.sequence);
            out.field("nlmsg_pid").int(self.port as i32);
        });
    }

    /// What the high flags mean depends on the verb of the message's type.
    fn modifiers(self, protocol: u64, name: Option<&str>) -> Option<&'static Table> {
        match (protocol, name.unwrap_or_default()) {
            (_, "NLMSG_ERROR") => Some(&ACK_FLAGS),
            _ if self.kind < NLMSG_MIN_TYPE => None,
            (SOCK_DIAG | GENERIC, _) | (_, "RTM_DELACTION") => Some(&GET_FLAGS),
            // These types come in fours: new, delete, get and set.
            (ROUTE, _) => [&NEW_FLAGS, &DELETE_FLAGS, &GET_FLAGS]
                .get(usize::from(self.kind % 4))
                .copied(),
            (XFRM, name) if name.contains("_GET") => Some(&GET_FLAGS),
            (XFRM, name) if name.contains("_NEW") => Some(&NEW_FLAGS),
            (XFRM, name) if name.contains("_DEL") => Some(&DELETE_FLAGS),
            _ => None,
        }
    }
}

fn write_flags(flags: u64, modifiers: Option<&Table>, out: &mut dyn Sink) {
    out.group(Group::Flags, |out| {
        let rest = out.bits(&FLAGS, flags);
        match modifiers.map_or(rest, |table| out.bits(table, rest)) {
            0 => {}
            rest if rest == flags => out.leaf(Leaf::Unknown(rest, FLAGS.prefix)),
            rest => out.hex(rest),
        }
    });
}
