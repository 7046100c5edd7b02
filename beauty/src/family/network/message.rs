//! `msghdr` and `mmsghdr`.

use super::address::{MAX_ADDRESS, write_sockaddr_at};
use super::control;
use super::data::{capture_data, write_addressed_data};
use crate::generated::net::MESSAGE_FLAGS;
use crate::prelude::*;

/// Every member takes a word, though of an `int` only the low half counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    name: u64,
    name_length: u64,
    iov: u64,
    iov_length: u64,
    control: u64,
    control_length: u64,
    flags: u64,
}

// The members, counted in words.
const NAME: u32 = 0;
const IOV: u32 = 2;
const CONTROL: u32 = 4;
const HEADER_WORDS: u32 = 7;
/// An `mmsghdr` has `msg_len` after its header.
const ENTRY_WORDS: u32 = HEADER_WORDS + 1;

/// Gives `build` the pointer that is the member of this index, and the length that follows it.
fn with_buffer(asm: &mut Asm, header: Reg, index: u32, build: impl FnOnce(&mut Asm, Reg, Reg)) {
    let word = asm.word();
    let length_size = if index == NAME { 4 } else { word };
    asm.member(header, (index * word) as usize, word, |asm, pointer| {
        asm.member(
            header,
            ((index + 1) * word) as usize,
            length_size,
            |asm, length| {
                build(asm, pointer, length);
            },
        );
    });
}

/// Captures all that the header points to. `set_total` puts the most data to read in its register.
/// It takes five registers.
fn capture_parts(asm: &mut Asm, header: Reg, set_total: impl FnOnce(&mut Asm, Reg)) {
    let (word, shown) = (asm.word(), asm.options.strsize.min(MAX_FOLLOWED));
    with_buffer(asm, header, NAME, |asm, name, length| {
        asm.array(name, length, 1, MAX_ADDRESS)
    });
    // `capture_iovecs` keeps its inputs, which takes more registers than an `mmsghdr` leaves.
    with_buffer(asm, header, IOV, |asm, iovec, count| {
        asm.array(iovec, count, 2 * word, shown);
        asm.min(count, Reg::ZERO, shown.into());
        asm.with_temps(|asm, [left, base, length]| {
            let (again, done) = (asm.label(), asm.label());
            set_total(asm, left);
            asm.place(again);
            asm.jump_if(Op::JumpEq, count, Reg::ZERO, 0, done);
            asm.load(base, iovec, 0, word);
            asm.load(length, iovec, word, word);
            asm.min(length, left, 0);
            asm.sub(left, length);
            capture_data(asm, base, length);
            asm.set(iovec, iovec, 1, (2 * word).into());
            asm.set(count, count, 1, -1);
            asm.jump(again);
            asm.place(done);
        });
    });
    with_buffer(asm, header, CONTROL, control::capture);
}

fn no_limit(asm: &mut Asm, total: Reg) {
    asm.set(total, Reg::ZERO, 0, -1);
}

/// Captures a lone header with all that it points to.
fn capture_message(asm: &mut Asm, header: Reg, total: Option<Reg>) {
    let word = asm.word();
    asm.fixed(header, HEADER_WORDS * word);
    capture_parts(asm, header, |asm, left| match total {
        Some(total) => asm.set(left, total, 1, 0),
        None => no_limit(asm, left),
    });
}

impl Struct for Header {
    layouts!(UnsignedLongs);

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        self.write(cx, when, self.name_length(), u64::MAX, out);
    }
}

impl Header {
    fn name_length(&self) -> i32 {
        self.name_length as i32
    }

    /// `room` is the name's length before the call, and `total` the bytes that were received.
    fn write(&self, cx: &Context, when: When, room: i32, total: u64, out: &mut dyn Sink) {
        let length = self.name_length();
        let family = (room.min(length) >= 2)
            .then(|| cx.pod(when, self.name))
            .flatten();
        out.record(|out| {
            out.sparse_field("msg_name", self.name, |out, name| {
                write_sockaddr_at(cx, when, name, room.min(length), out);
            });
            out.sparse_field(
                "msg_namelen",
                u64::from(room != 0 || length != 0),
                |out, _| {
                    out.changed(room, Some(length), |out, length| out.int(length));
                },
            );
            let vector = (self.iov, self.iov_length);
            write_iovecs(
                cx,
                when,
                vector,
                total,
                out.field("msg_iov"),
                |base, length, out| {
                    write_addressed_data(cx, when, family, (base, length), out);
                },
            );
            out.field("msg_iovlen").uint(self.iov_length);
            if self.control_length != 0 {
                control::write(
                    cx,
                    when,
                    self.control,
                    self.control_length,
                    out.field("msg_control"),
                );
            }
            out.sparse_field("msg_controllen", self.control_length, |out, length| {
                out.uint(length)
            });
            out.sparse_field("msg_flags", (self.flags as u32).into(), |out, flags| {
                out.flags(&MESSAGE_FLAGS, flags);
            });
        });
    }
}

