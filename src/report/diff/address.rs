//! The socket addresses that calls name.

use std::net::{Ipv4Addr, Ipv6Addr};

use rtrace_beauty::When;
use rtrace_beauty::abi::Call;

use super::action::memory;

pub struct Address {
    /// An IP address, or `@` and the name of an abstract Unix socket.
    pub host: Vec<u8>,
    pub port: Option<u16>,
}

/// Where the call binds, connects or sends. A Unix socket's path is one of the call's paths instead.
pub fn reached(call: &Call, name: &str) -> Option<Address> {
    match name {
        "bind" | "connect" => parse(memory(call, When::Entry, call.args[1])?),
        "sendto" => parse(memory(call, When::Entry, call.args[4])?),
        "sendmsg" => of_message(call, When::Entry),
        _ => None,
    }
}

/// A port that the caller learns from the kernel, and so did not choose.
pub fn learnt_port(call: &Call, name: &str) -> Option<u16> {
    let address = match name {
        "getsockname" => parse(memory(call, When::Exit, call.args[1])?),
        "recvfrom" => parse(memory(call, When::Exit, call.args[4])?),
        "recvmsg" => of_message(call, When::Exit),
        _ => None,
    };
    address?.port
}

/// `msg_name` is the first word of a `msghdr`.
fn of_message(call: &Call, when: When) -> Option<Address> {
    let header = memory(call, when, call.args[1])?;
    let pointer = if call.abi.is_native() {
        u64::from_le_bytes(*header.first_chunk()?)
    } else {
        u32::from_le_bytes(*header.first_chunk()?).into()
    };
    parse(memory(call, when, pointer)?)
}

fn parse(bytes: &[u8]) -> Option<Address> {
    let (family, data) = bytes.split_first_chunk()?;
    let host = match i32::from(u16::from_le_bytes(*family)) {
        libc::AF_INET => Ipv4Addr::from(*data.get(2..)?.first_chunk::<4>()?).to_string(),
        libc::AF_INET6 => format!("[{}]", Ipv6Addr::from(*data.get(6..)?.first_chunk::<16>()?)),
        libc::AF_UNIX => {
            let name = data.strip_prefix(&[0])?;
            let end = name.iter().rposition(|&byte| byte != 0)? + 1;
            let host = [b"@", &name[..end]].concat();
            return Some(Address { host, port: None });
        }
        _ => return None,
    };
    Some(Address {
        host: host.into(),
        port: Some(u16::from_be_bytes(*data.first_chunk()?)),
    })
}
