//! Extended attributes.

use super::attributes::LOOKUP;
use crate::generated::files::XATTR_FLAGS;
use crate::prelude::*;

const SET: Arg = &flags(&XATTR_FLAGS);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("setxattr lsetxattr", FILE, &[PATH, STRING, &Value(When::Entry), ULONG, SET]),
    row("fsetxattr", DESC, &[FD, STRING, &Value(When::Entry), ULONG, SET]),
    row("setxattrat", DESC | FILE, &[DIRFD, AUTO, LOOKUP, STRING, &Arguments(When::Entry)]),
    row("getxattr lgetxattr", FILE, &[PATH, STRING, &if_room(3, &Value(When::Exit))]),
    row("fgetxattr", DESC, &[FD, STRING, &if_room(3, &Value(When::Exit))]),
    row("getxattrat", DESC | FILE, &[DIRFD, AUTO, LOOKUP, STRING, &Arguments(When::Exit)]),
    row("listxattr llistxattr", FILE, &[PATH, &if_room(2, NAMES)]),
    row("flistxattr", DESC, &[FD, &if_room(2, NAMES)]),
    row("listxattrat", DESC | FILE, &[DIRFD, AUTO, LOOKUP, &if_room(4, NAMES)]),
    row("removexattr lremovexattr", FILE, &[PATH, STRING]),
    row("fremovexattr", DESC, &[FD, STRING]),
    row("removexattrat", DESC | FILE, &[DIRFD, AUTO, LOOKUP, STRING]),
];

const NAMES: Arg = &buffer_out(Len::Ret);

/// With a size of zero, a call only tells how much room it needs.
const fn if_room(size: u8, kind: Arg) -> Switch {
    switch(size, &[(&[0], ADDRESS)], kind).mask(u64::MAX)
}

/// A value whose size is argument 3, or the result.
struct Value(When);

impl Value {
    fn length(&self) -> Len {
        if self.0 == When::Entry {
            Len::Arg(3)
        } else {
            Len::Ret
        }
    }
}

impl Kind for Value {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at(self.0, |asm| {
            self.length()
                .with_reg(asm, |asm, length| asm.buffer(value, length))
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        write_value(cx, self.0, value, self.length().get(cx), out);
    }
}

/// `XATTR_SIZE_MAX`.
const MAX_VALUE: u64 = 65536;

/// strace leaves out a NUL at the end.
fn write_value(cx: &Context, when: When, address: u64, length: Option<u64>, out: &mut dyn Sink) {
    let Some(length) = length.filter(|&length| length <= MAX_VALUE || out.shows(Part::Native))
    else {
        return out.address(address);
    };
    let whole = cx
        .bytes(when, address, length)
        .filter(|bytes| bytes.len() as u64 == length);
    let ends_in_nul = whole.is_some_and(|bytes| bytes.ends_with(&[0]));
    let dropped = u64::from(ends_in_nul && out.shows(Part::Strace));
    write_buffer(cx, when, address, length - dropped, Form::Quoted, out);
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct XattrArgs {
    value: u64,
    size: u32,
    flags: u32,
}

/// A `struct xattr_args`, whose value is read on this side.
struct Arguments(When);

impl Kind for Arguments {
    fn capture(&self, asm: &mut Asm, address: Reg) {
        asm.at_entry(|asm| asm.array(address, Reg::arg(5), 1, MAX_EXTENSIBLE));
        asm.at(self.0, |asm| {
            asm.member(
                address,
                std::mem::offset_of!(XattrArgs, size),
                4,
                |asm, size| {
                    if self.0 == When::Exit {
                        asm.min(size, Reg::RET, 0);
                    }
                    asm.member(address, 0, 8, |asm, value| asm.buffer(value, size));
                },
            );
        });
    }

    fn decode(&self, cx: &Context, address: u64, out: &mut dyn Sink) {
        let Some(args) = cx
            .readable(When::Entry, address, cx.arg(5))
            .and_then(pod::<XattrArgs>)
        else {
            return out.address(address);
        };
        let length = match self.0 {
            When::Entry => Some(args.size.into()),
            When::Exit => cx.result().filter(|_| args.size != 0),
        };
        out.record(|out| {
            write_value(cx, self.0, args.value, length, out.field("value"));
            out.field("size").uint(args.size);
            out.field("flags").flags(&XATTR_FLAGS, args.flags);
            write_unknown_tail(
                cx,
                When::Entry,
                address,
                (size_of::<XattrArgs>(), cx.arg(5)),
                out,
            );
        });
    }
}
