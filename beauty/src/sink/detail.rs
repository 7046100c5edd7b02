//! The words that `-yy` adds to a descriptor's name, or puts in its place.

use super::cursor::push_hex;
use super::escape::push_word;
use crate::descriptor::Detail;
use crate::family::sigset::listed_signals;
use crate::generated::signal::SIGNALS;

/// `push_name` gives the descriptor's usual name.
pub fn push(out: &mut Vec<u8>, detail: Detail, push_name: impl FnOnce(&mut Vec<u8>)) {
    match detail {
        Detail::Device {
            is_block,
            major,
            minor,
            terminal,
        } => {
            push_name(out);
            let kind = if is_block { "block" } else { "char" };
            push_word(out, format_args!("<{kind} {major}:{minor}"));
            if let Some(index) = terminal {
                push_word(out, format_args!(" @/dev/pts/{index}"));
            }
            out.push(b'>');
        }
        Detail::Pid(pid) => push_word(out, format_args!("pid:{pid}")),
        Detail::Eventfd {
            count,
            id,
            is_semaphore,
        } => {
            out.extend_from_slice(b"{eventfd-count=");
            push_hex(out, count);
            push_word(out, format_args!(", eventfd-id={id}"));
            if let Some(is_semaphore) = is_semaphore {
                push_word(
                    out,
                    format_args!(", eventfd-semaphore={}", u8::from(is_semaphore)),
                );
            }
            out.push(b'}');
        }
        Detail::Signalfd { signals } => {
            let (is_complement, names) = listed_signals(signals);
            let names =
                Vec::from_iter(names.map(|(_, name)| name.trim_start_matches(SIGNALS.prefix)));
            let not = if is_complement { "~" } else { "" };
            push_word(out, format_args!("signalfd:{not}[{}]", names.join(" ")));
        }
    }
}
