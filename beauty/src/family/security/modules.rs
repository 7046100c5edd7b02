//! What security modules say about a task.

use crate::generated::security::LSM_IDS;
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
    /// `bytes` start with this header.
    fn write(&self, bytes: &[u8], cx: &Context, out: &mut dyn Sink) {
        let text = &bytes[size_of::<Self>()..];
        let text = &text[..self.ctx_len.min(text.len() as u64) as usize];
        out.record(|out| {
            self.id.decode(cx, When::Entry, out.field("id"));
            out.field("flags").hex(self.flags);
            members!(out.uint, self: len ctx_len);
            if text.is_empty() {
                return;
            }
            let (form, shown) = match out.shows(Part::Strace) {
                true => (Form::Binary, &text[..text.len().min(cx.text_size)]),
                false => (Form::Quoted, text),
            };
            out.field("ctx")
                .text(form, shown, (shown.len() as u64) < self.ctx_len);
        });
    }
}

pub const NEW_CONTEXT: Arg = &Custom {
    capture: |asm, address| asm.at_entry(|asm| asm.array(address, Reg::arg(2), 1, MAX_CONTEXTS)),
    decode: |cx, address, out| {
        let bytes = cx.bytes(When::Entry, address, (cx.arg(2) as u32).into());
        match bytes.and_then(pod::<Header>).zip(bytes) {
            Some((header, bytes)) => header.write(bytes, cx, out),
            None => out.address(address),
        }
    },
};

pub const CONTEXTS: Arg = &Filled {
    length: 2,
    most: MAX_CONTEXTS,
    decode: |mut bytes, cx, out| {
        out.list(|out| {
            while let Some(header) = pod::<Header>(bytes)
                && !out.cut_if_full()
            {
                header.write(bytes, cx, out);
                let next = (header.len as usize).max(size_of::<Header>());
                bytes = bytes.get(next..).unwrap_or_default();
            }
        });
    },
};
