//! Vectors of buffers.

use bytemuck::{Pod, Zeroable};

use super::{Kind, Len, MAX_FOLLOWED, Struct, layouts, write_array, write_buffer, write_elements};
use crate::call::When;
use crate::context::Context;
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::{Form, Sink};

/// As a [`Struct`] it shows its address, not its data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Iovec {
    pub base: u64,
    pub len: u64,
}

impl Iovec {
    fn write(&self, out: &mut dyn Sink, base: impl FnOnce(&mut dyn Sink)) {
        out.record(|out| {
            base(out.field("iov_base"));
            out.field("iov_len").uint(self.len);
        });
    }
}

impl Struct for Iovec {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        self.write(out, |out| out.address(self.base));
    }
}

/// Captures `count` iovecs and the data of each, up to `most` bytes of it. If `total` bytes were
/// received, no more than that is read. It takes five registers.
pub fn capture_iovecs(asm: &mut Asm, vector: Reg, count: Reg, total: Option<Reg>, most: u32) {
    let (word, shown) = (asm.word(), asm.options.strsize.min(MAX_FOLLOWED));
    asm.array(vector, count, 2 * word, shown);
    asm.if_useful(|asm| {
        asm.with_temp(|asm, left| {
            if let Some(total) = total {
                asm.set(left, total, 1, 0);
            }
            asm.each(vector, count, 2 * word, shown, |asm, iovec| {
                asm.member(iovec, word as usize, word, |asm, length| {
                    if total.is_some() {
                        asm.min(length, left, 0);
                        asm.sub(left, length);
                    }
                    asm.member(iovec, 0, word, |asm, base| asm.array(base, length, 1, most));
                });
            });
        });
    });
}

/// What [`capture_iovecs`] captured. `data` gets each buffer's address, and how much of the `total`
/// it holds.
pub fn write_iovecs(
    cx: &Context,
    when: When,
    (vector, count): (u64, u64),
    mut total: u64,
    out: &mut dyn Sink,
    data: impl Fn(u64, u64, &mut dyn Sink),
) {
    write_elements(cx, when, (vector, count), out, |out, iovec: Iovec| {
        let length = iovec.len.min(total);
        if total != u64::MAX {
            total -= length;
        }
        iovec.write(out, |out| data(iovec.base, length, out));
    });
}

#[derive(Clone, Copy)]
pub struct Iovecs(When, Len);

/// Buffers that the call reads.
pub const fn iovecs_in(count: Len) -> Iovecs {
    Iovecs(When::Entry, count)
}

/// Buffers that the call fills with as many bytes as it returns.
pub const fn iovecs_out(count: Len) -> Iovecs {
    Iovecs(When::Exit, count)
}

impl Kind for Iovecs {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let (Iovecs(when, count), most) = (*self, asm.options.strsize);
        let total = (when == When::Exit).then_some(Reg::RET);
        asm.at(when, |asm| {
            count.with_reg(asm, |asm, count| {
                capture_iovecs(asm, value, count, total, most)
            });
        });
        if when == When::Exit {
            // A call that fails or blocks shows where its buffers are.
            let size = 2 * asm.word();
            asm.at_entry(|asm| {
                count.with_reg(asm, |asm, count| asm.array(value, count, size, most))
            });
        }
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let (when, count) = (self.0, self.1.get(cx).unwrap_or(0));
        let total = match (when, cx.result()) {
            (When::Entry, _) => u64::MAX,
            (When::Exit, Some(received)) => received,
            (When::Exit, None) => return write_array::<Iovec>(cx, When::Entry, value, count, out),
        };
        write_iovecs(cx, when, (value, count), total, out, |base, length, out| {
            write_buffer(cx, when, base, length, Form::Quoted, out);
        });
    }
}
