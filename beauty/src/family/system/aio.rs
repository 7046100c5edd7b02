//! The kernel's older asynchronous I/O.

use std::mem::offset_of;

use crate::family::poll::MaskArgument;
use crate::family::process::sched::write_io_priority;
use crate::family::timespec::{Timespec, Timespec64};
use crate::generated::descriptors::READ_WRITE_FLAGS;
use crate::generated::poll::POLL_EVENTS;
use crate::generated::system::{AIO_FLAGS, AIO_OPERATIONS};
use crate::prelude::*;

/// `struct iocb`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    data: u64,
    key: u32,
    rw_flags: u32,
    operation: u16,
    priority: i16,
    fd: i32,
    buf: u64,
    length: u64,
    offset: i64,
    reserved: u64,
    flags: u32,
    result_fd: u32,
}

const PWRITE: u64 = value!(AIO_OPERATIONS: IOCB_CMD_PWRITE);
const PREAD: u64 = value!(AIO_OPERATIONS: IOCB_CMD_PREAD);
const PWRITEV: u64 = value!(AIO_OPERATIONS: IOCB_CMD_PWRITEV);
const PREADV: u64 = value!(AIO_OPERATIONS: IOCB_CMD_PREADV);
const POLL: u64 = value!(AIO_OPERATIONS: IOCB_CMD_POLL);

impl Request {
    fn has(&self, flag: u64) -> bool {
        u64::from(self.flags) & flag != 0
    }

    fn write_header(&self, cx: &Context, out: &mut dyn Sink) {
        out.field("aio_data").hex(self.data);
        if self.key != 0 {
            out.field("aio_key").uint(self.key);
        }
        if self.rw_flags != 0 {
            out.field("aio_rw_flags")
                .flags(&READ_WRITE_FLAGS, self.rw_flags);
        }
        out.field("aio_lio_opcode")
            .named_or_int(&AIO_OPERATIONS, self.operation.into());
        if AIO_OPERATIONS.name(self.operation.into()).is_none() && out.shows(Part::Strace) {
            out.comment(format_args!("IOCB_CMD_???"));
        }
        if self.has(value!(AIO_FLAGS: IOCB_FLAG_IOPRIO)) {
            write_io_priority(cx, (self.priority as u16).into(), out.field("aio_reqprio"));
        } else if self.priority != 0 {
            out.field("aio_reqprio").int(self.priority);
        }
        out.field("aio_fildes").listed_fd(When::Entry, self.fd);
    }

    fn write_data(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        let (buf, length) = (self.buf, self.length);
        match self.operation.into() {
            PREAD => out.field("aio_buf").hex(buf),
            PWRITE => write_buffer(cx, when, buf, length, Form::Quoted, out.field("aio_buf")),
            PREADV => write_array::<Iovec>(cx, when, buf, length, out.field("aio_buf")),
            PWRITEV => write_iovecs(
                cx,
                when,
                (buf, length),
                u64::MAX,
                out.field("aio_buf"),
                |base, length, out| {
                    write_buffer(cx, when, base, length, Form::Quoted, out);
                },
            ),
            POLL => return out.field("aio_buf").flags(&POLL_EVENTS, buf),
            _ => return,
        }
        if matches!(self.operation.into(), PREAD | PWRITE) {
            out.field("aio_nbytes").uint(length);
        }
        out.field("aio_offset").int(self.offset);
    }
}

/// Captures the data of the iovecs. It uses up the registers, since `capture_iovecs` would need too many.
fn capture_written([iovec, count, base, length]: [Reg; 4], asm: &mut Asm) {
    let (word, again, done) = (asm.word(), asm.label(), asm.label());
    asm.min(
        count,
        Reg::ZERO,
        asm.options.strsize.min(MAX_FOLLOWED).into(),
    );
    asm.place(again);
    asm.jump_if(Op::JumpEq, count, Reg::ZERO, 0, done);
    asm.load(base, iovec, 0, word);
    asm.load(length, iovec, word, word);
    asm.buffer(base, length);
    asm.set(iovec, iovec, 1, (2 * word).into());
    asm.set(count, count, 1, -1);
    asm.jump(again);
    asm.place(done);
}

