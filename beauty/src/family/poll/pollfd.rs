//! The array of `poll`, and what was ready in it.

use crate::family::waiting::{TimeLeft, write_timeout};
use crate::generated::poll::POLL_EVENTS;
use crate::prelude::*;

/// How far into the array ready descriptors are looked for.
const MAX_SEARCHED: u32 = 8192;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pollfd {
    fd: i32,
    events: u16,
    revents: u16,
}

impl Pollfd {
    fn write_request(&self, out: &mut dyn Sink) {
        out.field("fd").listed_fd(When::Entry, self.fd);
        if self.fd >= 0 {
            out.field("events").flags(&POLL_EVENTS, self.events);
        }
    }
}

impl Struct for Pollfd {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| self.write_request(out));
    }
}

const SIZE: u32 = size_of::<Pollfd>() as u32;

/// The array of argument 0, as far as it was captured.
fn pollfds<'a>(cx: &Context<'a>, when: When) -> Option<impl Iterator<Item = Pollfd> + use<'a>> {
    let bytes = cx.bytes(when, cx.arg(0), Len::Int(1).get(cx)? * u64::from(SIZE))?;
    Some(bytes.chunks_exact(SIZE as usize).map(padded))
}

pub const POLLFDS: Arg = &Custom {
    capture: |asm, address| {
        let shown = asm.options.strsize;
        asm.at_entry(|asm| {
            Len::Int(1).with_reg(asm, |asm, count| {
                asm.array(address, count, SIZE, shown);
                asm.each(
                    address,
                    count,
                    SIZE,
                    shown.min(MAX_FOLLOWED),
                    |asm, entry| {
                        asm.member(entry, 0, 4, Asm::listed_fd);
                    },
                );
            });
        });
    },
    decode: |cx, address, out| {
        let mut answers = pollfds(cx, When::Exit).into_iter().flatten();
        let count = (cx.arg(1) as u32).into();
        write_elements(
            cx,
            When::Entry,
            (address, count),
            out,
            |out, entry: Pollfd| {
                let answer = answers.next();
                out.record(|out| {
                    entry.write_request(out);
                    // JSON has no room for these beside the result.
                    if let Some(answer) = answer.filter(|_| out.shows(Part::Detail)) {
                        out.field("revents").flags(&POLL_EVENTS, answer.revents);
                    }
                });
            },
        );
    },
};

/// The result, with the entries that were ready.
pub struct Polled<T>(pub Option<TimeLeft<T>>);

impl<T: Struct> Kind for Polled<T> {
    fn capture(&self, asm: &mut Asm, count: Reg) {
        asm.on_success(|asm| {
            Len::Int(1).with_reg(asm, |asm, length| {
                asm.with_temp(|asm, searched| {
                    // After a timeout, only the entries that are shown matter.
                    asm.set(searched, count, MAX_SEARCHED, asm.options.strsize.into());
                    asm.min(length, searched, 0);
                    asm.array(Reg::arg(0), length, SIZE, MAX_SEARCHED);
                });
            });
        });
        if let Some(left) = &self.0 {
            left.capture(asm, count);
        }
    }

    fn decode(&self, cx: &Context, count: u64, out: &mut dyn Sink) {
        out.uint(count);
        out.group(Group::Aside, |out| {
            if count == 0 {
                return write_timeout(out);
            }
            let entries = pollfds(cx, When::Exit).into_iter().flatten();
            let ready = entries.filter(|entry| entry.revents != 0).take(cx.strsize);
            out.list_of(ready, count, |out, entry| {
                out.record(|out| {
                    out.field("fd").int(entry.fd);
                    out.field("revents").flags(&POLL_EVENTS, entry.revents);
                });
            });
            if let Some(left) = &self.0 {
                left.write(cx, out);
            }
        });
    }
}