pub const SENT_MESSAGE: Arg = &Custom {
    capture: |asm, header| asm.at_entry(|asm| capture_message(asm, header, None)),
    decode: |cx, address, out| write_struct::<Header>(cx, When::Entry, address, out),
};

pub const RECEIVED_MESSAGE: Arg = &Custom {
    capture: |asm, header| {
        asm.before_overwrite(|asm| asm.fixed(header, HEADER_WORDS * asm.word()));
        asm.on_success(|asm| capture_message(asm, header, Some(Reg::RET)));
    },
    decode: |cx, address, out| {
        let before = Header::read(cx, When::Entry, address);
        match (
            before,
            cx.result().zip(Header::read(cx, When::Exit, address)),
        ) {
            (_, Some((total, after))) => {
                after.write(
                    cx,
                    When::Exit,
                    before.unwrap_or(after).name_length(),
                    total,
                    out,
                );
            }
            (Some(before), None) => {
                out.record(|out| out.field("msg_namelen").int(before.name_length()))
            }
            (None, None) => out.address(address),
        }
    },
};

/// A vector of `mmsghdr`s, whose data is there on that side of the call.
pub struct Messages(pub When);

/// The headers that were captured of the first `count`, each with its `msg_len`.
fn entries<'a>(
    cx: &Context<'a>,
    when: When,
    address: u64,
    count: u64,
) -> Option<impl Iterator<Item = (Header, u32)> + use<'a>> {
    let (abi, word) = (cx.abi(), cx.abi().word());
    let size = ENTRY_WORDS * word;
    let bytes = cx.readable(
        when,
        address,
        count.min(cx.strsize as u64) * u64::from(size),
    )?;
    if (1..size as usize).contains(&bytes.len()) {
        return None;
    }
    Some(bytes.chunks_exact(size as usize).filter_map(move |entry| {
        let length = pod(&entry[(HEADER_WORDS * word) as usize..])?;
        Some((Header::parse(abi, entry)?, length))
    }))
}

/// Gives `each` the descriptors that came with the `count` messages at `address`, and whether each is
/// the sender's pidfd. `None` if some of the control messages were not captured.
pub fn passed_fds(
    cx: &Context,
    address: u64,
    count: u64,
    each: &mut dyn FnMut(u32, bool),
) -> Option<()> {
    let size = (ENTRY_WORDS * cx.abi().word()) as usize;
    let headers = cx.bytes(When::Exit, address, u64::MAX).unwrap_or_default();
    for index in 0..count as usize {
        let header = Header::parse(cx.abi(), headers.get(index * size..)?)?;
        if header.control_length != 0 {
            let bytes = cx.bytes(When::Exit, header.control, header.control_length)?;
            control::passed_fds(bytes, cx.abi().word() as usize, each);
        }
    }
    Some(())
}

impl Kind for Messages {
    fn capture(&self, asm: &mut Asm, vector: Reg) {
        let (word, shown) = (asm.word(), asm.options.strsize.min(MAX_FOLLOWED));
        let (size, offered) = (ENTRY_WORDS * word, Reg::arg(2));
        let headers = |asm: &mut Asm| {
            Len::Int(2).with_reg(asm, |asm, count| asm.array(vector, count, size, shown));
        };
        asm.on_success(|asm| asm.array(vector, Reg::RET, size, shown));
        if self.0 == When::Entry {
            return asm.at_entry(|asm| {
                headers(asm);
                asm.each(vector, offered, size, shown, |asm, header| {
                    capture_parts(asm, header, no_limit)
                });
            });
        }
        asm.before_overwrite(headers);
        asm.on_success(|asm| {
            asm.each(vector, Reg::RET, size, shown, |asm, header| {
                capture_parts(asm, header, |asm, total| {
                    asm.load(total, header, HEADER_WORDS * word, 4)
                });
            });
        });
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let (when, done) = (self.0, cx.result());
        let count = match when {
            When::Entry => Len::Int(2).get(cx),
            When::Exit => done,
        };
        let Some((count, shown)) =
            count.and_then(|count| Some((count, entries(cx, when, address, count)?)))
        else {
            return out.address(address);
        };
        let mut before = entries(cx, When::Entry, address, count)
            .into_iter()
            .flatten();
        let mut after = entries(cx, When::Exit, address, done.unwrap_or(0))
            .into_iter()
            .flatten();
        let fault = first_unreadable(cx, when, address, (ENTRY_WORDS * cx.abi().word()).into());
        out.list_up_to(shown, count, fault, |out, (header, length)| {
            let room = before
                .next()
                .map_or(header, |(header, _)| header)
                .name_length();
            let total = if when == When::Exit {
                length.into()
            } else {
                u64::MAX
            };
            out.record(|out| {
                header.write(cx, when, room, total, out.field("msg_hdr"));
                if let Some((_, length)) = after.next() {
                    out.field("msg_len").uint(length);
                }
            });
        });
    }
}