impl Struct for Request {
    layouts!(Same);

    fn capture_members(asm: &mut Asm, request: Reg) {
        asm.member(request, offset_of!(Self, fd), 4, Asm::listed_fd);
        asm.member(request, offset_of!(Self, result_fd), 4, Asm::listed_fd);
        asm.with_temps(|asm, [operation, buf, length, spare]| {
            asm.load(operation, request, offset_of!(Self, operation) as u32, 2);
            asm.load(buf, request, offset_of!(Self, buf) as u32, 8);
            asm.load(length, request, offset_of!(Self, length) as u32, 8);
            let iovec = 2 * asm.word();
            let sizes = [(PWRITE, 1), (PREADV, iovec), (PWRITEV, iovec)];
            asm.switch(operation, sizes, 0, |asm, size| {
                asm.array(buf, length, size, asm.options.strsize);
            });
            asm.unless(Op::JumpNe, operation, PWRITEV as i64, |asm| {
                capture_written([buf, length, operation, spare], asm);
            });
        });
    }

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            self.write_header(cx, out);
            self.write_data(cx, when, out);
            // strace shows the rest only for the operations that have a buffer.
            if out.shows(Part::Strace)
                && !matches!(
                    self.operation.into(),
                    PREAD | PWRITE | PREADV | PWRITEV | POLL
                )
            {
                return;
            }
            if self.flags != 0 {
                out.field("aio_flags").flags(&AIO_FLAGS, self.flags);
            }
            if self.has(value!(AIO_FLAGS: IOCB_FLAG_RESFD)) {
                out.field("aio_resfd")
                    .listed_fd(When::Entry, self.result_fd as i32);
            } else if self.result_fd != 0 {
                out.field("aio_resfd").hex(self.result_fd);
            }
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct RequestPointer(u64);

impl Struct for RequestPointer {
    layouts!(UnsignedLongs);

    fn capture_members(asm: &mut Asm, slot: Reg) {
        asm.member(slot, 0, asm.word(), |asm, request| {
            input::<Request>().capture(asm, request);
        });
    }

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        write_struct::<Request>(cx, when, self.0, out);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Event {
    data: u64,
    obj: u64,
    res: i64,
    res2: i64,
}

impl Struct for Event {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            members!(out.hex, self: data obj);
            members!(out.int, self: res res2);
        });
    }
}

/// Of a request that is to be cancelled, strace shows only what names it.
const CANCELLED: Arg = &Custom {
    capture: |asm, address| input::<Request>().capture(asm, address),
    decode: |cx, address, out| match Request::read(cx, When::Entry, address) {
        Some(request) if out.shows(Part::Strace) => out.record(|out| request.write_header(cx, out)),
        _ => write_struct::<Request>(cx, When::Entry, address, out),
    },
};

/// A context is the address of its ring, and strace shows it as one.
const CONTEXT: Arg = &Scalar(|_, context, out| {
    if out.shows(Part::Strace) {
        out.address(context)
    } else {
        out.hex(context)
    }
});
const EVENTS: Arg = &array_out::<Event>(Len::Ret);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("io_setup", MEMORY, &[UINT, &output::<Address>()]),
    row("io_destroy", MEMORY, &[CONTEXT]),
    row("io_submit", NO_CLASS, &[CONTEXT, LONG, &array_in::<RequestPointer>(Len::Arg(1))])
        ,
    row("io_cancel", NO_CLASS, &[CONTEXT, CANCELLED, &output::<Event>()]),
    row("io_getevents", NO_CLASS, &[CONTEXT, LONG, LONG, EVENTS, &input::<Timespec>()]),
    row("io_pgetevents", NO_CLASS, &[CONTEXT, LONG, LONG, EVENTS, &input::<Timespec>(), &input::<MaskArgument>()]),
    row("io_pgetevents_time64", NO_CLASS, &[CONTEXT, LONG, LONG, EVENTS, &input::<Timespec64>(), &input::<MaskArgument>()]),
];
