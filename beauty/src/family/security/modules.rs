//! What security modules say about a task.

use crate::generated::security::{LSM_FLAGS, LSM_IDS};
use crate::prelude::*;

const MAX_CONTEXTS: u32 = 4096;

scalar!(ModuleId(u64), Same, |id, out| out
    .named_or(&LSM_IDS, id, ""));

/// `struct lsm_ctx`, which its text follows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    id: ModuleId,
    flags: u64,
    len: u64,
    ctx_len: u64,
}

impl Header {
    /// `bytes` start with this header. `fault` is the address of a text that could not be read.
    fn write(&self, bytes: &[u8], fault: Option<u64>, cx: &Context, out: &mut dyn Sink) {
        let text = &bytes[size_of::<Self>()..];
        let length = self
            .ctx_len
            .min(self.len.saturating_sub(size_of::<Self>() as u64));
        let text = &text[..length.min(text.len() as u64) as usize];
        out.record(|out| {
            self.id.decode(cx, When::Entry, out.field("id"));
            out.field("flags").hex(self.flags);
            members!(out.uint, self: len ctx_len);
            if let Some(address) = fault.filter(|_| (text.len() as u64) < length) {
                return out.field("ctx").address(address);
            }
            if text.is_empty() {
                return;
            }
            let (form, shown) = match out.shows(Part::Strace) {
                true => (Form::Binary, &text[..text.len().min(cx.text_size)]),
                false => (Form::Quoted, text),
            };
            let whole = if out.shows(Part::Strace) {
                text.len() as u64
            } else {
                self.ctx_len
            };
            out.field("ctx")
                .text(form, shown, (shown.len() as u64) < whole);
        });
    }
}

pub const NEW_CONTEXT: Arg = &Custom {
    capture: |asm, address| asm.at_entry(|asm| asm.array(address, Reg::arg(2), 1, MAX_CONTEXTS)),
    decode: |cx, address, out| {
        let bytes = cx.readable(When::Entry, address, (cx.arg(2) as u32).into());
        let fault = cx
            .before_fault(When::Entry, address)
            .filter(|start| start.len() < cx.arg(2) as u32 as usize);
        let fault = fault.map(|_| address.wrapping_add(size_of::<Header>() as u64));
        match bytes.and_then(pod::<Header>).zip(bytes) {
            Some((header, bytes)) => header.write(bytes, fault, cx, out),
            None => out.address(address),
        }
    },
};

/// The room in a buffer. Even a call that fails may store how much it needs.
pub const ROOM: Arg = &Custom {
    capture: |asm, address| {
        asm.before_overwrite(|asm| asm.fixed(address, 4));
        asm.at_exit(|asm| asm.fixed(address, 4));
    },
    decode: |cx, address, out| match cx.pod::<u32>(When::Entry, address) {
        Some(room) => out.boxed(|out| {
            out.changed(room, cx.pod(When::Exit, address), |out, room| {
                out.uint(room)
            })
        }),
        None => out.address(address),
    },
};

const SINGLE: u64 = value!(LSM_FLAGS: LSM_FLAG_SINGLE);

/// Under `LSM_FLAG_SINGLE`, the first context names the module to ask. JSON has only the answer.
pub const CONTEXTS: Arg = &Custom {
    capture: |asm, address| {
        asm.before_overwrite(|asm| asm.fixed(address, size_of::<Header>() as u32));
        ANSWERS.capture(asm, address);
    },
    decode: |cx, address, out| match cx.pod::<Header>(When::Entry, address) {
        Some(asked)
            if cx.arg(3) & SINGLE != 0
                && cx.pod::<u32>(When::Entry, cx.arg(2)).is_some()
                && out.shows(Part::Text) =>
        {
            out.group(Group::Change, |out| {
                out.record(|out| asked.id.decode(cx, When::Entry, out.field("id")));
                ANSWERS.decode(cx, address, out);
            })
        }
        _ => ANSWERS.decode(cx, address, out),
    },
};

const ANSWERS: Arg = &Filled {
    length: 2,
    most: MAX_CONTEXTS,
    decode: |mut bytes, cx, out| {
        out.list(|out| {
            while let Some(header) = pod::<Header>(bytes)
                && !out.cut_if_full()
            {
                header.write(bytes, None, cx, out);
                let next = (header.len as usize).max(size_of::<Header>());
                bytes = bytes.get(next..).unwrap_or_default();
            }
        });
    },
};
